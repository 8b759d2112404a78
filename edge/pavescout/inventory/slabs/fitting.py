"""Recovers a section's slab grid from its traced lines, or from a declared slab size."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import shapely
from scipy.ndimage import gaussian_filter1d

from pavescout.arrays import Array, Points
from pavescout.cracks.types import Crack
from pavescout.geometry.sampling import PolylineSamples
from pavescout.inventory.findings import to_linestrings
from pavescout.inventory.slabs.grid import JointFamily, SlabGrid, make_rotation
from pavescout.inventory.slabs.spacing import ChordProfile, JointCandidates, SpacingParameters


@dataclass(frozen=True)
class _FittingParameters:
    joint_tolerance_m: float = 0.04
    crack_tolerance_m: float = 0.012  # a line that was traced as a crack must be straighter to count
    min_segment_length_m: float = 0.5
    min_crack_segment_length_m: float = 2.0
    crack_weight: float = 0.5  # of a straight segment of a line that was traced as a crack
    max_angle_error_rad: float = np.radians(4)
    sample_spacing_m: float = 0.25
    drift_block_m: float = 12.0
    drift_bin_m: float = 0.02
    max_drift_step_m: float = 0.3  # from one block to the next
    min_drift_support_m: float = 4.0  # the length in a block that must lie on lines of the earlier blocks
    min_drift_density_m: float = 0.2  # the length per bin that is such a line
    spacing_range_m: tuple[float, float] = (1.8, 10.0)
    spacing_count: int = 120
    single_lane_tolerance: float = 0.02
    regular_gap_tolerance: float = 0.05
    max_free_aspect_ratio: float = 1.25
    aspect_cost: float = 0.8  # per unit of the logarithm of the ratio, in the units of `JointCandidates.scores`
    min_joint_count: int = 2
    min_joint_count_without_size: int = 3
    spacing: SpacingParameters = field(default_factory=SpacingParameters)
    sparse_spacing: SpacingParameters = field(
        default_factory=lambda: SpacingParameters(min_typical_coverage=0.02, joint_cost=0.1)
    )
    max_exact_error: float = 0.15  # in slabs, between an outline and a whole number of slabs
    min_exact_rectangularity: float = 0.98


_PARAMETERS = _FittingParameters()


class _JointSamples(NamedTuple):
    """Points on the segments that are parallel to one family of joints."""

    offsets_m: Array
    positions_m: Array  # along the joints
    lengths_m: Array


def fit_slab_grid(
    lines: list[Crack], shape: shapely.Geometry, measured: shapely.Geometry, size_m: tuple[float, float] | None
) -> SlabGrid | None:
    """Return the grid of the section `shape`, or None if its `measured` part shows none and `size_m` is None."""
    if shape.is_empty:
        return None
    grid = _fit_lines(lines, measured, size_m, is_sparse=False)
    if grid or not size_m:
        return grid
    outline_grid, is_exact = _align_to_outline(shape, size_m)
    # Sparse fragments may be cracks, so an outline of whole slabs takes precedence over them.
    return outline_grid if is_exact else _fit_lines(lines, measured, size_m, is_sparse=True) or outline_grid


def _extract_straight_segments(shapes: Array, tolerances_m: Array | float) -> tuple[Array, Array]:
    """Return the end points of the straight segments of the lines `shapes`, and the index of each one's line."""
    simplified = shapely.simplify(shapes, tolerances_m, preserve_topology=False)
    points, line_indices = shapely.get_coordinates(simplified, return_index=True)
    is_long = np.hypot(*np.diff(points, axis=0).T) >= _PARAMETERS.min_segment_length_m
    starts = np.flatnonzero(is_long & (np.diff(line_indices) == 0))
    return np.stack([points[starts], points[starts + 1]], axis=1), line_indices[starts]


