"""A file that replaces a photo is never read under that photo's pose."""

import shutil

import pytest

from pavescout.geometry.views import Georeference
from pavescout.ingest.image_verification import describe_replaced_images, find_replaced_ids
from pavescout.pipeline.alignment import make_inspection_job, make_inspection_phase
from pavescout.pipeline.batch import ingest_images
from pavescout.pipeline.camera_settings import reload_image_metadata
from pavescout.pipeline.dispatch import Dispatcher
from pavescout.pipeline.messages import AnalysisReply
from pavescout.pipeline.task_planning import exclude_distant_images, plan_analysis_tasks
from pavescout.pipeline.worker import handle_request
from pavescout.settings import Settings
from pavescout.storage.database import open_writer
from pavescout.storage.records.images import ImageStatus
from pavescout.storage.repository import to_json


@pytest.fixture
def photo_paths(geotagged_simulation):
    return sorted(geotagged_simulation.photo_directory.iterdir())


@pytest.fixture
def survey(photo_paths, tmp_path):
    """A survey with one queued photo, whose file was then replaced."""
    path = shutil.copy(photo_paths[0], tmp_path / "a.jpg")
    with open_writer(tmp_path / "survey") as survey:
        exclude_distant_images(survey, list(ingest_images(survey, tmp_path, [path], Settings()).values()))
        plan_analysis_tasks(survey, "old")
        shutil.copy(photo_paths[5], path)
        yield survey


def run_job(job):
    job.handle_reply(handle_request(job.request, None, Settings().wear))


def assert_reported_as_replaced(survey):
    (warning,) = describe_replaced_images(survey, survey.load_images())
    assert "a.jpg" in warning


def test_new_settings_keep_the_stored_pose(survey):
    images = survey.load_images()
    reload_image_metadata(survey, Settings(), images)
    assert survey.load_images() == images
    assert_reported_as_replaced(survey)


def test_inspection_stores_nothing(survey):
    run_job(make_inspection_job(survey, survey.load_images()[0]))
    assert survey.load_measured_qualities(survey.load_images()) == {}
    assert make_inspection_phase(survey, survey.load_images()).job_count == 0
    assert_reported_as_replaced(survey)


def test_reanalysis_keeps_stored_results_until_the_original_is_restored(survey, photo_paths, tmp_path):
    (task,) = survey.load_queued_tasks(9)
    survey.upsert_row("models", sha256="old", manifest="{}")
    row = {"image": task.image, "part": 0, "task": to_json(task), "observation": b"", "preview": b"old preview"}
    survey.upsert_row("analyses", **row, model="old", synced=False)
    run_job(Dispatcher(survey, None, Settings())._make_analysis_job(task))
    plan_analysis_tasks(survey, "new")
    assert (survey.count_queued_tasks(), survey.load_preview(task)) == (0, b"old preview")
    assert survey.load_image(task.image).status is ImageStatus.DONE
    assert_reported_as_replaced(survey)

    shutil.copy(photo_paths[0], tmp_path / "a.jpg")
    plan_analysis_tasks(survey, "new")
    assert (survey.load_queued_tasks(9), find_replaced_ids(survey, survey.load_images())) == ([task], set())


def test_orthophoto_window_of_a_replaced_file_is_discarded(survey):
    (image,), (task,) = survey.load_images(), survey.load_queued_tasks(9)
    survey.save_image(image.replace_fields(georeference=Georeference("EPSG:32632", (1, 0, 0, 0, -1, 0))))
    Dispatcher(survey, None, Settings())._make_analysis_job(task).handle_reply(AnalysisReply(None, b""))
    assert (survey.load_completed_tasks(image, None), survey.count_queued_tasks()) == ({}, 0)
    assert_reported_as_replaced(survey)


def test_process_finds_the_original_in_a_new_directory(survey, photo_paths):
    (image,) = ingest_images(survey, photo_paths[0], photo_paths[:1], Settings()).values()
    assert survey.get_image_path(image) == photo_paths[0]
