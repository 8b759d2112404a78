"""Connections to a survey's database: one writer, and any number of readers."""

import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from sqlite_utils import Database

from pavescout.atomic_write import write_file_atomically
from pavescout.errors import PavescoutError
from pavescout.storage.output_files import check_new_survey_directory, ensure_ledger
from pavescout.storage.schema import FORMAT_VERSION, FORMAT_VERSION_QUERY, migrations
from pavescout.storage.survey import Survey

DATABASE_FILENAME = "survey.sqlite"


class SurveyInUseError(PavescoutError):
    pass


@contextmanager
def acquire_lock(directory: Path, lock_filename: str) -> Iterator[None]:
    """Hold an exclusive file lock in `directory` until the context or the process exits."""
    reject_newer_format(directory)
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / lock_filename, timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise SurveyInUseError(
            f"Another pavescout is already writing to {directory}. Stop it, or choose another directory."
        ) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def open_writer(survey_directory: Path) -> Iterator[Survey]:
    """Create or open the survey, as its only writer."""
    if not (survey_directory / DATABASE_FILENAME).exists():
        check_new_survey_directory(survey_directory)
    with acquire_lock(survey_directory, ".lock"), _open_database(survey_directory, create=True) as db:
        _grant_group_write_access(survey_directory)
        db.enable_wal()
        # A committed photo must survive a power failure.
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA foreign_keys = ON")
        survey = Survey(db, survey_directory)
        with survey.open_transaction():
            migrations.apply(db)
            survey.ensure_id()
        ensure_ledger(survey_directory, survey.load_settings().report.mosaic)
        yield survey


@contextmanager
def open_reader(survey_directory: Path) -> Iterator[Survey]:
    """Open a consistent snapshot of the survey, even while a daemon writes to it."""
    with _open_database(survey_directory) as db, db.atomic():
        yield Survey(db, survey_directory)


def require_survey(survey_directory: Path) -> None:
    if not (survey_directory / DATABASE_FILENAME).is_file():
        raise PavescoutError(
            f"{survey_directory} holds no {DATABASE_FILENAME}. Give the --out directory of `process` or `run`."
        )
    if not (format_version := _read_format_version(survey_directory / DATABASE_FILENAME)):
        raise PavescoutError(f"{survey_directory / DATABASE_FILENAME} is empty. Copy it again, or delete it.")
    check_format(format_version, survey_directory)


def reject_newer_format(survey_directory: Path) -> None:
    """Raise if `survey_directory` holds a survey in a newer format. Call this before writing to it."""
    if (survey_directory / DATABASE_FILENAME).is_file():
        check_format(_read_format_version(survey_directory / DATABASE_FILENAME), survey_directory)


def check_format(format_version: int, location: Path | str) -> None:
    if format_version > FORMAT_VERSION:
        raise PavescoutError(
            f"{location} was written by a newer pavescout, in survey format {format_version}, and this one "
            f"reads up to format {FORMAT_VERSION}. Upgrade to open it."
        )


def _read_format_version(path: Path) -> int:
    """Return the format version, or 0 for an empty database, without modifying any file."""
    if not path.stat().st_size:  # a connection would delete the WAL file, which may hold the only data left
        return 0
    # A read-write connection would checkpoint an existing WAL file; a read-only one would leave a new one behind.
    mode = "ro" if path.with_name(f"{path.name}-wal").exists() else "rw"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", uri=True)) as db:
            has_schema = db.execute("SELECT 1 FROM sqlite_master").fetchone()
            return int(db.execute(FORMAT_VERSION_QUERY).fetchone()[0]) if has_schema else 0
    except sqlite3.DatabaseError as error:
        raise PavescoutError(
            f"Cannot open {path} as a survey ({error}). Check that its directory can be written to, or restore it."
        ) from error


def _grant_group_write_access(survey_directory: Path) -> None:
    """Make the database group-writable if its directory is.

    SQLite gives the -wal and -shm files the database's mode. Those that another user's sync leaves behind would
    otherwise be read-only for the daemon.
    """
    if survey_directory.stat().st_mode & stat.S_IWGRP:
        for suffix in ("", "-wal", "-shm"):
            path = survey_directory / f"{DATABASE_FILENAME}{suffix}"
            with suppress(OSError):  # the file is missing, or belongs to another user
                path.chmod(path.stat().st_mode | stat.S_IWGRP)


@contextmanager
def _open_database(survey_directory: Path, create: bool = False) -> Iterator[Database]:
    path = survey_directory / DATABASE_FILENAME
    if create and not path.exists():
        _create_database(path)
    require_survey(survey_directory)
    try:
        with closing(Database(path, execute_plugins=False)) as db:
            yield db
    except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
        if _is_database_intact(path):
            raise
        raise PavescoutError(
            f"{path} is corrupt ({error}). Restore it from a backup, or sync or process into a new directory."
        ) from error


def _create_database(path: Path) -> None:
    """Create the database atomically, so that an empty file always means data loss."""
    for suffix in ("-wal", "-shm"):  # SQLite would apply a deleted database's WAL to the new one
        path.with_name(f"{path.name}{suffix}").unlink(missing_ok=True)
    with closing(Database(memory=True, execute_plugins=False)) as db:
        with db.atomic():
            migrations.apply(db)
            Survey(db, path.parent).ensure_id()
        write_file_atomically(path, db.conn.serialize())


def _is_database_intact(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(path)) as db:
            return bool(db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))
    except sqlite3.DatabaseError as error:
        return isinstance(error, sqlite3.OperationalError)  # a lock or a full disk is not corruption
