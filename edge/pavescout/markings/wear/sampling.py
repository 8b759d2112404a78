"""Samples a segmented marking from the image's original pixels, and measures its wear."""

from typing import NamedTuple

import cv2
import numpy as np

from pavescout.arrays import Array
from pavescout.markings.detection.metric_raster import MetricRaster, OrientedWindow
from pavescout.markings.detection.segmenter import SegmentedMarking
from pavescout.markings.plausibility import is_outline_uncertain
from pavescout.markings.wear.estimation import MarkingSample, WearEstimate, estimate_wear
from pavescout.markings.wear.overlay import encode_wear_overlay
from pavescout.settings import WearSettings
from pavescout.storage.records.findings import Marking

REASON_OCCLUDED = "a vehicle hides part of it"
REASON_UNCERTAIN_OUTLINE = "its outline is uncertain, as among lettering or crossing lines"

_MAX_SAMPLE_COUNT = 30_000
_MAX_SPACING_M = 0.025
_VEHICLE_MARGIN_M = 0.15
_MAX_OCCLUDED_FRACTION = {"crosswalk": 0.15}
_WEAR_CELL_M = 0.2


class MarkingScene(NamedTuple):
    """An image with its masks of valid pixels and vehicles."""

    image: MetricRaster
    pixel_m: float
    valid_mask: MetricRaster
    vehicle_mask: MetricRaster | None


def sample_marking(segmented: SegmentedMarking, scene: MarkingScene) -> tuple[MarkingSample, OrientedWindow]:
    """Sample by nearest neighbour, on a coarser grid for large markings, since averaging would hide flaking."""
    spacing = min(np.sqrt(segmented.window.size_m.prod() / _MAX_SAMPLE_COUNT), _MAX_SPACING_M)
    window = segmented.window._replace(cell_m=max(scene.pixel_m, float(spacing)))
    is_visible = window.extract_raster(scene.valid_mask, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT).view(bool)
    if scene.vehicle_mask:
        is_visible &= ~window.extract_raster(scene.vehicle_mask, cv2.INTER_NEAREST).view(bool)
    paint = cv2.resize(segmented.paint_mask.view(np.uint8), window.size, interpolation=cv2.INTER_NEAREST_EXACT)
    pixels = window.extract_raster(scene.image, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
    footprint = window.make_mask(segmented.detection.outline) & is_visible
    return MarkingSample(pixels, footprint, is_visible & ~paint.view(bool), window.cell_m, scene.pixel_m), window


def measure_marking(segmented: SegmentedMarking, scene: MarkingScene, settings: WearSettings) -> tuple[Marking, Array]:
    """Return the marking and its wear samples: rows of x, y, rated area and worn area."""
    sample, window = sample_marking(segmented, scene)
    wear = estimate_wear(sample, settings)
    detection, is_occluded = segmented.detection, _is_occluded(segmented, window, scene.vehicle_mask)
    if is_occluded or is_outline_uncertain(detection.confidence, wear.damage_ratio, wear.visibility):
        zeros = np.zeros_like(wear.rated_mask)
        wear = WearEstimate(
            wear.colour, zeros, zeros, reason=REASON_OCCLUDED if is_occluded else REASON_UNCERTAIN_OUTLINE
        )
    marking = Marking(
        category=detection.category,
        colour=wear.colour,
        confidence=detection.confidence,
        outline=detection.outline,
        damage_ratio=wear.damage_ratio,
        reason=wear.reason,
        density=wear.density,
        picture=encode_wear_overlay(sample.pixels, wear.rated_mask, wear.worn_mask),
        picture_corners=window.to_metres(np.array([(0, 0), (1, 0), (0, 1)]) * window.size - 0.5),
        visibility=wear.visibility,
        is_inferred=segmented.is_inferred,
    )
    return marking, _aggregate_wear_samples(wear, window)


def _is_occluded(segmented: SegmentedMarking, window: OrientedWindow, vehicle_mask: MetricRaster | None) -> bool:
    """Return whether a vehicle adjoins the marking, which then probably continues under it."""
    if vehicle_mask is None or not (occlusion_mask := window.extract_raster(vehicle_mask, cv2.INTER_NEAREST)).any():
        return False
    detection = segmented.detection
    neighbourhood = window.make_mask(detection.outline.convex_hull.buffer(_VEHICLE_MARGIN_M, 1))
    return bool(occlusion_mask[neighbourhood].mean() > _MAX_OCCLUDED_FRACTION.get(detection.category, 0.002))


def _aggregate_wear_samples(wear: WearEstimate, window: OrientedWindow) -> Array:
    rows, columns = np.nonzero(wear.rated_mask)
    side = max(1, round(_WEAR_CELL_M / window.cell_m))
    cells = rows // side * window.size[0] + columns // side
    is_worn = wear.worn_mask[rows, columns]
    counts, x, y, worn = (np.bincount(cells, values) for values in (None, columns, rows, is_worn))
    occupied = np.flatnonzero(counts)
    positions = window.to_metres(np.column_stack([x[occupied], y[occupied]]) / counts[occupied, None])
    return np.column_stack([positions, np.column_stack([counts[occupied], worn[occupied]]) * window.cell_m**2])
