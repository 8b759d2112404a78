"""Recognises the yellow line patterns of runway-holding positions."""

from itertools import pairwise

import cv2
import numpy as np
import shapely
from scipy import ndimage

from pavescout.arrays import Array
from pavescout.markings.airfield.bars import Bar
from pavescout.markings.airfield.imagery import GroundImagery, compute_paint_levels
from pavescout.markings.airfield.periodicity import fit_phases

_CELL_M = 0.025
_MAX_PATTERN_WIDTH_M = 2.6
_MIN_STROKE_M, _MAX_LINE_GAP_M = 0.09, 1.4
_DASH_PERIODS_M = (1.0, 3.0)
_MIN_YELLOW_CONTRAST = 12.0


def match_holding_position(imagery: GroundImagery, bar: Bar) -> shapely.Geometry | None:
    """Return the footprint of the holding position that includes the yellow `bar`, or None if there is none.

    Pattern A is two solid and two dashed lines. Pattern B is a ladder: two solid lines joined by rungs.
    """
    window = bar._replace(width_m=bar.width_m + 2 * _MAX_PATTERN_WIDTH_M).make_window(0, _CELL_M)
    pixels, is_valid = imagery.render_window(window)
    levels = compute_paint_levels(pixels, "yellow")
    if not is_valid.any():
        return None
    contrast = (levels - np.quantile(levels[is_valid], 0.3)) * is_valid
    profile = np.quantile(cv2.blur(contrast, (5, 1)), 0.9, axis=1)
    if profile.max() < _MIN_YELLOW_CONTRAST:
        return None
    lines = _find_runs(np.minimum(profile / profile.max(), 5 * contrast.mean(axis=1) / profile.max()) > 0.45)
    if len(lines) != 4:  # a ladder's rungs fill the gap between its lines in `profile`
        lines = _find_runs(contrast.mean(axis=1) > 0.55 * contrast.mean(axis=1).max())
    gaps_m = np.array([second.start - first.stop for first, second in pairwise(lines)]) * _CELL_M
    if len(lines) not in (2, 4) or gaps_m.max() > _MAX_LINE_GAP_M:
        return None
    all_columns = [slice(0, contrast.shape[1])]
    if len(lines) == 4:
        dashes = [_find_dashes(contrast[rows].mean(axis=0)) for rows in lines]
        if not any(dashes) or all(dashes):
            return None
        parts = [(rows, columns or all_columns) for rows, columns in zip(lines, dashes, strict=True)]
    else:
        gap = slice(lines[0].stop, lines[1].start)
        middle = contrast[gap.start + (gap.stop - gap.start) // 4 : gap.stop - (gap.stop - gap.start) // 4].mean(axis=0)
        rungs = _find_runs(middle > 0.4 * np.quantile(contrast[lines[0]].mean(axis=0), 0.8))
        if gaps_m[0] < 0.4 or len(rungs) < max(3, bar.length_m / 4):
            return None
        parts = [(lines[0], all_columns), (gap, rungs), (lines[1], all_columns)]
    boxes = [shapely.box(run.start, rows.start, run.stop, rows.stop) for rows, runs in parts for run in runs]
    return shapely.transform(shapely.union_all(boxes), lambda cells: window.to_metres(cells - 0.5))


def _find_dashes(profile: Array) -> list[slice]:
    """Return the dashes of a line whose dashes and gaps are equally long, or no dashes if it is solid."""
    phases = fit_phases(profile[None], *np.divide(_DASH_PERIODS_M, _CELL_M))
    if phases is None:
        return []
    is_dash = np.cos(2 * np.pi * phases[0]) > 0
    if profile[~is_dash].mean() > 0.3 * profile[is_dash].mean():
        return []
    # A dash that the line's end would cut short may have been omitted.
    return [
        run
        for run in _find_runs(is_dash)
        if 0 < run.start < run.stop < len(profile) or profile[run].mean() > profile.mean() / 2
    ]


def _find_runs(mask: Array) -> list[slice]:
    runs = (run for (run,) in ndimage.find_objects(ndimage.label(mask)[0]))
    return [run for run in runs if (run.stop - run.start) * _CELL_M >= _MIN_STROKE_M]
