"""Estimates the pavement colour under a marking, in the local illumination, from the pavement beside it.

A chord through a marking pixel ends on pavement on both sides. If its two ends are equally bright, no shadow edge
crosses it, and the pixel has the same illumination.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels

_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1), (1, 2), (1, -2))


@dataclass(frozen=True)
class _BackgroundParameters:
    max_endpoint_log_ratio: float = np.log(1.3)
    max_surface_log_ratio: float = np.log(1.6)
    short_chord_ratio: float = 1.8  # relative to the shortest chord
    max_chord_ratio: float = 3.2
    min_dark_ends: int = 4
    min_uniform_fraction: float = 0.55


_PARAMETERS = _BackgroundParameters()


class BackgroundEstimate(NamedTuple):
    colours: Array  # of the pavement under each pixel
    is_valid: Array  # False where a shadow edge makes the colour uncertain


def estimate_background(
    pixels: Pixels, pavement_mask: Array, pixel_indices: tuple[Array, Array], cell_px: int
) -> BackgroundEstimate:
    """Estimate the background at `pixel_indices` (rows, columns), from pavement averaged over cells of `cell_px`."""
    colours, is_end = _compute_cell_colours(pixels, pavement_mask, cell_px)
    width = is_end.shape[1]
    is_required = np.zeros(is_end.size, bool)
    cell_indices = (pixel_indices[0] // cell_px + 1) * width + pixel_indices[1] // cell_px + 1
    is_required[cell_indices] = True
    cells = np.flatnonzero(is_required)

    steps = np.array(_DIRECTIONS) @ (width, 1)
    ends = np.array([_find_chord_endpoints(is_end.ravel(), step, cells) for step in steps.tolist()])
    lengths = (ends[:, 1] - ends[:, 0]) * (np.hypot(*np.transpose(_DIRECTIONS)) / steps)[:, None]
    log_levels = np.log(colours[:, 1] + 1)[ends]
    log_ratios = np.nan_to_num(np.abs(log_levels[:, 0] - log_levels[:, 1]), nan=np.inf)
    lengths = np.where(np.isfinite(log_ratios), lengths + 1, np.inf)
    is_candidate = np.isfinite(lengths) & (lengths <= _PARAMETERS.max_chord_ratio * lengths.min(axis=0))
    is_usable = is_candidate & (log_ratios < _PARAMETERS.max_endpoint_log_ratio)
    if is_usable.any(axis=0).mean() < 0.5:  # one side is a kerb, a verge or another surface
        is_usable = is_candidate & (log_ratios < _PARAMETERS.max_surface_log_ratio)

    level_sums = log_levels[:, 0] + log_levels[:, 1]
    brightest = np.where(is_usable, level_sums, -np.inf).max(axis=0)
    darkest = np.where(is_usable, level_sums, np.inf).min(axis=0)
    is_valid = is_usable.any(axis=0) & (brightest - darkest < 2 * _PARAMETERS.max_endpoint_log_ratio)
    # A narrow shadow can pass between two lit ends, so avoid all shadow edges if enough cells remain.
    is_short = is_candidate & (lengths <= _PARAMETERS.short_chord_ratio * lengths.min(axis=0))
    level_range = np.where(is_short, log_levels.max(axis=1), -np.inf).max(axis=0)
    level_range -= np.where(is_short, log_levels.min(axis=1), np.inf).min(axis=0)
    is_uniform = is_valid & (level_range < _PARAMETERS.max_surface_log_ratio)
    is_uniform |= is_valid & _is_beside_one_edge(log_levels, is_candidate)
    if is_uniform.mean() > _PARAMETERS.min_uniform_fraction:
        is_valid = is_uniform
    weights = (is_usable / lengths).astype(np.float32)
    weights /= 2 * weights.sum(axis=0) + 1e-9
    background = np.einsum("dc,deck->ck", weights, np.nan_to_num(colours).take(ends, axis=0))
    result_indices = (np.cumsum(is_required) - 1)[cell_indices]
    return BackgroundEstimate(background.take(result_indices, axis=0), is_valid[result_indices])


def _is_beside_one_edge(log_levels: Array, is_candidate: Array) -> Array:
    """Return whether each cell's dark chord ends lie to one side of it, as at the edge of a wide shadow.

    A chord with equal ends cannot cross such an edge. A narrow shadow darkens few ends, or opposite ones.
    """
    brightest = np.where(is_candidate[:, None], log_levels, -np.inf).max(axis=(0, 1))
    is_dark = is_candidate[:, None] & (log_levels < brightest - _PARAMETERS.max_surface_log_ratio)
    is_lit = is_candidate[:, None] & ~is_dark
    unit_steps = np.array(_DIRECTIONS) / np.hypot(*np.transpose(_DIRECTIONS))[:, None]
    resultants = np.hypot(*unit_steps.T @ (is_dark[:, 1].astype(float) - is_dark[:, 0]))
    dark_counts, lit_counts = is_dark.sum(axis=(0, 1)), is_lit.sum(axis=(0, 1))
    return np.asarray(
        (dark_counts >= _PARAMETERS.min_dark_ends) & (resultants > 0.5 * np.minimum(dark_counts, lit_counts))
    )


def _compute_cell_colours(pixels: Pixels, pavement_mask: Array, cell_px: int) -> tuple[Array, Array]:
    """Return each cell's mean pavement colour, and whether chords end there. Border cells end chords, as NaN."""

    def average_cells(layer: Array) -> Array:
        rows, columns = (-side % cell_px + cell_px for side in layer.shape[:2])
        padded = cv2.copyMakeBorder(layer, cell_px, rows, cell_px, columns, cv2.BORDER_CONSTANT)
        return cv2.resize(padded, None, None, 1 / cell_px, 1 / cell_px, cv2.INTER_AREA)

    mask = pavement_mask.view(np.uint8) * np.uint8(255)
    coverage = average_cells(mask)
    is_end = coverage > 100
    scale = np.where(is_end, 255 / np.maximum(coverage, 1, dtype=np.float32), np.float32(np.nan))
    colours = average_cells(cv2.copyTo(pixels, mask)).reshape(-1, 3) * scale.reshape(-1, 1)
    is_end[[0, -1]] = is_end[:, [0, -1]] = True
    return colours, is_end


def _find_chord_endpoints(is_end: Array, step: int, cells: Array) -> tuple[Array, Array]:
    """Return the nearest end before and after each of `cells`, moving by `step` through the flattened grid."""
    indices = np.arange(len(is_end) + -len(is_end) % step, dtype=np.int32).reshape(-1, step)
    ends = np.zeros(indices.shape, bool)
    ends.ravel()[: len(is_end)] = is_end
    before = np.maximum.accumulate(indices * ends)
    after = np.minimum.accumulate(np.where(ends, indices, len(is_end) - 1)[::-1])[::-1]
    rows, columns = np.divmod(cells, step)
    return before[rows, columns], after[rows, columns]
