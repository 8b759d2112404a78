"""Permissions and corruption of a survey's database."""

import sqlite3
import stat
from contextlib import closing

import pytest

from pavescout.errors import PavescoutError
from pavescout.storage.database import DATABASE_FILENAME, open_reader, open_writer


@pytest.fixture
def database_path(tmp_path):
    with open_writer(tmp_path):
        return tmp_path / DATABASE_FILENAME


@pytest.mark.parametrize(("directory_mode", "expected_mode"), [(0o2770, 0o660), (0o750, 0o640)])
def test_files_left_by_a_reader_are_as_writable_as_the_directory(database_path, directory_mode, expected_mode):
    database_path.parent.chmod(directory_mode)
    database_path.chmod(0o640)
    with open_writer(database_path.parent):
        pass
    with closing(sqlite3.connect(f"{database_path.as_uri()}?mode=ro", uri=True)) as db:
        db.execute("SELECT * FROM survey")
    paths = database_path.parent.glob(f"{DATABASE_FILENAME}*")
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [expected_mode] * 3


def test_empty_database_is_not_a_new_survey(database_path):
    database_path.write_bytes(b"")
    with pytest.raises(PavescoutError, match="is empty"), open_writer(database_path.parent):
        pass
    assert database_path.read_bytes() == b""


@pytest.mark.parametrize("open_survey", [open_reader, open_writer])
def test_corrupt_page_is_reported(database_path, open_survey):
    with closing(sqlite3.connect(database_path)) as db:
        query = "SELECT (rootpage - 1) * page_size FROM sqlite_master, pragma_page_size WHERE name = 'flights'"
        (offset,) = db.execute(query).fetchone()
    with database_path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 100)
    with pytest.raises(PavescoutError, match="is corrupt"), open_survey(database_path.parent) as survey:
        survey.load_flights()


def test_wal_of_a_deleted_database_is_not_applied_to_a_new_one(database_path):
    wal_path = database_path.with_name(f"{DATABASE_FILENAME}-wal")
    with open_writer(database_path.parent) as survey:
        survey.upsert_row("missed", id="old", pose="{}")
        wal_data = wal_path.read_bytes()
    database_path.unlink()
    wal_path.write_bytes(wal_data)
    with open_writer(database_path.parent) as survey:
        assert survey.load_missed_triggers() == []
