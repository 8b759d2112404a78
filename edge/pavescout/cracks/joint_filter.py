"""Separates the centrelines that are too straight to be cracks: joints, saw cuts, grooves and wires.

The network's receptive field is under a metre, so it rejects most of a joint but detects the remainder as cracks. This
filter tests in the image whether a traced fragment lies on a long, straight, dark line.
"""

from dataclasses import dataclass, replace

import numpy as np
import shapely
from scipy.ndimage import uniform_filter1d
from scipy.spatial import cKDTree

from pavescout.arrays import Array, Pixels, Points
from pavescout.cracks.line_fitting import CROSS_SECTION_SPACING_PX, LineFit, LineHypotheses
from pavescout.geometry import polyline
from pavescout.geometry.sampling import PolylineSamples
from pavescout.geometry.viterbi import split_runs
from pavescout.storage.records.findings import Centreline

_BATCH_SIZE, _SEED_SAMPLE_COUNT, _MAX_SEED_STRIDE = 2048, 100, 8
# Each criterion is a length in pixels and the minimum fraction of inliers along it.
_REFINEMENT_CRITERIA = ((32, 0.7), (100, 0.5))
_STRAIGHT_LINE_CRITERION, _LONG_LINE_CRITERION = (160, 0.65), (360, 0.75)
_NEIGHBOUR_OFFSETS = np.mgrid[-1:2, -1:2].reshape(2, -1).T


@dataclass(frozen=True)
class _JointFilterParameters:
    seed_spacing_px: int = 10
    max_seed_deviation_px: float = 0.9
    inlier_tolerance_m: float = 0.0025
    inlier_tolerance_range_px: tuple[float, float] = (0.25, 0.5)
    search_half_length_px: int = 400
    max_residual_px: float = 1.0
    min_contrast_ratio: float = 0.35  # of the median contrast at the seed
    run_window_size: int = 15  # in cross-sections
    min_run_fraction: float = 0.7
    min_rejected_length_px: int = 10
    removal_distance_px: int = 3
    min_parallel_cosine: float = 0.85
    min_run_cells: int = 4


_PARAMETERS = _JointFilterParameters()


