"""Measure and resample one polyline, given as rows of points. `PolylineArray` handles many at once."""

import math
from collections.abc import Callable

import numpy as np

from pavescout.arrays import Array, Points
from pavescout.geometry.polyline_array import PolylineArray


def compute_arc_lengths(line: Points) -> Array:
    """Return the cumulative distance along `line` to each vertex."""
    arc_lengths = np.zeros(len(line))
    arc_lengths[1:] = _compute_segment_lengths(line).cumsum()
    return arc_lengths


def compute_length(line: Points) -> float:
    return float(_compute_segment_lengths(line).sum())


def interpolate_points(line: Points, distances: Array) -> Points:
    return _interpolate_by_arc_length(line, compute_arc_lengths(line), distances)


def resample_polyline(line: Points, spacing: float) -> Points:
    """Return evenly spaced points, at most `spacing` apart, including both endpoints."""
    length = compute_length(line)
    return interpolate_points(line, np.linspace(0, length, max(2, math.ceil(length / spacing) + 1)))


def smooth_polyline(line: Points, sigma: float) -> Points:
    """Apply Gaussian smoothing with `sigma` in vertices, keeping the endpoints fixed."""
    return PolylineArray.from_list([line]).smooth_lines(sigma).points


def normalise_vectors(vectors: Points) -> Points:
    """Scale each row to unit length. Zero vectors stay zero."""
    return np.asarray(vectors / (np.hypot(*vectors.T)[:, None] + 1e-12))


def transform_points(matrix: Array, points: Points) -> Points:
    """Apply a 3 x 3 affine or projective matrix."""
    homogeneous = points @ matrix[:, :2].T + matrix[:, 2]
    return np.asarray(homogeneous[:, :2] / homogeneous[:, 2:])


def transform_polylines(lines: list[Points], transform: Callable[[Points], Points]) -> list[Points]:
    """Apply `transform` to the vertices of all `lines` in one call."""
    array = PolylineArray.from_list(lines)
    return PolylineArray(transform(array.points), array.vertex_counts).to_list() if lines else []


def slice_polyline(line: Points, start: float, end: float) -> Points:
    """Return the part of `line` between the arc lengths `start` and `end`."""
    arc_lengths = compute_arc_lengths(line)
    ends = _interpolate_by_arc_length(line, arc_lengths, np.array([start, end]))
    return np.concatenate([ends[:1], line[(arc_lengths > start) & (arc_lengths < end)], ends[1:]])


def _compute_segment_lengths(line: Points) -> Array:
    steps = line[1:] - line[:-1]
    return np.asarray(np.hypot(steps[:, 0], steps[:, 1]))


def _interpolate_by_arc_length(line: Points, arc_lengths: Array, distances: Array) -> Points:
    points = np.empty((len(distances), line.shape[1]))
    for axis, values in enumerate(line.T):
        points[:, axis] = np.interp(distances, arc_lengths, values)
    return points
