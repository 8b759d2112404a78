"""Turns the wear map of a large marking into rated markings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from scipy import ndimage

from pavescout.arrays import Array
from pavescout.markings.airfield.imagery import GroundImagery, compute_paint_levels
from pavescout.markings.airfield.wear import MarkingCrop, WearMap, add_shaded_cells, compute_wear_map, extract_crop
from pavescout.markings.wear import thresholding
from pavescout.markings.wear.estimation import REASON_UNEVEN_LIGHT, MarkingSample, estimate_wear
from pavescout.markings.wear.overlay import encode_wear_overlay
from pavescout.settings import WearSettings
from pavescout.storage.records.findings import Marking, WearDensity

REASON_OBSCURED = "it is obscured by rubber"
REASON_DEGRADED = "its photo is blurred or badly exposed"

_PAVEMENT_LEVEL, _PAINT_LEVEL = 64, 200  # in the density plot
_MAX_PICTURE_SIDE_PX = 480


@dataclass(frozen=True)
class _RatingParameters:
    min_rated_fraction: float = 0.2
    max_obscured_fraction: float = 0.6
    min_shade_blue_gain: float = 1.07  # of the ratio of blue to red, under a clear sky
    max_shade_contrast_loss: float = 0.03
    max_white_saturation: float = 0.27
    min_yellow_saturation: float = 0.3
    confidence: float = 0.9


_PARAMETERS = _RatingParameters()


class MeasuredPaint(NamedTuple):
    markings: list[Marking]  # their category is `line`
    paint_level: float
    pavement_level: float
    painted_fraction: float
    is_painted_across: bool  # False if only a part of its width has paint, as for two bars and their gap


def measure_paint(
    imagery: GroundImagery, parts: list[shapely.Geometry], direction: Array, colour: str, settings: WearSettings
) -> MeasuredPaint | None:
    """Rate `parts`, the segments of one marking. Return None if they have no paint of `colour`."""
    outline = parts[0] if len(parts) == 1 else shapely.union_all(parts).convex_hull
    crop = extract_crop(imagery, outline, direction, colour)
    if (wear_map := compute_wear_map(crop)) is None or not _has_paint_colour(crop, wear_map):
        return None
    if (shade_mask := _find_shade(crop, wear_map)).any():
        wear_map = add_shaded_cells(crop, wear_map, shade_mask)
    markings = list(_rate_parts(imagery, parts, crop, wear_map, settings))
    painted_fraction = float(np.mean((wear_map.rated_mask & (wear_map.coverage > 0.5))[wear_map.core_mask]))
    return MeasuredPaint(
        markings, wear_map.paint_level, wear_map.pavement_level, painted_fraction, _is_painted_across(crop, wear_map)
    )


def _rate_parts(
    imagery: GroundImagery, parts: list[shapely.Geometry], crop: MarkingCrop, whole_map: WearMap, settings: WearSettings
) -> Iterator[Marking]:
    for part in parts:
        x = crop.window.to_cells(shapely.get_coordinates(part))[:, 0]
        columns = slice(max(0, round(x.min())), round(x.max()) + 1)
        part_crop, wear_map = crop.slice_columns(columns), whole_map.slice_columns(columns)
        core_count = max(1, wear_map.core_mask.sum())
        obscured_fraction = wear_map.dim_mask.sum() / core_count
        reason = None
        if imagery.compute_degraded_fraction(part) > 0.5:
            reason = REASON_DEGRADED
        elif obscured_fraction > _PARAMETERS.max_obscured_fraction:
            reason = REASON_OBSCURED
        elif wear_map.rated_mask.sum() < _PARAMETERS.min_rated_fraction * core_count:
            reason = REASON_UNEVEN_LIGHT
        rated_mask = wear_map.rated_mask & (reason is None)
        damage_ratio, density, worn_mask = None, None, rated_mask
        if reason is None:
            damage_ratio, density, worn_mask = _estimate_damage(part_crop, wear_map, settings)
        yield Marking(
            category="line",
            colour=crop.colour,
            confidence=_PARAMETERS.confidence,
            outline=part,
            damage_ratio=damage_ratio,
            reason=reason,
            density=density,
            picture=_encode_picture(part_crop.pixels, rated_mask, worn_mask),
            obscured_fraction=float(obscured_fraction),
            picture_corners=part_crop.window.to_metres(
                np.array([(0, 1), (1, 1), (0, 0)]) * part_crop.window.size - 0.5
            ),
        )


def _estimate_damage(
    crop: MarkingCrop, wear_map: WearMap, settings: WearSettings
) -> tuple[float | None, WearDensity | None, Array]:
    """Return the damage ratio, the density plot and the mask of worn cells."""
    if settings.method != "referenced":
        sample = MarkingSample(crop.pixels, wear_map.rated_mask, crop.flank_mask, crop.window.cell_m, crop.gsd_m / 3)
        estimate = estimate_wear(sample, settings)
        return estimate.damage_ratio, estimate.density, estimate.worn_mask
    coverage, span = wear_map.coverage[wear_map.rated_mask], _PAINT_LEVEL - _PAVEMENT_LEVEL
    levels = np.clip(coverage[:: 1 + len(coverage) // 30_000] * span + _PAVEMENT_LEVEL + 0.5, 0, 255).astype(np.uint8)
    histogram = thresholding.compute_histogram(levels)
    bandwidth = settings.bandwidth or thresholding.compute_silverman_bandwidth(histogram, len(levels))
    estimate_values = thresholding.estimate_density(histogram, bandwidth)
    mixture = thresholding.fit_constrained_mixture(estimate_values, _PAVEMENT_LEVEL, span / 2)
    components = [(weight, mean, sigma) for weight, mean, sigma in np.transpose(mixture[:3]).tolist()]
    axis_label = f"Contrast with the pavement beside it, which is {_PAVEMENT_LEVEL}"
    density = WearDensity(estimate_values.astype(np.float16), components, mixture.threshold, axis_label)
    return float(np.clip(1 - coverage.mean(), 0, 1)), density, wear_map.rated_mask & (wear_map.coverage < 0.5)


def _is_painted_across(crop: MarkingCrop, wear_map: WearMap) -> bool:
    band_rows = round(0.3 / crop.window.cell_m)
    starts = np.arange(np.flatnonzero(wear_map.core_mask.any(axis=1))[0], len(wear_map.core_mask), band_rows)
    is_paint = wear_map.rated_mask & (wear_map.coverage > 0.7)
    core_counts, rated_counts, paint_counts = (
        np.add.reduceat(mask.sum(axis=1), starts) for mask in (wear_map.core_mask, wear_map.rated_mask, is_paint)
    )
    is_band = core_counts > 0.2 * core_counts.max()
    fractions = paint_counts / np.maximum(rated_counts, 1)
    is_visible = (rated_counts > 0.1 * core_counts)[is_band]
    has_paint = is_visible & (fractions[is_band] > 0.25 * fractions.max())
    return bool(has_paint.mean() >= 0.5 and (is_visible & ~has_paint).mean() < 0.15)


def _has_paint_colour(crop: MarkingCrop, wear_map: WearMap) -> bool:
    is_paint = wear_map.rated_mask & (wear_map.coverage > 0.8)
    if not is_paint.any():
        return False
    red, green, blue, _ = cv2.mean(crop.pixels, is_paint.view(np.uint8))
    if crop.colour == "white":
        return min(red, green, blue) > (1 - _PARAMETERS.max_white_saturation) * max(red, green, blue)
    pavement_red = cv2.mean(crop.pixels, crop.flank_mask.view(np.uint8))[0]
    return (
        blue < (1 - _PARAMETERS.min_yellow_saturation) * red and 0.6 * red < green < 1.08 * red and red > pavement_red
    )


def _find_shade(crop: MarkingCrop, wear_map: WearMap) -> Array:
    """Return the dim cells that are in shade. Unlike rubber, shade is bluer than sunlight and preserves contrast."""
    shade_mask = np.zeros_like(wear_map.dim_mask)
    is_dim_column = wear_map.dim_mask.any(axis=0)
    lit_flank = crop.flank_mask & ~is_dim_column
    if not (is_dim_column.any() and lit_flank.any() and wear_map.rated_mask.any()):
        return shade_mask
    grey = compute_paint_levels(crop.pixels, "white")
    lit_paint, lit_pavement = np.quantile(grey[wear_map.rated_mask][::5], 0.85), np.median(grey[lit_flank][::5])
    lit_colour = np.add(cv2.mean(crop.pixels, wear_map.rated_mask.view(np.uint8)), 1)
    for (columns,) in ndimage.find_objects(ndimage.label(is_dim_column)[0]):
        dim_mask, levels = wear_map.dim_mask[:, columns], grey[:, columns]
        colour = crop.pixels[:, columns][dim_mask].mean(axis=0) + 1
        is_shade = colour[2] / colour[0] > _PARAMETERS.min_shade_blue_gain * lit_colour[2] / lit_colour[0]
        paint_gain = np.quantile(levels[dim_mask], 0.85) / lit_paint
        if len(flank_levels := levels[crop.flank_mask[:, columns]]):
            pavement_gain = np.quantile(flank_levels, 0.35) / lit_pavement
            is_shade |= paint_gain < 0.7 and abs(pavement_gain - paint_gain) < _PARAMETERS.max_shade_contrast_loss
        shade_mask[:, columns] = dim_mask & is_shade
    return shade_mask


def _encode_picture(pixels: Array, rated_mask: Array, worn_mask: Array) -> bytes:
    """Rows are reversed, since the ground's y axis points up and an image's down."""
    step = 1 + max(rated_mask.shape) // _MAX_PICTURE_SIDE_PX
    return encode_wear_overlay(
        *(np.ascontiguousarray(layer[::-step, ::step]) for layer in (pixels, rated_mask, worn_mask))
    )
