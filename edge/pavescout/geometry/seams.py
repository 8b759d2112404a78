"""Clip each view's polylines to its assigned region.

Adjacent views are misregistered by centimetres, so a line along their seam could fall inside both regions or
neither. Lines near a seam are therefore compared with those of the neighbouring views.
"""

import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.geometry.polygons import clip_lines, union_polygons
from pavescout.geometry.polyline_array import PolylineArray

_REGISTRATION_TOLERANCE_M = 0.12
# A line that only crosses a seam stays within the tolerance for less than this length.
_MIN_PARALLEL_LENGTH_M = 2.5 * _REGISTRATION_TOLERANCE_M


def clip_lines_to_regions(lines_by_view: list[list[Array]], regions: list[shapely.Geometry]) -> Array:
    """Return the LineStrings of all views, each clipped to its view's region and counted once along seams."""
    tree = shapely.STRtree(regions)
    neighbours = [
        sorted(set(tree.query(region, "dwithin", 2 * _REGISTRATION_TOLERANCE_M).tolist()) - {index})
        if lines_by_view[index]
        else []
        for index, region in enumerate(regions)
    ]
    interior_lines: list[shapely.Geometry] = []
    seam_lines: list[list[shapely.Geometry]] = [[] for _ in regions]
    exterior_lines: list[Array] = []
    for index, region in enumerate(regions):
        lines = PolylineArray.from_list(lines_by_view[index]).to_geometries()
        clipped = clip_lines(lines, region)
        if not neighbours[index]:
            interior_lines += list(clipped)
            exterior_lines.append(clipped[:0])
            continue
        dilated = region.buffer(_REGISTRATION_TOLERANCE_M, quad_segs=1)
        seam_band = dilated - region.buffer(-2 * _REGISTRATION_TOLERANCE_M, quad_segs=1)
        shapely.prepare(seam_band)
        is_near_seam = shapely.intersects(seam_band, clipped)
        interior_lines += list(clipped[~is_near_seam])
        existing_lines = [line for other in neighbours[index] for line in seam_lines[other]]
        seam_lines[index] = _remove_duplicates(clipped[is_near_seam], existing_lines)
        exterior = _select_long_parts(clip_lines(lines[~shapely.contains(region, lines)], dilated))
        if len(exterior):
            neighbour_area = union_polygons([regions[other] for other in neighbours[index]])
            exterior = _select_long_parts(clip_lines(exterior, neighbour_area))
        exterior_lines.append(exterior)
    for index, lines in enumerate(exterior_lines):
        if len(lines):
            existing_lines = [line for other in (index, *neighbours[index]) for line in seam_lines[other]]
            seam_lines[index] += _find_missing_segments(lines, existing_lines)
    return np.array([*interior_lines, *(line for lines in seam_lines for line in lines)], object)


def _remove_duplicates(lines: Array, existing_lines: list[shapely.Geometry]) -> list[shapely.Geometry]:
    if not len(lines) or not existing_lines:
        return list(lines)
    overlapping = clip_lines(lines, _buffer_nearby_lines(existing_lines, lines))
    endpoints = shapely.multipoints(shapely.get_point(lines[:, None], [0, -1]).ravel())
    # A short overlap is a crossing, unless it includes the endpoint at which the line leaves the region.
    is_long = shapely.length(overlapping) > _MIN_PARALLEL_LENGTH_M
    duplicates = overlapping[is_long | shapely.intersects(overlapping, endpoints)]
    if not len(duplicates):
        return list(lines)
    duplicate_area = shapely.union_all(shapely.buffer(duplicates, 1e-3, quad_segs=1))
    return list(shapely.get_parts(shapely.difference(lines, duplicate_area)))


def _find_missing_segments(lines: Array, existing_lines: list[shapely.Geometry]) -> list[shapely.Geometry]:
    """Return the parts of `lines` that `existing_lines` do not cover, if they are long or close a gap."""
    uncovered = shapely.get_parts(shapely.difference(lines, _buffer_nearby_lines(existing_lines, lines)))
    endpoints = shapely.get_point(uncovered[:, None], [0, -1])
    existing = shapely.GeometryCollection(existing_lines)
    closes_gap = shapely.dwithin(existing, endpoints, _REGISTRATION_TOLERANCE_M).all(axis=1)
    return list(uncovered[closes_gap | (shapely.length(uncovered) > _MIN_PARALLEL_LENGTH_M)])


def _buffer_nearby_lines(existing_lines: list[shapely.Geometry], lines: Array) -> shapely.Geometry:
    """Return the area within the registration tolerance of those `existing_lines` that are near `lines`."""
    tree = shapely.STRtree(existing_lines)
    nearby_lines = tree.geometries[np.unique(tree.query(lines, "dwithin", _REGISTRATION_TOLERANCE_M)[1])]
    simplified = shapely.simplify(nearby_lines, 0.02)
    return shapely.union_all(shapely.buffer(simplified, _REGISTRATION_TOLERANCE_M, quad_segs=2, cap_style="flat"))


def _select_long_parts(lines: Array) -> Array:
    parts = shapely.get_parts(lines)
    return np.asarray(parts[shapely.length(parts) > _MIN_PARALLEL_LENGTH_M])
