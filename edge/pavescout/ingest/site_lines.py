"""Convert a site file's lines to areas: outlines by filling them, and centrelines by buffering them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import shapely

from pavescout.geometry.polygons import EMPTY_POLYGON, extract_polygons, extract_polylines, repair_polygon
from pavescout.geometry.projection import LocalProjection

_FOOT_M = 0.3048
_METRES_PER_UNIT = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("ft", "foot", "feet", "'", "\u2019", "\u2032"), _FOOT_M),
}
_LENGTH_PATTERN = re.compile(r"(\d+(?:[.,]\d+)?) ?([^\d .]*)\.?")


@dataclass(frozen=True)
class SiteLineParameters:
    max_gap_fraction: float = 0.05
    """Of a path's length. A path that is traced by hand does not end exactly at its start."""
    min_width_m: float = 1.0
    """A narrower line is a marking or a drawing style."""
    max_width_m: float = 200.0


PARAMETERS = SiteLineParameters()


def parse_length_m(text: str, default_unit: str) -> float | None:
    """Return the length in `text`, such as "30", "7,5 m" or "100 ft", or None if it or its unit is invalid."""
    if not (match := _LENGTH_PATTERN.fullmatch(text.lower())):
        return None
    unit_m = _METRES_PER_UNIT.get(match[2] or default_unit)
    return unit_m and float(match[1].replace(",", ".")) * unit_m


def buffer_centrelines(shapes: Sequence[shapely.Geometry], width_m: float) -> shapely.Geometry:
    """Return the strip of `width_m` along `shapes`, with flat ends. Input and output are in degrees."""
    projection, lines = _merge_lines(shapes)
    return shapely.transform(lines.buffer(width_m / 2, cap_style="flat"), projection.to_degrees)


def fill_outlines(shapes: Sequence[shapely.Geometry]) -> shapely.Geometry:
    """Return the area that `shapes` enclose, in degrees, or an empty polygon. A ring inside another is a hole."""
    projection, lines = _merge_lines(shapes)
    area: shapely.Geometry = EMPTY_POLYGON
    for line in shapely.get_parts(lines):
        points = shapely.get_coordinates(line)
        gap_m = shapely.distance(*shapely.points(points[[0, -1]]))
        if len(points) > 3 and gap_m <= PARAMETERS.max_gap_fraction * line.length:
            area ^= repair_polygon(shapely.Polygon(points))
    return shapely.transform(extract_polygons(area), projection.to_degrees)


def _merge_lines(shapes: Sequence[shapely.Geometry]) -> tuple[LocalProjection, shapely.Geometry]:
    """Return a local projection, and the lines of `shapes` in it, joined where exactly two share an end point."""
    projection = LocalProjection(*shapely.get_coordinates(shapes[0])[0])
    polylines = extract_polylines(shapely.geometrycollections(shapely.get_parts(shapely.get_parts(shapes))))
    return projection, shapely.line_merge(shapely.MultiLineString([projection.to_metres(line) for line in polylines]))
