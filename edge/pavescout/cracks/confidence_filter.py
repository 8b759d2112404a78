"""Filters connected groups of centrelines by confidence, since an isolated faint line is rarely a crack."""

from itertools import compress

import numpy as np
from scipy.spatial import cKDTree

from pavescout.arrays import Array
from pavescout.geometry.components import label_connected_components
from pavescout.geometry.sampling import PolylineSamples
from pavescout.storage.records.findings import Centreline

_MIN_EVIDENCE_M = 0.45
_MAX_GAP_M = 0.4
_STEP_CELLS = 4


def filter_by_confidence(
    lines: list[Centreline], open_map: Array, sealed_map: Array, threshold: float, cell_m: float
) -> list[Centreline]:
    """Return the `lines` whose connected group has a confidence-weighted length above `_MIN_EVIDENCE_M`."""
    if not lines:
        return []
    samples = PolylineSamples.from_polylines([line.points for line in lines], _STEP_CELLS)
    columns, rows = np.rint(samples.midpoints).astype(int).T
    probability = open_map[rows, columns] + sealed_map[rows, columns]
    confidence = (probability - threshold) / (1 - threshold)
    line_evidence_m = np.bincount(samples.line_indices, confidence * samples.lengths * cell_m)

    def has_enough_evidence(sample_pairs: Array) -> Array:
        first, second = samples.line_indices[sample_pairs]
        groups = label_connected_components(first[first != second], second[first != second], len(lines))
        return np.asarray(np.bincount(groups, line_evidence_m)[groups] > _MIN_EVIDENCE_M)

    # Touching lines settle most of a dense network, so only the other lines need the search over the full gap.
    tree, max_gap_cells = cKDTree(samples.midpoints, balanced_tree=False), _MAX_GAP_M / cell_m
    touching_pairs = tree.query_pairs(min(_STEP_CELLS, max_gap_cells), output_type="ndarray").T
    weak_indices = np.flatnonzero(~has_enough_evidence(touching_pairs)[samples.line_indices])
    close = cKDTree(samples.midpoints[weak_indices]).sparse_distance_matrix(tree, max_gap_cells, output_type="ndarray")
    return list(
        compress(lines, has_enough_evidence(np.hstack([touching_pairs, [weak_indices[close["i"]], close["j"]]])))
    )
