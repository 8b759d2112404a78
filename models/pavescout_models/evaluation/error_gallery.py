"""A gallery of the worst crack predictions: each image beside an overlay of its errors."""

import cv2
import numpy as np

from pavescout.arrays import Pixels
from pavescout.jpeg import encode_jpeg
from pavescout.storage.records.findings import CRACK_KINDS
from pavescout_models.evaluation.comparison import CrackLabelComparison

_CRACK_TILE_PX, _CAPTION_HEIGHT_PX = 640, 26
# Distinguishable with red-green colour blindness.
_LEGEND = {"found": (0, 158, 115), "false": (255, 80, 0), "missed": (60, 150, 255), "wrong kind": (255, 230, 40)}


def render_crack_gallery(comparisons: list[tuple[str, CrackLabelComparison]]) -> bytes:
    """Return a JPEG with one row for each (caption, comparison) pair."""
    legend = np.hstack([_render_caption(text, _CRACK_TILE_PX // 2, colour) for text, colour in _LEGEND.items()])
    rows = [legend]
    for name, comparison in comparisons:
        rows += [_render_caption(name, 2 * _CRACK_TILE_PX), _render_image_and_overlay(comparison)]
    return encode_jpeg(np.vstack(rows), quality=95)


def _render_image_and_overlay(comparison: CrackLabelComparison) -> Pixels:
    scale = _CRACK_TILE_PX / max(comparison.pixels.shape[:2])
    dimmed = np.where(comparison.ignore_mask[..., None], comparison.pixels // 2, comparison.pixels)
    image = cv2.resize(comparison.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    overlay = cv2.resize(dimmed, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    is_confirmed, is_detected = comparison.get_match_masks()
    is_correct = np.zeros_like(is_confirmed)
    for kind in CRACK_KINDS:
        is_correct |= comparison.predicted.select_samples((kind,)) & comparison.get_match_masks((kind,))[0]
    predicted_points = comparison.predicted.samples.midpoints
    for points, label in (
        (predicted_points[is_correct], "found"),
        (predicted_points[is_confirmed & ~is_correct], "wrong kind"),
        (predicted_points[~is_confirmed & ~comparison.is_sample_ignored], "false"),
        (comparison.reference.samples.midpoints[~is_detected], "missed"),
    ):
        for x, y in np.unique(np.rint((points + 0.5) * scale - 0.5).astype(int), axis=0).tolist():
            cv2.circle(overlay, (x, y), 1, _LEGEND[label], -1)
    padding = ((0, 0), (0, _CRACK_TILE_PX - image.shape[1]), (0, 0))
    return np.hstack([np.pad(image, padding), np.pad(overlay, padding)])


def _render_caption(text: str, width_px: int, colour: tuple[int, int, int] = (255, 255, 255)) -> Pixels:
    strip = np.zeros((_CAPTION_HEIGHT_PX, width_px, 3), np.uint8)
    cv2.putText(strip, text, (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.55, colour, 1, cv2.LINE_AA)
    return strip
