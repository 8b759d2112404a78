"""Detect an orthophoto's border: a fill of one flat colour that the file does not declare as nodata."""

from dataclasses import dataclass

import cv2
import numpy as np
import rasterio

from pavescout.arrays import Array
from pavescout.geometry.box import Box

Colour = tuple[int, ...]
"""Raw band values."""


@dataclass(frozen=True)
class BorderParameters:
    samples_per_side: int = 9
    sample_length_px: int = 64
    sample_depth_px: int = 4
    max_mask_hole_px: int = 31
    min_exact_fraction: float = 0.5
    """Of a region's pixels. The rest may differ from the fill colour by compression noise."""
    ray_length_px: int = 2048
    """A white region that is flat for this distance is not overexposed paint."""
    min_white_fraction: float = 0.98


_PARAMETERS = BorderParameters()


def find_border_colours(dataset: rasterio.DatasetReader, bands: list[int], white_level: float) -> set[Colour]:
    """Return the colours of the exactly flat samples along the raster's edges. Imagery has noise, and is not flat."""
    colours = set()
    fractions = np.linspace(0, 1, _PARAMETERS.samples_per_side)
    length_px, depth_px = _PARAMETERS.sample_length_px, _PARAMETERS.sample_depth_px
    # Row order, because JPEG and PNG files decode sequentially.
    for y in fractions:
        for x in fractions if y in (0, 1) else (0, 1):
            sizes = [(length_px, depth_px)] * int(y in (0, 1)) + [(depth_px, length_px)] * int(x in (0, 1))
            for width, height in np.minimum(sizes, (dataset.width, dataset.height)).tolist():
                left, top = round(x * (dataset.width - width)), round(y * (dataset.height - height))
                sample = dataset.read(bands, window=((top, top + height), (left, left + width)))
                colour, is_corner = tuple(sample[:, 0, 0].tolist()), len(sizes) == 2
                # Overexposed paint that crosses an edge is also flat and white.
                if not np.ptp(sample, axis=(1, 2)).any() and (is_corner or not _is_white(colour, white_level)):
                    colours.add(colour)
    return colours


def compute_border_mask(
    dataset: rasterio.DatasetReader,
    bands: list[int],
    box: Box,
    planes: Array,
    colour: Colour,
    tolerance: int,
    white_level: float,
) -> Array:
    """Return the mask of the regions filled with `colour` in `planes`, which is the resampled window `box`."""
    pixels, values = cv2.merge(list(planes)), np.array(colour, float)
    is_candidate = ~fill_mask_holes(cv2.inRange(pixels, values - tolerance, values + tolerance) == 0)
    if not is_candidate.any():
        return is_candidate
    label_count, labels = cv2.connectedComponents(is_candidate.view(np.uint8))
    exact_counts = np.bincount(labels[cv2.inRange(pixels, values, values) > 0], minlength=label_count)
    is_border = exact_counts > _PARAMETERS.min_exact_fraction * np.bincount(labels.ravel())
    is_border[0] = False
    if _is_white(colour, white_level):
        depths = cv2.distanceTransform(is_candidate.view(np.uint8), cv2.DIST_C, 3)
        for label in np.flatnonzero(is_border):
            row, column = np.unravel_index(np.where(labels == label, depths, 0).argmax(), labels.shape)
            x = box.left + int((column + 0.5) * box.width / labels.shape[1])
            y = box.top + int((row + 0.5) * box.height / labels.shape[0])
            is_border[label] = _has_flat_ray(dataset, bands, x, y, values, tolerance)
    return np.asarray(is_border[labels])


def fill_mask_holes(valid: Array) -> Array:
    """Close small holes in `valid`, since a few pixels of imagery, such as a crack's, may have the fill colour."""
    if valid.all():
        return valid
    # Padding keeps a thin nodata wedge along the window's edge from being closed.
    size_px = _PARAMETERS.max_mask_hole_px
    padded = np.pad(valid, size_px).view(np.uint8)
    closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((size_px, size_px), np.uint8))
    return closed[size_px:-size_px, size_px:-size_px] > 0


def _is_white(colour: Colour, white_level: float) -> bool:
    return min(colour) >= _PARAMETERS.min_white_fraction * white_level


def _has_flat_ray(
    dataset: rasterio.DatasetReader, bands: list[int], x: int, y: int, colour: Array, tolerance: int
) -> bool:
    """Return whether an axis-aligned ray from (`x`, `y`) has `colour` for its full length or to the raster's edge."""
    length_px, row, column = _PARAMETERS.ray_length_px, (y, y + 1), (x, x + 1)
    windows = (
        (row, (max(0, x - length_px), x + 1)),
        (row, (x, min(dataset.width, x + length_px))),
        ((max(0, y - length_px), y + 1), column),
        ((y, min(dataset.height, y + length_px)), column),
    )
    return any(np.abs(dataset.read(bands, window=window).T - colour).max() <= tolerance for window in windows)
