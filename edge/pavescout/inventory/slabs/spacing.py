"""Selects one family of joints from the offsets of parallel straight lines, by dynamic programming.

A joint earns its traced length and costs a fraction of the length that should have been traced. A gap that is not a
multiple of the spacing costs more. One such gap, as at a narrower lane, is affordable; two around one line are not.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.signal import find_peaks

from pavescout.arrays import Array


@dataclass(frozen=True)
class SpacingParameters:
    bin_m: float = 0.04
    line_half_width_m: float = 0.14
    min_line_length_m: float = 0.5
    min_typical_coverage: float = 0.15  # of a joint's length. With less, no family has a positive score.
    coverage_exponent: float = 0.5  # a model may trace one joint whole and only fragments of the next
    min_chord_fraction: float = 0.25
    # Costs, in units of the evidence of a typical joint.
    joint_cost: float = 0.35
    irregular_gap_cost: float = 0.5
    irregular_edge_cost: float = 0.2  # half of it is a reward for a regular edge
    gap_tolerance_m: float = 0.08
    gap_tolerance_fraction: float = 0.015
    min_gap_fraction: float = 0.45  # of the spacing
    max_overhang_fraction: float = 0.3  # of the spacing, by which an outline may extend past the last slab
    max_predecessor_count: int = 60


class ChordProfile(NamedTuple):
    """The length of the measured pavement along a joint, at ascending offsets from one edge to the other."""

    offsets_m: Array
    lengths_m: Array


class JointCandidates:
    """The best family of joints at each of `spacings_m`, among line samples of `lengths_m` at `offsets_m`."""

    def __init__(
        self, offsets_m: Array, lengths_m: Array, chords: ChordProfile, spacings_m: Array, parameters: SpacingParameters
    ) -> None:
        self._spacings_m = spacings_m
        self._lines_m, traced_m = _find_lines(offsets_m, lengths_m, parameters)
        self.scores = np.full(len(spacings_m), -np.inf)
        """For each spacing, in units of one typical joint across the whole pavement."""
        if not len(traced_m):
            return
        lines_m, spacings_m = self._lines_m, spacings_m[:, None]
        weights = np.maximum(np.interp(lines_m, *chords) / chords.lengths_m.max(), parameters.min_chord_fraction)
        coverages = traced_m / (weights * chords.lengths_m.max())
        typical_coverage = np.quantile(coverages, 0.5, weights=traced_m, method="inverted_cdf")
        evidence = coverages / np.clip(typical_coverage, parameters.min_typical_coverage, 1)
        gains = weights * (evidence.clip(max=1.1) ** parameters.coverage_exponent - parameters.joint_cost)

        # `scores[spacing, line]` is the best score of a family that ends at that line.
        scores = gains - weights * _compute_edge_costs(lines_m - chords.offsets_m[0], spacings_m, parameters)
        self._predecessors = np.full(scores.shape, -1)
        for index in range(1, len(lines_m)):
            earlier = np.arange(max(0, index - parameters.max_predecessor_count), index)
            costs = _compute_gap_costs(lines_m[index] - lines_m[earlier], spacings_m, parameters)
            totals = scores[:, earlier] + gains[index] - costs * (weights[earlier] + weights[index]) / 2
            is_better = totals.max(axis=1) > scores[:, index]
            scores[is_better, index] = totals.max(axis=1)[is_better]
            self._predecessors[is_better, index] = earlier[totals.argmax(axis=1)][is_better]
        scores -= weights * _compute_edge_costs(chords.offsets_m[-1] - lines_m, spacings_m, parameters)
        self.scores, self._last_indices = scores.max(axis=1), scores.argmax(axis=1)

    def get_offsets(self, spacing_index: int) -> Array:
        """Return the offsets of one family, with its untraced joints interpolated."""
        indices = [self._last_indices[spacing_index]]
        while (previous := self._predecessors[spacing_index, indices[-1]]) >= 0:
            indices.append(previous)
        return _interpolate_joints(self._lines_m[indices[::-1]], self._spacings_m[spacing_index])


def _find_lines(offsets_m: Array, lengths_m: Array, parameters: SpacingParameters) -> tuple[Array, Array]:
    """Return the offset and the traced length of each cluster of samples."""
    if not len(offsets_m):
        return offsets_m, lengths_m
    radius = round(parameters.line_half_width_m / parameters.bin_m)
    bins = ((offsets_m - offsets_m.min()) / parameters.bin_m).astype(int) + 1
    totals_m, moments = (
        np.convolve(np.bincount(bins, weights, bins.max() + 2), np.ones(2 * radius + 1))
        for weights in (lengths_m, lengths_m * offsets_m)
    )
    peaks, _ = find_peaks(totals_m, parameters.min_line_length_m, distance=2 * radius + 1)
    return moments[peaks] / totals_m[peaks], totals_m[peaks]


def _compute_gap_costs(gaps_m: Array, spacings_m: Array, parameters: SpacingParameters) -> Array:
    slab_counts = np.maximum(np.rint(gaps_m / spacings_m), 1)
    costs = parameters.joint_cost * (slab_counts - 1) + parameters.irregular_gap_cost * _measure_irregularity(
        gaps_m, slab_counts * spacings_m, parameters
    )
    return np.where(gaps_m < parameters.min_gap_fraction * spacings_m, np.inf, costs)


def _compute_edge_costs(gaps_m: Array, spacings_m: Array, parameters: SpacingParameters) -> Array:
    """Return the cost of the untraced joints between a line and an edge of the pavement, `gaps_m` away."""
    joint_counts = np.floor(gaps_m / spacings_m - parameters.max_overhang_fraction).clip(0)
    irregularity = _measure_irregularity(gaps_m, np.rint(gaps_m / spacings_m) * spacings_m, parameters)
    return np.asarray(parameters.joint_cost * joint_counts + parameters.irregular_edge_cost * (irregularity - 0.5))


def _measure_irregularity(gaps_m: Array, regular_gaps_m: Array, parameters: SpacingParameters) -> Array:
    """Return 0 for an exact gap, rising to 1 at twice the tolerance."""
    tolerances_m = parameters.gap_tolerance_m + parameters.gap_tolerance_fraction * np.abs(gaps_m)
    return np.asarray(np.square((gaps_m - regular_gaps_m) / (2 * tolerances_m)).clip(max=1))


def _interpolate_joints(lines_m: Array, spacing_m: float) -> Array:
    runs = [
        np.linspace(start_m, end_m, max(1, round((end_m - start_m) / spacing_m)), endpoint=False)
        for start_m, end_m in pairwise(lines_m)
    ]
    return np.concatenate([*runs, lines_m[-1:]])
