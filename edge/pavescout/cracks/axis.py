"""The direction of the pavement's axis at any point.

An undirected orientation is encoded as a complex number at twice its angle, so that opposite directions add and
perpendicular ones cancel.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import shapely
from scipy.spatial import cKDTree

from pavescout.arrays import Array, Points
from pavescout.geometry.polygons import extract_polylines

AxisField = Callable[[Points], Array]

_NORTH_DOUBLE_ANGLE = -1 + 0j


def encode_double_angle(steps: Points) -> Array:
    """Return each vector of `steps` as a complex number of the same length and twice the angle."""
    vectors = steps @ (1, 1j)
    return np.asarray(vectors**2 / (np.abs(vectors) + 1e-12))


def make_constant_axis_field(bearing_deg: float) -> AxisField:
    direction = _NORTH_DOUBLE_ANGLE * np.exp(-2j * np.radians(bearing_deg))
    return lambda points: np.full(len(points), direction)


def estimate_axis_field(pavement: shapely.Geometry, weighted_lines: list[tuple[shapely.Geometry, float]]) -> AxisField:
    """Return the locally averaged direction of `weighted_lines`, which follows curves.

    The kernel radius is twice the width of `pavement`, so that its sides outweigh its ends.
    """
    radius_m = max(4 * pavement.area / max(pavement.length, 1e-9), 2.0)
    position_arrays, vote_arrays = [np.empty((0, 2))], [np.empty(0, complex)]
    for shape, weight in weighted_lines:
        for line in extract_polylines(shapely.segmentize(shape, radius_m / 8)):
            position_arrays.append((line[1:] + line[:-1]) / 2)
            vote_arrays.append(weight * encode_double_angle(np.diff(line, axis=0)))
    positions, votes = np.vstack(position_arrays), np.concatenate(vote_arrays)
    tree = cKDTree(positions)
    spacing_m = radius_m / 8

    @cache
    def compute_node_direction(grid_index: complex) -> complex:
        node = np.array([grid_index.real, grid_index.imag]) * spacing_m
        neighbours = tree.query_ball_point(node, 3 * radius_m)
        weights = np.exp(-np.sum((positions[neighbours] - node) ** 2, axis=1) / (2 * radius_m**2))
        total = complex(weights @ votes[neighbours]) + 1e-6 * _NORTH_DOUBLE_ANGLE
        return total / abs(total)

    def compute_directions(points: Points) -> Array:
        nodes, node_indices = np.unique(np.rint(points / spacing_m) @ (1, 1j), return_inverse=True)
        return np.array([compute_node_direction(node) for node in nodes.tolist()], complex)[node_indices]

    return compute_directions
