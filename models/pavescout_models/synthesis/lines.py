"""Sub-pixel rendering of many thin lines through a distance map."""

import cv2
import numpy as np

from pavescout.arrays import Array, Points
from pavescout_models.training.sample import CROP_SIZE_PX


def compute_distance_map(lines: list[Points]) -> Array:
    """Return the distance, in pixels, from each pixel of a crop to the nearest of `lines`."""
    background = np.ones((2 * CROP_SIZE_PX, 2 * CROP_SIZE_PX), np.uint8)
    cv2.polylines(background, [np.rint(2 * line + 0.5).astype(np.int32) for line in lines], False, (0,))
    supersampled = np.minimum(cv2.distanceTransform(background, cv2.DIST_L2, 3), CROP_SIZE_PX)
    distance: Array = cv2.resize(supersampled, (CROP_SIZE_PX, CROP_SIZE_PX), interpolation=cv2.INTER_AREA) / 2 - 0.1
    return distance.clip(min=0)


def compute_line_coverage(distance_px: Array, width_px: Array | float) -> Array:
    """Return the fraction of each pixel that a line covers. A sub-pixel line has partial coverage."""
    coverage: Array = np.minimum(width_px, width_px / 2 + 0.5 - distance_px)
    return coverage.clip(0, 1).astype(np.float32)