def _fit_lines(
    lines: list[Crack], measured: shapely.Geometry, size_m: tuple[float, float] | None, is_sparse: bool
) -> SlabGrid | None:
    """Fit a grid to `lines`. If `is_sparse`, any nearly straight fragment is taken for a joint."""
    is_joint = np.array([is_sparse or line.is_straight for line in lines], bool)
    tolerances_m = np.where(is_joint, _PARAMETERS.joint_tolerance_m, _PARAMETERS.crack_tolerance_m)
    segments, line_indices = _extract_straight_segments(to_linestrings(lines), tolerances_m)
    # A real crack has short straight segments too, and several such cracks would form a false grid.
    is_long = np.linalg.norm(segments[:, 1] - segments[:, 0], axis=1) >= _PARAMETERS.min_crack_segment_length_m
    segments, line_indices = (values[is_long | is_joint[line_indices]] for values in (segments, line_indices))
    if not (len(segments) and measured.area):
        return None
    weights = np.where(is_joint, 1, _PARAMETERS.crack_weight)[line_indices]
    spacing_parameters = _PARAMETERS.sparse_spacing if is_sparse else _PARAMETERS.spacing
    angle_rad = _estimate_angle(segments, weights)
    rotation = make_rotation(angle_rad)
    samples = [_sample_segments(segments @ rotation.T, weights, axis) for axis in range(2)]
    first, second = (JointFamily(drift_m=_estimate_drift(axis_samples)) for axis_samples in samples)
    frame = SlabGrid(np.zeros(2), angle_rad, (0, 0), "joints", (first, second))
    region = shapely.make_valid(
        shapely.transform(measured.simplify(0.1).segmentize(_PARAMETERS.drift_block_m), frame.to_grid)
    )
    spacings_m = np.array(size_m) if size_m else np.geomspace(*_PARAMETERS.spacing_range_m, _PARAMETERS.spacing_count)
    candidates, edges_m, scores = [], [], []
    for axis, (offsets_m, positions_m, lengths_m) in enumerate(samples):
        chords = _measure_chords(region, axis)
        offsets_m = offsets_m - frame.families[axis].interpolate_drift(positions_m)
        candidates.append(JointCandidates(offsets_m, lengths_m, chords, spacings_m, spacing_parameters))
        edges_m.append(chords.offsets_m[:1])
        # A family without traced joints starts at the pavement's edge. It needs a declared size, or a single lane.
        slab_counts = np.ptp(chords.offsets_m) / spacings_m
        edge_scores = -np.abs(slab_counts - (np.rint(slab_counts) if size_m else 1))
        is_allowed = bool(size_m) | (edge_scores > -_PARAMETERS.single_lane_tolerance)
        is_traced = candidates[axis].scores > 0
        scores.append(np.where(is_traced, candidates[axis].scores, np.where(is_allowed, edge_scores, -np.inf)))
    totals = scores[0][:, None] + scores[1] - _compute_aspect_costs(spacings_m, size_m is not None)
    families, sides_m, joint_count = [], [], 0
    for axis, index in enumerate(map(int, np.unravel_index(totals.argmax(), totals.shape))):
        offsets_m = candidates[axis].get_offsets(index) if scores[axis][index] > 0 else edges_m[axis]
        joint_count += len(offsets_m) * (scores[axis][index] > 0)
        families.append(replace(frame.families[axis], offsets_m=offsets_m))
        gaps_m = np.diff(offsets_m)
        regular_gaps_m = gaps_m[np.abs(gaps_m / spacings_m[index] - 1) < _PARAMETERS.regular_gap_tolerance]
        sides_m.append(float(regular_gaps_m.mean() if len(regular_gaps_m) and not size_m else spacings_m[index]))
    min_joint_count = _PARAMETERS.min_joint_count if size_m else _PARAMETERS.min_joint_count_without_size
    if joint_count < min_joint_count or totals.max() == -np.inf:
        return None
    grid = replace(frame, size_m=(sides_m[0], sides_m[1]), families=(families[0], families[1]))
    return grid.move_origin_to_corner(shapely.get_coordinates(measured.centroid)[0])


def _compute_aspect_costs(spacings_m: Array, is_declared: bool) -> Array:
    """Return the cost of each pair of spacings. Slabs are nearly square; a declared size uses each side once."""
    if is_declared:
        return np.diag([np.inf, np.inf])
    log_ratios = np.abs(np.log(spacings_m[:, None] / spacings_m))
    return np.asarray(_PARAMETERS.aspect_cost * (log_ratios - np.log(_PARAMETERS.max_free_aspect_ratio)).clip(0))


