"""The region in which a job may fly, and the shortest transits within it."""

from functools import cached_property

import numpy as np
import shapely
from scipy.sparse.csgraph import shortest_path

from pavescout.arrays import Array, Points
from pavescout.flight.legs import compute_swath, extend_polyline, split_at_sharp_turns
from pavescout.flight.mission import FlightPattern
from pavescout.geometry.polygons import extract_polylines, intersect_polygons, subtract_polygons
from pavescout.geometry.polyline import compute_length

_MAX_CLEARANCE_M = 3.0
_TOLERANCE_M = 0.05
_MIN_LEG_LENGTH_M = 1.0


class Airspace:
    """The polygon `permitted_area`, less a clearance for position error."""

    def __init__(self, permitted_area: shapely.Geometry, pattern: FlightPattern) -> None:
        self._pattern = pattern
        # The clearance must be well under the swath, so that pavement at the boundary is still photographed.
        clearance_m = min(_MAX_CLEARANCE_M, pattern.swath_half_width_m / 3)
        self._region = permitted_area.buffer(-clearance_m, join_style="mitre", mitre_limit=2).simplify(clearance_m / 5)
        self._padded_region = self._region.buffer(_TOLERANCE_M, join_style="mitre")
        shapely.prepare(self._padded_region)
        self._corner_distances_m: dict[bytes, Array] = {}

    def contains_point(self, point: Array) -> bool:
        return bool(shapely.contains_xy(self._padded_region, *point))

    def confine_legs(self, legs: list[Points], area: shapely.Geometry) -> tuple[list[Points], shapely.Geometry]:
        """Clip `legs`, and cover the rest of `area` from the boundary. Return the legs and the uncovered area."""
        lines, pattern = [shapely.LineString(leg) for leg in legs], self._pattern
        if all(self._padded_region.covers(line) for line in lines):
            return legs, shapely.Polygon()
        clipped_legs = [leg for line in lines for leg in _extract_legs(line.intersection(self._region))]
        remainder = subtract_polygons(area, compute_swath(clipped_legs, pattern))
        boundary = self._region.boundary.intersection(remainder.buffer(pattern.swath_half_width_m))
        for line in _extract_legs(boundary):
            clipped_legs += [leg for leg in split_at_sharp_turns(line) if compute_length(leg) >= _MIN_LEG_LENGTH_M]
        # The last photo of a leg is up to one trigger distance from its end.
        overhang_m = max(0.0, pattern.along_track_m / 2 - pattern.trigger_distance_m)
        swath = compute_swath([extend_polyline(leg, overhang_m) for leg in clipped_legs], pattern)
        return clipped_legs, intersect_polygons(area, subtract_polygons(remainder, swath))

    def find_path(self, start: Array, end: Array) -> Points | None:
        """Return the shortest path from `start` to `end` in the visibility graph, or None if there is none."""
        if np.array_equal(start, end) or self._padded_region.covers(shapely.LineString([start, end])):
            return np.array([start, end])
        if not len(self._corners):
            return None
        distances_m, predecessors = self._shortest_paths
        totals_m = self._measure_to_corners(start)[:, None] + distances_m + self._measure_to_corners(end)
        first_index, last_index = np.unravel_index(totals_m.argmin(), totals_m.shape)
        if np.isinf(totals_m[first_index, last_index]):
            return None
        indices = [last_index]
        while indices[-1] != first_index:
            indices.append(predecessors[first_index, indices[-1]])
        return np.vstack([start, self._corners[indices[::-1]], end])

    @cached_property
    def _corners(self) -> Points:
        """The reflex vertices of the region, the only points at which a shortest path bends."""
        corners = [np.empty((0, 2))]
        for ring in shapely.get_rings(shapely.get_parts(shapely.orient_polygons(self._region))):
            vertices = shapely.get_coordinates(ring)
            steps = np.diff(vertices, axis=0) @ (1, 1j)
            corners.append(vertices[:-1][(steps * np.roll(steps, 1).conj()).imag < 0])
        return np.vstack(corners)

    @cached_property
    def _shortest_paths(self) -> tuple[Array, Array]:
        distances_m = np.array([self._measure_to_corners(corner) for corner in self._corners])
        distances_m, predecessors = shortest_path(distances_m, directed=False, return_predecessors=True)
        return distances_m, predecessors

    def _measure_to_corners(self, point: Array) -> Array:
        """Return the distance from `point` to each corner, or infinity where the straight line leaves the region."""
        if (key := point.tobytes()) not in self._corner_distances_m:
            lines = shapely.linestrings(np.stack(np.broadcast_arrays(point, self._corners), axis=1))
            is_visible = shapely.covers(self._padded_region, lines)
            self._corner_distances_m[key] = np.where(is_visible, shapely.length(lines), np.inf)
        return self._corner_distances_m[key]


def _extract_legs(shape: shapely.Geometry) -> list[Points]:
    lines = shapely.line_merge(shapely.MultiLineString(extract_polylines(shape)))
    return [line for line in extract_polylines(lines) if compute_length(line) >= _MIN_LEG_LENGTH_M]
