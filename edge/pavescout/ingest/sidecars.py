"""Find and parse the sidecar files that georeference a raster: world file, .prj and .aux.xml."""

import math
from pathlib import Path

from pavescout.errors import PavescoutError, UnreadableImageError
from pavescout.user_files import check_file_size, read_text

_MAX_FILE_MB = 1


def find_world_file(raster_path: Path) -> Path | None:
    """Return the world file of `raster_path`: for a.jpg, that is a.jgw, a.jpgw or a.wld."""
    extension = raster_path.suffix[1:]
    return _find_sidecar(raster_path, f".{extension[:1]}{extension[-1:]}w", f".{extension}w", ".wld")


def find_projection_file(raster_path: Path) -> Path | None:
    return _find_sidecar(raster_path, ".prj", f"{raster_path.suffix}.prj")


def has_georeference_sidecar(raster_path: Path) -> bool:
    return bool(find_world_file(raster_path)) or Path(f"{raster_path}.aux.xml").is_file()


def read_world_file(path: Path) -> tuple[float, ...]:
    """Return the affine coefficients (a, b, c, d, e, f), with the origin at the outer corner of the first pixel."""
    message = f"its world file, {path.name}, must hold six numbers, one on each line; export it again"
    try:
        a, d, b, e, c, f = (float(word.replace(",", ".")) for word in read_sidecar_text(path).split())
    except ValueError as error:
        raise UnreadableImageError(message) from error
    if not (math.isfinite(a + b + c + d + e + f) and a * e != b * d):
        raise UnreadableImageError(message)
    # A world file gives the centre of the first pixel.
    return a, b, c - (a + b) / 2, d, e, f - (d + e) / 2


def read_sidecar_text(path: Path) -> str:
    try:
        check_file_size(path, _MAX_FILE_MB, "Export it again")
        return read_text(path).strip()
    except (PavescoutError, OSError) as error:
        raise UnreadableImageError(str(error).rstrip(".")) from error


def _find_sidecar(raster_path: Path, *suffixes: str) -> Path | None:
    spellings = (spelling for suffix in suffixes for spelling in (suffix.lower(), suffix.upper()))
    return next(filter(Path.is_file, map(raster_path.with_suffix, spellings)), None)
