"""Assembles centreline fragments, in metres, into the cracks and cracked areas of the inventory."""

import numpy as np
import shapely
from scipy.spatial import cKDTree

from pavescout.arrays import Array, Points
from pavescout.cracks.axis import AxisField
from pavescout.cracks.linking import link_centrelines
from pavescout.cracks.orientation import find_orientation_runs
from pavescout.cracks.patterns import find_patterns
from pavescout.cracks.severity import SEVERITY_THRESHOLDS_M, estimate_severity, get_possible_severities
from pavescout.cracks.types import Crack, DistressArea
from pavescout.geometry import ragged
from pavescout.geometry.polygons import intersect_polygons
from pavescout.geometry.polyline_array import PolylineArray, PolylineRuns
from pavescout.geometry.viterbi import label_sequences
from pavescout.settings import Standard
from pavescout.storage.records.findings import Centreline, CrackKind, CrackPattern, Orientation, WidthEstimate

_STEP_M = 0.1
_MIN_SEVERITY_RUN_M, _MIN_PATTERN_RUN_M = 1.0, 0.25
_AREA_MARGIN_M = 0.05


class WidthIndex:
    """A spatial index of measured widths, which stays valid after centrelines are split and joined."""

    def __init__(self, lines: list[Centreline]) -> None:
        measured_lines = [line for line in lines if line.widths]
        array = PolylineArray.from_list([line.points for line in measured_lines])
        sample_counts = array.count_samples(_STEP_M / 2)
        segment_counts = np.array([len(line.widths) for line in measured_lines], int)
        line_indices, sample_indices = (
            ragged.compute_group_ids(sample_counts),
            ragged.compute_group_indices(sample_counts),
        )
        offsets = sample_indices * segment_counts[line_indices] // sample_counts[line_indices]
        widths = np.array([width for line in measured_lines for width in line.widths])
        self._tree = cKDTree(array.interpolate_samples(sample_counts), balanced_tree=False)
        self._widths = widths[ragged.compute_group_starts(segment_counts)[line_indices] + offsets]

    def query_widths(self, positions: Points) -> Array | None:
        """Return the nearest `WidthEstimate` row for each of `positions`, or None if no width was measured."""
        return self._widths[self._tree.query(positions)[1]] if len(self._widths) else None


def assemble_cracks(
    fragments: list[Centreline], width_index: WidthIndex, region: shapely.Geometry, axis: AxisField, standard: Standard
) -> tuple[list[Crack], list[DistressArea]]:
    """Return the cracks, longest first, and the alligator and block areas that they form."""
    linked = link_centrelines(fragments)
    lines = PolylineArray.from_list([line.points for line in linked])
    patterns = find_patterns(lines)
    oriented = find_orientation_runs(lines, axis)
    by_area = _split_by_area(oriented.lines, [shape for _, shape in patterns])
    kinds = np.array([line.kind for line in linked], object)[oriented.line_indices][by_area.line_indices]
    parts, widths = _split_by_width(by_area.lines, kinds == "open", width_index)
    columns = kinds, oriented.labels[by_area.line_indices], by_area.labels
    pattern_names: list[CrackPattern] = [*(pattern for pattern, _ in patterns), "linear"]
    cracks_by_area: list[list[Crack]] = [[] for _ in pattern_names]
    cracks = []
    rows = zip(parts.lines.to_list(), widths, *(column[parts.line_indices].tolist() for column in columns), strict=True)
    for points, width, kind, orientation, area_index in rows:
        cracks.append(_build_crack(kind, orientation, points, pattern_names[area_index], width))
        cracks_by_area[area_index].append(cracks[-1])
    areas = []
    for (pattern, shape), area_cracks in zip(patterns, cracks_by_area, strict=False):
        if area_cracks and (clipped_shape := intersect_polygons(shape, region)):
            median_crack = _find_median_crack(area_cracks)
            severities, estimate = (
                get_possible_severities(median_crack, standard),
                estimate_severity(median_crack, standard),
            )
            areas.append(DistressArea(pattern, clipped_shape, severities, None, estimate))
    return [cracks[index] for index in np.argsort(-parts.lines.lengths, kind="stable")], areas


def _split_by_area(lines: PolylineArray, areas: list[shapely.Geometry]) -> PolylineRuns:
    """Split `lines` at the borders of `areas`. Each part's label is the index of its area, or `len(areas)`."""
    tree = shapely.STRtree([area.buffer(_AREA_MARGIN_M, quad_segs=1) for area in areas])
    shapely.prepare(tree.geometries)
    line_indices, area_indices = tree.query(lines.to_geometries())
    counts = lines.count_samples(_STEP_M)
    pair_counts = counts[line_indices]
    sample_indices = ragged.concatenate_ranges(ragged.compute_group_starts(counts)[line_indices], pair_counts)
    sample_areas = np.repeat(area_indices, pair_counts)
    is_inside = shapely.contains_xy(tree.geometries[sample_areas], *lines.interpolate_samples(counts)[sample_indices].T)
    is_inside = label_sequences(np.where(is_inside, _STEP_M, -_STEP_M), pair_counts, _MIN_PATTERN_RUN_M)
    labels = np.full(counts.sum(), len(areas))
    np.minimum.at(labels, sample_indices[is_inside], sample_areas[is_inside])
    return lines.split_by_labels(labels, counts)


def _split_by_width(
    lines: PolylineArray, is_open: Array, width_index: WidthIndex
) -> tuple[PolylineRuns, list[WidthEstimate | None]]:
    """Split the open `lines` where their severity certainly changes. Also return each open part's mean width."""
    counts = lines.count_samples(_STEP_M)
    labels = np.zeros(counts.sum(), int)
    widths = width_index.query_widths(lines.interpolate_samples(counts))
    if widths is None:
        return lines.split_by_labels(labels, counts), [None] * len(lines)
    vote_weights = np.repeat(is_open & (lines.lengths > 2 * _MIN_SEVERITY_RUN_M), counts) * _STEP_M
    for threshold_m in SEVERITY_THRESHOLDS_M:
        votes = (widths[:, 0] > threshold_m).astype(int) - (widths[:, 2] < threshold_m)
        labels += label_sequences(votes * vote_weights, counts, _MIN_SEVERITY_RUN_M)
    parts = lines.split_by_labels(labels, counts)
    rows = zip(
        ragged.compute_group_means(widths, parts.sample_counts).tolist(), is_open[parts.line_indices], strict=True
    )
    return parts, [WidthEstimate(*mean_width) if is_open_part else None for mean_width, is_open_part in rows]


def _build_crack(
    kind: CrackKind, orientation: Orientation, points: Points, pattern: CrackPattern, width: WidthEstimate | None
) -> Crack:
    if width is None:
        return Crack(kind, orientation, points, pattern)
    width_m = width.estimate_m if width.is_resolved else None
    return Crack(kind, orientation, points, pattern, width_m, (width.min_m, width.max_m), width.estimate_m)


def _find_median_crack(cracks: list[Crack]) -> Crack:
    """Return the crack of length-weighted median width. Sealed cracks count as the narrowest."""
    cracks = sorted(cracks, key=lambda crack: crack.estimated_width_m or 0)
    lengths = np.cumsum([crack.length_m for crack in cracks])
    return cracks[int(np.searchsorted(lengths, lengths[-1] / 2))]
