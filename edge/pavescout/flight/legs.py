"""Cover an area with legs: parallel straight strips, or strips that follow a corridor's centreline."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import Voronoi

from pavescout.arrays import Array, Points
from pavescout.flight.mission import FlightPattern
from pavescout.geometry.polygons import extract_polylines, intersect_polygons, subtract_polygons, union_polygons
from pavescout.geometry.polyline import compute_length, normalise_vectors, slice_polyline


@dataclass(frozen=True)
class CorridorParameters:
    min_length_footprints: float = 4.0  # a shorter area is always flown in straight strips
    min_cost_ratio: float = 1.1  # of straight strips to the lower bound, above which a corridor is tried
    leg_cost_m: float = 20.0  # the distance that could be flown in the time of the turns at a leg's ends
    max_turn_deg: float = 35.0  # photos leave a gap outside a sharper turn, so the leg is split there
    simplify_tolerance_m: float = 0.4
    width_percentile: float = 75.0  # wider parts, such as fillets, get legs of their own
    max_width_ratio: float = 2.0  # to the corridor's width, above which the corridor ends
    max_boundary_samples: int = 20_000
    max_recursion_depth: int = 12
    min_area_m2: float = 0.01


PARAMETERS = CorridorParameters()


def plan_legs(area: shapely.Geometry, pattern: FlightPattern, depth: int = 0) -> list[Points]:
    """Return unordered legs that cover `area`. Parts less than one footprint apart share strips."""
    legs = []
    for group in shapely.get_parts(area.buffer(pattern.along_track_m / 2, quad_segs=2)):
        if (part := intersect_polygons(area, group)).area < PARAMETERS.min_area_m2:
            continue
        candidates = [_plan_straight_legs(part, pattern)]
        length_m = 2 * shapely.minimum_bounding_radius(part)
        min_cost_m = max(length_m, part.area / pattern.line_spacing_m)
        if (
            depth < PARAMETERS.max_recursion_depth
            and length_m > PARAMETERS.min_length_footprints * pattern.across_track_m
            and _compute_cost_m(candidates[0]) > PARAMETERS.min_cost_ratio * min_cost_m
            and (corridor_legs := _plan_corridor_legs(part, pattern))
        ):
            remainder = subtract_polygons(part, compute_swath(corridor_legs, pattern))
            candidates.append(corridor_legs + plan_legs(remainder, pattern, depth + 1))
        legs += min(candidates, key=_compute_cost_m)
    return legs


def compute_swath(legs: list[Points], pattern: FlightPattern) -> shapely.Geometry:
    """Return the area that is photographed beside `legs`."""
    return union_polygons(
        [shapely.LineString(leg).buffer(pattern.swath_half_width_m, cap_style="flat") for leg in legs]
    )


def split_at_sharp_turns(line: Points) -> list[Points]:
    directions = normalise_vectors(np.diff(line, axis=0))
    cosines = np.sum(directions[1:] * directions[:-1], axis=1)
    corner_indices = np.flatnonzero(cosines < np.cos(np.radians(PARAMETERS.max_turn_deg))) + 1
    return [line[start : end + 1] for start, end in pairwise([0, *corner_indices, len(line) - 1])]


def extend_polyline(line: Points, distance_m: float) -> Points:
    """Move both endpoints outwards by `distance_m`. A negative value shortens the end segments."""
    extended = line.copy()
    extended[[0, -1]] += distance_m * normalise_vectors(line[[0, -1]] - line[[1, -2]])
    return extended


def _compute_cost_m(legs: list[Points]) -> float:
    return sum(compute_length(leg) + PARAMETERS.leg_cost_m for leg in legs)


def _compute_strip_offsets(width_m: float, pattern: FlightPattern) -> Array:
    """Return the offsets from the centre of the fewest strips that cover `width_m` with the side overlap."""
    excess_width_m = max(0.0, width_m - 2 * pattern.swath_half_width_m)
    strip_count = int(np.ceil(excess_width_m / pattern.line_spacing_m)) + 1
    return np.linspace(-excess_width_m / 2, excess_width_m / 2, strip_count)


def _plan_straight_legs(area: shapely.Geometry, pattern: FlightPattern) -> list[Points]:
    """Return parallel legs along the long axis of `area`, each clipped to the extent of `area` within its strip."""
    corners = shapely.get_coordinates(area.oriented_envelope)
    long_edge = max(np.diff(corners[:3], axis=0), key=lambda edge: np.hypot(*edge))
    direction = long_edge / np.hypot(*long_edge)
    rotation = np.array([direction, [-direction[1], direction[0]]])
    rotated_area = shapely.transform(area, lambda points: points @ rotation.T)
    min_x, min_y, max_x, max_y = rotated_area.bounds

    offsets = (min_y + max_y) / 2 + _compute_strip_offsets(max_y - min_y, pattern)
    strip_edges = [min_y, *((offsets[1:] + offsets[:-1]) / 2), max_y]
    legs = []
    for offset, bottom, top in zip(offsets, strip_edges, strip_edges[1:], strict=False):
        parts = shapely.get_parts(intersect_polygons(rotated_area, shapely.box(min_x, bottom, max_x, top)))
        part_bounds = shapely.bounds(parts[~shapely.is_empty(parts)])
        padding_m = pattern.trigger_distance_m
        spans = [shapely.box(left - padding_m, 0, right + padding_m, 1) for left, _, right, _ in part_bounds]
        for left, _, right, _ in shapely.bounds(shapely.get_parts(union_polygons(spans))) if spans else ():
            legs.append(np.array([[left + padding_m / 2, offset], [right, offset]]) @ rotation)
    return legs


def _plan_corridor_legs(area: shapely.Geometry, pattern: FlightPattern) -> list[Points]:
    """Return legs parallel to the longest centreline of `area`. They leave its other branches uncovered."""
    polygon = max(shapely.get_parts(area), key=lambda part: part.area)
    path = _find_longest_medial_path(polygon)
    if len(path) < 2:
        return []
    radii_m = shapely.distance(shapely.points(path), polygon.boundary)
    radius_m = float(np.percentile(radii_m, PARAMETERS.width_percentile))
    # The medial axis crosses a wide area, such as a car park, diagonally. Keep the longest run between such areas.
    wide_indices = np.flatnonzero(radii_m > max(PARAMETERS.max_width_ratio * radius_m, pattern.swath_half_width_m))
    path = max(np.split(path, wide_indices), key=compute_length)
    # The medial axis bends into a corner at each end, over a length of √2 times the radius.
    trim_m, length_m = 2 * radius_m, compute_length(path)
    if length_m < 3 * trim_m:
        return []
    trimmed_line = shapely.LineString(slice_polyline(path, trim_m, length_m - trim_m))
    vertices = shapely.get_coordinates(trimmed_line.simplify(PARAMETERS.simplify_tolerance_m))
    centreline = shapely.LineString(extend_polyline(vertices, 2 * trim_m))
    legs = []
    for offset_m in _compute_strip_offsets(2 * (radius_m + PARAMETERS.simplify_tolerance_m), pattern):
        strip = centreline.offset_curve(offset_m, join_style="mitre").simplify(0.05)
        for line in extract_polylines(shapely.line_merge(strip)):
            for piece in split_at_sharp_turns(line):
                legs += _trim_leg(extend_polyline(piece, min(radius_m, pattern.swath_half_width_m)), polygon, pattern)
    return legs


def _trim_leg(leg: Points, area: shapely.Geometry, pattern: FlightPattern) -> list[Points]:
    """Return `leg` trimmed to the extent of `area` in its swath, plus padding, or no leg if that is empty."""
    vertices = shapely.get_coordinates(intersect_polygons(area, compute_swath([leg], pattern)).segmentize(5))
    if not len(vertices):
        return []
    distances_m = shapely.line_locate_point(shapely.LineString(leg), shapely.points(vertices))
    trimmed = shapely.LineString(slice_polyline(leg, distances_m.min(), distances_m.max())).simplify(0.01)
    return [extend_polyline(shapely.get_coordinates(trimmed), pattern.trigger_distance_m / 2)]


def _find_longest_medial_path(polygon: shapely.Geometry) -> Points:
    """Return the longest shortest path in the medial axis, which is the interior Voronoi graph of the boundary."""
    spacing_m = max(polygon.area / polygon.length / 2, polygon.length / PARAMETERS.max_boundary_samples)
    samples = np.unique(shapely.get_coordinates(polygon.segmentize(spacing_m)), axis=0)
    origin = samples.mean(axis=0)
    voronoi = Voronoi(samples - origin, qhull_options="Qbb QJ")
    vertices, edges = voronoi.vertices + origin, np.array(voronoi.ridge_vertices)
    is_inside = np.append(shapely.contains_xy(polygon, vertices), False)  # index -1 is the vertex at infinity
    edges = edges[is_inside[edges].all(axis=1)]
    if not len(edges):
        return np.empty((0, 2))
    lengths_m = np.hypot(*(vertices[edges[:, 0]] - vertices[edges[:, 1]]).T) + 1e-9
    graph = coo_array((lengths_m, edges.T), shape=(len(vertices),) * 2).tocsr()
    index = int(edges[lengths_m.argmax(), 0])
    for _ in range(2):  # the vertex farthest from any vertex is one end of the longest path
        distances_m, predecessors = dijkstra(graph, directed=False, indices=index, return_predecessors=True)
        index = int(np.where(np.isfinite(distances_m), distances_m, -1).argmax())
    indices = [index]
    while predecessors[indices[-1]] >= 0:
        indices.append(predecessors[indices[-1]])
    return np.asarray(vertices[indices])
