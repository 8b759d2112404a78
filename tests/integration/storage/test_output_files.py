"""Outputs never replace or delete a file that pavescout did not write."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from pavescout.errors import PavescoutError
from pavescout.report.outputs import write_outputs
from pavescout.storage.database import DATABASE_FILENAME, open_writer
from pavescout.storage.output_files import LEDGER_FILENAME, MOSAIC_NAME, REPORT_NAMES, claim_outputs, list_own_names


def write_report(directory):
    with open_writer(directory) as survey:
        write_outputs(survey)


@pytest.fixture(scope="module")
def reported_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reported")
    shutil.copy(Path(__file__).parents[2] / "surveys/format-1" / DATABASE_FILENAME, directory)
    write_report(directory)
    return directory


@pytest.fixture
def survey_directory(reported_directory, tmp_path):
    return shutil.copytree(reported_directory, tmp_path / "survey")


def test_every_output_is_tracked(reported_directory):
    names = {path.relative_to(reported_directory).as_posix() for path in reported_directory.rglob("[!.]*.*")}
    assert names - set(list_own_names(reported_directory)) == {DATABASE_FILENAME}


@pytest.mark.parametrize("name", ["report.html", "sections.geojson", "status.json", "refly.plan"])
def test_new_survey_is_refused_beside_a_user_file(reported_directory, tmp_path, name):
    data = (reported_directory / name).read_bytes() if name == "sections.geojson" else b"user data"
    (tmp_path / name).write_bytes(data)
    with pytest.raises(PavescoutError, match=f"overwrite {name}"):
        write_report(tmp_path)
    assert (tmp_path / name).read_bytes() == data
    assert not (tmp_path / DATABASE_FILENAME).exists()


def test_edited_output_is_not_overwritten(survey_directory):
    path = survey_directory / "sections.geojson"
    path.write_bytes(data := path.read_bytes() + b"\n")
    with pytest.raises(PavescoutError, match=r"overwrite sections\.geojson in"):
        write_report(survey_directory)
    assert path.read_bytes() == data


def test_outputs_without_a_ledger_are_replaced_but_a_user_mosaic_is_kept(survey_directory):
    (survey_directory / LEDGER_FILENAME).unlink()
    (survey_directory / MOSAIC_NAME).write_bytes(b"II*\0 user data")
    write_report(survey_directory)
    assert (survey_directory / MOSAIC_NAME).read_bytes() == b"II*\0 user data"


def test_journal_mode_change_is_not_an_edit(survey_directory):
    with closing(sqlite3.connect(survey_directory / "exports/survey.gpkg")) as db:
        db.execute("PRAGMA journal_mode = WAL")
    with claim_outputs(survey_directory, REPORT_NAMES):
        assert (survey_directory / "exports/survey.gpkg").exists()


def test_killed_run_still_owns_its_outputs(tmp_path):
    with claim_outputs(tmp_path / "running", ["report.html"]):
        (tmp_path / "running/report.html").write_text("old")
        killed_directory = shutil.copytree(tmp_path / "running", tmp_path / "killed")
    with claim_outputs(killed_directory, ["report.html"]):
        (killed_directory / "report.html").write_text("new")
    assert (killed_directory / "report.html").read_text() == "new"
