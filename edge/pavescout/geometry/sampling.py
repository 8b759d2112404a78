"""Sample polylines at the midpoints of short, equal segments."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from pavescout.arrays import Array, Points
from pavescout.geometry import ragged
from pavescout.geometry.polyline_array import PolylineArray


class PolylineSamples(NamedTuple):
    midpoints: Points
    lengths: Array
    line_indices: Array  # the index of each sample's polyline

    @classmethod
    def from_polylines(cls, lines: list[Points], spacing: float) -> "PolylineSamples":
        array = PolylineArray.from_list(lines)
        counts = array.count_samples(spacing)
        lengths = np.repeat(array.lengths / counts, counts)
        return cls(array.interpolate_samples(counts), lengths, ragged.compute_group_ids(counts))

    def is_near(self, points: Points, tolerance: float) -> Array:
        distances, _ = cKDTree(points).query(self.midpoints, distance_upper_bound=tolerance)
        return np.asarray(distances <= tolerance)
