"""Synthetic images of cracks and slab joints."""

import cv2
import numpy as np

from pavescout.geometry import polyline
from pavescout.simulation.cracks import SyntheticCrack, draw_crack, generate_crack_path
from pavescout.simulation.scene import make_bearing_rotation

IMAGE_SIZE_PX, PIXEL_M = 900, 0.005


def project_to_pixels(line, bearing):
    """Rotate `line`, in metres from the image centre, to `bearing` and return it in pixels."""
    return polyline.resample_polyline(np.array(line) @ make_bearing_rotation(bearing) / PIXEL_M + IMAGE_SIZE_PX / 2, 1)


def generate_crack(start, end, seed=0):
    return generate_crack_path(np.random.default_rng(seed), np.array(start), np.array(end), 0.8)


def render_image(*lines):
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(130, 14, (IMAGE_SIZE_PX, IMAGE_SIZE_PX)), (0, 0), 0.7)
    canvas = np.dstack([texture] * 3).astype(np.float32)
    for line in lines:
        draw_crack(canvas, SyntheticCrack("open", line, np.full(len(line), 2.5), 0.65))
    return canvas.clip(0, 255).astype(np.uint8)
