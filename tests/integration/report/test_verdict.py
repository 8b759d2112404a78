"""The coverage verdict of incomplete surveys, in the terminal, the report and status.json."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest
import shapely
from PIL import Image as PillowImage

from benchmarks.daemon_harness import SMALL_FLIGHT, simulate_small_flight
from pavescout import api
from pavescout.cli.options import print_outcome
from pavescout.flight.coverage import Coverage
from pavescout.flight.status.snapshot import read_status
from pavescout.flight.verdict import SurveyState, evaluate_coverage
from pavescout.geometry.pose import make_rotation, to_quaternion
from pavescout.pose.image_layout import load_image_layout
from pavescout.report.geojson import build_feature, write_features
from pavescout.report.survey_verdict import evaluate_survey_coverage
from pavescout.settings import PilotSettings, Settings, read_settings
from pavescout.storage.database import open_reader, open_writer
from pavescout.storage.records.images import Flight, ImageStatus
from tests.support.pages import copy_processed_survey, write_site


@pytest.fixture
def survey_directory(geotagged_simulation, tmp_path):
    return copy_processed_survey(geotagged_simulation, tmp_path / "survey")


@pytest.fixture
def survey(survey_directory):
    with open_writer(survey_directory) as survey:
        assert evaluate_survey_coverage(survey)[0].text == "GO: 100% covered"
        yield survey


def get_verdict_message(survey):
    return evaluate_survey_coverage(survey)[0].message


def list_analysed_photos(survey):
    return sorted(survey.load_images(ImageStatus.DONE), key=lambda photo: photo.name)


def assert_text_in_all_outputs(outcome, text, capsys):
    print_outcome(outcome)
    status, output = read_status(outcome.report.parent), capsys.readouterr()
    assert status.verdict == outcome.summary.verdict
    assert text in (status.verdict or status.warnings[0])
    assert text in output.out + output.err
    assert "GO:" not in output.out
    assert text in outcome.report.read_text()


def test_imagery_too_coarse_for_pci_requires_reflight_unless_settings_allow_it(geotagged_simulation, tmp_path, capsys):
    simulate_small_flight(tmp_path, flight=replace(SMALL_FLIGHT, gsd_mm=14, height_m=11), geotagged=True)
    output_directory = tmp_path / "survey"
    outcome = api.process(tmp_path / "photos", output_directory, site=write_site(geotagged_simulation, tmp_path))
    assert api.read(output_directory).units[0]["pci"] is None
    assert_text_in_all_outputs(outcome, "RE-FLY: 0% covered", capsys)

    with open_writer(output_directory) as survey:
        assert evaluate_survey_coverage(survey)[0].refly_pattern.height_m == pytest.approx(11 * 8 / 14, abs=0.4)
        released_settings = json.dumps({"pilot": {"coarsest_mm": 25.0}})
        survey.upsert_row("survey", key="settings", value=released_settings)
        survey.save_settings(survey.load_settings())
        assert get_verdict_message(survey).startswith("RE-FLY")

    (settings_path := tmp_path / "settings.toml").write_text("[pilot]\ncoarsest_mm = 25")
    with open_writer(output_directory) as survey:
        survey.save_settings(read_settings(settings_path))
        assert get_verdict_message(survey).startswith("GO")


def test_unanalysed_area_of_moved_photos_is_a_gap(geotagged_simulation, tmp_path, capsys):
    photo_directory = shutil.copytree(geotagged_simulation.photo_directory, tmp_path / "card")
    centre = shapely.Polygon(geotagged_simulation.scene.get_outline()).centroid.buffer(1.5)
    write_features(tmp_path / "centre.geojson", [build_feature(centre, geotagged_simulation.scene.projection)])
    api.process(photo_directory, tmp_path / "survey", site=tmp_path / "centre.geojson")
    photo_directory.rename(tmp_path / "archive")

    outcome = api.report(tmp_path / "survey", site=write_site(geotagged_simulation, tmp_path))
    assert_text_in_all_outputs(outcome, "RE-FLY", capsys)
    coverage_percent = read_status(tmp_path / "survey").coverage_percent
    assert coverage_percent == pytest.approx(100 * outcome.summary.assessed_m2 / 80, abs=1)
    assert any("cannot be found" in warning for warning in outcome.summary.warnings)


def test_unaligned_photos_require_reflight_unless_other_photos_cover_their_area(geotagged_simulation, tmp_path, capsys):
    photo_directory = shutil.copytree(geotagged_simulation.photo_directory, tmp_path / "card")
    for index, path in enumerate(sorted(photo_directory.iterdir())[-2:], start=2):
        with PillowImage.open(path) as photo:
            tags = {name: photo.info[name] for name in ("exif", "xmp")}
            mirrored = photo.transpose(PillowImage.Transpose.FLIP_LEFT_RIGHT)
        stretched = mirrored.resize(mirrored.size, box=(0, 0, 800 - 150 * index, 560))
        stretched.save(path, quality=92, **tags)
    outcome = api.process(photo_directory, tmp_path / "survey", site=write_site(geotagged_simulation, tmp_path))
    assert outcome.summary.verdict == "GO: 100% covered, 2 photos not aligned"

    # A larger site includes an area that only the unaligned photos cover.
    scene = geotagged_simulation.scene
    larger_site = build_feature(shapely.Polygon(scene.get_outline()).buffer(2), scene.projection)
    write_features(tmp_path / "larger.geojson", [larger_site])
    outcome = api.report(tmp_path / "survey", site=tmp_path / "larger.geojson")
    assert outcome.summary.verdict.startswith("RE-FLY")
    assert_text_in_all_outputs(outcome, "2 photos not aligned", capsys)
    assert any("2 photos did not align" in note for note in api.notes_on(outcome))
    assert "2 photos did not align" in outcome.report.read_text()
    assert (tmp_path / "survey" / "refly.plan").exists()


def test_report_has_no_verdict_until_last_flight_has_landed(survey_directory, capsys):
    with open_writer(survey_directory) as survey:
        survey.save_flight(Flight(1000, 1100, True, survey.id))
        survey.save_flight(flight := Flight(2000, 2100, False, survey.id))
    outcome = api.report(survey_directory)
    assert outcome.summary.verdict is None
    assert_text_in_all_outputs(outcome, "No verdict: no landing was recorded", capsys)
    with open_writer(survey_directory) as survey:
        survey.save_flight(msgspec.structs.replace(flight, landed=True))
    assert api.report(survey_directory).summary.verdict == "GO: 100% covered"


def test_waiting_photos_add_no_coverage_and_no_reflight_mission(survey):
    for photo in list_analysed_photos(survey)[5:]:
        survey.save_image(photo.replace_fields(status=ImageStatus.WAITING))
        survey.db.execute("DELETE FROM analyses WHERE image = ?", [photo.id])
    verdict, _ = evaluate_survey_coverage(survey)
    assert (verdict.text, verdict.refly_pattern) == (None, None)
    assert verdict.message == "No verdict yet: 6 photos to analyse"
    assert 30 < verdict.coverage_percent < 60


def test_unlocated_photos_add_no_coverage(survey):
    for photo in list_analysed_photos(survey)[5:]:
        survey.save_image(photo.replace_fields(status=ImageStatus.UNLOCATED, pose=None))
    assert get_verdict_message(survey).startswith("RE-FLY")
    survey.save_sections([])
    assert get_verdict_message(survey) == "RE-FLY: 6 photos not placed; try --log"


def test_no_verdict_before_alignment(survey):
    survey.db.execute("DELETE FROM geometry")
    assert get_verdict_message(survey) == "No verdict yet: processing is unfinished"


def test_no_coverage_percentage_without_site(survey):
    survey.save_sections([])
    verdict, _ = evaluate_survey_coverage(survey)
    assert verdict.coverage_percent is None
    assert "%" not in verdict.message


def test_area_flown_with_oblique_camera_is_a_gap_without_site(geotagged_simulation, tmp_path):
    assert api.process(geotagged_simulation.photo_directory, tmp_path).summary.verdict.startswith("GO")
    with open_writer(tmp_path) as survey:
        for photo in list_analysed_photos(survey)[6:]:
            oblique_quaternion = to_quaternion(make_rotation(geotagged_simulation.scene.bearing_deg, -30, 0))
            pose = msgspec.structs.replace(photo.pose, quaternion=oblique_quaternion)
            survey.save_image(photo.replace_fields(status=ImageStatus.EXCLUDED, pose=pose))
            survey.db.execute("DELETE FROM geometry WHERE image = ?", [photo.id])
        assert get_verdict_message(survey).startswith("RE-FLY")


def test_small_uncovered_section_or_missing_pavement_prevents_go(survey_directory):
    with open_reader(survey_directory) as survey:
        photos = load_image_layout(survey).georeferenced_images
    runway, apron = shapely.box(0, 0, 300, 30), shapely.box(0, 40, 4, 44)
    coverage = Coverage(runway | apron)
    coverage.covered_area = runway
    assert not evaluate_coverage(coverage, photos, Settings(), 0, SurveyState(sections=[runway, apron])).is_go

    coverage = Coverage(None)
    coverage.add_shots([(photo.view, True, 1) for photo in photos[:1]])
    states = [SurveyState(pavement_m2=area_m2) for area_m2 in (0, 40)]
    assert [evaluate_coverage(coverage, photos, Settings(), 0, state).is_go for state in states] == [False, True]


def test_example_settings_state_default_gsd_limit():
    example_path = Path(__file__).parents[3] / "systemd" / "settings.toml"
    assert f"# coarsest_mm = {PilotSettings().coarsest_mm}\n" in example_path.read_text()