def _estimate_angle(segments: Array, weights: Array) -> float:
    """Return the dominant direction of `segments` modulo a right angle. A long segment's direction is more precise."""
    vectors = (segments[:, 1] - segments[:, 0]) @ (1, 1j)
    directions, votes = (vectors / np.abs(vectors)) ** 4, weights * np.abs(vectors) * np.abs(vectors).clip(max=5)
    histogram, edges = np.histogram(np.angle(directions), 360, (-np.pi, np.pi), weights=votes)
    mode = edges[gaussian_filter1d(histogram, 4, mode="wrap").argmax()]
    is_inlier = np.abs(np.angle(directions * np.exp(-1j * mode))) < 2 * _PARAMETERS.max_angle_error_rad
    return float(np.angle(np.exp(1j * mode) * 1e-9 + votes[is_inlier] @ directions[is_inlier]) / 4)


def _sample_segments(segments: Array, weights: Array, axis: int) -> _JointSamples:
    extents_m = np.abs(segments[:, 1] - segments[:, 0])
    is_parallel = extents_m[:, axis] < np.tan(_PARAMETERS.max_angle_error_rad) * extents_m[:, 1 - axis]
    points, lengths_m, indices = PolylineSamples.from_polylines(
        list(segments[is_parallel]), _PARAMETERS.sample_spacing_m
    )
    return _JointSamples(points[:, axis], points[:, 1 - axis], lengths_m * weights[is_parallel][indices])


def _estimate_drift(samples: _JointSamples) -> Points:
    """Align the offsets in each block along the joints with those of the blocks before it."""
    if not len(samples.offsets_m):
        return np.zeros((1, 2))
    bins = np.rint((samples.offsets_m - samples.offsets_m.min()) / _PARAMETERS.drift_bin_m).astype(int)
    blocks = ((samples.positions_m - samples.positions_m.min()) // _PARAMETERS.drift_block_m).astype(int)
    max_step = round(_PARAMETERS.max_drift_step_m / _PARAMETERS.drift_bin_m)
    steps = np.arange(-max_step, max_step + 1)
    margin = max_step * (blocks.max() + 2)
    template, shift, knots = np.zeros(bins.max() + 2 * margin), 0, []
    for block in np.unique(blocks):
        block_bins, lengths_m = bins[blocks == block] + margin, samples.lengths_m[blocks == block]
        densities = gaussian_filter1d(template, 2)[block_bins - shift - steps[:, None]]
        best = (densities @ lengths_m).argmax()
        if lengths_m[densities[best] > _PARAMETERS.min_drift_density_m].sum() >= _PARAMETERS.min_drift_support_m:
            shift += steps[best]
        np.add.at(template, block_bins - shift, lengths_m)
        knots.append((samples.positions_m[blocks == block].mean(), shift * _PARAMETERS.drift_bin_m))
    return np.array(knots)


def _measure_chords(region: shapely.Geometry, axis: int) -> ChordProfile:
    bounds = np.reshape(region.bounds, (2, 2))
    ends = np.repeat(bounds[None], 100, axis=0)
    ends[:, :, axis] = np.linspace(*bounds[:, axis], len(ends))[:, None]
    lengths_m = shapely.length(shapely.intersection(shapely.linestrings(ends), region))
    return ChordProfile(ends[:, 0, axis], lengths_m)


def _align_to_outline(shape: shapely.Geometry, size_m: tuple[float, float]) -> tuple[SlabGrid, bool]:
    """Return a grid along the edges of `shape` that cuts the fewest slabs, and whether it cuts none."""
    rings = shapely.get_rings(shapely.get_parts(shape))
    edges, _ = _extract_straight_segments(rings, _PARAMETERS.joint_tolerance_m)
    angle_rad = _estimate_angle(edges, np.ones(len(edges))) if len(edges) else 0.0
    rotation = make_rotation(angle_rad)
    points = shapely.get_coordinates(shape) @ rotation.T
    extents_m = np.ptp(points, axis=0)

    def measure_error(sides_m: tuple[float, float]) -> float:
        return float(np.abs(extents_m / sides_m - np.rint(extents_m / sides_m)).max())

    # In a tie, the first side of `size_m` lies along the section.
    along, across = (size_m, size_m[::-1]) if extents_m[0] >= extents_m[1] else (size_m[::-1], size_m)
    sides_m = across if measure_error(across) < measure_error(along) - _PARAMETERS.max_exact_error / 3 else along
    is_rectangle = shape.area >= _PARAMETERS.min_exact_rectangularity * extents_m.prod()
    is_exact = is_rectangle and measure_error(sides_m) <= _PARAMETERS.max_exact_error
    return SlabGrid(points.min(axis=0) @ rotation, angle_rad, sides_m, "slab_size"), bool(is_exact)
