"""Blurred photos leave a gap in the assessed area."""

import json
from dataclasses import replace

import pytest

from benchmarks.common import run_pavescout
from benchmarks.daemon_harness import SMALL_FLIGHT
from pavescout.simulation.output import write_flight
from pavescout.simulation.scene import Scene, SceneSpec


def test_area_imaged_only_by_blurred_photos_is_not_assessed(tmp_path):
    scene = Scene.from_seed(SceneSpec(length_m=30, width_m=5), seed=42)
    write_flight(scene, replace(SMALL_FLIGHT, blurred_shots=range(6, 13)), tmp_path, geotagged=True)
    result = run_pavescout("process", tmp_path / "photos", "--out", tmp_path)
    assert "not assessed: only blurred" in result.stderr
    assert "RE-FLY" in result.stdout
    (unit,) = json.loads((tmp_path / "units.geojson").read_text())["features"]
    assert unit["properties"]["assessed_m2"] == pytest.approx(150 - 5 * (8 * 1.68 - 5.6), abs=12)
