"""A survey stores what was requested, finishes it in any later run, and names what it cannot finish."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
from typer.testing import CliRunner

from pavescout import api
from pavescout.cli import app
from pavescout.errors import PavescoutError
from pavescout.pipeline.session import ProcessingSession
from pavescout.pipeline.task_planning import plan_analysis_tasks
from pavescout.storage.database import open_reader, open_writer
from pavescout.storage.records.dates import format_visit_dates
from tests.support.command_sequences import run_sequences
from tests.support.sequence_inputs import list_differences, read_outputs
from tests.support.tiny_surveys import write_tiny_flight


@pytest.fixture(autouse=True)
def reset_default_model(inputs):
    inputs.default_model = "red"


@pytest.fixture
def aircraft(inputs, tmp_path):
    inputs.copy_aircraft_survey(tmp_path / "aircraft", "small")
    return tmp_path / "aircraft"


@pytest.fixture
def laptop(aircraft, tmp_path):
    api.sync(aircraft, tmp_path / "laptop", results_only=True)
    return tmp_path / "laptop"


def join_notes(outcome):
    return " ".join(api.notes_on(outcome))


def list_crack_models(directory):
    with open_reader(directory) as survey:
        return [model.name for model in survey.load_model_manifests() if model.task == "crack_segmentation"]


def test_random_command_sequences_give_the_outputs_of_fresh_runs(inputs):
    assert run_sequences(inputs, random_seed=1, sequence_count=3, step_count=3)["outputs compared"] >= 3


def test_plain_report_finishes_an_interrupted_change_of_model(inputs, aircraft, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(ProcessingSession, "run_pending_work", lambda _: 1 / 0)
        api.report(aircraft, model=inputs.models["blue"])
    api.report(aircraft)
    assert list_crack_models(aircraft) == ["blue"]


def test_requests_without_photos_or_telemetry_are_named_and_finished_after_a_sync(inputs, aircraft, laptop):
    api.report(laptop, **inputs.build_options("blue", "large", "lag"))
    notes = join_notes(api.report(laptop))
    for fault in ("Still analysed with other models", "Required ground is not analysed", "not applied to the poses"):
        assert fault in notes
    inputs.record_flight(aircraft, "second")
    api.report(aircraft)
    api.sync(aircraft, laptop)
    assert "SIM_" not in join_notes(api.report(laptop))
    expected = inputs.compute_fresh_outputs({"first", "second"}, "lag", "large", "blue", [])
    assert not list_differences(read_outputs(laptop), expected)


def test_new_default_model_is_used_only_on_request(inputs, aircraft):
    inputs.default_model = "green"
    notes = join_notes(api.report(aircraft, **inputs.build_options(site="large", camera="default")))
    assert ("--reanalyse" in notes, list_crack_models(aircraft)) == (True, ["red"])
    CliRunner().invoke(app, ["report", str(aircraft), "--reanalyse"], catch_exceptions=False)
    assert list_crack_models(aircraft) == ["green"]


def test_photos_added_with_a_new_default_model_do_not_mix_silently(inputs, laptop):
    inputs.default_model = "green"
    assert "the results are mixed: SIM_0001.jpg" in join_notes(
        api.process(inputs.get_photo_directory("east"), laptop, **inputs.build_options(site="large"))
    )


def test_sync_copies_a_refinement_and_keeps_its_local_removal(tmp_path):
    source = shutil.copytree(Path(__file__).parents[2] / "surveys/format-1", tmp_path / "source")
    api.sync(source, tmp_path / "laptop")
    with open_reader(source) as expected, open_writer(tmp_path / "laptop") as survey:
        assert survey.alignment.load_refinement() == expected.alignment.load_refinement() is not None
        assert survey.alignment.load_best_poses() == expected.alignment.load_best_poses()
        survey.alignment.delete_refined_poses()
    api.sync(source, tmp_path / "laptop")
    with open_reader(tmp_path / "laptop") as survey:
        assert survey.alignment.load_refinement() is None


def test_another_date_is_refused_unless_told_and_then_its_view_counts(inputs, aircraft, tmp_path):
    later_photos = inputs.get_photo_directory("later")
    api.process(later_photos, later := tmp_path / "later", **inputs.build_options(site="large"))
    with pytest.raises(PavescoutError, match="survey is of 2026-06-15 and the new imagery is of 2027-06-15"):
        api.process(later_photos, aircraft)
    with pytest.raises(PavescoutError, match="survey is of 2027-06-15 and the new imagery is of 2026-06-15"):
        api.sync(aircraft, later)
    CliRunner().invoke(app, ["sync", str(aircraft), str(later), "--same-survey"], catch_exceptions=False)
    assert "only the newest counts" in join_notes(api.report(later))
    cracks = shapely.union_all([line for line, _ in read_outputs(later)["cracks"]])
    # The crack is 0.55 m south of the track in the first year, and 0.3 m in the second.
    for east_m, expected_north_m in ((-3.2, -0.55), (-2.1, -0.3), (-1.6, -0.3)):
        crossing = cracks & shapely.LineString([(east_m, -1), (east_m, 1)])
        assert crossing.y == pytest.approx(expected_north_m, abs=0.12)


def test_another_site_is_refused(aircraft, tmp_path):
    write_tiny_flight(tmp_path, 0, 1, geotagged=True, longitude_offset=0.1)
    with pytest.raises(PavescoutError, match="over 5 km from the survey of 2026-06-15"):
        api.process(tmp_path / "photos", aircraft)


def test_orthophoto_is_dated_by_its_tags_or_by_the_option(aircraft, tmp_path):
    transform = rasterio.Affine(1e-7, 0, 8.55, 0, -1e-7, 47.46)
    with rasterio.open(path := tmp_path / "a.tif", "w", "GTiff", 64, 64, 3, "EPSG:4326", transform, "uint8") as file:
        file.write(np.full((3, 64, 64), 120, np.uint8))
        file.update_tags(TIFFTAG_DATETIME="2026:08:01 09:00:00")
    with pytest.raises(PavescoutError, match=r"new imagery is of 2026-08-01.*--date"):
        api.process(path, aircraft)
    with pytest.raises(PavescoutError, match="YYYY-MM-DD"):
        api.process(path, aircraft, date="16/06/2026")
    for options in (["--date", "2026-06-16"], ["--same-survey"]):
        CliRunner().invoke(app, ["process", str(path), "--out", str(aircraft), *options])
        with open_reader(aircraft) as survey:
            assert format_visit_dates(survey.load_images()) == "2026-06-15 to 2026-06-16"


def test_photo_without_an_arrival_time_is_analysed_as_in_an_undisturbed_flight(inputs, tmp_path):
    """A daemon that restarts with its clock behind cannot time the photos that arrived meanwhile."""
    inputs.copy_aircraft_survey(aircraft := tmp_path / "aircraft", None)
    with open_writer(aircraft) as survey:
        survey.db.execute("UPDATE images SET arrived = NULL WHERE name = 'SIM_0002.jpg'")
        expected_tasks = [survey.load_completed_tasks(image, None)[0] for image in survey.load_images()]
        survey.db.execute("DELETE FROM analyses")
        plan_analysis_tasks(survey, "model hash")
        assert set(survey.load_queued_tasks(9)) == set(expected_tasks)
