"""Renders a marking's wear over its crop."""

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout.jpeg import encode_jpeg

_INTACT_RGB, _WORN_RGB = (0, 200, 70), (240, 20, 20)
_OVERLAY_ALPHA = 0.45


def encode_wear_overlay(pixels: Pixels, rated_mask: Array, worn_mask: Array) -> bytes:
    """Return a JPEG of `pixels` above a copy with intact paint tinted green and worn paint red."""
    tints = pixels.copy()
    tints[rated_mask], tints[worn_mask] = _INTACT_RGB, _WORN_RGB
    overlay = cv2.addWeighted(pixels, 1 - _OVERLAY_ALPHA, tints, _OVERLAY_ALPHA, 0)
    return encode_jpeg(np.vstack([pixels, overlay]))
