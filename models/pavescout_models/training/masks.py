"""Operations on label masks."""

import cv2
import numpy as np

from pavescout.arrays import Array, Points


def rasterise_lines(lines: list[Points], reference_image: Array) -> Array:
    """Return a mask of `lines`, thick enough to stay connected when downscaled by half."""
    canvas = np.zeros(reference_image.shape[:2], np.uint8)
    cv2.polylines(canvas, [np.rint(line).astype(np.int32) for line in lines], False, (1,), 2)
    return canvas > 0


def dilate_mask(mask: Array, kernel_size_px: int) -> Array:
    return cv2.dilate(mask.astype(np.uint8), np.ones((kernel_size_px, kernel_size_px), np.uint8)) > 0
