"""Sub-pixel drawing on a float32 RGB canvas."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from scipy.spatial import cKDTree

from pavescout.arrays import Array, Pixels, Points
from pavescout.geometry import polyline
from pavescout.geometry.box import Box
from pavescout.geometry.polygons import rasterise_polygon
from pavescout.geometry.resize import resize_image

_SUBPIXEL_BITS = 4
_SUPERSAMPLING_FACTOR = 4


@dataclass(frozen=True)
class RasterStroke:
    """The pixels near a line, with the distance to the line and its local width at each."""

    pixel_indices: tuple[Array, Array]
    distance_px: Array
    width_px: Array

    def compute_coverage(self, extra_width_px: float = 0.0) -> Array:
        """Return the fraction of each pixel that the line covers. A sub-pixel line has partial coverage."""
        width = self.width_px + extra_width_px
        coverage: Array = np.minimum(width, width / 2 + 0.5 - self.distance_px)
        return coverage.clip(0, 1)


def rasterise_stroke(shape: tuple[int, ...], line: Points, widths_px: Array, margin_px: float = 3.0) -> RasterStroke:
    """Return the pixels within `margin_px` of the edges of a `line` of varying width."""
    mask = np.zeros(shape[:2], np.uint8)
    thickness = int(widths_px.max() + 2 * margin_px) + 1
    cv2.polylines(mask, [np.rint(line).astype(np.int32)], False, (1,), thickness)
    rows, columns = np.divmod(np.flatnonzero(mask.view(bool)), shape[1])
    arc_lengths = polyline.compute_arc_lengths(line)
    sample_distances = np.arange(0, arc_lengths[-1] + 0.4, 0.4)
    tree = cKDTree(polyline.interpolate_points(line, sample_distances), balanced_tree=False)
    distance, nearest = tree.query(np.column_stack([columns, rows]))
    return RasterStroke((rows, columns), distance, np.interp(sample_distances[nearest], arc_lengths, widths_px))


def fill_polygons(shape: tuple[int, ...], polygons: list[Points], blur_sigma_px: float = 0.0) -> Array:
    """Return the fraction of each pixel that `polygons` cover, blurred by `blur_sigma_px`."""
    mask = np.zeros(shape[:2], np.uint8)
    for polygon in polygons:
        corners = np.rint(polygon * 2**_SUBPIXEL_BITS).astype(np.int32)
        cv2.fillPoly(mask, [corners], (255,), cv2.LINE_AA, _SUBPIXEL_BITS)
    if blur_sigma_px:
        return cv2.GaussianBlur(mask, (0, 0), blur_sigma_px) / np.float32(255)
    return mask / np.float32(255)


def compute_area_coverage(shape: tuple[int, ...], area: shapely.Geometry) -> Array:
    """Return the fraction of each pixel that `area` covers. Unlike `fill_polygons`, preserve holes and size."""
    coverage = np.zeros(shape[:2], np.float32)
    image_box = Box(0, 0, shape[1], shape[0])
    if area := shapely.clip_by_rect(area, *image_box.add_margin(2)):
        box = Box.from_points(shapely.get_coordinates(area)).clip_to_bounds(image_box)
        if min(size := (box.width, box.height)) > 0:
            enlarged = shapely.transform(area, lambda xy: (xy - box[:2] + 0.5) * _SUPERSAMPLING_FACTOR - 0.5)
            mask = rasterise_polygon(enlarged, box.width * _SUPERSAMPLING_FACTOR, box.height * _SUPERSAMPLING_FACTOR)
            coverage[box.slices] = resize_image(mask * np.uint8(255), size) / np.float32(255)
    return coverage


def blend_layer(canvas: Pixels, foreground: Array, alpha: Array) -> None:
    """Alpha-blend `foreground`, a colour or an image, onto `canvas` in place."""
    indices = np.divmod(np.flatnonzero(alpha != 0), alpha.shape[1]) if foreground.ndim == 1 else np.s_[:, :]
    canvas[indices] += (foreground - canvas[indices]) * alpha[indices][..., None]


def apply_shading(canvas: Pixels, alpha: Array, channel_gains: Array) -> None:
    """Multiply `canvas` in place by `channel_gains`, weighted by `alpha`. This preserves the texture."""
    canvas *= cv2.merge([1 - alpha * np.float32(1 - gain) for gain in channel_gains])
