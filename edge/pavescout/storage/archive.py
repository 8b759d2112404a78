"""Relocation of a finished survey to `archive/DATE` in its own directory, so that a new one can start there."""

import os
import shutil
from collections.abc import Collection
from itertools import count
from pathlib import Path

import msgspec

from pavescout.atomic_write import write_file_atomically
from pavescout.storage.database import DATABASE_FILENAME, acquire_lock
from pavescout.storage.output_files import list_own_names
from pavescout.storage.survey import Survey

ARCHIVE_DIRECTORY = "archive"
_PLAN_FILENAME, _KNOWN_FILES_FILENAME = ".archiving.json", ".archived-files.json"


class _ArchivePlan(msgspec.Struct, frozen=True):
    directory_name: str
    copied_names: list[str]
    moved_names: list[str]


class ArchivedFiles(msgspec.Struct, frozen=True):
    """The camera's files that archived surveys hold. They may still be in the watched directory."""

    signatures: dict[bytes, str] = {}  # by path
    image_ids: dict[bytes, str] = {}  # by path


def plan_archive(survey: Survey, name: str, shared_recordings: Collection[Path]) -> None:
    """Commit to archiving `survey` as `name`. Both surveys get `shared_recordings`. Call `finish_archive` next."""
    directory, known_files = survey.directory, load_archived_files(survey.directory)
    records = [(path, signature, known_files.image_ids[path]) for path, signature in known_files.signatures.items()]
    records += survey.db.execute("SELECT path, signature, image FROM files")
    records = [record for record in records if Path(os.fsdecode(record[0])).exists()]
    known_files = ArchivedFiles({r[0]: r[1] for r in records}, {r[0]: r[2] for r in records})
    write_file_atomically(directory / _KNOWN_FILES_FILENAME, msgspec.json.encode(known_files))

    names = (f"{name}-{number}" if number > 1 else name for number in count(1))
    directory_name = next(name for name in names if not (directory / ARCHIVE_DIRECTORY / name).exists())
    recordings = [path for path in survey.get_telemetry_directory().rglob("*.tlog") if path not in shared_recordings]
    moved_names = [path.relative_to(directory).as_posix() for path in recordings]
    moved_names += [image.path for image in survey.load_images() if image.path and not Path(image.path).is_absolute()]
    moved_names += [*list_own_names(directory), *(DATABASE_FILENAME + suffix for suffix in ("-wal", "-shm", ""))]
    copied_names = [path.relative_to(directory).as_posix() for path in shared_recordings]
    plan = _ArchivePlan(directory_name, copied_names, moved_names)
    write_file_atomically(directory / _PLAN_FILENAME, msgspec.json.encode(plan))


def finish_archive(directory: Path) -> Path | None:
    """Carry out or resume the planned archiving, if any, and return the archived survey's directory."""
    if not (plan_path := directory / _PLAN_FILENAME).is_file():
        return None
    with acquire_lock(directory, ".lock"):
        plan = msgspec.json.decode(plan_path.read_bytes(), type=_ArchivePlan)
        archive_directory = directory / ARCHIVE_DIRECTORY / plan.directory_name
        for transfer, names in ((shutil.copyfile, plan.copied_names), (os.replace, plan.moved_names)):
            for name in names:
                if (directory / name).exists():
                    (archive_directory / name).parent.mkdir(parents=True, exist_ok=True)
                    transfer(directory / name, archive_directory / name)
        plan_path.unlink()
    return archive_directory


def load_archived_files(directory: Path) -> ArchivedFiles:
    path = directory / _KNOWN_FILES_FILENAME
    return msgspec.json.decode(path.read_bytes(), type=ArchivedFiles) if path.is_file() else ArchivedFiles()
