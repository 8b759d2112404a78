"""Fits buffered polylines to a map of footprint probability. Lengths are in map cells."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import shapely
from scipy.ndimage import maximum_filter1d

from pavescout.arrays import Array
from pavescout.markings.buffered_polylines import BufferedPolyline

_MIN_COLUMN_COUNT = 8
_GAP_THRESHOLD = 0.25


def fit_polylines(
    footprint: Array, initial_line: BufferedPolyline, tolerance: float, end_extensions: Array, max_gap: float
) -> Iterator[BufferedPolyline]:
    """Yield the lines near `initial_line`, which runs along x, split at unpainted gaps longer than `max_gap`.

    Their sides may deviate from it by `tolerance`. Each end is searched for up to its entry in `end_extensions` further
    out, and is fixed if that entry is 0.
    """
    rows, columns = (np.arange(size) for size in footprint.shape)
    offsets = np.abs(rows[:, None] - np.interp(columns, *initial_line.centreline.T))
    weights = np.clip(2 * footprint - 0.3, 0, 1) * (offsets < initial_line.width / 2 + tolerance)
    first, last = initial_line.centreline[[0, -1], 0]
    paint_columns = np.flatnonzero((footprint * (offsets < initial_line.width / 2)).max(axis=0) > _GAP_THRESHOLD)
    paint_columns = paint_columns[(paint_columns > first) & (paint_columns < last)]
    gap_centres = (paint_columns[1:] + paint_columns[:-1])[np.diff(paint_columns) > max_gap] / 2
    limits = [first - end_extensions[0], *gap_centres, last + end_extensions[1]]
    for start, end in pairwise(limits):
        is_in_range = (columns >= start) & (columns <= end)
        if fit := _fit_band(weights * is_in_range, initial_line.width, tolerance):
            curve, width, painted = fit
            start = first if start == first else painted[0] - 0.5
            end = last if end == last else painted[-1] + 0.5
            x = np.linspace(start, end, 7)
            centreline = shapely.LineString(np.column_stack([x, curve(x)])).simplify(0.1)
            yield BufferedPolyline(shapely.get_coordinates(centreline), width)


def _fit_band(weights: Array, initial_width: float, tolerance: float) -> tuple[np.poly1d, float, Array] | None:
    """Return the band's centreline, width and painted columns, or None if there is too little paint."""
    rows, widths = np.arange(len(weights)), weights.sum(axis=0)
    columns = np.flatnonzero(widths > initial_width / 4)
    if len(columns) < _MIN_COLUMN_COUNT or len(columns) < np.ptp(columns) / 3:
        return None
    width = float(np.percentile(widths[columns], 60))
    # Columns at a junction or with little paint are outliers.
    inliers = columns[np.abs(widths[columns] - width) < 0.2 * width + 0.5]
    inliers = inliers if len(inliers) >= _MIN_COLUMN_COUNT else columns
    curve = _fit_centreline(inliers, rows @ weights[:, inliers] / widths[inliers], width)
    offsets = np.abs(rows[:, None] - curve(np.arange(len(widths))))
    band_widths = (weights * (offsets < width / 2 + 0.5)).sum(axis=0)
    painted = _select_line_columns(band_widths > width / 2, (widths - band_widths) / tolerance, tolerance)
    return (curve, float(widths[inliers].mean()), painted) if len(painted) >= _MIN_COLUMN_COUNT else None


def _fit_centreline(x: Array, y: Array, width: float) -> np.poly1d:
    """Fit a straight line, or a parabola if the band is long and clearly curved."""
    linear, quadratic = (np.poly1d(np.polyfit(x, y, degree)) for degree in (1, 2))
    is_curved = np.ptp(x) > 8 * width and np.std(y - quadratic(x)) < 0.6 * np.std(y - linear(x))
    return quadratic if is_curved else linear


def _select_line_columns(is_painted: Array, adjacent_paint: Array, tolerance: float) -> Array:
    """Return the painted columns, except those of a line crossing the end. `adjacent_paint` is 1 per painted side."""
    is_crossed = maximum_filter1d(adjacent_paint > 1.2, 2 * round(tolerance / 2) + 1) & (adjacent_paint > 0.2)
    painted = np.flatnonzero(is_painted & ~is_crossed)
    runs = np.split(painted, np.flatnonzero(np.diff(painted) > tolerance) + 1)
    for end in (0, -1):
        while len(runs) > 1 and (len(runs[end]) < tolerance / 2 or adjacent_paint[runs[end]].mean() > 0.5):
            del runs[end]
    return np.concatenate(runs)
