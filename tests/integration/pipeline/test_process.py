"""`pavescout process` on geotagged photos."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pytest
import shapely
from PIL import Image

from benchmarks.common import (
    PAVESCOUT_COMMAND,
    read_camera_positions,
    read_cracks,
    read_features,
    read_total_crack_length,
    run_pavescout,
)
from benchmarks.daemon_harness import DaemonHarness, wait_until
from pavescout import api
from pavescout.cracks.metrics import compute_length_metrics
from pavescout.geometry.polygons import extract_polylines
from pavescout.geometry.projection import LocalProjection
from pavescout.geometry.views import PhotoView
from pavescout.ingest.metadata import read_metadata
from pavescout.report.geojson import build_feature, write_features
from pavescout.storage.database import open_writer


def read_photos_by_name(survey_directory):
    return {
        photo["properties"]["name"]: photo["properties"] for photo in read_features(survey_directory / "photos.geojson")
    }


@pytest.fixture(scope="module")
def survey_directory(geotagged_simulation, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("survey")
    run_pavescout("process", geotagged_simulation.photo_directory, "--out", output_directory)
    return output_directory


def test_overlapping_photos_give_each_crack_once_at_its_true_position(geotagged_simulation, survey_directory):
    detected_lines = [crack.points for crack in read_cracks(survey_directory, geotagged_simulation.scene.projection)]
    metrics = compute_length_metrics(
        detected_lines, [crack.points for crack in geotagged_simulation.scene.true_cracks], 0.2
    )
    assert metrics.f1 > 0.97
    assert metrics.predicted_length == pytest.approx(metrics.true_length, rel=0.03)
    assert read_total_crack_length(survey_directory) == pytest.approx(metrics.predicted_length, abs=0.02)


def test_outputs_have_the_documented_properties(survey_directory):
    for crack in read_features(survey_directory / "cracks.geojson"):
        assert crack["geometry"]["type"] == "LineString"
        assert {"kind", "orientation", "pattern", "width_mm", "severity"} < set(crack["properties"])
    (unit,) = read_features(survey_directory / "units.geojson")
    assert unit["properties"]["area_m2"] == pytest.approx(16 * 5, rel=0.06)
    assert unit["properties"]["pci_low"] <= unit["properties"]["pci"] < 90
    markings = [marking["properties"] for marking in read_features(survey_directory / "markings.geojson")]
    lines = [marking for marking in markings if marking["category"] == "line"]
    assert {line["colour"] for line in lines} == {"yellow"}
    assert sum(line["area_m2"] for line in lines) == pytest.approx(5 * 16 * 0.15, rel=0.1)
    assert 0.1 < np.median([line["damage_ratio"] or 0 for line in lines]) < 0.5


def test_second_run_repeats_no_analysis_and_report_needs_no_photos(geotagged_simulation, survey_directory, tmp_path):
    output_directory = shutil.copytree(survey_directory, tmp_path / "out")
    moved_photo_directory = shutil.copytree(geotagged_simulation.photo_directory, tmp_path / "moved")
    assert "Analysing" not in run_pavescout("process", moved_photo_directory, "--out", output_directory).stderr
    with closing(sqlite3.connect(output_directory / "survey.sqlite")) as connection, connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        connection.execute("UPDATE images SET path = 'gone.jpg'")
    run_pavescout("report", output_directory)
    assert read_features(output_directory / "cracks.geojson") == read_features(survey_directory / "cracks.geojson")


def test_survey_opens_after_its_model_file_is_removed(survey_directory, tmp_path):
    output_directory = shutil.copytree(survey_directory, tmp_path / "out")
    with open_writer(output_directory) as stored_survey:
        stored_survey.save_settings(stored_survey.load_settings().override_analysis(model=str(tmp_path / "gone.json")))
    api.report(output_directory)
    assert read_features(output_directory / "cracks.geojson") == read_features(survey_directory / "cracks.geojson")
    with pytest.raises(api.PavescoutError, match=r"other\.json"):
        api.report(output_directory, model=tmp_path / "other.json")


@pytest.mark.usefixtures("uncached_workers")
def test_killed_run_resumes_to_the_same_result(geotagged_simulation, survey_directory, tmp_path):
    harness = DaemonHarness(tmp_path)
    command = [*PAVESCOUT_COMMAND, "process", geotagged_simulation.photo_directory, "--out", harness.survey_directory]
    with harness, subprocess.Popen(command, start_new_session=True) as process:
        wait_until(lambda: harness.query_database("SELECT 1 FROM features"))
        os.killpg(process.pid, signal.SIGKILL)
    assert not (harness.survey_directory / "report.html").exists()
    run_pavescout(*command[len(PAVESCOUT_COMMAND) :])
    assert read_features(harness.survey_directory / "cracks.geojson") == read_features(
        survey_directory / "cracks.geojson"
    )


def test_invalid_photos_are_recorded_and_the_others_are_processed(geotagged_simulation, tmp_path):
    photo_directory = shutil.copytree(geotagged_simulation.photo_directory, tmp_path / "photos")
    truncated_path = photo_directory / "SIM_0005.jpg"
    truncated_path.write_bytes(truncated_path.read_bytes()[:30_000])
    (photo_directory / "empty.jpg").touch()
    (photo_directory / "also empty.JPG").touch()
    (photo_directory / "text [bold].jpeg").write_text("not a photo")
    (photo_directory / "._SIM_0001.jpg").write_text("a resource fork")
    shutil.copy(photo_directory / "SIM_0002.jpg", photo_directory / "the same again.jpg")
    Image.new("RGB", (200, 200), "grey").save(photo_directory / os.fsdecode(b"Stra\xdfe.png"))

    result = run_pavescout("process", photo_directory, "--out", tmp_path / "out")
    photos_by_name = read_photos_by_name(tmp_path / "out")
    assert {
        name: properties["status"] for name, properties in photos_by_name.items() if properties["status"] != "done"
    } == {
        "SIM_0005.jpg": "unreadable",
        "empty.jpg": "unreadable",
        "also empty.JPG": "unreadable",
        "text [bold].jpeg": "unreadable",
        "Stra\ufffde.png": "unplaced",
    }
    assert len(photos_by_name) == len(geotagged_simulation.shots) + 4
    assert "cut short" in photos_by_name["SIM_0005.jpg"]["reason"]
    assert "text [bold].jpeg" in result.stderr
    assert read_total_crack_length(tmp_path / "out") == pytest.approx(geotagged_simulation.true_length_m, rel=0.04)

    shutil.copy(geotagged_simulation.photo_directory / truncated_path.name, truncated_path)
    run_pavescout("process", photo_directory, "--out", tmp_path / "out")
    assert len(read_photos_by_name(tmp_path / "out")) == len(photos_by_name)
    assert read_photos_by_name(tmp_path / "out")[truncated_path.name]["status"] == "done"


@pytest.mark.parametrize(("content", "message"), [(None, "holds no images"), (b"junk", "None of the images")])
def test_input_without_usable_images_gives_a_clear_error(tmp_path, content, message):
    (tmp_path / "in").mkdir()
    if content:
        (tmp_path / "in" / "a.jpg").write_bytes(content)
    result = run_pavescout("process", tmp_path / "in", "--out", tmp_path / "out", check=False)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_gsd_option_measures_an_image_without_georeferencing_it(simulation, tmp_path):
    photo_path = simulation.photo_directory / "SIM_0006.jpg"
    failed_run = run_pavescout("process", photo_path, "--out", tmp_path, check=False)
    assert failed_run.returncode == 1
    assert "--gsd" in failed_run.stderr

    run_pavescout("process", photo_path, "--out", tmp_path, "--gsd", 10)
    view = simulation.shots[5].view
    true_lines = [shapely.LineString(crack.points) & view.footprint for crack in simulation.scene.true_cracks]
    assert read_total_crack_length(tmp_path) == pytest.approx(sum(shapely.length(true_lines)), rel=0.05)
    cracks = read_features(tmp_path / "cracks.geojson")
    assert all(crack["geometry"] is None for crack in cracks)
    detected_lines = view.project_lines([np.array(crack["properties"]["pixels"]) for crack in cracks])
    assert compute_length_metrics(detected_lines, extract_polylines(true_lines), 0.05).f1 > 0.95

    initial_length_m = read_total_crack_length(tmp_path)
    run_pavescout("process", photo_path, "--out", tmp_path)
    assert read_total_crack_length(tmp_path) == initial_length_m
    run_pavescout("process", photo_path, "--out", tmp_path, "--gsd", 11)
    assert read_total_crack_length(tmp_path) == pytest.approx(1.1 * initial_length_m, rel=0.01)


def test_site_file_clips_and_names_the_assessed_area(geotagged_simulation, tmp_path):
    projection, (a, b, crack, d) = geotagged_simulation.scene.projection, geotagged_simulation.scene.get_outline()
    imaged_section = shapely.Polygon([a, (a + b) / 2, (crack + d) / 2, d])
    distant_section = shapely.box(500, 500, 520, 510)
    sections = [
        build_feature(imaged_section, projection, NAME="A"),
        build_feature(distant_section, projection, NAME="B"),
    ]
    write_features(tmp_path / "site.geojson", sections)
    run_pavescout(
        "process", geotagged_simulation.photo_directory, "--out", tmp_path, "--site", tmp_path / "site.geojson"
    )
    true_length_m = sum(
        (shapely.LineString(crack.points) & imaged_section).length for crack in geotagged_simulation.scene.true_cracks
    )
    assert read_total_crack_length(tmp_path) == pytest.approx(true_length_m, rel=0.05)
    imaged_unit, distant_unit = (unit["properties"] for unit in read_features(tmp_path / "units.geojson"))
    assert (imaged_unit["unit"], imaged_unit["assessed_m2"]) == ("A-01", pytest.approx(40, abs=0.1))
    assert (distant_unit["assessed_m2"], distant_unit["open_transverse_m"]) == (0, None)


def test_site_outside_the_imagery_is_rejected_with_its_distance(geotagged_simulation, tmp_path):
    distant_section = build_feature(shapely.box(2000, 0, 2020, 10), geotagged_simulation.scene.projection)
    write_features(site_path := tmp_path / "site.geojson", [distant_section])
    result = run_pavescout(
        "process", geotagged_simulation.photo_directory, "--out", tmp_path, "--site", site_path, check=False
    )
    assert result.returncode == 1
    assert "misses the imagery by 1,98" in result.stderr


def test_real_flight_is_geotagged_aligned_and_measured(real_data_directory, tmp_path):
    photo_directory = real_data_directory / "flights/mirafiori-rtk/images"
    run_pavescout("process", photo_directory, "--out", tmp_path)
    photos = read_photos_by_name(tmp_path).values()
    assert [(photo["status"], photo["quality"]) for photo in photos] == [("done", "aligned")] * 32
    assert np.median([photo["misfit_m"] for photo in photos]) < 0.05

    projection = LocalProjection(7.62, 45.03)
    for name, position in read_camera_positions(tmp_path, projection).items():
        metadata = read_metadata(photo_directory / name)
        assert (
            np.hypot(*(position - PhotoView.from_pose(metadata.intrinsics, metadata.pose, projection).position[:2]))
            < 0.2
        )
    # The yard has standard-gauge track, whose rails are 1.505 m and 61 px apart at a focal length of 1964 px.
    assert read_photos_by_name(tmp_path)["DJI_0140.JPG"]["height_m"] / 1964 == pytest.approx(1.505 / 61, rel=0.025)
    assert 500 < read_total_crack_length(tmp_path) < 2500
    assert json.loads((tmp_path / "cracks.geojson").read_text())["type"] == "FeatureCollection"
