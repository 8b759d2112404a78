"""Splits a curved or branching polygon in two along a short chord."""

import numpy as np
import shapely

from pavescout.arrays import Array, Points
from pavescout.geometry import polyline
from pavescout.geometry.polygons import extract_polygons

_CHORD_COUNT = 300


def split_at_shortest_chord(
    hull: shapely.Polygon, start: Array, unit_count: int
) -> tuple[shapely.Geometry, shapely.Geometry, Array] | None:
    """Return the side that contains `start`, the other side and the chord's midpoint, or None if no chord is valid.

    The chord leaves close to a whole number of the `unit_count` units of `hull` on each side.
    """
    ring = shapely.get_coordinates(shapely.orient_polygons(hull))[:-1]
    start_index = int(np.argmin(np.hypot(*(ring - start).T)))
    ring = np.vstack([ring[start_index:], ring[: start_index + 1]])
    arc_lengths = polyline.compute_arc_lengths(ring)
    origin_arcs = (np.arange(_CHORD_COUNT) + 0.5) / _CHORD_COUNT * arc_lengths[-1]
    origins = polyline.interpolate_points(ring, origin_arcs)
    tangent_span = hull.area / hull.length
    tangents = polyline.interpolate_points(ring, origin_arcs + tangent_span) - polyline.interpolate_points(
        ring, origin_arcs - tangent_span
    )
    inward_normals = tangents[:, ::-1] * (-1, 1) / (np.hypot(*tangents.T)[:, None] + 1e-12)
    lengths, hit_arcs = _intersect_rays(ring, origins, inward_normals)

    # Shoelace formula for the area enclosed by each chord and the arc between its endpoints.
    low, high = np.minimum(origin_arcs, hit_arcs), np.maximum(origin_arcs, hit_arcs)
    low_points, high_points = (polyline.interpolate_points(ring, arcs) for arcs in (low, high))
    cumulative_cross = np.concatenate([[0], np.cumsum(_compute_cross_product(ring[:-1], ring[1:]))])
    doubled_areas = (
        np.interp(high, arc_lengths, cumulative_cross)
        - np.interp(low, arc_lengths, cumulative_cross)
        + _compute_cross_product(high_points, low_points)
    )
    side_units = doubled_areas / 2 / hull.area * unit_count
    smaller_side_units = np.minimum(side_units, unit_count - side_units)
    rounding_error = np.abs(side_units - np.rint(side_units)) / np.maximum(smaller_side_units, 1)
    cost = lengths * (1 + 3 * rounding_error + 0.3 * np.abs(side_units / unit_count - 0.53))
    cost[smaller_side_units < 0.75] = np.inf
    if not np.isfinite(cost[best := np.argmin(cost)]):
        return None
    before = polyline.slice_polyline(ring, 0, low[best])
    after = polyline.slice_polyline(ring, high[best], arc_lengths[-1])
    sides = np.vstack([before, after]), polyline.slice_polyline(ring, low[best], high[best])
    start_side, other_side = (extract_polygons(shapely.make_valid(shapely.Polygon(side))) for side in sides)
    return start_side, other_side, (low_points[best] + high_points[best]) / 2


def _intersect_rays(ring: Points, origins: Points, directions: Points) -> tuple[Array, Array]:
    """Return each ray's distance to its first intersection with `ring`, and that intersection's arc length."""
    edges, offsets = np.diff(ring, axis=0), ring[:-1] - origins[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        determinant = _compute_cross_product(directions[:, None], edges)
        distance = _compute_cross_product(offsets, edges) / determinant
        fraction = _compute_cross_product(offsets, directions[:, None]) / determinant
    distance[~((distance > 1e-6) & (fraction >= 0) & (fraction <= 1))] = np.inf
    rays, hit_edges = np.arange(len(origins)), distance.argmin(axis=1)
    # At a sharp corner a ray may point outwards and hit the ring from outside; reject it.
    lengths = np.where(determinant[rays, hit_edges] > 0, distance[rays, hit_edges], np.inf)
    fraction = np.nan_to_num(fraction[rays, hit_edges]).clip(0, 1)
    return lengths, polyline.compute_arc_lengths(ring)[hit_edges] + fraction * np.hypot(*edges[hit_edges].T)


def _compute_cross_product(first: Array, second: Array) -> Array:
    return np.asarray(first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0])
