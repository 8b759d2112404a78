"""The accuracy of the shipped crack model on simulated and real images."""

import numpy as np
import pytest

from benchmarks.common import read_cracks, run_pavescout, score_by_class
from benchmarks.real_cracks import run_evaluation
from pavescout.inference.backend import OnnxRuntimeBackend
from pavescout.inference.model_loading import load_models
from pavescout.inference.tiling import predict_tiled
from pavescout.settings import AnalysisSettings
from pavescout.simulation.output import write_orthophoto
from pavescout.simulation.render import render_scene
from pavescout.simulation.scene import Scene, SceneSpec, make_orthophoto_view


def test_tiled_prediction_matches_untiled():
    scene = Scene.from_seed(SceneSpec(10, 6, bearing_deg=70), seed=3)
    image = render_scene(scene, make_orthophoto_view(scene, 0.008))[:1201, :1403]
    model = load_models(AnalysisSettings())["crack_segmentation"]
    backend = OnnxRuntimeBackend(model)
    untiled, _ = predict_tiled(backend, model.manifest.input, image, tile_px=4096)
    tiled, _ = predict_tiled(backend, model.manifest.input, image, tile_px=256)
    assert untiled.shape == (2, 601, 702)
    untiled, tiled = (maps > model.manifest.threshold for maps in (untiled, tiled))
    assert np.count_nonzero(untiled != tiled) < 0.005 * np.count_nonzero(untiled)


@pytest.mark.parametrize(("seed", "bearing"), [(501, 0), (502, 44), (503, 118)])
def test_simulated_cracks_are_detected_by_kind_and_orientation(tmp_path, seed, bearing):
    scene = Scene.from_seed(SceneSpec(18, 10, bearing), seed)
    write_orthophoto(scene, 0.005, tmp_path / "ortho.tif")
    run_pavescout("process", tmp_path / "ortho.tif", "--out", tmp_path)
    for metrics in score_by_class(read_cracks(tmp_path, scene.projection), scene.true_cracks).values():
        assert metrics.hi <= 0.05
        assert metrics.mei <= 0.05
        assert metrics.predicted_length == pytest.approx(metrics.true_length, rel=0.03)


def test_real_cracks_of_held_out_dataset_are_detected(real_data_directory, tmp_path):
    for subdirectory in ("images", "masks"):
        (tmp_path / subdirectory).mkdir()
        for path in sorted((real_data_directory / "eval-only" / "uav-crackx" / subdirectory).iterdir())[::9]:
            (tmp_path / subdirectory / path.name).symlink_to(path)
    assert run_evaluation(tmp_path)["classes"]["any crack"]["f1"] > 0.7
