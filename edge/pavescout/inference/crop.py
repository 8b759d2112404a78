"""An image region, and the transform from its pixels to those of the full image."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels, Points, make_solid_image
from pavescout.geometry.box import Box
from pavescout.geometry.resize import halve_image, resize_image


@dataclass(frozen=True)
class Crop:
    """The pixels of `box`, at any scale. `valid_mask` is None if every pixel holds imagery."""

    box: Box
    pixels: Pixels
    valid_mask: Array | None = None

    def extract_region(self, box: Box) -> "Crop":
        """Return the part of this crop inside `box`, which is in full-image pixels."""
        if (box := box.clip_to_bounds(self.box)) == self.box:
            return self
        scale = np.divide(self.pixels.shape[1::-1], (self.box.width, self.box.height))
        slices = Box(*np.rint(box.to_relative(self.box) * np.tile(scale, 2)).astype(int).tolist()).slices
        return Crop(box, self.pixels[slices], None if self.valid_mask is None else self.valid_mask[slices])

    @cached_property
    def filled_pixels(self) -> Pixels:
        """The pixels with invalid ones set to the mean colour, since a black border resembles sealant."""
        if self.valid_mask is None:
            return self.pixels
        (height, width, _), valid = self.pixels.shape, self.valid_mask.view(np.uint8)
        mean = cv2.mean(self.pixels[::8], valid[::8])[:3]
        return cv2.copyTo(self.pixels, valid, make_solid_image(width, height, mean))

    def compute_size(self, pixel_m: tuple[float, float], cell_m: float) -> tuple[int, int]:
        """Return the width and height in cells of `cell_m`, given the full image's pixel size `pixel_m`."""
        width, height = np.multiply((self.box.width, self.box.height), pixel_m) / cell_m
        return max(1, round(width)), max(1, round(height))

    def resize_pixels(self, size: tuple[int, int]) -> Pixels:
        """Resize `filled_pixels` to `size`. The first halving dominates the cost of small sizes, so it is cached."""
        is_small = 2 * size[0] <= self.pixels.shape[1] and 2 * size[1] <= self.pixels.shape[0]
        return resize_image(self._half_size_pixels if is_small else self.filled_pixels, size)

    @cached_property
    def _half_size_pixels(self) -> Pixels:
        return halve_image(self.filled_pixels)

    def make_image_transform(self, size: tuple[int, ...], stride: int = 1) -> Callable[[Points], Points]:
        """Return the transform to full-image pixels from cells of `stride` pixels in the crop resized to `size`."""
        box = self.box
        scale = np.array([box.width, box.height]) / size * stride
        return lambda points: np.asarray((points + 0.5) * scale - 0.5 + (box.left, box.top))


def compute_stride(pixels: Pixels, output_map: Array) -> int:
    """Return the side of one cell of `output_map`, in input pixels."""
    return int(2 ** np.ceil(np.log2(max(pixels.shape[:2]) / max(output_map.shape))))
