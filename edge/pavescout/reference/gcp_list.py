"""Read OpenDroneMap's gcp_list.txt.

The first line names the CRS. Each further line is one mark: x y z column row photo [name].
"""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from pyproj import CRS
from pyproj.exceptions import CRSError

from pavescout.arrays import Array
from pavescout.errors import PavescoutError
from pavescout.geometry.projection import LocalProjection
from pavescout.geometry.views import PhotoView
from pavescout.ingest.photos import PHOTO_SUFFIXES
from pavescout.reference.ground_control import GroundControl, SurveyedPoint
from pavescout.storage.records.images import Image
from pavescout.text import normalise_text
from pavescout.user_files import check_file_size, read_text

_UTM_PATTERN = re.compile(r"WGS ?84 +UTM +(?:zone +)?(\d{1,2}) *([NS])", re.IGNORECASE)
_PHOTO_PATTERN = rf".+?(?:{'|'.join(map(re.escape, PHOTO_SUFFIXES))})"
# A name is one word, or a word and its number, as in "GCP 1". Further columns may follow.
_PHOTO_AND_NAME_PATTERN = re.compile(rf"({_PHOTO_PATTERN})\b\W*([^\W\d]+ \d+\b(?!\.)|[^\s;,]*)", re.I)
_MAX_FILE_SIZE_MB = 1
_MAX_MARK_DISTANCE_M = 30.0  # between the surveyed point and its mark projected with the photo's prior pose


@dataclass(frozen=True)
class _GcpMark:
    source_location: str
    coordinates: tuple[float, ...]
    pixel: tuple[float, ...]
    photo_name: str
    point_name: str


def read_gcp_list(
    path: Path, projection: LocalProjection, photos: list[Image], views: list[PhotoView], as_check_points: bool = False
) -> GroundControl:
    """Return the points in `path`. They are check points if `as_check_points`, or if their names start with CHK."""
    check_file_size(path, _MAX_FILE_SIZE_MB, "Give a list of control points, with one line for each mark")
    lines = enumerate(read_text(path).splitlines(), 1)
    rows = [
        (f"{path}, line {number}", text)
        for number, line in lines
        if (text := line.replace('"', "").strip(" \t,;\xa0")) and not text.startswith("#")
    ]
    # Skip titles and column headings before or after the CRS line: they contain no digits.
    rows = [row for row in rows if re.search(r"\d", row[1])]
    header_length = next((index for index, (_, text) in enumerate(rows) if _is_mark_line(text)), len(rows))
    if len(rows) < 2:
        raise PavescoutError(f"{path} needs a CRS on its first line, then one line for each mark.")
    crs, crs_text = _find_crs(rows[: max(header_length, 1)])
    to_local = projection.make_crs_converter(crs)

    marks_by_point: dict[tuple[float, ...], list[tuple[_GcpMark, int]]] = {}
    missing_photos, photo_names = set(), [normalise_text(photo.name) for photo in photos]
    for mark in (_parse_mark(*row) for row in rows[header_length:]):
        if (photo_index := _find_photo_index(mark, photo_names)) is None:
            missing_photos.add(mark.photo_name)
        else:
            marks_by_point.setdefault(mark.coordinates[:2], []).append((mark, photo_index))
    if not marks_by_point:
        raise PavescoutError(f"{path} marks none of these photos. Check the names in its lines.")

    points: list[SurveyedPoint] = []
    for number, marks in enumerate(marks_by_point.values(), 1):
        first_mark = marks[0][0]
        (position,) = to_local(np.array([first_mark.coordinates]))
        for mark, photo_index in marks:
            _validate_mark(mark, position, views[photo_index])
            if abs(mark.coordinates[2] - first_mark.coordinates[2]) > 0.002:
                raise PavescoutError(f"{mark.source_location}: the point has a second height. Give it one.")
        name = first_mark.point_name or f"point {number}"
        if any(point.name == name for point in points):
            raise PavescoutError(f"{first_mark.source_location}: {name} has two positions. Correct one of them.")
        is_check_point = as_check_points or name.upper().startswith("CHK")
        photo_indices, pixels = np.array([index for _, index in marks]), np.array([mark.pixel for mark, _ in marks])
        points.append(SurveyedPoint(name, "check" if is_check_point else "control", position, photo_indices, pixels))
    return GroundControl(crs_text if crs.name == "unknown" else crs.name, points, frozenset(missing_photos))


