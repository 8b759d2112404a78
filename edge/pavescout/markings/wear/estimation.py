"""Estimates a marking's wear by classifying each pixel of its footprint as paint or pavement."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout.markings.wear import thresholding
from pavescout.markings.wear.background import estimate_background
from pavescout.markings.wear.colour import classify_colour, compute_paint_contrast
from pavescout.settings import WearSettings
from pavescout.storage.records.findings import WearDensity

REASON_TOO_FEW_PIXELS = "too few of its pixels remain; fly lower"
REASON_UNEVEN_LIGHT = "the light or the surface differs along its two sides"
REASON_OVEREXPOSED = "the pavement is overexposed, so paint cannot be brighter"

_PAVEMENT_LEVEL, _PAINT_LEVEL = 64, 200
_NEUTRAL_WEIGHTS = np.full(3, 1 / 3, np.float32)


@dataclass(frozen=True)
class _WearParameters:
    min_pixel_count: int = 60
    min_width_px: float = 3.0
    min_valid_fraction: float = 0.35
    max_clipped_fraction: float = 0.2
    min_shadow_ratio: float = 1.4
    background_cell_m: float = 0.03
    edge_margin_m: float = 0.02
    min_contrast: float = 0.22  # of paint, as a fraction of the pavement's brightness
    min_contrast_to_noise: float = 4.5
    occlusion_contrast: float = -0.3  # anything darker is sealant, oil or a shadow, which hides the paint
    min_tint: float = 0.3  # a pixel whose hue differs this much from the pavement's is paint, however dark


_PARAMETERS = _WearParameters()


class MarkingSample(NamedTuple):
    """A marking and its surroundings, sampled on a grid of the photo's unfiltered pixels."""

    pixels: Pixels
    footprint: Array
    pavement_mask: Array  # excludes all markings and vehicles
    spacing_m: float
    pixel_m: float  # the photo's resolution, which may be finer than `spacing_m`


class WearEstimate(NamedTuple):
    colour: str
    rated_mask: Array  # the pixels that were classified
    worn_mask: Array
    density: WearDensity | None = None
    reason: str | None = None  # why the marking could not be rated
    visibility: float | None = None  # the contrast of the best remaining paint, over the minimum for paint

    @property
    def damage_ratio(self) -> float | None:
        return None if self.reason else float(self.worn_mask.sum() / self.rated_mask.sum())


def estimate_wear(sample: MarkingSample, settings: WearSettings) -> WearEstimate:
    rated, worn = np.zeros((2, *sample.footprint.shape), bool)
    core, has_enough_pixels = _erode_footprint(sample, settings.erosion_px)
    pixel_indices = np.flatnonzero(core)
    colours = sample.pixels.reshape(-1, 3).take(pixel_indices, axis=0)
    kernel = np.ones((2 * max(1, round(_PARAMETERS.edge_margin_m / sample.spacing_m)) + 1,) * 2, np.uint8)
    pavement_mask = cv2.erode((sample.pavement_mask & ~sample.footprint).view(np.uint8), kernel).view(bool)
    cell_px = max(2, round(_PARAMETERS.background_cell_m / sample.spacing_m))
    if not len(pixel_indices):
        return WearEstimate("white", rated, worn, reason=REASON_TOO_FEW_PIXELS)
    rows_and_columns = np.divmod(pixel_indices, core.shape[1])
    background, is_valid = estimate_background(sample.pixels, pavement_mask, rows_and_columns, cell_px)
    gains = colours / (background + 1) - 1
    is_dark = np.maximum(gains[:, 0], gains[:, 2]) < _PARAMETERS.occlusion_contrast
    is_valid &= ~_dilate_selection(pixel_indices, is_dark, core.shape)
    gains = gains[is_valid]
    contrast = gains @ _compute_channel_weights(gains)
    if is_valid.any():
        is_paint = contrast >= min(peak := _compute_quantile(contrast, 0.9), peak / 2)
        colour = classify_colour(colours[is_valid][is_paint], gains[is_paint] + 1)
    else:
        is_paint = colours[:, 0] >= _compute_quantile(colours[:, 0], 0.7)
        colour = classify_colour(colours[is_paint], colours[is_paint])
    if not has_enough_pixels:
        return WearEstimate(colour, rated, worn, reason=REASON_TOO_FEW_PIXELS)

    visibility = None
    is_clipped = (background[is_valid].mean(axis=1) * (1 + _PARAMETERS.min_contrast) > 255) & (colour == "white")
    is_clipped &= contrast < _PARAMETERS.min_contrast
    if settings.method != "referenced":
        levels = cv2.cvtColor(colours[None], cv2.COLOR_RGB2GRAY)[0]
        density, mixture = _threshold_grey_levels(levels, settings)
        is_worn = (levels < mixture.threshold) == (settings.damage == "darker")
        axis_label = "Grey level"
    elif is_valid.mean() < _PARAMETERS.min_valid_fraction or len(contrast) < _PARAMETERS.min_pixel_count / 3:
        return WearEstimate(colour, rated, worn, reason=REASON_UNEVEN_LIGHT)
    elif is_clipped.mean() > _PARAMETERS.max_clipped_fraction:
        return WearEstimate(colour, rated, worn, reason=REASON_OVEREXPOSED)
    else:
        noise = _estimate_texture_noise(sample.pixels, pavement_mask)
        min_contrast = max(_PARAMETERS.min_contrast, _PARAMETERS.min_contrast_to_noise * noise)
        contrast = _equalise_illumination(contrast, background[is_valid, 1], min_contrast)
        scale = (_PAINT_LEVEL - _PAVEMENT_LEVEL) / max(min_contrast, _compute_quantile(contrast))
        levels = np.clip(contrast * scale + (_PAVEMENT_LEVEL + 0.5), 0, 255).astype(np.uint8)
        density = _estimate_level_density(levels, settings)
        mixture = thresholding.fit_constrained_mixture(density, _PAVEMENT_LEVEL, min_contrast * scale)
        paint_contrast = compute_paint_contrast(gains)
        is_tinted = paint_contrast - np.maximum(gains.mean(axis=1), 0) > _PARAMETERS.min_tint
        pixel_indices, is_worn = pixel_indices[is_valid], (levels < mixture.threshold) & ~is_tinted
        visibility = _compute_quantile(paint_contrast, 0.97) / min_contrast
        axis_label = f"Contrast with the pavement beside it, which is {_PAVEMENT_LEVEL}"
    rated.ravel()[pixel_indices], worn.ravel()[pixel_indices] = True, is_worn
    components = [(weight, mean, sigma) for weight, mean, sigma in np.transpose(mixture[:3]).tolist()]
    plot = WearDensity(density.astype(np.float16), components, mixture.threshold, axis_label)
    return WearEstimate(colour, rated, worn, plot, visibility=visibility)


