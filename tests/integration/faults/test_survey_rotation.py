"""The daemon starts a new survey at another date or site, and keeps the previous one whole."""

import os
from contextlib import nullcontext
from unittest.mock import patch

import pytest

from benchmarks.daemon_harness import DaemonHarness, load_replay_events, wait_until
from benchmarks.kills import write_inputs
from pavescout import api
from pavescout.ingest.image_records import build_image_record
from pavescout.ingest.telemetry.logs import read_log
from pavescout.onboard.survey_rotation import SurveyBoundaryError, SurveyBoundaryMonitor, close_survey, is_new_job
from pavescout.settings import Settings
from pavescout.simulation.flight import BOOT_UTC
from pavescout.storage.archive import finish_archive
from pavescout.storage.database import open_reader, open_writer
from pavescout.storage.records.dates import format_visit_dates
from tests.support.tiny_surveys import YEAR_S, write_tiny_flight

DAY_S = 86_400


@pytest.fixture
def aircraft(inputs, tmp_path):
    inputs.copy_aircraft_survey(tmp_path / "out", None)
    return tmp_path / "out"


def test_daemon_archives_last_years_survey_at_take_off(tmp_path):
    options = write_inputs(tmp_path / "old")
    write_tiny_flight(tmp_path / "new", -3, 3, YEAR_S)
    with DaemonHarness(tmp_path, *options, stepped=True) as harness:
        harness.start_daemon().wait_for_link()
        harness.replay_events(load_replay_events(tmp_path / "old"))
        wait_until(lambda: harness.count_images("done") == 4)
        harness.advance_clock(60)
        harness.replay_events(load_replay_events(tmp_path / "new"))  # The old SIM_0004.jpg stays in the directory.
        harness.stop_daemon()
    archive = harness.survey_directory / "archive/2026-06-15"
    for directory, date, photo_count in ((harness.survey_directory, "2027-06-15", 3), (archive, "2026-06-15", 4)):
        with open_reader(directory) as survey:
            images = survey.load_images()
            assert [image.status for image in images] == ["done"] * photo_count
            assert sorted(map(survey.get_image_path, images)) == sorted((directory / "photos").iterdir())
            assert (format_visit_dates(images), survey.load_missed_triggers()) == (date, [])
            assert [flight.landed for flight in survey.load_flights().values()] == [True]


@pytest.mark.parametrize(
    ("offset_s", "longitude_offset", "cause"), [(2 * DAY_S, 0.05, None), (4 * DAY_S, 0, "2026-06-19"), (0, 0.1, "site")]
)
def test_flights_and_tagged_photos_end_a_survey_after_days_or_elsewhere(
    aircraft, tmp_path, offset_s, longitude_offset, cause
):
    (path,) = write_tiny_flight(tmp_path, 0, 1, offset_s, geotagged=True, longitude_offset=longitude_offset)
    (track,) = read_log(tmp_path / "flight.tlog", None)
    with open_writer(aircraft) as survey:
        monitor, photo = SurveyBoundaryMonitor(survey), build_image_record(path, "id", "name", Settings())
        monitor.check_flight([track])  # on the ground
        track.set_flying(track.position.times[-1], True)
        for check in (lambda: monitor.check_flight([track]), lambda: monitor.check_photo(photo, is_live=True)):
            with pytest.raises(SurveyBoundaryError, match=cause) if cause else nullcontext():
                check()


def test_only_a_changed_configuration_days_later_is_a_new_job(inputs, aircraft):
    site_path = inputs.build_options(site="small")["site"]
    with open_reader(aircraft) as survey:
        cases = [(None, YEAR_S), (site_path, DAY_S), (site_path, YEAR_S)]
        assert [is_new_job(survey, Settings(), path, BOOT_UTC + age_s) for path, age_s in cases] == [False, False, True]


def test_interrupted_archiving_resumes_and_leaves_the_users_files(aircraft):
    (aircraft / "notes.txt").write_text("mine")
    expected = [crack.properties for crack in api.read(aircraft).cracks]
    with open_writer(aircraft) as survey:
        close_survey(survey)
    operations = [os.replace] * 3
    with patch("os.replace", lambda *paths: operations.pop()(*paths)), pytest.raises(IndexError):
        finish_archive(aircraft)
    archive = finish_archive(aircraft)
    assert [crack.properties for crack in api.read(archive).cracks] == expected
    assert len(list((archive / "photos").iterdir())) == 3
    assert [path.name for path in aircraft.glob("[!.]*.*")] == ["notes.txt"]
