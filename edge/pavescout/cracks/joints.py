"""Separates slab joints from cracks. A joint is a straight line on concrete; on asphalt, a straight line is a crack."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from pavescout.arrays import Array
from pavescout.geometry import polyline
from pavescout.geometry.sampling import PolylineSamples
from pavescout.geometry.viterbi import split_runs
from pavescout.storage.records.findings import Centreline


@dataclass(frozen=True)
class JointParameters:
    surface_sigma_m: float = 1.5
    """The scale over which the surface is averaged, since worn concrete resembles asphalt locally."""
    surface_cell_m: float = 0.25
    min_concrete_fraction: float = 0.5
    switch_cost_m: float = 0.2
    """The length of certain evidence that it takes to cut a line into a joint and a crack."""


_PARAMETERS = JointParameters()


def compute_concrete_mask(pavement: Array, concrete: Array, cell_m: float) -> Array:
    """Return the cells around which the pavement is concrete. Both maps are probabilities, in cells of `cell_m`."""
    size = pavement.shape[::-1]
    scale = min(1, cell_m / _PARAMETERS.surface_cell_m)
    margin = concrete - np.float32(_PARAMETERS.min_concrete_fraction) * pavement
    coarse = cv2.resize(margin, [max(1, round(side * scale)) for side in size], interpolation=cv2.INTER_AREA)
    smoothed = cv2.GaussianBlur(
        coarse, (0, 0), _PARAMETERS.surface_sigma_m * scale / cell_m, borderType=cv2.BORDER_CONSTANT
    )
    return np.asarray(cv2.resize(smoothed, size) > 0)


def split_by_straightness(
    lines: list[Centreline], open_map: Array, sealed_map: Array, joint_map: Array, cell_m: float
) -> tuple[list[Centreline], list[Centreline]]:
    """Cut `lines`, which are in the maps' cells, into the crooked pieces and those that are as straight as a joint."""
    if not lines:
        return [], []
    samples = PolylineSamples.from_polylines([line.points for line in lines], 1)
    cells = tuple(np.rint(samples.midpoints).astype(int).T[::-1])
    scores_m = (2 * joint_map[cells] - open_map[cells] - sealed_map[cells]) * samples.lengths * cell_m
    straight_m = np.bincount(samples.line_indices, scores_m.clip(min=0), len(lines))
    crooked_m = np.bincount(samples.line_indices, -scores_m.clip(max=0), len(lines))
    starts = np.searchsorted(samples.line_indices, np.arange(len(lines) + 1))
    crooked: list[Centreline] = []
    straight: list[Centreline] = []
    for index, line in enumerate(lines):
        if min(straight_m[index], crooked_m[index]) <= _PARAMETERS.switch_cost_m:
            (straight if straight_m[index] > crooked_m[index] else crooked).append(line)
            continue
        line_scores_m = scores_m[starts[index] : starts[index + 1]]
        points = polyline.resample_polyline(line.points, 1)
        points_per_sample = (len(points) - 1) / len(line_scores_m)
        for start, end, is_straight in split_runs(line_scores_m, _PARAMETERS.switch_cost_m):
            piece = points[round(start * points_per_sample) : round(end * points_per_sample) + 1]
            (straight if is_straight else crooked).append(replace(line, points=piece))
    return crooked, straight
