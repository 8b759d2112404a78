"""Tracks which files in an output directory pavescout wrote, so that it replaces or deletes no other file.

The ledger is a file rather than a table, because `report` and `review` write outputs without the database's lock.
"""

import errno
import hashlib
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from pavescout.atomic_write import write_file_atomically
from pavescout.errors import PavescoutError

LEDGER_FILENAME = ".outputs.json"
MOSAIC_NAME = "exports/mosaic.tif"
_REFLY_NAMES = ("refly.plan", "refly.waypoints")  # `write_refly_plans` claims these
_LAYER_NAMES = ("cracks", "areas", "markings", "units", "sections", "slabs")
REPORT_NAMES = (
    "report.html",
    "report.pdf",
    *(f"{name}.geojson" for name in (*_LAYER_NAMES, "photos")),
    *(f"exports/{name}.csv" for name in (*_LAYER_NAMES, "branches", "distresses", "work")),
    *(f"exports/{name}" for name in ("paver.xml", "survey.gpkg", "survey.kml")),
)
COMPARISON_NAMES = (
    "compare.html",
    "changes.geojson",
    "cracks_changed.csv",
    "markings_changed.csv",
    "units_changed.csv",
)

_STATUS_NAME = "status.json"
_PENDING = "pending"  # replaces the hash during a write, so that a killed run still owns its files
_SQLITE_HEADER_BYTES = 100
_SIGNATURE_SEARCH_BYTES = 1_000_000
# The start of each kind of output, by suffix. It identifies the outputs of a directory that has no ledger.
_SIGNATURES = {
    ".html": rb'(?s)\s*<!doctype html>.*<p class="product">pavescout ',
    ".pdf": rb"(?s)%PDF-.*/FormXob\.pavescout_page_count",  # in the first page's resources, after its images
    ".json": rb'\{"running":(true|false),"link":',
    ".geojson": rb'\{"type":"FeatureCollection","features":\[',
    ".plan": rb'(?s).*"groundStation": "pavescout"',
    ".waypoints": rb"QGC WPL 110\n",
    ".csv": rb"\xef\xbb\xbf",
    ".xml": rb"<\?xml[^>]*>\s*<pavementData",
    ".gpkg": rb"SQLite format 3",
    ".kml": rb"<\?xml[^>]*>\s*<kml[^>]*><Document>",
    ".tif": rb"II",
}


def ensure_ledger(directory: Path, has_mosaic: bool = False) -> None:
    """Create the ledger if it is missing, and adopt the outputs that were written without one.

    `has_mosaic` is the stored `mosaic` setting: without it, a file at `MOSAIC_NAME` is the user's.
    """
    if _read_ledger(directory) is not None:
        return
    names: list[str] = []
    if any(_has_signature(directory / name) for name in ("report.html", _STATUS_NAME)):
        names += [*REPORT_NAMES, *_REFLY_NAMES, *[MOSAIC_NAME] * has_mosaic]
    if _has_signature(directory / "compare.html"):
        names += COMPARISON_NAMES
    _update_ledger(
        directory, {name: _hash_file(directory / name) for name in names if _has_signature(directory / name)}
    )


def check_new_survey_directory(directory: Path) -> None:
    """Raise if a survey in `directory` would replace a user's file."""
    ensure_ledger(directory)
    foreign_names = _find_foreign_names(directory, [*REPORT_NAMES, *_REFLY_NAMES])
    # The status changes every second, so its signature identifies it instead of a hash.
    if (directory / _STATUS_NAME).exists() and not _has_signature(directory / _STATUS_NAME):
        foreign_names.append(_STATUS_NAME)
    _reject_foreign_names(directory, foreign_names)


@contextmanager
def claim_outputs(directory: Path, names: Collection[str]) -> Iterator[None]:
    """Let the context write or delete `names`. Raise first if one exists and is not as pavescout wrote it."""
    ensure_ledger(directory)
    _reject_foreign_names(directory, _find_foreign_names(directory, names))
    _update_ledger(directory, dict.fromkeys(names, _PENDING))
    try:
        yield
    finally:
        _update_ledger(directory, {name: _hash_file(directory / name) for name in names})


def list_own_names(directory: Path) -> list[str]:
    """Return the names of the ledger, the status and every output that is as pavescout wrote it."""
    names = list(_read_ledger(directory) or {})
    foreign_names = _find_foreign_names(directory, names)
    return [*(name for name in names if name not in foreign_names), _STATUS_NAME, LEDGER_FILENAME]


def delete_own_output(directory: Path, name: str) -> None:
    """Delete `name` if it is as pavescout wrote it."""
    if not _find_foreign_names(directory, [name]):
        (directory / name).unlink(missing_ok=True)


def _find_foreign_names(directory: Path, names: Collection[str]) -> list[str]:
    ledger = _read_ledger(directory) or {}
    existing_names = [name for name in names if (directory / name).exists()]
    return [name for name in existing_names if ledger.get(name, "") not in (_PENDING, _hash_file(directory / name))]


def _reject_foreign_names(directory: Path, names: list[str]) -> None:
    if names:
        raise PavescoutError(
            f"Refusing to overwrite {', '.join(names)} in {directory}: not written by pavescout, or edited since. "
            "Move or rename each file and run the command again, or choose another --out."
        )


def _has_signature(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.match(_SIGNATURES[path.suffix], file.read(_SIGNATURE_SEARCH_BYTES)))


def _hash_file(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        # Switching the journal mode, as a viewer may, changes a GeoPackage's header but not its content.
        file.seek(_SQLITE_HEADER_BYTES if path.suffix == ".gpkg" else 0)
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_ledger(directory: Path) -> dict[str, str | None] | None:
    try:
        return msgspec.json.decode((directory / LEDGER_FILENAME).read_bytes(), type=dict[str, str | None])
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _update_ledger(directory: Path, hashes: dict[str, str | None]) -> None:
    ledger = (_read_ledger(directory) or {}) | hashes
    try:
        write_file_atomically(directory / LEDGER_FILENAME, msgspec.json.encode(ledger))
    except OSError as error:
        if error.errno != errno.ENOSPC:  # a full disk must not prevent the deletion of an outdated re-fly plan
            raise
