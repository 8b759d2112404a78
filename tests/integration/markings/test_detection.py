"""Marking detection with the shipped models, on simulated and real images."""

from collections import Counter

import cv2
import numpy as np
import pytest
import rasterio
from shapely import affinity

from benchmarks.common import read_features, read_markings, run_pavescout
from benchmarks.simulated_markings import compute_wear_errors, get_true_markings, survey_markings
from pavescout.geometry.views import AffineView
from pavescout.inference.networks import load_networks
from pavescout.markings.metrics import MarkingMetrics, compute_mask_score
from pavescout.markings.wear.sampling import REASON_OCCLUDED
from pavescout.settings import AnalysisSettings
from pavescout.simulation.output import write_orthophoto
from pavescout.simulation.render import render_scene
from pavescout.simulation.scene import Scene, SceneSpec, make_orthophoto_view
from tests.support.marking_scenes import LEFT_ARROW, detect_and_merge, make_marking_scene


@pytest.fixture(scope="module")
def networks():
    return load_networks(AnalysisSettings())


def test_flight_reports_each_marking_once_with_its_wear(tmp_path):
    scene = Scene.from_seed(SceneSpec(20, 8, layout="road", max_wear=0.5), 9401)
    markings = survey_markings(scene, tmp_path, gsd_mm=10, overlap=0.7)
    assert MarkingMetrics().add_scene(markings, get_true_markings(scene)) == []
    errors = np.abs([error for error in compute_wear_errors(scene, markings) if error is not None])
    assert len(errors) > 0.9 * len(markings)
    assert errors.mean() < 0.03
    assert max(marking.outline.length / 2 for marking in markings if marking.category == "line") < 7
    features = read_features(tmp_path / "out" / "markings.geojson")
    assert {"category", "colour", "area_m2", "damage_ratio"} <= set(features[0]["properties"])


@pytest.mark.parametrize("gsd_mm", [4, 20, 45])
def test_worn_arrow_is_one_detection_at_any_resolution(networks, gsd_mm):
    wear = 0.65 if gsd_mm < 25 else 0.2
    scene = make_marking_scene(("arrow_left", "white", affinity.scale(LEFT_ARROW, 1, 1.3), wear))
    view = make_orthophoto_view(scene, gsd_mm / 1000)
    (marking,) = detect_and_merge(render_scene(scene, view), view, networks)
    assert (marking.category, marking.colour) == ("arrow_left", "white")
    assert compute_mask_score(marking.outline, scene.markings[0].outline).iou > 0.75
    assert cv2.imdecode(np.frombuffer(marking.picture, np.uint8), cv2.IMREAD_COLOR) is not None


def test_south_up_orthophoto_preserves_arrow_direction(tmp_path):
    scene = make_marking_scene(("arrow_left", "yellow", LEFT_ARROW, 0.1))
    write_orthophoto(scene, 0.02, tmp_path / "north.tif")
    with rasterio.open(tmp_path / "north.tif") as file:
        flip = rasterio.Affine(1, 0, 0, 0, -1, file.height)
        profile, bands = file.profile | {"transform": file.transform * flip}, file.read()
    with rasterio.open(tmp_path / "south.tif", "w", **profile) as file:
        file.write(bands[:, ::-1])
    run_pavescout("process", tmp_path / "south.tif", "--out", tmp_path / "out")
    markings = read_markings(tmp_path / "out", scene.projection)
    assert [(marking.category, marking.colour) for marking in markings] == [("arrow_left", "yellow")]


def test_real_junction_has_markings_and_none_on_cars(real_data_directory, networks):
    pixels = cv2.imread(str(real_data_directory / "markings/uav-songdo/images/songdo_04433.jpg"), cv2.IMREAD_COLOR_RGB)
    pixels = pixels[900:1500, 300:1400]
    view = AffineView(1100, 600, np.diag([0.048, -0.048, 1]))
    markings = detect_and_merge(pixels, view, networks)
    counts = Counter(marking.category for marking in markings)
    assert counts["crosswalk"] >= 1 and counts["stop_line"] >= 1 and counts["line"] > 20
    occluded = [marking for marking in markings if marking.reason == REASON_OCCLUDED]
    assert occluded and all(marking.damage_ratio is None for marking in occluded)
    # A car roof is about 1.5 m wide, which is wider than any marking here except a crosswalk.
    assert not any(marking.outline.buffer(-0.55) for marking in markings if marking.category != "crosswalk")
