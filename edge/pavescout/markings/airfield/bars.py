"""Finds rectangles of paint from their long edges.

Edges are steps in the logarithm of the level, averaged over metres. They survive wear, shade and thin rubber, and need
no estimate of the pavement's level, which a marking wider than any filter would corrupt.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from scipy import ndimage, signal, stats

from pavescout.arrays import Array, Points
from pavescout.markings.airfield.imagery import LevelRaster, make_kernel
from pavescout.markings.buffered_polylines import BufferedPolyline
from pavescout.markings.detection.metric_raster import OrientedWindow


@dataclass(frozen=True)
class _BarParameters:
    closing_m: float = 0.45  # fills striations, black borders, cracks and flaking
    min_step: float = 0.05  # in the logarithm of the level
    chunk_cells: int = 25
    max_seed_chunks: int = 12
    max_width_m: float = 11.5
    flank_m: tuple[float, float] = (0.3, 0.6)  # the distances from a side at which the pavement is sampled
    full_contrast: float = 0.3
    min_contrast_fraction: float = 0.3
    max_gap_m: float = 3.5
    max_length_m: float = 65.0  # a longer bar is a line, and is fitted in parts
    max_continuous_width_m: float = 1.7
    max_border_level: float = 0.72  # relative to the pavement
    side_tolerance_m: float = 0.45
    max_streak_width_m: float = 0.7
    max_direction_count: int = 4


_PARAMETERS = _BarParameters()


class Bar(NamedTuple):
    ends: Points  # of the centreline
    width_m: float
    is_continuous: bool = False  # True for a part of a line that is longer than any standard bar

    @property
    def length_m(self) -> float:
        return float(np.hypot(*(self.ends[1] - self.ends[0])))

    @property
    def direction(self) -> Array:
        return np.asarray((self.ends[1] - self.ends[0]) / self.length_m)

    @property
    def outline(self) -> shapely.Geometry:
        return BufferedPolyline(self.ends, self.width_m).outline

    def compute_offsets(self, points: Points) -> Array:
        """Return the signed distances of `points` to the left of the extended centreline."""
        x, y = self.direction
        return np.asarray((points - self.ends[0]) @ (-y, x))

    def make_window(self, margin_m: float, cell_m: float) -> OrientedWindow:
        return OrientedWindow.from_points(shapely.get_coordinates(self.outline), self.direction, margin_m, cell_m)


class _Seed(NamedTuple):
    """A part of a long edge. `sign` is 1 if the brighter side has the higher row index, and otherwise -1."""

    strength: float
    row: int
    columns: slice
    sign: int


def apply_level_closing(raster: LevelRaster) -> LevelRaster:
    kernel = make_kernel(raster.window.cell_m, _PARAMETERS.closing_m, _PARAMETERS.closing_m)
    closed = cv2.morphologyEx(np.fmax(raster.levels, 0), cv2.MORPH_CLOSE, kernel)
    return raster._replace(levels=closed + 0 * raster.levels)


def find_edge_directions(raster: LevelRaster, min_length_m: float) -> list[Array]:
    """Return the unit vectors of the directions with the strongest straight edges, by a Radon transform."""
    logs = np.log(raster.levels)
    logs = cv2.GaussianBlur(cv2.resize(logs, None, fx=0.5, fy=0.5), (5, 5), 0)
    x_steps, y_steps = (cv2.Sobel(logs, -1, *order, scale=0.125) for order in ((1, 0), (0, 1)))
    rows, columns = np.nonzero(np.hypot(x_steps, y_steps) > _PARAMETERS.min_step / 4)
    stride = 1 + len(rows) // 60_000
    rows, columns = rows[::stride], columns[::stride]
    steps = np.column_stack([x_steps[rows, columns], y_steps[rows, columns]])
    orientations = np.degrees(np.arctan2(steps[:, 0], -steps[:, 1])) % 180
    weights = steps * (stride * np.minimum(1, 0.04 / np.hypot(*steps.T)))[:, None]
    points = np.column_stack([columns, rows]).astype(np.float32)

    def compute_scores(centre_deg: float, offsets_deg: Array) -> Array:
        is_parallel = np.abs((orientations - centre_deg + 90) % 180 - 90) < 12
        near_points, near_weights, scores = points[is_parallel], weights[is_parallel], []
        for angle in np.radians(centre_deg + offsets_deg):
            normal = np.array([-np.sin(angle), np.cos(angle)], np.float32)
            sums = np.bincount((near_points @ normal + sum(logs.shape)).astype(int), near_weights @ normal, 1)
            scores.append(np.sum(sums**4) ** 0.25)
        return np.array(scores)

    scores = np.concatenate([compute_scores(centre, np.arange(0, 6, 0.5)) for centre in range(0, 180, 6)])
    min_score = _PARAMETERS.min_step / 2 * min_length_m / (2 * raster.window.cell_m)
    peaks = np.flatnonzero((scores == ndimage.maximum_filter1d(scores, 21, mode="wrap")) & (scores > min_score))
    offsets_deg, directions = np.arange(-0.5, 0.5, 0.04), []
    for peak in peaks[np.argsort(-scores[peaks])][: _PARAMETERS.max_direction_count]:
        angle = np.radians(peak / 2 + offsets_deg[compute_scores(peak / 2, offsets_deg).argmax()])
        directions.append(np.array([np.cos(angle), np.sin(angle)]) @ raster.window.axes)
    return directions


def find_bars(raster: LevelRaster, closed: LevelRaster, min_length_m: float) -> list[Bar]:
    """Return the bright rectangles along the rows of `closed`, which is `raster` after `apply_level_closing`."""
    window, logs = closed.window, np.log(closed.levels)
    claimed_levels = np.zeros(logs.shape, np.float32)
    boxes = []
    for seed in sorted(_find_seeds(closed, min_length_m), key=lambda seed: -seed.strength):
        inner_row = seed.row + seed.sign
        inner_logs = logs[inner_row, seed.columns]
        if np.mean(claimed_levels[inner_row, seed.columns] + 0.15 > inner_logs) > 0.5:
            continue
        if not ((rows := _find_rows(closed, seed)) and (columns := _find_columns(closed, rows, seed.columns))):
            continue
        if (columns.stop - columns.start) * window.cell_m >= min_length_m and _has_ends(closed, rows, columns):
            claimed_levels[rows, columns] = np.fmax.reduce(logs[rows, columns], axis=None)
            boxes.append(shapely.box(columns.start, rows.start, columns.stop, rows.stop))
    bars = []
    boxes = [*_find_bordered_boxes(raster, closed, min_length_m), *_merge_split_boxes(boxes, window.cell_m)]
    boxes = [
        box
        for index, box in enumerate(boxes)
        if all((box & other).area < 0.6 * (box | other).area for other in boxes[:index])
    ]
    for left, top, right, bottom in (box.bounds for box in boxes):
        part_count = int(np.ceil((right - left) * window.cell_m / _PARAMETERS.max_length_m))
        if part_count > 1 and (bottom - top) * window.cell_m > _PARAMETERS.max_continuous_width_m:
            continue
        for part in pairwise(np.linspace(left, right, part_count + 1)):
            ends = window.to_metres(np.column_stack([part, [(top + bottom) / 2] * 2]) - 0.5)
            bars.append(_refine_sides(raster, Bar(ends, (bottom - top) * window.cell_m, part_count > 1)))
    return bars


def _find_bordered_boxes(raster: LevelRaster, closed: LevelRaster, min_length_m: float) -> Iterator[shapely.Geometry]:
    """Yield the cells between two black borders. Worn paint on concrete may have no other edge."""
    cell_m = raster.window.cell_m
    max_levels = _PARAMETERS.max_border_level * np.minimum(closed.levels, np.nanmedian(raster.levels[::5, ::5]))
    mask = cv2.dilate((raster.levels < max_levels).view(np.uint8), np.ones((3, 1), np.uint8))
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, make_kernel(cell_m, 3, 0))
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, make_kernel(cell_m, 2, 0))
    _, _, extents, centroids = cv2.connectedComponentsWithStats(mask)
    borders = sorted(
        (y + 0.5, left, left + width)
        for (left, _, width, height, area), (_, y) in zip(extents[1:].tolist(), centroids[1:].tolist(), strict=True)
        if width * cell_m > min_length_m and area / width * cell_m < 0.7
    )
    for index, (top, left, right) in enumerate(borders):
        for bottom, other_left, other_right in borders[index + 1 :]:
            overlap = min(right, other_right) - max(left, other_left)
            if overlap > 0.5 * max(right - left, other_right - other_left):
                if 0.35 < (bottom - top) * cell_m < _PARAMETERS.max_width_m:
                    yield shapely.box(min(left, other_left) + 2, top + 1, max(right, other_right) - 2, bottom - 1)
                break


def _find_seeds(closed: LevelRaster, min_length_m: float) -> Iterator[_Seed]:
    size = _PARAMETERS.chunk_cells
    height, chunk_count = len(closed.levels), closed.levels.shape[1] // size
    if chunk_count < 2 or height < 8:
        return
    logs = np.log(closed.levels[:, : chunk_count * size].reshape(height, chunk_count, size).mean(axis=2))
    steps = np.zeros_like(logs)
    steps[2:-2] = np.nan_to_num(logs[4:] - logs[:-4])
    for sign in (1, -1):
        signed = cv2.blur(sign * steps, (3, 1))
        is_ridge = (signed > _PARAMETERS.min_step) & (signed == cv2.dilate(signed, np.ones((5, 1), np.uint8)))
        labels, _ = ndimage.label(cv2.dilate(is_ridge.view(np.uint8), np.ones((2, 1), np.uint8)), np.ones((3, 3)))
        for label, (rows, chunks) in enumerate(ndimage.find_objects(labels), 1):
            count = chunks.stop - chunks.start
            if count * size * closed.window.cell_m < min_length_m:
                continue
            # The blur extends an edge by one chunk at each end.
            trim = int(count > 3)
            limits = np.linspace(chunks.start + trim, chunks.stop - trim, -(-count // _PARAMETERS.max_seed_chunks) + 1)
            for first, last in pairwise(limits.astype(int).tolist()):
                sums = (signed[rows, first:last] * (labels[rows, first:last] == label)).sum(axis=1)
                row = int(np.clip(rows.start + sums.argmax(), 2, height - 3))
                if sums.max() > _PARAMETERS.min_step * (last - first) * 0.7:
                    yield _Seed(float(sums.max()), row, slice(first * size, last * size), sign)


def _find_rows(closed: LevelRaster, seed: _Seed) -> slice | None:
    """Return the rows from `seed` to the opposite side. Only sharp steps count, since rubber darkens gradually."""
    cell_m = closed.window.cell_m
    rows = seed.row + seed.sign * np.arange(-2, round(_PARAMETERS.max_width_m / cell_m))
    logs = np.log(closed.levels[rows[(rows >= 0) & (rows < len(closed.levels))], seed.columns].mean(axis=1))
    if len(logs) < 8 or not (first_step := logs[3:5].max() - logs[0]) > _PARAMETERS.min_step:
        return None
    steps, slopes = np.nan_to_num(logs[4:] - logs[:-4]), np.nan_to_num(logs[3:-1] - logs[1:-3])
    min_step = float(np.clip(0.35 * first_step, _PARAMETERS.min_step * 0.7, 0.075))
    for index in signal.find_peaks(np.abs(slopes), min_step / 2)[0].tolist():
        interior, beyond = logs[3 : max(4, index + 1)], logs[index + 4 : index + 10]
        if index > 3 and steps[index] > min_step and np.median(beyond) > interior.max() + 1.5 * min_step:
            return None  # `seed` is the edge of a verge or of rubber, and the paint begins here
        level = np.quantile(interior, 0.7)
        # A wide bar must fall most of the way to the level before `seed`, or flaking and streaks would divide it.
        min_fall = max(min_step, 0.5 * (level - logs[0]) * (index * cell_m > 1.5))
        if slopes[index] < 0 and steps[index] < -min_step and level - np.fmax.reduce(beyond) > min_fall:
            first, last = sorted((seed.row, seed.row + seed.sign * index))
            return slice(first, last + 1)
    return None


def _find_columns(closed: LevelRaster, rows: slice, seed_columns: slice) -> slice | None:
    """Return the run of columns around `seed_columns` in which `rows` are brighter than both flanks."""
    levels, cell_m = closed.levels, closed.window.cell_m
    near, far = (round(distance_m / cell_m) for distance_m in _PARAMETERS.flank_m)
    flanks = [levels[max(0, rows.start - far) : max(0, rows.start - near)], levels[rows.stop + near : rows.stop + far]]
    if not all(map(len, flanks)):
        return None
    trim = int(rows.stop - rows.start > 2)
    interior = levels[rows.start + trim : rows.stop - trim].mean(axis=0)
    contrast = np.nan_to_num(np.log(interior / np.fmax(*(flank.mean(axis=0) for flank in flanks))), nan=-1)
    if (seed_contrast := np.quantile(contrast[seed_columns], 0.6)) < _PARAMETERS.min_step:
        return None
    fraction = _PARAMETERS.min_contrast_fraction
    scores = np.clip(contrast / min(seed_contrast, _PARAMETERS.full_contrast), -0.2, 1) - fraction
    max_loss = fraction * _PARAMETERS.max_gap_m / cell_m

    def count_run_cells(run_scores: Array) -> int:
        """Return the length of the prefix with the highest sum, before the first gap that loses `max_loss`."""
        sums = np.cumsum(np.concatenate([[0], run_scores, [-2 * max_loss]]))
        return int(sums[: np.argmax(np.maximum.accumulate(sums) - sums > max_loss)].argmax())

    origin = seed_columns.start + int(ndimage.uniform_filter1d(scores[seed_columns], _PARAMETERS.chunk_cells).argmax())
    return slice(origin - count_run_cells(scores[:origin][::-1]), origin + count_run_cells(scores[origin:]))


def _has_ends(closed: LevelRaster, rows: slice, columns: slice) -> bool:
    """Return whether a wide box is brighter than the ground beyond an end in most rows, or has no end in the imagery.

    This rejects a box that spans several bars and the pavement between them.
    """
    cell_m, levels = closed.window.cell_m, closed.levels[rows]
    if len(levels) * cell_m < 2:
        return True
    gap, length = round(0.4 / cell_m), round(3 / cell_m)
    steps = []
    for inner, outer in (
        (levels[:, columns][:, : 2 * length], levels[:, : max(0, columns.start - gap)][:, -length:]),
        (levels[:, columns][:, -2 * length :], levels[:, columns.stop + gap :][:, :length]),
    ):
        if outer.size and np.isfinite(row_steps := np.log(inner.mean(axis=1) / outer.mean(axis=1))).all():
            steps.append(np.quantile(row_steps, 0.22))
    return not steps or max(steps) > _PARAMETERS.min_step * 0.7


def _merge_split_boxes(boxes: list[shapely.Geometry], cell_m: float) -> list[shapely.Geometry]:
    """Join the boxes that have the same ends and nearly touch: a streak of rubber divides a wide bar lengthwise."""
    merged: list[shapely.Geometry] = []
    for box in sorted(boxes, key=lambda box: box.bounds[1]):
        for index, other in enumerate(merged):
            has_same_ends = np.abs(np.subtract(box.bounds, other.bounds)[::2]).max() * cell_m < 2
            is_wide = (box.bounds[3] - other.bounds[1]) * cell_m > 3.3
            if (
                is_wide
                and has_same_ends
                and 0 <= (box.bounds[1] - other.bounds[3] + 3) * cell_m < _PARAMETERS.max_streak_width_m
            ):
                merged[index] = (box | other).envelope
                break
        else:
            merged.append(box)
    return merged


def _refine_sides(raster: LevelRaster, bar: Bar) -> Bar:
    """Fit a straight line to each side of `bar`, to a fraction of a cell."""
    cell_m, tolerance_m = raster.window.cell_m / 2, _PARAMETERS.side_tolerance_m
    window = bar.make_window(tolerance_m + 0.2, cell_m)
    levels = raster.resample_to(window).levels
    chunks = np.array_split(levels, max(2, round(bar.length_m / 5)), axis=1)
    profiles = np.array([chunk.mean(axis=1) for chunk in chunks])
    flanks = np.nan_to_num(profiles[:, [3, -4]])
    # Beside an edge stripe, the step from the pavement to the verge may be larger than the step from the paint.
    flank_levels, profile = np.median(flanks, axis=0), np.median(profiles, axis=0)
    pavement_half = np.array_split(profile, 2)[flank_levels.argmax()]
    has_border = np.fmin.reduce(pavement_half) < 0.75 * flank_levels.max()
    has_verge = bar.width_m < 1.6 and flank_levels.min() < 0.88 * flank_levels.max() and not has_border
    if has_verge:
        profiles = np.maximum(profiles, flanks.max(axis=1, keepdims=True))
    slopes = np.nan_to_num(np.gradient(np.log(profiles + 60), axis=1))
    positions = (np.arange(len(chunks)) + 0.5) / len(chunks) * levels.shape[1] - 0.5
    offsets = np.arange(-round(tolerance_m / cell_m), round(tolerance_m / cell_m) + 1)
    cells, sides = window.to_cells(bar.ends), []
    for sign in (1, -1):
        side_row = cells[0, 1] - sign * bar.width_m / 2 / cell_m
        rows = round(side_row) + offsets
        responses = np.maximum(sign * slopes[:, rows], 0) * np.exp(
            -0.5 * (offsets * cell_m / (0.5 if has_verge else 0.15)) ** 2
        )
        weights = np.maximum(responses - 0.5 * responses.max(axis=1, keepdims=True), 0) + 1e-9
        fit = stats.theilslopes(weights @ rows / weights.sum(axis=1), positions, method="joint")
        sides.append(fit.intercept + fit.slope * cells[:, 0])
    cells[:, 1] = np.mean(sides, axis=0)
    return bar._replace(ends=window.to_metres(cells), width_m=max(float(np.mean(sides[1] - sides[0])), 2) * cell_m)
