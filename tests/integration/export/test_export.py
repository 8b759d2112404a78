"""Engine export with real engines, which TensorRT-RTX builds without a GPU."""

import importlib.util
import subprocess
import sys

import onnx
import pytest
from msgspec.structs import replace

from benchmarks.common import run_pavescout
from pavescout.errors import PavescoutError
from pavescout.inference.gpu import nvidia
from pavescout.inference.gpu.engines import EngineKey, read_engine
from pavescout.inference.introspection import ManifestHints, infer_manifest
from pavescout.inference.model_loading import OnnxModel, list_default_manifests, load_model
from pavescout.progress import make_progress_bar
from pavescout_export.engine import build_engine
from pavescout_export.export import ExportOptions, convert_model, export_engine
from tests.support.requirements import require_or_skip
from tests.support.toy_models import write_convolution_model


@pytest.fixture(scope="module")
def engine_directory(tmp_path_factory):
    builders = map(importlib.util.find_spec, ("tensorrt_rtx", "tensorrt"))
    require_or_skip(any(builders), "neither tensorrt-rtx nor tensorrt is installed")
    return tmp_path_factory.mktemp("engines")


@pytest.fixture(scope="module")
def exported_directory(engine_directory, real_data_directory):
    photos = ["--photos", real_data_directory / "cracks/rdd-drone-sealed/images"]
    for precision, extra_arguments in (("fp32", []), ("fp16", []), ("int8", photos)):
        run_pavescout("export", "--precision", precision, "--out", engine_directory, *extra_arguments)
    return engine_directory


@pytest.mark.parametrize("path", list_default_manifests(), ids=lambda path: path.stem)
def test_each_default_model_builds_in_each_precision(exported_directory, path):
    manifest, onnx_path = load_model(path).manifest, path.with_suffix(".onnx")
    weight_types = {"fp32": "FLOAT", "fp16": "FLOAT16", "int8": "INT8"}
    engines = set()
    for precision, expected in weight_types.items():
        key = EngineKey.from_manifest(manifest, precision)
        engine, metadata = read_engine(exported_directory, manifest.name, key)
        engines.add(engine)
        assert len(engine) > onnx_path.stat().st_size / 5
        graph = onnx.load(key.get_engine_path(exported_directory, manifest.name).with_suffix(".onnx")).graph
        largest_tensor = max(graph.initializer, key=lambda tensor: tensor.ByteSize() * len(tensor.dims))
        assert onnx.TensorProto.DataType.Name(largest_tensor.data_type) == expected
        assert metadata.outputs == [output.name for output in onnx.load(onnx_path).graph.output]
        assert graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.UINT8
    assert len(engines) == 3


def make_toy_model(directory, *layers):
    path = write_convolution_model(directory / "toy.onnx", ["n", 3, "h", "w"], *layers)
    hints = ManifestHints("marking_segmentation", (5, 5), {}, "unit")
    return OnnxModel(infer_manifest(path, hints)[0], path.read_bytes())


def export_test_engine(model, precision, output_directory):
    return export_engine(model, ExportOptions(precision, output_directory, None, 5, 64), make_progress_bar())[0]


@pytest.mark.usefixtures("engine_directory")
def test_stale_or_corrupt_engine_is_rejected(tmp_path):
    model = make_toy_model(tmp_path, ([[9, 0, 0]], [-5]))
    model = OnnxModel(replace(model.manifest, name=(name := "../toy [v1.2]")), model.onnx)
    path, key = export_test_engine(model, "fp16", tmp_path), EngineKey.from_manifest(model.manifest, "fp16")
    assert path.parent == tmp_path
    assert read_engine(tmp_path, name, key)[0] == path.read_bytes()
    changes = {"model": "0" * 64, "precision": "int8", "tensorrt": "tensorrt 10.3", "device": "Orin"}
    changes |= {"largest_tile": (640, 640), "input": replace(key.input, colour="BGR")}
    for field, value in changes.items():
        changed_key = replace(key, **{field: value})
        with pytest.raises(PavescoutError, match=f"for another {field.replace('_', ' ')}"):
            read_engine(tmp_path, name, changed_key)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(PavescoutError, match="damaged"):
        read_engine(tmp_path, name, key)


@pytest.mark.usefixtures("engine_directory")
@pytest.mark.parametrize(
    ("precision", "layers"),
    [
        ("fp16", [([[5e4, 5e4, 5e4]], [0]), ([[1e-4]], [-8])]),  # overflows on bright pixels
        ("fp16", [([[1, 0, 0]], [3000]), ([[20]], [-60010])]),  # fp16 spacing is too large at 3,000
        ("int8", [([[1, 0, 0]], [300]), ([[1]], [-299]), ([[20]], [-30])]),
    ],
)
def test_model_that_diverges_in_lower_precision_is_rejected(tmp_path, precision, layers):
    model = make_toy_model(tmp_path, *layers)
    with pytest.raises(PavescoutError, match="drifts"):
        export_test_engine(model, precision, tmp_path)
    assert not list(tmp_path.glob("*.engine"))
    assert export_test_engine(model, "fp32", tmp_path).is_file()


@pytest.mark.usefixtures("engine_directory")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_corrupt_timing_cache_is_replaced(tmp_path, monkeypatch):
    """TensorRT-RTX accepts the timing-cache calls but records no timings, so it is patched to act as TensorRT."""
    model = convert_model(make_toy_model(tmp_path, ([[9, 0, 0]], [-5])), "fp32", [], "toy.onnx")
    monkeypatch.setattr(nvidia, "RTX_MODULE_NAME", "another")
    (cache_path := tmp_path / "timings.cache").write_bytes(b"damaged")
    assert build_engine(model.onnx, model.manifest.input, 64, cache_path, make_progress_bar())
    assert cache_path.stat().st_size > len(b"damaged")


def test_missing_tensorrt_error_names_package_to_install(tmp_path):
    block_imports = "import sys; sys.modules.update(tensorrt=None, tensorrt_rtx=None)"
    command = [sys.executable, "-c", f"{block_imports}; from pavescout.cli import main; main()", "export"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "pip install tensorrt-rtx" in result.stderr and "Traceback" not in result.stderr
