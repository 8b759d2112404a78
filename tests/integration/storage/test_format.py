"""Every released survey format is read without loss, and a newer format is rejected without modification."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from typer.testing import CliRunner

from pavescout import api
from pavescout.cli import app
from pavescout.errors import PavescoutError
from pavescout.pipeline.messages import AdjustmentRequest, MatchingRequest
from pavescout.pipeline.pool import WorkerPool
from pavescout.storage.database import DATABASE_FILENAME, open_reader, open_writer
from pavescout.storage.records.models import AnalysisConfig
from pavescout.storage.schema import FORMAT_VERSION
from tests.support.pages import read_properties
from tests.surveys.content import read_survey_content

SURVEYS_DIRECTORY = Path(__file__).parents[2] / "surveys"
parametrize_formats = pytest.mark.parametrize("name", [f"format-{n}" for n in range(1, FORMAT_VERSION + 1)])


def copy_survey(name, directory):
    return shutil.copytree(SURVEYS_DIRECTORY / name, directory)


def assert_contains(actual, expected, key_path="survey"):
    """Assert that `actual` contains all of `expected`. Later releases may add fields, but not remove or change any."""
    if isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), key_path
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{key_path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), key_path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{key_path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-12, abs=1e-9), key_path
    else:
        assert actual == expected, key_path


@parametrize_formats
def test_released_format_is_read_without_loss(name, tmp_path):
    expected = json.loads((SURVEYS_DIRECTORY / name / "content.json").read_text())
    with open_reader(copy_survey(name, tmp_path / name)) as survey:
        assert_contains(read_survey_content(survey), expected)
    observations = [analysis["observation"] for analysis in expected["analyses"]]
    assert all(any(observation[kind] for observation in observations) for kind in ("centrelines", "markings"))
    assert all(value for key, value in expected.items() if key != "missed")
    assert not re.search(rb"/(tmp|home|work|Users)/", (SURVEYS_DIRECTORY / name / DATABASE_FILENAME).read_bytes())


@parametrize_formats
def test_released_format_is_reported_without_photos_or_the_same_weights(name, tmp_path, monkeypatch):
    def submit_request(pool, request, submit_original=WorkerPool.submit_request):
        assert isinstance(request, MatchingRequest | AdjustmentRequest), "only the alignment may be recomputed"
        submit_original(pool, request)

    monkeypatch.setattr(WorkerPool, "submit_request", submit_request)
    monkeypatch.setattr(AnalysisConfig, "sha256", "hash of other weights")
    directory = copy_survey(name, tmp_path / name)
    summary = api.report(directory).summary
    stored_content, stored_report = (
        json.loads((directory / f"{stem}.json").read_text()) for stem in ("content", "report")
    )
    assert summary.done == len(stored_content["photos"])
    with open_reader(directory) as survey:
        preserved_keys = ("photos", "analyses", "methods", "corrections", "inspections", "site", "settings")
        assert_contains(read_survey_content(survey), {key: stored_content[key] for key in preserved_keys})

    # The inventory is derived, so a later release may give slightly different measurements.
    (unit,), (stored_unit,) = read_properties(directory, "units"), stored_report["units"]
    assert (unit["unit"], unit["basis"]) == (stored_unit["unit"], "cracks and field inspection")
    assert unit["pci"] == pytest.approx(stored_unit["pci"], abs=3)
    for layer, column in (("cracks", "length_m"), ("markings", "area_m2")):
        total, expected_total = (
            sum(row[column] for row in rows) for rows in (read_properties(directory, layer), stored_report[layer])
        )
        assert total == pytest.approx(expected_total, rel=0.1)
    assert "high" in [row["severity"] for row in read_properties(directory, "cracks") if row["review"]]
    assert 0.75 in [row["damage_ratio"] for row in read_properties(directory, "markings") if row["review"]]


def test_new_survey_has_the_schema_of_the_stored_survey(tmp_path):
    with (
        open_writer(tmp_path / "new") as new_survey,
        open_reader(copy_survey(f"format-{FORMAT_VERSION}", tmp_path / "a")) as stored_survey,
    ):
        schemas = [{table.name: table.columns for table in survey.db.tables} for survey in (new_survey, stored_survey)]
        assert schemas[0] == schemas[1], "a schema change needs a migration"
        assert new_survey.db.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)


def test_format_1_is_migrated_by_a_writer_only(tmp_path):
    directory = copy_survey("format-1", tmp_path / "survey")
    original_bytes = (directory / DATABASE_FILENAME).read_bytes()
    assert api.read(directory).cracks
    assert (directory / DATABASE_FILENAME).read_bytes() == original_bytes
    with open_writer(directory) as survey:
        assert survey.db.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)
        assert_contains(read_survey_content(survey), json.loads((directory / "content.json").read_text()))
        (section,) = survey.load_sections()
        section = msgspec.structs.replace(section, branch="TWY S", use="taxiway", slab_size_m=(5.0, 3.75))
        survey.save_sections([section])
    api.sync(directory, tmp_path / "laptop")
    with open_reader(tmp_path / "laptop") as survey:
        assert survey.load_sections() == [section]


def test_format_1_source_is_synced_without_being_migrated(tmp_path):
    aircraft = copy_survey("format-1", tmp_path / "aircraft")
    api.sync(aircraft, tmp_path / "laptop")
    assert (aircraft / DATABASE_FILENAME).read_bytes() == (SURVEYS_DIRECTORY / "format-1/survey.sqlite").read_bytes()
    expected = json.loads((aircraft / "content.json").read_text())
    with open_reader(tmp_path / "laptop") as survey:
        synced_keys = ("site", "analyses", "methods", "corrections", "inspections", "aligned")
        assert_contains(read_survey_content(survey), {key: expected[key] for key in synced_keys})


def read_file_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize(
    "command",
    [
        "process photo.jpg --out newer",
        "run --mavlink udpin:127.0.0.1:0 --photos ours --out newer",
        "demo --out newer",
        "report newer",
        "review newer --no-browser",
        "review newer --labels labels",
        "compare ours newer",
        "compare newer ours",
        "reference newer --out reference",
        "refine newer --undo",
        "refine newer --reference later",
        "evaluate newer --field field.csv",
        "sync newer laptop",
        "sync newer ours",
        "sync ours newer",
        "free newer ours --yes",
        "free ours newer --yes",
        "refine ours --reference later",
        "reference ours --out later",
    ],
)
def test_newer_format_is_rejected_without_modification(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_survey("format-1", tmp_path / "ours")
    with closing(sqlite3.connect(copy_survey("format-1", tmp_path / "newer") / DATABASE_FILENAME)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    Path("later").mkdir()
    Path("later/reference.json").write_text('{"format": 2}')
    Path("photo.jpg").touch()
    Path("field.csv").touch()
    files_before = read_file_tree(tmp_path)
    with pytest.raises(PavescoutError, match="by a newer pavescout"):
        CliRunner().invoke(app, command.split(), catch_exceptions=False)
    # SQLite leaves -wal and -shm files beside a database that was opened read-only.
    files_after = {
        path: data for path, data in read_file_tree(tmp_path).items() if path.name[-4:] not in ("-wal", "-shm")
    }
    assert files_after == files_before


@pytest.mark.parametrize(("data", "cause"), [(b"", "is empty"), (b"text" * 99, "not a database")])
def test_invalid_database_file_is_reported(tmp_path, data, cause):
    (tmp_path / DATABASE_FILENAME).write_bytes(data)
    with pytest.raises(PavescoutError, match=cause):
        api.read(tmp_path)
