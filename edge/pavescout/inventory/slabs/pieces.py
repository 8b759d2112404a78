"""Finds the pieces into which cracks divide a slab."""

from dataclasses import dataclass

import numpy as np
import shapely

from pavescout.arrays import Array, Points
from pavescout.geometry import polyline


@dataclass(frozen=True)
class _PieceParameters:
    gap_range_m: tuple[float, float] = (0.8, 1.5)
    """Paint and shadows hide parts of a crack. A gap may be as long as the crack, within this range."""
    max_gap_angle_rad: float = 0.7  # between a gap and the direction of the crack that it continues
    direction_length_m: float = 0.4
    cut_half_width_m: float = 0.05
    min_piece_m2: float = 0.1
    max_corner_fraction: float = 0.55  # of each side. The standards give one half; the rest allows for grid error.


_PARAMETERS = _PieceParameters()


def split_slab(outline: shapely.Geometry, lines: Array) -> Array:
    """Return the polygons into which the crack `lines` divide `outline`, after closing the gaps at their ends."""
    targets = np.array([*lines, outline.boundary], object)
    connectors = [
        connector
        for index, line in enumerate(lines)
        for points in (shapely.get_coordinates(line), shapely.get_coordinates(line)[::-1])
        if (connector := _connect_line_end(points, np.delete(targets, index)))
    ]
    cuts = shapely.buffer(shapely.simplify([*lines, *connectors], 0.02), _PARAMETERS.cut_half_width_m, quad_segs=1)
    pieces = shapely.get_parts(outline - shapely.union_all(cuts))
    return np.asarray(pieces[shapely.area(pieces) >= _PARAMETERS.min_piece_m2])


def group_corner_pieces(outline: shapely.Geometry, pieces: Array) -> list[Array]:
    """Return the pieces of each corner break: those within half a side of one corner, if they include that corner."""
    rectangle = outline.oriented_envelope
    groups = []
    for corner in shapely.get_coordinates(rectangle)[:4]:
        quadrant = shapely.Polygon(
            corner + (shapely.get_coordinates(rectangle) - corner) * _PARAMETERS.max_corner_fraction
        ).buffer(_PARAMETERS.cut_half_width_m)
        is_inside = shapely.contains(quadrant, pieces)
        if is_inside.any() and is_inside[shapely.distance(pieces, shapely.Point(corner)).argmin()]:
            groups.append(pieces[is_inside])
    return groups


def _connect_line_end(points: Points, targets: Array) -> shapely.Geometry | None:
    """Return the shortest line from `points[0]` to one of `targets` that lies ahead of it, or None."""
    end = shapely.Point(points[0])
    x, y = points[0] - polyline.interpolate_points(points, np.array([_PARAMETERS.direction_length_m]))[0]
    angles_rad = np.arctan2(y, x) + np.linspace(-1, 1, 5) * _PARAMETERS.max_gap_angle_rad
    max_gap_m = np.clip(polyline.compute_length(points), *_PARAMETERS.gap_range_m)
    arc = points[0] + max_gap_m * np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])
    search_area = shapely.Polygon([points[0], *arc]) | end.buffer(4 * _PARAMETERS.cut_half_width_m, quad_segs=2)
    reachable = shapely.intersection(targets[shapely.intersects(search_area, targets)], search_area)
    return min(shapely.shortest_line(end, reachable), key=shapely.length, default=None)
