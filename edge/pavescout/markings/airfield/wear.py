"""Estimates the wear of a large marking by linear unmixing between the local levels of paint and pavement."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from scipy import ndimage

from pavescout.arrays import Array, Pixels
from pavescout.markings.airfield.imagery import GroundImagery, compute_paint_levels, make_kernel
from pavescout.markings.airfield.periodicity import find_stripe_cores
from pavescout.markings.detection.metric_raster import OrientedWindow


@dataclass(frozen=True)
class _UnmixingParameters:
    max_cell_m: float = 0.03
    flank_m: tuple[float, float] = (0.25, 0.6)  # beyond a black border
    envelope_length_m: float = 3.0  # longer than a worn patch, and shorter than a streak of rubber
    min_lit_fraction: float = 0.85  # of the level of the marking's cleanest paint
    min_flank_fraction: float = 0.88
    shadow_flank_fraction: float = 0.75
    level_window_m: tuple[float, float] = (3.0, 0.2)
    prior_weight: float = 0.004  # as a fraction of the cells in `level_window_m`


_PARAMETERS = _UnmixingParameters()


class MarkingCrop(NamedTuple):
    """A marking and its surroundings, with the runway's axis or the marking's length along the rows."""

    window: OrientedWindow
    pixels: Pixels
    footprint: Array
    flank_mask: Array  # the pavement beside the marking
    colour: str
    gsd_m: float

    def slice_columns(self, columns: slice) -> "MarkingCrop":
        window = self.window._replace(corner=self.window.to_metres(np.array([columns.start - 0.5, -0.5])))
        pixels, footprint, flank_mask = (np.ascontiguousarray(layer[:, columns]) for layer in self[1:4])
        window = window._replace(size_m=(np.array(footprint.shape[::-1]) - 0.01) * window.cell_m)
        return MarkingCrop(window, pixels, footprint, flank_mask, self.colour, self.gsd_m)


class WearMap(NamedTuple):
    coverage: Array  # the fraction of each cell that is paint; noise takes it outside 0 to 1
    core_mask: Array  # the cells that should be paint, without edges and the gaps between stripes
    rated_mask: Array
    dim_mask: Array  # under rubber or in shade
    paint_level: float
    pavement_level: float

    def slice_columns(self, columns: slice) -> "WearMap":
        coverage, core_mask, rated_mask, dim_mask = (layer[:, columns] for layer in self[:4])
        return WearMap(coverage, core_mask, rated_mask, dim_mask, self.paint_level, self.pavement_level)


class _Flanks(NamedTuple):
    is_dim: Array  # for each column
    is_near_shadow: Array
    level: float  # of the clean pavement


def extract_crop(imagery: GroundImagery, outline: shapely.Geometry, direction: Array, colour: str) -> MarkingCrop:
    near_m, far_m = _PARAMETERS.flank_m
    cell_m = float(
        np.clip(outline.area / outline.length / 6, imagery.gsd_m, max(imagery.gsd_m, _PARAMETERS.max_cell_m))
    )
    window = OrientedWindow.from_points(shapely.get_coordinates(outline), direction, far_m, cell_m)
    pixels, is_valid = imagery.render_window(window)
    flank_mask = is_valid & ~window.make_mask(outline.convex_hull.buffer(near_m, join_style="mitre"))
    return MarkingCrop(window, pixels, window.make_mask(outline) & is_valid, flank_mask, colour, imagery.gsd_m)


def add_shaded_cells(crop: MarkingCrop, wear_map: WearMap, shade_mask: Array) -> WearMap:
    """Return `wear_map` with the cells of `shade_mask` rated against their own levels of paint and pavement."""
    grey = compute_paint_levels(crop.pixels, "white")
    is_shaded_flank = (
        crop.flank_mask
        & shade_mask.any(axis=0)
        & (cv2.blur(grey, (5, 5)) < 0.75 * np.quantile(grey[crop.flank_mask], 0.7))
    )
    footprint = _dilate_mask(shade_mask, make_kernel(crop.window.cell_m, 0, 3 * crop.gsd_m + 0.045)) & crop.footprint
    shaded_map = compute_wear_map(crop._replace(footprint=footprint, flank_mask=is_shaded_flank))
    wear_map = wear_map._replace(dim_mask=wear_map.dim_mask & ~shade_mask)
    if shaded_map is None:
        return wear_map
    is_rated = shaded_map.rated_mask & shade_mask
    return wear_map._replace(
        coverage=np.where(is_rated, shaded_map.coverage, wear_map.coverage), rated_mask=wear_map.rated_mask | is_rated
    )


def compute_wear_map(crop: MarkingCrop) -> WearMap | None:
    """Return None if `crop` has no paint that differs from the pavement beside it."""
    cell_m, levels = crop.window.cell_m, compute_paint_levels(crop.pixels, crop.colour)
    core = _erode_mask(crop.footprint, make_kernel(cell_m, 0.2, 3 * crop.gsd_m + 0.045))
    if core.sum() < 30 or crop.flank_mask.sum() < 30:
        return None
    smoothed = cv2.GaussianBlur(levels, (3, 3), 0)
    grey = levels if crop.colour == "white" else compute_paint_levels(crop.pixels, "white")
    is_flank_dim, is_near_shadow, pavement_level = _measure_flanks(crop, levels, grey)
    rows, columns = (slice(indices.min(), indices.max() + 1) for indices in np.nonzero(core))
    if core[rows, columns].mean() > 0.95 and (rows.stop - rows.start) * cell_m > 0.5:
        contrast = np.maximum(levels[rows, columns] - pavement_level, 0)
        if (stripe_cores := find_stripe_cores(contrast, cell_m)) is not None:
            core[rows, columns] &= stripe_cores

    kernel = make_kernel(cell_m, _PARAMETERS.envelope_length_m, 0.12)
    envelope = cv2.erode(np.where(core, cv2.dilate(smoothed * core, kernel), np.float32(1e3)), kernel)
    top_level = float(np.quantile(envelope[core][::7], 0.85))
    if (span := top_level - pavement_level) < 0.04 * pavement_level:
        return None
    mean_levels = _average_masked(levels, core, make_kernel(cell_m, 0.5, 0.3), levels)
    is_bare = (envelope < pavement_level + 0.55 * span) & (np.abs(mean_levels - pavement_level) < 0.25 * span)
    is_bare &= ~is_flank_dim
    is_dim = core & (envelope < _PARAMETERS.min_lit_fraction * top_level) & ~is_bare
    # The envelope also dips at the rim of a bare patch, where only small flakes remain.
    is_dim &= is_flank_dim | ~_dilate_mask(core & is_bare, make_kernel(cell_m, 0.3, 0.3))
    is_dark = grey < 0.6 * pavement_level if crop.colour == "white" else ~core
    is_sealant = _dilate_mask(_erode_mask(is_dark & core, np.ones((2, 2), np.uint8)), np.ones((5, 5), np.uint8))
    rated = core & ~is_dim & ~is_sealant
    if is_near_shadow.any():
        # A narrow shadow on paint may be as bright as pavement. Unlike a worn patch, it continues beyond the paint.
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, make_kernel(cell_m, 0.17, 0.17).shape)
        is_dull = is_near_shadow & (smoothed < pavement_level + 0.6 * span)
        is_outer_shadow = (
            is_near_shadow
            & ~crop.footprint
            & (cv2.blur(grey, disc.shape) < 0.75 * np.median(grey[crop.flank_mask][::5]))
        )
        is_dull = (is_dull & crop.footprint) | is_outer_shadow
        labels = ndimage.label(cv2.morphologyEx(is_dull.view(np.uint8), cv2.MORPH_OPEN, disc))[0]
        is_shadow = np.bincount(labels[is_outer_shadow], minlength=labels.max() + 1) > disc.size
        is_shadow[0] = False
        rated &= ~_dilate_mask(is_shadow[labels], np.ones((5, 5), np.uint8))

    gain = np.where(is_bare, 1, np.minimum(envelope / top_level, 1))
    is_paint = (smoothed > gain * (pavement_level + span / 2)) & ~is_bare
    radius = int(np.ceil(1.9 * crop.gsd_m / cell_m))
    pure_paint, pure_pavement = (
        rated & _erode_mask(m, np.ones((2 * radius + 1,) * 2, np.uint8)) for m in (is_paint, ~is_paint)
    )
    paint_level = float(np.median(levels[pure_paint])) if pure_paint.sum() > 10 else top_level
    kernel = make_kernel(cell_m, *_PARAMETERS.level_window_m)
    paint = _average_masked(
        levels, pure_paint, kernel, _average_masked(levels, pure_paint, make_kernel(cell_m, 6, 1), paint_level)
    )
    pavement = _average_masked(
        levels, pure_pavement, make_kernel(cell_m, 3, 1), pavement_level * np.minimum(paint / paint_level, 1)
    )
    coverage = (levels - pavement) / np.maximum(paint - pavement, 0.3 * span)
    return WearMap(coverage, core, rated, is_dim, paint_level, pavement_level)


def _measure_flanks(crop: MarkingCrop, levels: Array, grey: Array) -> _Flanks:
    cell_m = crop.window.cell_m
    row_count = min(round((_PARAMETERS.flank_m[1] - _PARAMETERS.flank_m[0]) / cell_m), len(grey) // 2)
    is_dim, is_shaded = np.zeros((2, grey.shape[1]), bool)
    scores, side_levels = [], []
    for rows in (slice(0, row_count), slice(-row_count, None)):
        mask = crop.flank_mask[rows]
        if (has_imagery := mask.any(axis=0)).sum() < 5:
            continue
        profile = (grey[rows] * mask).sum(axis=0) / np.maximum(mask.sum(axis=0), 1)
        profile = np.where(has_imagery, profile, np.median(profile[has_imagery]))
        smoothed = ndimage.uniform_filter1d(profile, round(1.5 / cell_m))
        clean_level = float(np.quantile(smoothed, 0.7, method="nearest"))
        is_dim |= smoothed < _PARAMETERS.min_flank_fraction * clean_level
        # The closing removes cracks and sealant, which are narrower than a shadow.
        is_shaded |= (
            ndimage.grey_closing(profile, round(0.16 / cell_m)) < _PARAMETERS.shadow_flank_fraction * clean_level
        )
        is_clean = mask & (np.abs(smoothed / clean_level - 1) < 0.1)
        is_clean = is_clean if is_clean.any() else mask
        _, green, blue, _ = cv2.mean(crop.pixels[rows], is_clean.view(np.uint8))
        scores.append(clean_level - 2 * max(0, green - blue - 20))
        side_levels.append(np.median(levels[rows][is_clean][::3]))
    if not scores:
        return _Flanks(is_dim, is_shaded, float(np.median(levels[crop.flank_mask])))
    # One side may be a verge, or lie under rubber.
    deficits = (max(scores) - np.array(scores)) / abs(max(scores))
    is_dim |= is_shaded | (deficits.max() > 0.2 and len(grey) * cell_m > 3)
    is_near_shadow = ndimage.maximum_filter1d(is_shaded, round(1.5 * len(grey)))
    return _Flanks(is_dim, is_near_shadow, float(np.mean(side_levels, where=deficits < 0.08)))


def _average_masked(levels: Array, mask: Array, kernel: Array, prior: Array | float) -> Array:
    """Return the mean of `levels` over the cells of `mask` in a window, which tends to `prior` if there are few."""
    size, weight = kernel.shape[::-1], np.float32(_PARAMETERS.prior_weight)
    return np.asarray(
        (cv2.blur(levels * mask, size) + weight * prior) / (cv2.blur(mask.astype(np.float32), size) + weight)
    )


def _erode_mask(mask: Array, kernel: Array) -> Array:
    return cv2.erode(mask.view(np.uint8), kernel).view(bool)


def _dilate_mask(mask: Array, kernel: Array) -> Array:
    return cv2.dilate(mask.view(np.uint8), kernel).view(bool)
