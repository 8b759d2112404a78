"""The shipped crack model: loading, tiled inference and its INT8 variant."""

import json
import shutil
from importlib.resources import files
from types import SimpleNamespace

import numpy as np
import pytest

from pavescout.errors import PavescoutError
from pavescout.inference.backend import OnnxRuntimeBackend
from pavescout.inference.backend_divergence import MAX_DIVERGENCE, compute_divergence
from pavescout.inference.model_loading import load_model, load_models
from pavescout.inference.tiling import predict_tiled
from pavescout.inference.validation import make_probe_tile
from pavescout.settings import AnalysisSettings
from pavescout.simulation.samples import render_sample_tiles

WEIGHTS_DIRECTORY = files("pavescout_models") / "weights"
OTHER_MODEL_NAME = "marking-segmenter"


def test_model_with_wrong_checksum_is_rejected(tmp_path):
    (tmp_path / "cracks.json").write_bytes((WEIGHTS_DIRECTORY / "cracks.json").read_bytes())
    (tmp_path / "cracks.onnx").write_bytes((WEIGHTS_DIRECTORY / "cracks.onnx").read_bytes()[:-1])
    with pytest.raises(PavescoutError, match="does not match the SHA-256"):
        load_model(tmp_path / "cracks.json")


def test_cpu_int8_variant_agrees_with_fp32():
    model = load_models(AnalysisSettings())["crack_segmentation"]
    assert model.select_cpu_variant(AnalysisSettings(precision="fp32")).onnx == model.onnx
    int8_model = model.select_cpu_variant(AnalysisSettings())
    assert len(int8_model.onnx) < len(model.onnx) / 2
    backends, tiles = map(OnnxRuntimeBackend, (model, int8_model)), render_sample_tiles(model.manifest, 4)
    assert 0 < compute_divergence(*backends, model.manifest, tiles) < MAX_DIVERGENCE["int8"]


def test_int8_variant_is_ignored_when_manifest_names_another_graph(tmp_path):
    shutil.copytree(WEIGHTS_DIRECTORY, tmp_path, dirs_exist_ok=True)
    crack_manifest, other_manifest = (
        json.loads((WEIGHTS_DIRECTORY / f"{name}.json").read_text()) for name in ("cracks", OTHER_MODEL_NAME)
    )
    edited_manifest = crack_manifest | {key: other_manifest[key] for key in ("file", "sha256")}
    (tmp_path / "cracks.json").write_text(json.dumps(edited_manifest))
    model = load_model(tmp_path / "cracks.json").select_cpu_variant(AnalysisSettings())
    assert model.onnx == (WEIGHTS_DIRECTORY / f"{OTHER_MODEL_NAME}.onnx").read_bytes()


def test_tiles_outside_region_of_interest_are_skipped_without_changing_result():
    model = load_models(AnalysisSettings())["crack_segmentation"]
    backend, spec, recorded_tiles = OnnxRuntimeBackend(model), model.manifest.input, []
    image = np.full((192, 1152, 3), 120, np.uint8)
    image[:, -192:] = make_probe_tile(spec)

    def record_and_run_tiles(tiles):
        recorded_tiles.extend(tiles)
        return backend.run_tiles(recorded_tiles)

    recording_backend = SimpleNamespace(run_tiles=record_and_run_tiles)
    untiled, _ = predict_tiled(backend, spec, image, 2048)
    tiled, _ = predict_tiled(recording_backend, spec, image, 192, region_of_interest=image[..., 0] != 120)
    assert len(recorded_tiles) == 2
    assert (untiled > 0.5).any()
    assert np.mean((untiled > 0.5) != (tiled > 0.5)) < 1e-4


def test_shipped_model_contains_no_local_path_or_unlicensed_dataset():
    model = load_models(AnalysisSettings())["crack_segmentation"]
    assert b"site-packages" not in model.onnx
    assert "crackx" not in json.dumps(model.manifest.trained_on).lower()
