"""Finds the gaps of dotted and dashed lines, which the networks bridge as if they were wear."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.ndimage import maximum_filter1d, median_filter

from pavescout.arrays import Array, Points
from pavescout.geometry import polyline
from pavescout.geometry.viterbi import split_runs
from pavescout.markings.buffered_polylines import BufferedPolyline
from pavescout.markings.detection.metric_raster import MetricRaster
from pavescout.markings.wear.colour import compute_paint_contrast


@dataclass(frozen=True)
class _DashParameters:
    min_step_m: float = 0.02
    end_margin_m: float = 0.6  # the profile extends this far beyond the line
    side_clearance_m: float = 0.1
    level_window_m: float = 1.4
    min_contrast: float = 0.12
    min_run_m: float = 0.2
    max_dot_length_m: float = 1.3
    max_dash_length_m: float = 4.0
    max_length_ratio: float = 1.35  # of two dashes or periods of one pattern
    paint_level: float = 0.45  # This and the next two are fractions of the local peak contrast.
    min_intact_level: float = 0.72
    max_bare_level: float = 0.2


_PARAMETERS = _DashParameters()


def find_dash_gaps(image: MetricRaster, line: BufferedPolyline) -> list[Points]:
    """Return the parts of `line`, and of its margins, that were never painted.

    A gap is by design if it is bare and lies between intact dashes of one pattern, or if it recurs at a fixed period.
    Wear is neither: its gaps are irregular and hold residue, and the paint beside them is worn too.
    """
    points = _resample_with_margins(line.centreline, max(_PARAMETERS.min_step_m, image.cell_m.max() / 2))
    step_m = polyline.compute_length(points) / (len(points) - 1)
    levels = _measure_paint_levels(image, points, line.width, step_m)
    runs = split_runs(np.where(levels > _PARAMETERS.paint_level, step_m, -step_m), _PARAMETERS.min_run_m / 2)
    dashes = np.array([(start, end) for start, end, is_paint in runs if is_paint], int).reshape(-1, 2)
    if not len(dashes):
        return []
    gaps = np.r_[0, dashes.ravel(), len(points)].reshape(-1, 2)
    lengths_m = np.diff(dashes)[:, 0] * step_m
    is_intact = np.array([levels[start:end].mean() > _PARAMETERS.min_intact_level for start, end in dashes])
    # A neighbouring dash in the margin is cut short, so it says nothing against the gap before it.
    margin_count = _PARAMETERS.end_margin_m / step_m
    is_outside = (dashes[:, 1] < margin_count) | (dashes[:, 0] > len(points) - margin_count)
    is_intact |= is_outside
    is_bare = np.array(
        [start < end and np.median(levels[start:end]) < _PARAMETERS.max_bare_level for start, end in gaps]
    )
    longer_m = np.maximum(lengths_m[1:], lengths_m[:-1])
    is_pattern = _are_successive_lengths_equal(lengths_m) & (longer_m < _PARAMETERS.max_dash_length_m)
    is_pattern |= is_outside[1:] | is_outside[:-1]
    is_between_dashes = is_intact[1:] & is_intact[:-1] & (is_pattern | (longer_m < _PARAMETERS.max_dot_length_m))
    is_designed = np.r_[is_intact[0], is_between_dashes | _is_gap_periodic(dashes), is_intact[-1]] & is_bare
    return [points[max(start - 1, 0) : end + 1] for start, end in gaps[is_designed]]


def remove_gaps(line: BufferedPolyline, gaps: list[Points]) -> Iterator[BufferedPolyline]:
    """Yield the parts of `line` that are not beside any of `gaps`, which follow a nearly identical centreline."""
    path = shapely.LineString(line.centreline)
    ends = shapely.points(np.reshape([gap[[0, -1]] for gap in gaps], (-1, 2, 2)))
    intervals_m = np.sort(shapely.line_locate_point(path, ends), axis=1)
    intervals_m = intervals_m[intervals_m[:, 1] - intervals_m[:, 0] > 1e-3]
    for start_m, end_m in np.r_[0, np.sort(intervals_m.ravel()), path.length].reshape(-1, 2):
        if end_m - start_m > _PARAMETERS.min_run_m / 2:
            yield line._replace(centreline=polyline.slice_polyline(line.centreline, start_m, end_m))


def _resample_with_margins(centreline: Points, step_m: float) -> Points:
    coarse = polyline.resample_polyline(centreline, _PARAMETERS.end_margin_m)
    headings = polyline.normalise_vectors(coarse[[0, -1]] - coarse[[1, -2]])
    first, last = coarse[[0, -1]] + _PARAMETERS.end_margin_m * headings
    return polyline.resample_polyline(np.vstack([first, centreline, last]), step_m)


def _measure_paint_levels(image: MetricRaster, points: Points, width_m: float, step_m: float) -> Array:
    """Return the contrast at each of `points`, as a fraction of the highest contrast nearby."""
    side_m = width_m / 2 + _PARAMETERS.side_clearance_m
    colours = image.sample_corridor(points, np.array([-0.25 * width_m, 0, 0.25 * width_m, -side_m, side_m]))
    window = round(_PARAMETERS.level_window_m / step_m) | 1
    # Take the darker side, and its running median where a line crosses, so that other paint is never the reference.
    pavement = np.where(colours[:, 3, :1] < colours[:, 4, :1], colours[:, 3], colours[:, 4])
    typical = np.column_stack([median_filter(channel, 2 * window + 1) for channel in pavement.T])
    pavement = np.where(pavement[:, :1] < 1.15 * typical[:, :1], pavement, typical)
    contrast = np.sort(compute_paint_contrast(colours[:, :3] / (pavement[:, None] + 1) - 1), axis=1)[:, 1:].mean(axis=1)
    contrast = np.log1p(contrast.clip(min=0))  # paint has several times more contrast in shade than in sunlight
    peak = maximum_filter1d(median_filter(contrast, round(_PARAMETERS.min_run_m / step_m) | 1), window)
    return np.asarray(np.minimum(contrast / np.maximum(peak, max(_PARAMETERS.min_contrast, np.median(peak) / 2)), 1))


def _are_successive_lengths_equal(lengths: Array) -> Array:
    return np.asarray(np.abs(np.diff(np.log(lengths))) < np.log(_PARAMETERS.max_length_ratio))


def _is_gap_periodic(dashes: Array) -> Array:
    """Return whether each gap between `dashes` belongs to a series of three with equal lengths and periods."""
    if len(dashes) < 4:
        return np.zeros(len(dashes) - 1, bool)
    is_repeated = _are_successive_lengths_equal(np.diff(dashes.mean(axis=1)))
    is_repeated &= _are_successive_lengths_equal(dashes[1:, 0] - dashes[:-1, 1])
    return np.asarray(np.convolve(is_repeated[1:] & is_repeated[:-1], np.ones(3)) > 0)
