"""Alignment of simulated flights by `pavescout process`."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from benchmarks.common import add_centre_crack, read_features, read_total_crack_length, run_pavescout
from benchmarks.daemon_harness import SMALL_FLIGHT, simulate_small_flight
from pavescout.simulation.flight import FlightSpec
from pavescout.simulation.output import write_flight
from pavescout.simulation.scene import Scene, SceneSpec

NOISY_FLIGHT = FlightSpec(
    photo_px=(1200, 800), gsd_mm=10, gnss_noise_m=0.4, attitude_noise_deg=1, slope=0.02, takeoff_above_m=2
)


def read_photo_properties(survey_directory):
    return [photo["properties"] for photo in read_features(survey_directory / "photos.geojson")]


@pytest.mark.parametrize("overlap", [0.6, 0.85])
def test_noisy_survey_counts_each_crack_once(tmp_path, overlap):
    scene = add_centre_crack(Scene.from_seed(SceneSpec(length_m=20), seed=31))
    write_flight(scene, replace(NOISY_FLIGHT, overlap=overlap), tmp_path)
    run_pavescout("process", tmp_path / "photos", "--log", tmp_path / "flight.tlog", "--out", tmp_path)
    assert {photo["quality"] for photo in read_photo_properties(tmp_path)} == {"aligned"}
    true_length_m = sum(crack.length_m for crack in scene.true_cracks)
    assert read_total_crack_length(tmp_path) == pytest.approx(true_length_m, rel=0.03)


def test_unknown_lens_distortion_is_estimated(tmp_path):
    scene = Scene.from_seed(SceneSpec(length_m=16), seed=32)
    write_flight(scene, FlightSpec((1200, 800), 10, distortion=(-0.08, 0, 0, 0, 0)), tmp_path)
    run_pavescout("process", tmp_path / "photos", "--log", tmp_path / "flight.tlog", "--out", tmp_path)
    assert np.median([photo["misfit_m"] for photo in read_photo_properties(tmp_path)]) < 0.015
    assert read_total_crack_length(tmp_path) == pytest.approx(
        sum(crack.length_m for crack in scene.true_cracks), rel=0.03
    )


def test_featureless_photo_keeps_its_prior_and_takes_the_ground_height_of_its_neighbours(tmp_path):
    simulate_small_flight(tmp_path, flight=replace(SMALL_FLIGHT, takeoff_above_m=1), geotagged=True)
    blank_path = tmp_path / "photos" / "SIM_0005.jpg"
    with Image.open(blank_path) as photo:
        Image.new("RGB", photo.size, "grey").save(blank_path, exif=photo.getexif(), xmp=photo.info["xmp"])
    run_pavescout("process", tmp_path / "photos", "--out", tmp_path)
    (unaligned_photo,) = [photo for photo in read_photo_properties(tmp_path) if photo["quality"] == "prior"]
    assert (unaligned_photo["name"], unaligned_photo["misfit_m"]) == (blank_path.name, None)
    assert unaligned_photo["height_m"] == pytest.approx(8, abs=0.35)
