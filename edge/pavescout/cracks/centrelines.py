"""Traces centrelines in crack probability maps."""

from dataclasses import dataclass

import cv2
import numpy as np

from pavescout.arrays import Array, Points
from pavescout.geometry import ragged
from pavescout.geometry.chaining import merge_polylines
from pavescout.geometry.polyline_array import PolylineArray
from pavescout.geometry.skeleton import trace_skeleton
from pavescout.geometry.viterbi import label_sequences
from pavescout.storage.records.findings import Centreline


@dataclass(frozen=True)
class _TracingParameters:
    wide_spur_length_m: float = 0.13  # thinning grows spurs as long as the band is wide; sealant is up to 13 cm
    narrow_spur_length_cells: int = 6
    wide_band_cells: int = 5
    min_kind_run_m: float = 0.35
    hysteresis_ratio: float = 0.85
    smoothing_sigma_cells: float = 1.5
    simplify_tolerance_cells: float = 0.2
    label_cell_m: float = 0.01
    label_spur_length_px: int = 13  # label masks have rougher edges than a network's output


_PARAMETERS = _TracingParameters()


def trace_centrelines(
    open_map: Array,
    sealed_map: Array,
    threshold: float,
    cell_m: float,
    narrow_spur_cells: float = _PARAMETERS.narrow_spur_length_cells,
) -> list[Centreline]:
    """Return centrelines in map cells of `cell_m`, by hysteresis: a branch must reach `threshold` at some point."""
    probability = open_map + sealed_map
    mask: Array = (probability > threshold * _PARAMETERS.hysteresis_ratio).view(np.uint8)
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    wide_mask = cv2.erode(mask, np.ones((_PARAMETERS.wide_band_cells,) * 2, np.uint8))
    spur_lengths = np.array([narrow_spur_cells, max(narrow_spur_cells, _PARAMETERS.wide_spur_length_m / cell_m)])
    branches = _prune_branches(trace_skeleton(mask), wide_mask, spur_lengths)
    peaks = np.maximum.reduceat(_sample_map(probability, branches.points), branches.first_indices)
    branches = branches.select_lines(peaks >= threshold)
    sealed_votes = (_sample_map(sealed_map, branches.points) - _sample_map(open_map, branches.points)) * cell_m
    is_sealed = label_sequences(sealed_votes, branches.vertex_counts, _PARAMETERS.min_kind_run_m)
    starts, sizes = ragged.find_label_runs(is_sealed, branches.vertex_counts)
    # A run shares its end vertex with the next run of the same branch.
    ends = starts + sizes + ~np.isin(starts + sizes - 1, branches.last_indices)
    points = branches.smooth_lines(_PARAMETERS.smoothing_sigma_cells).points.astype(np.float32)
    centrelines = []
    for start, end, is_sealed_run in zip(starts.tolist(), ends.tolist(), is_sealed[starts].tolist(), strict=True):
        simplified = cv2.approxPolyDP(points[start:end], _PARAMETERS.simplify_tolerance_cells, False)[:, 0]
        if len(simplified) > 1:
            centrelines.append(Centreline("sealed" if is_sealed_run else "open", simplified))
    return centrelines


def trace_mask_centrelines(mask: Array) -> list[Points]:
    open_map, spur_px = mask.astype(np.float32), _PARAMETERS.label_spur_length_px
    return [line.points for line in trace_centrelines(open_map, 0 * open_map, 0.5, _PARAMETERS.label_cell_m, spur_px)]


def _sample_map(values: Array, cells: Points) -> Array:
    columns, rows = cells.astype(int).T
    return np.asarray(values[rows, columns])


def _prune_branches(branches: PolylineArray, wide_mask: Array, spur_lengths: Array) -> PolylineArray:
    """Remove spurs, and the small loops that pinholes in the mask cause.

    `spur_lengths` holds the maximum spur length outside and inside `wide_mask`.
    """
    for _ in range(2):
        endpoints, lengths = branches.endpoints, branches.lengths
        node_ids = np.unique(endpoints[:, 0] + endpoints[:, 1] * wide_mask.shape[1], return_inverse=True)[1]
        degrees, node_pairs = np.bincount(node_ids).tolist(), np.sort(node_ids.reshape(-1, 2), axis=1)
        max_spur_lengths = spur_lengths[_sample_map(wide_mask, endpoints).reshape(-1, 2).max(axis=1)]
        indices = np.flatnonzero(lengths < 2 * max_spur_lengths)
        indices = indices[np.argsort(lengths[indices], kind="stable")]
        columns = indices, *node_pairs[indices].T, (lengths < max_spur_lengths)[indices]
        keep_mask = np.ones(len(branches), bool)
        visited_edges = set()
        for index, a, b, is_short in zip(*(column.tolist() for column in columns), strict=True):
            # Shortest first. The last branch of a junction is the crack's tip, so it is never removed.
            is_spur = is_short and 1 in (degrees[a], degrees[b]) and degrees[a] + degrees[b] > 3
            if is_spur or a == b or (a, b) in visited_edges:
                keep_mask[index] = False
                degrees[a] -= 1
                degrees[b] -= 1
            visited_edges.add((a, b))
        if keep_mask.all():
            break
        branches = merge_polylines(branches.select_lines(keep_mask), node_ids[keep_mask.repeat(2)])
    return branches
