"""Verifies a detected change of a crack against the imagery.

A model may detect a faint crack in one survey and miss it in the next, so a change counts only if the pixels differ.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from pavescout.arrays import Array, Points
from pavescout.geometry import polyline
from pavescout.geometry.box import Box
from pavescout.report.mosaic import Mosaic, make_north_up_view


@dataclass(frozen=True)
class PhotometricParameters:
    segment_length_m: float = 0.6
    max_segment_count: int = 5
    search_radius_px: int = 14  # allows for registration error and parallax
    background_window_m: float = 0.25


_PARAMETERS = PhotometricParameters()


def compute_darkness_ratio(points: Points, width_m: float, other_mosaic: Mosaic, source_mosaic: Mosaic) -> float:
    """Return the darkness of a band along `points` in `other_mosaic`, relative to that in `source_mosaic`."""
    gsd_m, length_m = max(other_mosaic.min_gsd_m, source_mosaic.min_gsd_m), polyline.compute_length(points)
    segment_count = min(max(int(length_m / _PARAMETERS.segment_length_m), 1), _PARAMETERS.max_segment_count)
    half_length_m, ratios = _PARAMETERS.segment_length_m / 2, []
    for centre_m in (np.arange(segment_count) + 0.5) * length_m / segment_count:
        segment = polyline.slice_polyline(points, centre_m - half_length_m, centre_m + half_length_m)
        pixels = make_north_up_view(gsd_m).to_pixels(segment)
        box = Box.from_points(pixels).add_margin(round(_PARAMETERS.background_window_m / gsd_m))
        band = np.zeros((box.height, box.width), np.float32)
        line = np.rint(pixels - box[:2]).astype(np.int32)
        cv2.polylines(band, [line], False, (1,), max(1, round(width_m / gsd_m)))
        source = _compute_relative_darkness(source_mosaic, box, gsd_m)
        other = _compute_relative_darkness(other_mosaic, box.add_margin(_PARAMETERS.search_radius_px), gsd_m)
        # Align by correlation: the darkest position in the search window would find a crack in any coarse texture.
        x, y = cv2.minMaxLoc(cv2.matchTemplate(other, source, cv2.TM_CCOEFF_NORMED))[3]
        other = other[y : y + box.height, x : x + box.width]
        ratios.append((other * band).sum() / max((source * band).sum(), 1e-3))
    return float(np.median(ratios))


def _compute_relative_darkness(mosaic: Mosaic, box: Box, gsd_m: float) -> Array:
    """Return one minus the ratio of each pixel's brightness to the local median."""
    margin_px = round(_PARAMETERS.background_window_m / gsd_m / 2)
    pixels, _ = mosaic.render_window(make_north_up_view(gsd_m), box.add_margin(margin_px))
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    darkness = 1 - grey / (cv2.medianBlur(grey, 2 * margin_px + 1).astype(np.float32) + 1)
    return np.asarray(darkness[margin_px:-margin_px, margin_px:-margin_px])
