"""TensorRT buffer management, and the doctor's check for conflicting packages."""

import numpy as np
import pytest

from pavescout.errors import PavescoutError
from pavescout.inference.backend import OnnxRuntimeBackend
from pavescout.inference.gpu import nvidia
from pavescout.inference.gpu.tensorrt_backend import TensorRtBackend
from pavescout.inference.model_loading import load_models
from pavescout.onboard.package_checks import check_packages
from pavescout.settings import AnalysisSettings
from tests.support import fake_gpu


@pytest.fixture(scope="module")
def model():
    return load_models(AnalysisSettings())["crack_segmentation"]


def test_tensorrt_preserves_tile_order_and_allocates_buffers_once(model, monkeypatch):
    cuda = fake_gpu.FakeCuda()
    engine = fake_gpu.FakeEngine(model.onnx, cuda, max_shape=(3, 128, 128, 3))
    monkeypatch.setattr(nvidia, "load_cuda", lambda: cuda)
    monkeypatch.setattr(nvidia, "load_tensorrt", lambda: fake_gpu.make_fake_tensorrt(engine))
    monkeypatch.setattr(nvidia, "get_logger", lambda: None)
    cpu_backend = OnnxRuntimeBackend(model)
    backend, allocation_count = TensorRtBackend(b"", cpu_backend.output_names, "fp32"), len(cuda.allocations)
    rng = np.random.default_rng(0)
    sizes = [(128, 128)] * 10 + [(64, 128)] * 2 + [(128, 128), (64, 64)]
    tiles = [rng.integers(0, 256, (*size, 3), np.uint8) for size in sizes]

    next(backend.run_tiles(tiles[::-1]))
    assert engine.batch_sizes == [1, 1], "the second batch starts before the first is read"
    results = list(backend.run_tiles(tiles))
    assert engine.batch_sizes[2:] == [3, 3, 3, 1, 2, 1, 1]
    assert len(cuda.allocations) == allocation_count
    for outputs, expected_outputs in zip(results, cpu_backend.run_tiles(tiles), strict=True):
        for output, expected_output in zip(outputs, expected_outputs, strict=True):
            np.testing.assert_allclose(output, expected_output, rtol=1e-3, atol=1e-9)
    with pytest.raises(PavescoutError, match="cannot take tiles"):
        list(backend.run_tiles([np.zeros((192, 64, 3), np.uint8)]))


@pytest.mark.parametrize("conflicting_package", ["onnxruntime_gpu", "opencv_python"])
def test_doctor_detects_conflicting_packages(tmp_path, monkeypatch, conflicting_package):
    for name in {conflicting_package, "onnxruntime", "opencv_python_headless"}:
        (dist_info_directory := tmp_path / f"{name}-1.0.dist-info").mkdir()
        (dist_info_directory / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(PavescoutError, match=f"pip uninstall .*{conflicting_package.replace('_', '-')}"):
        check_packages()