def _erode_footprint(sample: MarkingSample, erosion_px: int) -> tuple[Array, bool]:
    """Return the footprint without its mixed edge pixels, and whether enough of it remains to be rated."""
    distances = cv2.distanceTransform(sample.footprint.view(np.uint8), cv2.DIST_L2, 3)
    width = 4 * distances.sum() / max(1, int(np.count_nonzero(sample.footprint))) - 2
    pixel_cells = sample.pixel_m / sample.spacing_m
    erosion = min(np.ceil(erosion_px * pixel_cells - 0.2), width // 4)
    core = distances > erosion + 0.5
    pixel_count = np.count_nonzero(core) / max(1, pixel_cells**2)
    if erosion_px and erosion < 1 and (ridge := distances > 1.5).any():  # even a narrow line's edge pixels are mixed
        core = ridge
    return core, bool(width >= _PARAMETERS.min_width_px * pixel_cells and pixel_count >= _PARAMETERS.min_pixel_count)


def _equalise_illumination(contrast: Array, pavement_levels: Array, min_contrast: float) -> Array:
    """Scale lit and shaded paint to one `contrast`. Tone curves compress highlights, so lit paint has less."""
    darkest, brightest = (_compute_quantile(pavement_levels, quantile) + 1 for quantile in (0.05, 0.95))
    is_lit = pavement_levels + 1 > np.sqrt(darkest * brightest)
    if brightest < _PARAMETERS.min_shadow_ratio * darkest:
        return contrast
    lit_peak, shaded_peak = _compute_quantile(contrast[is_lit]), _compute_quantile(contrast[~is_lit])
    return (
        np.where(is_lit, contrast * shaded_peak / lit_peak, contrast)
        if shaded_peak > lit_peak > min_contrast
        else contrast
    )


def _dilate_selection(pixel_indices: Array, is_selected: Array, shape: tuple[int, ...]) -> Array:
    """Return which of `pixel_indices` lie in or beside a selected patch. Single dark stones are eroded first."""
    mask = np.zeros(shape, np.uint8)
    mask.ravel()[pixel_indices[is_selected]] = 1
    patches = cv2.dilate(cv2.erode(mask, np.ones((2, 2), np.uint8)), np.ones((5, 5), np.uint8))
    return np.asarray(patches.ravel()[pixel_indices] > 0)


def _threshold_grey_levels(levels: Array, settings: WearSettings) -> tuple[Array, thresholding.TwoClassMixture]:
    density, histogram = _estimate_level_density(levels, settings), thresholding.compute_histogram(levels)
    if settings.method == "published":
        return density, thresholding.fit_mixture(density)
    estimators = {
        "otsu": thresholding.threshold_by_otsu,
        "two_means": thresholding.threshold_by_kmeans,
        "mixture": thresholding.fit_mixture,
    }
    return density, estimators[settings.method](histogram)


def _estimate_level_density(levels: Array, settings: WearSettings) -> Array:
    histogram = thresholding.compute_histogram(levels)
    bandwidth = settings.bandwidth or thresholding.compute_silverman_bandwidth(histogram, len(levels))
    return thresholding.estimate_density(histogram, bandwidth)


def _compute_channel_weights(gains: Array) -> Array:
    """Return the RGB weights for contrast. Yellow paint is no brighter than concrete, but has less blue."""
    mean = gains.sum(axis=0) / max(1, len(gains))
    tint = mean - mean.mean()
    if np.abs(tint).max() < 0.03:
        return _NEUTRAL_WEIGHTS
    direction = tint + max(mean.mean(), 0)
    # A tint needs no more contrast than a brightness does to count as paint.
    gain = np.clip(compute_paint_contrast(mean) * np.abs(direction).sum() / (mean @ direction), 1, 2)
    return np.asarray(gain * direction / np.abs(direction).sum())


def _estimate_texture_noise(pixels: Pixels, pavement_mask: Array) -> float:
    """Return the pavement's relative variation between nearby pixels, which shadows do not affect."""
    is_pair = pavement_mask[::2, 3::2] & pavement_mask[::2, :-3:2]
    right, left = (part[is_pair] + np.float32(1) for part in (pixels[::2, 3::2, 1], pixels[::2, :-3:2, 1]))
    differences = np.abs(right - left) / (right + left)
    return float(2.1 * _compute_quantile(differences, 0.5)) if len(differences) else 0.0


def _compute_quantile(values: Array, quantile: float = 0.95) -> float:
    rank = int(quantile * len(values))
    return float(np.partition(values, rank)[rank])