def _is_mark_line(text: str) -> bool:
    return bool(re.match(r"[-+\d.,]+[\s;,]+[-+.]?\d", text) or _PHOTO_AND_NAME_PATTERN.match(text))


def _find_crs(header_lines: list[tuple[str, str]]) -> tuple[CRS, str]:
    for _, text in reversed(header_lines):
        if (crs := _parse_crs(text)) and (crs.is_projected or crs.is_geographic):
            return crs, normalise_text(text)
    source_location, text = header_lines[-1]
    raise PavescoutError(
        f"{source_location}: {text[:60]!r} is not a CRS. Start the file with one such as EPSG:25832, "
        "WGS84 UTM 32N or a PROJ string."
    )


def _parse_crs(text: str) -> CRS | None:
    text = text if "[" in text else re.sub(r"[\s;]+|,(?=\D)|(?<=\D),", " ", text)
    if utm := _UTM_PATTERN.fullmatch(text):
        text = f"EPSG:32{6 if utm[2].upper() == 'N' else 7}{int(utm[1]):02}"
    try:
        return CRS.from_user_input(text)
    except CRSError:
        return None


def _parse_mark(source_location: str, text: str) -> _GcpMark:
    # Commas separate the fields only if nothing else does. Otherwise they are decimal commas.
    for separator in (r"\s*[;\t]\s*", r",?\s+", r"\s*,\s*"):
        *numbers, remainder = re.split(separator, text, maxsplit=5)
        try:
            x, y, z, column, row = (float(number.replace(",", ".") or "nan") for number in numbers)
        except ValueError:
            continue
        match = _PHOTO_AND_NAME_PATTERN.match(remainder)
        if match and np.isfinite([x, y, column, row]).all() and not np.isinf(z):
            photo_name, point_name = normalise_text(match[1]).replace("\\", "/"), normalise_text(match[2])
            return _GcpMark(source_location, (x, y, z), (column, row), photo_name, point_name)
    raise PavescoutError(f"{source_location}: expected x y z column row photo [name], not {text[:80]!r}.")


def _find_photo_index(mark: _GcpMark, photo_names: list[str]) -> int | None:
    target_name = mark.photo_name.casefold()
    for suffix in (target_name, PurePosixPath(target_name).name):
        matching_indices = [i for i, name in enumerate(photo_names) if f"/{name.casefold()}".endswith(f"/{suffix}")]
        if len(matching_indices) > 1:
            raise PavescoutError(
                f"{mark.source_location}: several photos are called {mark.photo_name}. Name its directory too, as in "
                f"{photo_names[matching_indices[0]]}."
            )
        if matching_indices:
            return matching_indices[0]
    return None


def _validate_mark(mark: _GcpMark, position: Array, view: PhotoView) -> None:
    pixel, size = np.array(mark.pixel), view.box[2:]
    if (pixel < -1).any() or (pixel > size).any():
        raise PavescoutError(
            f"{mark.source_location}: the mark lies outside {mark.photo_name}, which is {size[0]} x {size[1]} "
            "pixels. Give the column first, at the photo's own size."
        )
    distance_m = np.hypot(*(view.to_ground(pixel[None])[0] - position[:2]))
    if not distance_m < _MAX_MARK_DISTANCE_M:
        raise PavescoutError(
            f"{mark.source_location}: the point is {distance_m:,.0f} m from where {mark.photo_name} shows it. Check "
            "the CRS, and that easting or longitude comes first."
        )
