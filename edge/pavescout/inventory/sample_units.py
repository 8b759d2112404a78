"""Divides a section into sample units.

A nearly rectangular polygon is sliced into rows of equal area. Any other is first split at its shortest chord,
which is perpendicular to a curve and spans the entrance of a junction.
"""

import math

import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.geometry.polygons import extract_polygons, intersect_polygons, union_polygons
from pavescout.geometry.projection import LocalProjection
from pavescout.inventory.polygon_splitting import split_at_shortest_chord

UNIT_AREA_TOLERANCE = 0.4
"""The relative deviation from the nominal unit area that the standards allow."""

_SIMPLIFY_TOLERANCE_M = 0.4
_MIN_RECTANGULARITY = 0.9  # area as a fraction of the oriented bounding rectangle
# Drawn sections produce exact ties. This oblique direction breaks them independently of rounding error.
_TIE_BREAK_DIRECTION = np.array([0.94, 0.34])


def divide_into_units(
    shape: shapely.Geometry, size_m2: float, projection: LocalProjection | None
) -> list[shapely.Geometry]:
    """Return the unit outlines in order along `shape`. They depend on its geographic position, not on `projection`."""
    if _count_units(shape.area, size_m2) == 1:
        return [shape]
    centroid = shapely.get_coordinates(shape.centroid)
    section_projection = projection and LocalProjection(*projection.to_degrees(centroid)[0].round(2))
    rounded = shapely.transform(_reproject_shape(shape, projection, section_projection), lambda points: points.round(2))
    pavement = extract_polygons(shapely.make_valid(rounded)).normalize()
    simplified = pavement.simplify(_SIMPLIFY_TOLERANCE_M / 4)
    hull = simplified.buffer(1.5 * _SIMPLIFY_TOLERANCE_M, join_style="mitre", mitre_limit=2)
    corners = shapely.get_coordinates(hull)
    centre = shapely.get_coordinates(pavement.centroid)[0] + 0.01 * np.ptp(corners, axis=0).max() * _TIE_BREAK_DIRECTION
    start = corners[np.argmax(np.hypot(*(corners - centre).T))]
    cells = _partition_polygon(hull.simplify(_SIMPLIFY_TOLERANCE_M), pavement, start, size_m2)
    cells = [
        shapely.make_valid(_reproject_shape(cell.segmentize(20), section_projection, projection)) for cell in cells
    ]
    units = [intersect_polygons(cell, shape) for cell in cells]
    return _merge_small_units([unit for unit in units if unit.area > 0], size_m2)


def _count_units(area_m2: float, size_m2: float) -> int:
    ratio = area_m2 / size_m2
    return max(1, math.floor(ratio + 0.487), math.ceil(ratio / (1 + UNIT_AREA_TOLERANCE) + 0.003))


def _reproject_shape(
    shape: shapely.Geometry, source: LocalProjection | None, target: LocalProjection | None
) -> shapely.Geometry:
    if source and target:
        return shapely.transform(shape, lambda points: target.to_metres(source.to_degrees(points)))
    return shape


def _partition_polygon(
    hull: shapely.Geometry, pavement: shapely.Geometry, start: Array, size_m2: float
) -> list[shapely.Geometry]:
    """Recursively partition `hull`, a smoothed outline of `pavement`, into cells. Areas are measured on `pavement`."""
    cells = []
    for part in sorted(shapely.get_parts(hull), key=shapely.Point(start).distance):
        paved = intersect_polygons(pavement, part)
        unit_count = _count_units(paved.area, size_m2)
        filled = shapely.Polygon(part.exterior)
        has_large_hole = filled.area - part.area > max(size_m2 / 2, 0.1 * filled.area)
        if unit_count == 1:
            cells.append(part)
        elif has_large_hole:
            cells += _partition_around_hole(part, paved, start, size_m2)
        elif filled.area > _MIN_RECTANGULARITY * filled.oriented_envelope.area:
            cells += _partition_as_grid(part, paved, start, size_m2)
        elif split := split_at_shortest_chord(filled, start, unit_count):
            start_side, other_side, chord_midpoint = split
            cells += _partition_polygon(intersect_polygons(part, start_side), paved, start, size_m2)
            cells += _partition_polygon(intersect_polygons(part, other_side), paved, chord_midpoint, size_m2)
        else:
            cells += _partition_as_grid(part, paved, start, size_m2)
    return cells


