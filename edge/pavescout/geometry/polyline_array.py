"""Many polylines in one flat array, since NumPy calls on each of thousands of short polylines are slow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from pavescout.arrays import Array, Points
from pavescout.geometry import ragged


class PolylineRuns(NamedTuple):
    """The parts into which `PolylineArray.split_by_labels` cuts polylines."""

    lines: "PolylineArray"
    line_indices: Array  # the index of each part's source polyline
    labels: Array
    sample_counts: Array


@dataclass(frozen=True, eq=False)
class PolylineArray:
    points: Points  # the vertices of all polylines, in order
    vertex_counts: Array

    @classmethod
    def from_list(cls, lines: Sequence[Points]) -> "PolylineArray":
        return cls(np.concatenate([np.empty((0, 2)), *lines]), np.array([len(line) for line in lines], int))

    @classmethod
    def from_geometries(cls, linestrings: Array) -> "PolylineArray":
        return cls(shapely.get_coordinates(linestrings), shapely.get_num_coordinates(linestrings).astype(int))

    def to_list(self) -> list[Points]:
        return [self.points[start:end] for start, end in pairwise([0, *np.cumsum(self.vertex_counts).tolist()])]

    def to_geometries(self) -> Array:
        indices = ragged.compute_group_ids(self.vertex_counts)
        return np.asarray(shapely.linestrings(self.points, indices=indices)) if len(self) else np.empty(0, object)

    def __len__(self) -> int:
        return len(self.vertex_counts)

    @cached_property
    def first_indices(self) -> Array:
        return ragged.compute_group_starts(self.vertex_counts)

    @cached_property
    def last_indices(self) -> Array:
        return np.asarray(self.first_indices + self.vertex_counts - 1)

    @property
    def endpoints(self) -> Points:
        """Polyline n has the endpoints 2n and 2n + 1."""
        return self.points[np.ravel([self.first_indices, self.last_indices], "F")]

    @cached_property
    def lengths(self) -> Array:
        return np.asarray(np.add.reduceat(self._step_lengths, self.first_indices))

    @cached_property
    def _step_lengths(self) -> Array:
        """The distance to each vertex from the previous one of its polyline."""
        steps = np.diff(self.points, axis=0, prepend=self.points[:1])
        lengths = np.sqrt(steps[:, 0] ** 2 + steps[:, 1] ** 2)
        lengths[self.first_indices] = 0
        return np.asarray(lengths)

    @cached_property
    def _arc_lengths(self) -> Array:
        """The cumulative distance to each vertex, with a gap of 1 between polylines."""
        return np.asarray(np.cumsum(self._step_lengths) + ragged.compute_group_ids(self.vertex_counts))

    def count_samples(self, spacing: float) -> Array:
        """Return the number of equal segments, at most `spacing` long, into which each polyline divides."""
        return np.asarray(np.ceil(self.lengths / spacing).clip(min=1).astype(int))

    def select_lines(self, line_indices: Array) -> "PolylineArray":
        """Return the polylines at `line_indices`, which may also be a boolean mask."""
        counts = self.vertex_counts[line_indices]
        vertex_indices = ragged.concatenate_ranges(self.first_indices[line_indices], counts)
        return PolylineArray(self.points.take(vertex_indices, axis=0), counts)

    def interpolate_points(self, line_indices: Array, fractions: Array) -> Points:
        """Return the points at `fractions` of the length of the polylines at `line_indices`. The two broadcast."""
        return self._interpolate_by_arc_length(self._to_arc_lengths(line_indices, fractions))

    def interpolate_samples(self, sample_counts: Array, fraction: float = 0.5) -> Points:
        """Divide each polyline into `sample_counts` equal segments, and return the point at `fraction` of each."""
        line_indices = ragged.compute_group_ids(sample_counts)
        fractions = (ragged.compute_group_indices(sample_counts) + fraction) / sample_counts[line_indices]
        return self.interpolate_points(line_indices, fractions)

    def split_by_labels(self, labels: Array, sample_counts: Array) -> PolylineRuns:
        """Cut each polyline where the `labels` of its `sample_counts` equal segments change."""
        run_starts, run_sizes = ragged.find_label_runs(labels, sample_counts)
        line_indices = ragged.compute_group_ids(sample_counts)[run_starts]
        first_samples = ragged.compute_group_indices(sample_counts)[run_starts]
        fractions = np.array([first_samples, first_samples + run_sizes]) / sample_counts[line_indices]
        start_distances, end_distances = self._to_arc_lengths(line_indices, fractions)
        # Each part takes its interior vertices and one more at each end, which is then moved to the cut.
        first_vertices = np.searchsorted(self._arc_lengths, start_distances, "right") - 1
        counts = (np.searchsorted(self._arc_lengths, end_distances) + 1 - first_vertices).clip(min=2)
        parts = PolylineArray(
            self.points.take(ragged.concatenate_ranges(first_vertices, counts), 0, mode="clip"), counts
        )
        parts.points[parts.first_indices] = self._interpolate_by_arc_length(start_distances)
        parts.points[parts.last_indices] = self._interpolate_by_arc_length(end_distances)
        return PolylineRuns(parts, line_indices, labels[run_starts], run_sizes)

    def smooth_lines(self, sigma: float) -> "PolylineArray":
        """Apply Gaussian smoothing with `sigma` in vertices, keeping the endpoints fixed."""
        if not len(self):
            return self
        radius, points = math.ceil(3 * sigma), self._complex_points
        # Each polyline is padded by repeated point reflection in its endpoints.
        spans = (self.vertex_counts[:, None] - 1).clip(min=1)
        steps = np.arange(1, radius + 1)
        padding_indices = np.hstack([0 * spans - steps, self.vertex_counts[:, None] - 1 + steps])
        periods, phases = np.divmod(padding_indices + spans, 2 * spans)
        first, last = points[self.first_indices, None], points[self.last_indices, None]
        sources = np.minimum(self.first_indices[:, None] + np.abs(phases - spans), self.last_indices[:, None])
        padding = first + 2 * periods * (last - first) + np.sign(phases - spans) * (points[sources] - first)
        padded_starts = self.first_indices + radius * (2 * np.arange(len(self)) + 1)
        vertex_indices = ragged.concatenate_ranges(padded_starts, self.vertex_counts)
        padded = np.empty(len(points) + padding.size, complex)
        padded[vertex_indices], padded[padded_starts[:, None] + padding_indices] = points, padding
        smoothed = cv2.GaussianBlur(padded.view(float).reshape(1, -1, 2), (2 * radius + 1, 1), sigma)[0]
        return PolylineArray(smoothed.take(vertex_indices, axis=0), self.vertex_counts)

    @cached_property
    def _complex_points(self) -> Array:
        return np.ascontiguousarray(self.points, float).view(complex)[:, 0]

    def _to_arc_lengths(self, line_indices: Array, fractions: Array) -> Array:
        starts, ends = (self._arc_lengths[indices[line_indices]] for indices in (self.first_indices, self.last_indices))
        return np.asarray(starts * (1 - fractions) + ends * fractions)

    def _interpolate_by_arc_length(self, distances: Array) -> Points:
        if not distances.size:
            return np.empty((*distances.shape, 2))
        points = np.interp(distances.ravel(), self._arc_lengths, self._complex_points)
        return points.view(float).reshape(*distances.shape, 2)
