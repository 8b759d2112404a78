"""Finds a runway's centreline stripes on its axis of symmetry, where rubber may leave only a trace of them."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from pavescout.arrays import Array, Points
from pavescout.geometry.viterbi import split_runs
from pavescout.markings.airfield.bars import Bar
from pavescout.markings.airfield.imagery import GroundImagery, compute_paint_levels


@dataclass(frozen=True)
class _CentrelineParameters:
    cell_m: float = 0.025
    chunk_cells: int = 10
    half_width_m: float = 1.0
    width_m: tuple[float, float] = (0.25, 1.0)
    max_offset_m: float = 0.25
    min_step: float = 0.035  # in the logarithm of the level
    min_length_m: float = 5.0
    max_gap_m: float = 14.0  # the gaps between stripes are 20 m or more
    max_stripe_length_m: float = 52.0


_PARAMETERS = _CentrelineParameters()


def find_centreline_stripes(imagery: GroundImagery, axis_ends: Points) -> list[Bar]:
    """Return the stripes near the segment `axis_ends`. Paint has two sharp sides, and a streak of rubber soft ones."""
    cell_m, size = _PARAMETERS.cell_m, _PARAMETERS.chunk_cells
    window = Bar(axis_ends, 2 * _PARAMETERS.half_width_m).make_window(0, cell_m)
    pixels, is_valid = imagery.render_window(window)
    height, chunk_count = len(pixels), pixels.shape[1] // size
    if window.size_m[0] < _PARAMETERS.min_length_m:
        return []
    levels, validity = (
        layer[:, : chunk_count * size].reshape(height, chunk_count, size).mean(axis=2, dtype=np.float32)
        for layer in (compute_paint_levels(pixels, "white"), is_valid)
    )
    steps = _compute_sharp_steps(np.log(cv2.blur(levels, (5, 1)))) * (validity.min(axis=0) == 1)
    rises, falls = (ndimage.maximum_filter1d(sign * steps, 3, axis=0) for sign in (1, -1))
    tops, bottoms = np.mgrid[:height, :height].reshape(2, -1)
    widths_m, offsets_m = (bottoms - tops) * cell_m, (tops + bottoms - height) / 2 * cell_m
    is_plausible = (widths_m == widths_m.clip(*_PARAMETERS.width_m)) & (np.abs(offsets_m) < _PARAMETERS.max_offset_m)
    tops, bottoms = tops[is_plausible], bottoms[is_plausible]
    best = np.minimum(steps[tops], -steps[bottoms]).clip(0, 0.3).sum(axis=1).argmax()
    top, bottom = int(tops[best]), int(bottoms[best])
    # The response beside the stripe measures how well streaks and texture imitate one.
    shifts = np.array([0, -15, -11, -7, 7, 11, 15])
    response, *noise = np.minimum(
        rises[(top + shifts).clip(0, height - 1)], falls[(bottom + shifts).clip(0, height - 1)]
    )
    min_steps = np.maximum(_PARAMETERS.min_step, 1.5 * ndimage.uniform_filter1d(np.max(noise, axis=0), 20))
    scores = np.minimum(response / min_steps - 1, 1) * size * cell_m

    spans: list[list[float]] = []
    for start, end, is_paint in split_runs(np.pad(scores, 1, constant_values=-9), 1.2):
        if is_paint:
            # The blur along the axis extends a stripe by about one chunk at each end.
            start_m, end_m = start * size * cell_m, (end - 2) * size * cell_m
            is_near = spans and start_m - spans[-1][1] < _PARAMETERS.max_gap_m
            if is_near and end_m - spans[-1][0] < _PARAMETERS.max_stripe_length_m:
                spans[-1][1] = end_m
            else:
                spans.append([start_m, end_m])
    row = (top + bottom - 1) / 2
    stripes = [
        Bar(window.to_metres(np.column_stack([np.divide(span, cell_m), (row, row)])), (bottom - top) * cell_m)
        for span in spans
    ]
    return [stripe for stripe in stripes if stripe.length_m > _PARAMETERS.min_length_m]


def _compute_sharp_steps(logs: Array) -> Array:
    """Return the step from the rows before each row to those from it on, less the gradient on both sides."""
    kernel = np.array([0.55, 0.3, -0.4, -1, -0.55, 0.55, 1, 0.4, -0.3, -0.55]) / 1.1
    return np.asarray(ndimage.correlate1d(logs, kernel, axis=0, mode="nearest"))