def _partition_around_hole(
    hull: shapely.Polygon, pavement: shapely.Geometry, start: Array, size_m2: float
) -> list[shapely.Geometry]:
    """Split `hull` through its largest hole, since one chord cannot split a loop, then partition both halves."""
    hole = max(map(shapely.Polygon, hull.interiors), key=lambda ring: ring.area)
    rotation = _compute_axis_rotation(hole, start)
    offset_m = shapely.get_coordinates(hole.representative_point())[0] @ rotation[0]
    halves = _slice_polygon(hull, rotation, np.array([offset_m]))
    return [cell for half in halves for cell in _partition_polygon(half, pavement, start, size_m2)]


def _partition_as_grid(
    hull: shapely.Geometry, pavement: shapely.Geometry, start: Array, size_m2: float
) -> list[shapely.Geometry]:
    """Slice `hull` into rows from `start`, then slice each row from left to right if it holds several units."""
    rotation = _compute_axis_rotation(pavement, start)
    width = pavement.area / np.ptp(shapely.get_coordinates(pavement) @ rotation[0])
    column_count = max(1, math.floor(width / math.sqrt(size_m2) + 0.487))
    rows = _slice_by_equal_area(hull, pavement, rotation, _count_units(pavement.area / column_count, size_m2))
    transverse_rotation = np.array([-rotation[1], rotation[0]])
    return [
        cell
        for row in rows
        for paved in [intersect_polygons(pavement, row)]
        for cell in _slice_by_equal_area(row, paved, transverse_rotation, _count_units(paved.area, size_m2))
    ]


def _compute_axis_rotation(shape: shapely.Geometry, start: Array) -> Array:
    """Return a rotation whose rows are the long axis of `shape`, directed away from `start`, and its left normal."""
    corners = shapely.get_coordinates(shape.oriented_envelope)
    sides = np.diff(corners[:3], axis=0)
    side = sides[np.argmax(np.hypot(*sides.T) + 0.01 * np.abs(sides @ _TIE_BREAK_DIRECTION))]
    x, y = side / np.hypot(*side) * (1 if (corners[:4].mean(axis=0) - start) @ side >= 0 else -1)
    return np.array([[x, y], [-y, x]])


def _slice_by_equal_area(
    hull: shapely.Geometry, pavement: shapely.Geometry, rotation: Array, slice_count: int
) -> list[shapely.Geometry]:
    if slice_count == 1:
        return [hull]
    distances = shapely.get_coordinates(pavement) @ rotation[0]
    offsets_m = np.linspace(distances.min(), distances.max(), 2 * slice_count + 24)
    areas = np.cumsum([0, *shapely.area(_slice_polygon(pavement, rotation, offsets_m[1:-1]))])
    return _slice_polygon(
        hull, rotation, np.interp(np.arange(1, slice_count) / slice_count * areas[-1], areas, offsets_m)
    )


def _slice_polygon(shape: shapely.Geometry, rotation: Array, offsets_m: Array) -> list[shapely.Geometry]:
    rotated = shapely.get_coordinates(shape) @ rotation.T
    (first, right), (last, left) = rotated.min(axis=0) - 1, rotated.max(axis=0) + 1
    bands = shapely.box([first, *offsets_m], right, [*offsets_m, last], left)
    return [intersect_polygons(shape, band) for band in shapely.transform(bands, lambda xy: xy @ rotation)]


def _merge_small_units(units: list[shapely.Geometry], size_m2: float) -> list[shapely.Geometry]:
    """Merge each undersized unit into the nearest, if that is adjacent and stays in tolerance or the unit is tiny."""
    for unit in sorted((unit for unit in units if unit.area < (1 - UNIT_AREA_TOLERANCE) * size_m2), key=shapely.area):
        other_indices = [index for index, other in enumerate(units) if other is not unit]
        if len(other_indices) in (0, len(units)):
            continue
        others = np.array([units[index] for index in other_indices])
        distances_m, areas = shapely.distance(others, unit), shapely.area(others)
        nearest = int(np.argmin(distances_m.round(1) + 0.01 * areas / size_m2))
        fits = distances_m[nearest] < 1 and unit.area + areas[nearest] <= (1 + UNIT_AREA_TOLERANCE) * size_m2
        if fits or unit.area < 0.2 * size_m2:
            others[nearest] = union_polygons([others[nearest], unit])
            units = list(others)
    return units
