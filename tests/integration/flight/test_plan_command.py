"""`pavescout plan` and the mission files that it writes."""

import json

import pytest
import shapely
from pymavlink import mavwp

from benchmarks.common import run_pavescout
from pavescout.report.geojson import build_feature, write_features
from pavescout.simulation.output import write_ground_truth
from pavescout.simulation.scene import Scene, SceneSpec


def test_plan_gives_the_requested_gsd_in_both_formats(simulation, tmp_path):
    scene = Scene.from_seed(SceneSpec(length_m=24, width_m=12), seed=43)
    write_features(
        site_path := tmp_path / "site.geojson", [build_feature(shapely.Polygon(scene.get_outline()), scene.projection)]
    )
    photo_path = simulation.photo_directory / "SIM_0001.jpg"
    stdout = run_pavescout("plan", site_path, "--photo", photo_path, "--gsd", 12, "--out", tmp_path / "job").stdout
    assert "Height   9.6 m" in stdout
    assert "1.7 m/s, limited by the camera's shot rate" in stdout
    assert "every 1.68 m" in stdout

    items = json.loads((tmp_path / "job.plan").read_text())["mission"]["items"]
    loader = mavwp.MAVWPLoader()
    assert loader.load(str(tmp_path / "job.waypoints")) == len(items) + 1
    for item, waypoint in zip(items, loader.wpoints[1:], strict=True):
        assert (waypoint.command, waypoint.param1) == (item["command"], item["params"][0])
        assert (waypoint.x, waypoint.y, waypoint.z) == pytest.approx(item["params"][4:], abs=1e-8)
    assert (items[0]["command"], items[-1]["command"]) == (22, 20)


def test_gsd_that_requires_an_unsafe_height_is_rejected(tmp_path):
    scene = Scene.from_seed(SceneSpec(), seed=1)
    write_ground_truth(scene, tmp_path)
    camera_options = ["--photo-size", 5472, 3648, "--fov", 74, "--out", tmp_path / "job"]
    result = run_pavescout("plan", tmp_path / "truth/site.geojson", "--gsd", 0.5, *camera_options, check=False)
    assert "ask for 1.4 to" in result.stderr
    assert not (tmp_path / "job.plan").exists()