def separate_joints(
    lines: list[Centreline], crack_mask: Array, pixels: Pixels, stride: int, pixel_m: float
) -> tuple[list[Centreline], list[Centreline]]:
    """Cut `lines` into cracks and joints. `lines` and `crack_mask` are in cells of `stride` pixels."""
    seeds = _find_seeds([(line.points + 0.5) * stride - 0.5 for line in lines])
    tolerance_px = float(np.clip(_PARAMETERS.inlier_tolerance_m / pixel_m, *_PARAMETERS.inlier_tolerance_range_px))
    detector = _JointDetector(pixels, crack_mask, stride, tolerance_px)
    # Most images have no straight line, which a subsample of the seeds is enough to show.
    seed_stride = min(len(seeds.centres) // _SEED_SAMPLE_COUNT + 1, _MAX_SEED_STRIDE)
    if (spans := detector.find_spans(seeds.select_rows(slice(None, None, seed_stride)))) and seed_stride > 1:
        spans = detector.find_spans(seeds)
    return _split_at_spans(lines, (np.array(spans) + 0.5) / stride - 0.5, stride) if spans else (lines, [])


def _find_seeds(paths: list[Points]) -> LineHypotheses:
    """Return a line hypothesis wherever one of `paths` is locally straight."""
    samples = PolylineSamples.from_polylines(paths, _PARAMETERS.seed_spacing_px)
    interior = np.flatnonzero(samples.line_indices[2:] == samples.line_indices[:-2]) + 1
    previous, centres, following = (samples.midpoints[interior + offset] for offset in (-1, 0, 1))
    seeds = LineHypotheses.from_vectors(centres, following - previous)
    deviations_px = np.abs(np.sum((centres - previous) * seeds.normals, axis=1))
    return seeds.select_rows(deviations_px < _PARAMETERS.max_seed_deviation_px)


@dataclass(frozen=True)
class _JointDetector:
    pixels: Pixels
    crack_mask: Array
    stride: int
    tolerance_px: float

    def find_spans(self, seeds: LineHypotheses) -> list[Points]:
        """Return the two end points of each straight segment that is not a crack."""
        batches = (slice(start, start + _BATCH_SIZE) for start in range(0, len(seeds.centres), _BATCH_SIZE))
        return [span for batch in batches for span in self._find_batch_spans(seeds.select_rows(batch))]

    def _find_batch_spans(self, hypotheses: LineHypotheses) -> Array:
        for length_px, min_fraction in _REFINEMENT_CRITERIA:  # each fit initialises the next, longer one
            hypotheses, residuals_px, _ = hypotheses.fit_to_image(self.pixels, length_px // 2)
            hypotheses = hypotheses.select_rows(np.mean(residuals_px < self.tolerance_px, axis=1) >= min_fraction)
        # A joint may end, or pass under a patch, on one side of the seed.
        length_px, min_fraction = _STRAIGHT_LINE_CRITERION
        hypotheses, residuals_px, _ = hypotheses.fit_to_image(self.pixels, length_px)
        inlier_fractions = self._compute_inlier_fractions(residuals_px, length_px)
        end_px, margin_px = inlier_fractions.argmax(axis=1) * CROSS_SECTION_SPACING_PX, _PARAMETERS.seed_spacing_px
        ends_px = np.column_stack([(end_px - length_px).clip(max=-margin_px), end_px.clip(min=margin_px)])
        straight_indices = np.flatnonzero(inlier_fractions.max(axis=1) >= min_fraction)
        joint_indices = straight_indices[self._is_joint(hypotheses.select_rows(straight_indices))]
        return np.asarray(hypotheses.compute_points(ends_px)[joint_indices])

    def _is_joint(self, hypotheses: LineHypotheses) -> Array:
        """Cracks can be straight for a metre, so a joint must also be long, or partly rejected by the network."""
        fit = hypotheses.fit_to_image(self.pixels, _PARAMETERS.search_half_length_px)
        length_px, min_fraction = _LONG_LINE_CRITERION
        is_long = self._compute_inlier_fractions(fit.residuals_px, length_px).max(axis=1) >= min_fraction
        return np.asarray(is_long | (self._measure_rejected_length_px(fit) >= _PARAMETERS.min_rejected_length_px))

    def _measure_rejected_length_px(self, fit: LineFit) -> Array:
        """Return the length over which each dark line is visible but the network detected no crack."""
        half_length_px = _PARAMETERS.search_half_length_px
        distances_px = np.arange(-half_length_px, half_length_px + 1, CROSS_SECTION_SPACING_PX)
        is_central = np.abs(distances_px) <= 2 * _PARAMETERS.seed_spacing_px
        min_contrast = _PARAMETERS.min_contrast_ratio * np.median(fit.contrasts[:, is_central], axis=1, keepdims=True)
        is_visible = (fit.residuals_px < _PARAMETERS.max_residual_px) & (fit.contrasts > min_contrast)
        visible_fraction = uniform_filter1d(is_visible.astype(np.float32), _PARAMETERS.run_window_size)
        is_visible &= visible_fraction > _PARAMETERS.min_run_fraction
        cells = (fit.hypotheses.compute_points(distances_px)[is_visible] / self.stride).astype(int)
        columns, rows = (cells[:, None] + _NEIGHBOUR_OFFSETS).clip(0, np.subtract(self.crack_mask.shape[::-1], 1)).T
        is_rejected = ~self.crack_mask[rows, columns].any(axis=0)
        return CROSS_SECTION_SPACING_PX * np.bincount(is_visible.nonzero()[0], is_rejected, len(is_visible))

    def _compute_inlier_fractions(self, residuals_px: Array, length_px: int) -> Array:
        """Return the fraction of inliers in each sliding window of `length_px` along each line."""
        totals, window = np.cumsum(residuals_px < self.tolerance_px, axis=1), length_px // CROSS_SECTION_SPACING_PX
        return np.asarray((totals[:, window:] - totals[:, :-window]) / window)


def _split_at_spans(lines: list[Centreline], spans: Array, stride: int) -> tuple[list[Centreline], list[Centreline]]:
    """Return the parts of `lines` away from `spans`, and those along them. A line that crosses a span stays whole."""
    max_distance = _PARAMETERS.removal_distance_px / stride
    shapes = [shapely.LineString(line.points) for line in lines]
    nearby_indices = set(shapely.STRtree(shapes).query(shapely.linestrings(spans), "dwithin", max_distance)[1])
    samples = PolylineSamples.from_polylines(list(spans), max_distance / 3)
    tree, directions = cKDTree(samples.midpoints), polyline.normalise_vectors(spans[:, 1] - spans[:, 0])
    cracks: list[Centreline] = []
    joints: list[Centreline] = []
    for index, line in enumerate(lines):
        if index not in nearby_indices:
            cracks.append(line)
            continue
        points = polyline.resample_polyline(line.points, 1)
        distances, nearest = tree.query(points)
        tangents = polyline.normalise_vectors(np.gradient(polyline.smooth_polyline(points, 2), axis=0))
        cosines = np.abs(np.sum(tangents * directions[samples.line_indices[nearest]], axis=1))
        is_parallel = cosines > _PARAMETERS.min_parallel_cosine
        runs = split_runs(np.where(is_parallel & (distances < max_distance), 1, -1), _PARAMETERS.min_run_cells)
        for start, end, is_joint in runs:
            if end - start > 1:
                (joints if is_joint else cracks).append(replace(line, points=points[start:end]))
    return cracks, joints
