"""An image with the target maps of the marking networks."""

from dataclasses import dataclass

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout.storage.records.findings import ARROW_CATEGORIES, GENERIC_ARROW
from pavescout_models.training.sample import CROP_SHAPE, UNKNOWN

DETECTOR_CLASSES = (GENERIC_ARROW, "crosswalk", "stop_line", "line", "text", "symbol")
"""The detector's built-in classes. An arrow's direction is classified later, from its outline."""


@dataclass
class MarkingExample:
    image: Pixels
    footprint: Array  # in [0, 1] or UNKNOWN, as is `vehicles`
    class_bits: Array  # a bit mask of the classes that the label allows at each pixel
    vehicles: Array

    @classmethod
    def from_background(cls, image: Pixels) -> "MarkingExample":
        shape = image.shape[:2]
        footprint, vehicles = np.zeros((2, *shape), np.float32)
        return cls(image, footprint, np.zeros(shape, np.int32), vehicles)

    def warp_crop(self, transform: Array) -> "MarkingExample":
        """Return the crop given by the affine `transform`. Targets outside the image are UNKNOWN."""

        def warp_layer(layer: Array, flags: int, border: int = cv2.BORDER_CONSTANT) -> Array:
            border_value = (0,) if layer is self.class_bits else (UNKNOWN,)
            return cv2.warpAffine(layer, transform, CROP_SHAPE, None, flags, border, border_value)

        image = warp_layer(self.image, cv2.INTER_LINEAR, cv2.BORDER_REFLECT).astype(np.float32)
        layers = (self.footprint, self.class_bits, self.vehicles)
        return MarkingExample(image, *(warp_layer(layer, cv2.INTER_NEAREST) for layer in layers))


def get_detector_class(category: str) -> str:
    return GENERIC_ARROW if category in ARROW_CATEGORIES else category
