"""The colour and contrast of paint."""

import colorsys

import numpy as np

from pavescout.arrays import Array

_HUE_LIMITS_DEG = ((18, "red"), (75, "yellow"), (165, "green"), (265, "blue"), (330, "pink"), (361, "red"))
_LOW_SATURATION, _MEDIUM_SATURATION, _HIGH_SATURATION = 0.085, 0.25, 0.45


def classify_colour(pixels: Array, relative_pixels: Array) -> str:
    """Return the colour name, from RGB rows as recorded (`pixels`) and divided by the pavement's (`relative_pixels`).

    Blue shade tints only the former, and coloured pavement only the latter. Coloured paint tints both.
    """
    hue, saturation = _classify_hue(pixels)
    relative_hue, relative_saturation = _classify_hue(relative_pixels)
    if relative_hue == "yellow" and relative_saturation > _HIGH_SATURATION:  # in blue shade, yellow may record as grey
        return "yellow"
    min_saturation = _LOW_SATURATION if hue == relative_hue else _MEDIUM_SATURATION
    return hue if saturation > min_saturation and relative_saturation > min_saturation else "white"


def compute_paint_contrast(gains: Array) -> Array:
    """Return the mean of the RGB `gains` or, if larger, their range: faded yellow is no brighter than asphalt."""
    red, green, blue = np.moveaxis(gains, -1, 0)
    tint = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    brightness = (red + green + blue) / 3
    # A shadow is both darker and bluer, so darkness cancels tint.
    return np.asarray(np.maximum(brightness, tint + np.minimum(brightness, 0)))


def _classify_hue(colours: Array) -> tuple[str, float]:
    """Return the hue name and the saturation of the median of `colours`."""
    median_colour = np.median(colours[:: 1 + len(colours) // 200], axis=0) + 1e-6
    hue, saturation, _ = colorsys.rgb_to_hsv(*median_colour.tolist())
    return next(name for limit, name in _HUE_LIMITS_DEG if 360 * hue < limit), saturation
