"""Size and encoding checks for user-supplied files, as documented in docs/files.md."""

import zipfile
from contextlib import suppress
from pathlib import Path

from pavescout.errors import PavescoutError


def check_file_size(path: Path, max_size_mb: int, remedy: str) -> None:
    """Raise if `path` exceeds `max_size_mb`. A ZIP archive (workbook, KMZ) is measured uncompressed."""
    size_bytes = path.stat().st_size
    with suppress(zipfile.BadZipFile, IsADirectoryError), zipfile.ZipFile(path) as archive:
        size_bytes = max(size_bytes, sum(member.file_size for member in archive.infolist()))
    if size_bytes > max_size_mb * 10**6:
        raise PavescoutError(f"{path} holds {size_bytes / 10**6:,.1f} MB, and the limit is {max_size_mb} MB. {remedy}.")


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError as error:
        message = f'{path} is not UTF-8 text. Save it as UTF-8, which a spreadsheet calls "CSV UTF-8".'
        raise PavescoutError(message) from error
