"""Converts an image's labels to ground truth for patches and potholes."""

import re

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout.inference.class_names import infer_crack_role, normalise_class_name
from pavescout_models.datasets.types import IGNORE, LabelledImage

PATCH, POTHOLE = 1, 2
"""Values of the area mask, in which 0 is neither."""

_UNNAMED_PATCH_VALUE = 3
_NAME_PATTERNS = {PATCH: r"patch|repair", POTHOLE: r"pot_?hole|^d40$"}
_MIN_PATCH_BOX_PX = 24  # a thinner box is as likely to hold a sealed crack


def infer_area_value(name: str) -> int:
    """Return PATCH or POTHOLE if the class `name` is one, or else 0."""
    values = (value for value, pattern in _NAME_PATTERNS.items() if re.search(pattern, normalise_class_name(name)))
    return next(values, 0) if infer_crack_role(name) == "ignore" else 0


def read_area_mask(image: LabelledImage, pixels: Pixels, crack_mask: Array) -> Array:
    """Return the area mask. A patch fills its box, and a pothole fills the ellipse in its box."""
    areas = np.zeros_like(crack_mask)
    if image.mask:
        values = image.mask.read_values(pixels)
        areas[crack_mask == IGNORE] = IGNORE
        labels = dict(enumerate(map(infer_area_value, image.mask.classes))) or {_UNNAMED_PATCH_VALUE: PATCH}
        for mask_value, area_value in labels.items():
            if area_value:
                areas[values == mask_value + bool(labels.get(0))] = area_value  # the list may omit the background
        return areas
    for shape in image.shapes:
        if not (value := infer_area_value(shape.name)):
            continue
        corners = shape.to_pixel_rings(areas)[0]
        size_px = np.ptp(corners, axis=0)
        is_doubtful = shape.is_box and (value == POTHOLE or size_px.min() < _MIN_PATCH_BOX_PX)
        shape.fill_mask(areas, IGNORE if is_doubtful else value)
        if shape.is_box and value == POTHOLE:
            cv2.ellipse(areas, (corners.mean(axis=0).tolist(), (0.9 * size_px).tolist(), 0), (POTHOLE,), cv2.FILLED)
    return areas
