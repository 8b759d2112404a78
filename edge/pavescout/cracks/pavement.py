"""The pavement mask and the paint edges, which indicate the direction of the pavement's axis."""

import cv2
import numpy as np

from pavescout.arrays import Array, Points
from pavescout.inference.crop import Crop

_PAVEMENT_BLUR_M = 0.15
_PAINT_CELL_M = 0.04
_MAX_LINE_WIDTH_CELLS = 13
_MIN_EDGE_LENGTH_M = 1.0


def compute_pavement_mask(probability: Array, cell_m: float) -> Array:
    return np.asarray(cv2.GaussianBlur(probability, (0, 0), _PAVEMENT_BLUR_M / cell_m) > 0.5)


def find_paint_edges(crop: Crop, pixel_m: tuple[float, float]) -> list[Points]:
    """Return the long, straight edges of narrow bright lines, in full-image pixels."""
    size = crop.compute_size(pixel_m, _PAINT_CELL_M)
    # Both white and yellow paint are bright in the red channel.
    red = cv2.GaussianBlur(cv2.extractChannel(crop.resize_pixels(size), 0), (3, 3), 0)
    background = cv2.morphologyEx(red, cv2.MORPH_OPEN, np.ones((_MAX_LINE_WIDTH_CELLS,) * 2, np.uint8))
    paint = (red > background * np.float32(1.25) + 8).view(np.uint8)
    min_length = _MIN_EDGE_LENGTH_M / _PAINT_CELL_M
    edges = []
    for contour in cv2.findContours(paint, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        if len(contour) > min_length:
            corners = cv2.approxPolyDP(contour, 2, closed=True)[:, 0]
            sides = np.stack([corners, np.roll(corners, 1, axis=0)], axis=1)
            edges += list(sides[np.hypot(*(sides[:, 0] - sides[:, 1]).T) > min_length])
    return list(map(crop.make_image_transform(size), edges))
