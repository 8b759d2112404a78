"""Image resizing."""

import cv2

from pavescout.arrays import Pixels


def resize_image(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
        pixels = halve_image(pixels)
    if pixels.shape[1::-1] == size:
        return pixels
    is_upscaling = size[0] > pixels.shape[1]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC if is_upscaling else cv2.INTER_LINEAR)


def halve_image(pixels: Pixels) -> Pixels:
    """Downsample by two. This is much faster than area averaging by a non-integer factor, and aliases no more."""
    return cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2))
