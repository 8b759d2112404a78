"""Samples the stored previews on ground grids, with their exposures equalised."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import shapely
import simplejpeg
from scipy import sparse
from scipy.sparse.linalg import lsqr

from pavescout.arrays import Array, Pixels, Points
from pavescout.geometry.box import Box
from pavescout.geometry.polygons import extract_polylines
from pavescout.geometry.views import ImageView, build_remap_grid
from pavescout.markings.detection.metric_raster import OrientedWindow

COARSE_CELL_M = 0.08
PREVIEW_GSD_M = 0.008
YELLOW_LEVEL_OFFSET = 100  # the yellow level of a neutral grey

_CACHE_CAPACITY_PX, _MIN_CACHED_PREVIEWS = 100e6, 4
_SEAM_SAMPLE_COUNT = 48
_GAIN_PRIOR_WEIGHT = 0.03


class PreviewRegion(NamedTuple):
    """The ground `polygon` that is assigned to a view, and the preview of the view's pixels `box`."""

    view: ImageView
    polygon: shapely.Geometry
    box: Box
    load_preview: Callable[[], bytes]
    is_degraded: bool = False


class GroundImagery:
    def __init__(self, regions: list[PreviewRegion]) -> None:
        self.regions = regions
        self.spatial_index = shapely.STRtree([region.polygon for region in regions])
        self.gsd_m = max(PREVIEW_GSD_M, float(np.median([region.view.gsd_m for region in regions])))
        largest_px = max(r.box.width * r.box.height * min(1, r.view.gsd_m / PREVIEW_GSD_M) ** 2 for r in regions)
        self._get_preview = lru_cache(max(_MIN_CACHED_PREVIEWS, int(_CACHE_CAPACITY_PX / largest_px)))(self._decode)
        self._get_thumbnail = lru_cache(None)(self._decode_thumbnail)

    def render_window(self, window: OrientedWindow) -> tuple[Pixels, Array]:
        """Return the pixels of `window` and the mask of those with imagery.

        Cells of `COARSE_CELL_M` are averaged. Finer cells are sampled by nearest neighbour, which preserves flaking.
        """
        bounds, is_coarse = Box(0, 0, *window.size), window.cell_m >= COARSE_CELL_M
        pixels, is_valid = np.zeros((*window.size[::-1], 3), np.uint8), np.zeros(window.size[::-1], np.uint8)
        outline = shapely.Polygon(window.to_metres(bounds.corners))
        for index in np.sort(self.spatial_index.query(outline, "intersects")).tolist():
            polygon = shapely.transform(self.regions[index].polygon, window.to_cells)
            polygon = shapely.clip_by_rect(polygon, *bounds.add_margin(2))
            if not polygon.area:
                continue
            box = Box.from_points(shapely.get_coordinates(polygon)).clip_to_bounds(bounds)
            if min(box.width, box.height) <= 0:
                continue
            rings = shapely.get_rings(shapely.get_parts(polygon))
            mask = np.zeros((box.height, box.width), np.uint8)
            cv2.fillPoly(mask, [np.rint(shapely.get_coordinates(r) - box[:2]).astype(np.int32) for r in rings], (1,))
            preview = self._get_thumbnail(index) if is_coarse else self._get_preview(index)

            def to_preview(cells: Points, index: int = index, preview: Pixels = preview) -> Points:
                return self._to_preview_pixels(index, preview, window.to_metres(cells))

            flags = cv2.INTER_LINEAR if is_coarse else cv2.INTER_NEAREST
            grid = build_remap_grid(box, to_preview)
            warped = cv2.remap(preview, grid[..., 0], grid[..., 1], flags, borderMode=cv2.BORDER_REPLICATE)
            cv2.copyTo(cv2.convertScaleAbs(warped, alpha=self._gains[index]), mask, pixels[box.slices])
            is_valid[box.slices] |= mask
        return pixels, is_valid.view(bool)

    def compute_degraded_fraction(self, outline: shapely.Geometry) -> float:
        """Return the fraction of `outline` that is assigned to blurred or badly exposed photos."""
        regions = (self.regions[index] for index in self.spatial_index.query(outline))
        return float(sum((outline & region.polygon).area for region in regions if region.is_degraded) / outline.area)

    @cached_property
    def _gains(self) -> Array:
        """The factor for each preview that equalises brightness along the seams.

        Automatic exposure renders a photo that lies inside a marking as grey as one of bare pavement.
        """
        pairs, log_ratios, weights = [], [], []
        for first, second in self.spatial_index.query(self.spatial_index.geometries, "dwithin", 0.01).T.tolist():
            if first >= second or self.regions[first].view is self.regions[second].view:
                continue
            seams = extract_polylines(
                self.regions[first].polygon.boundary & self.regions[second].polygon.buffer(0.01, 1)
            )
            if seams and (seam := shapely.MultiLineString(seams)).length > 0.5:
                fractions = np.linspace(0, 1, _SEAM_SAMPLE_COUNT)
                points = shapely.get_coordinates(shapely.line_interpolate_point(seam, fractions, normalized=True))
                pairs.append((first, second))
                log_ratios.append(
                    np.median(np.log(self._sample_grey(second, points) / self._sample_grey(first, points)))
                )
                weights.append(min(1, seam.length / 3))
        if not pairs:
            return np.ones(len(self.regions))
        entries = np.outer(weights, (1, -1)).ravel(), (np.arange(2 * len(pairs)) // 2, np.ravel(pairs))
        matrix = sparse.coo_array(entries, (len(pairs), len(self.regions)))
        log_gains = lsqr(matrix, np.multiply(log_ratios, weights), _GAIN_PRIOR_WEIGHT)[0]
        return np.asarray(np.exp(log_gains - np.median(log_gains)))

    def _sample_grey(self, index: int, points: Points) -> Array:
        thumbnail = self._get_thumbnail(index)
        x, y = self._to_preview_pixels(index, thumbnail, points).astype(np.float32).T[:, None]
        return np.asarray(cv2.remap(thumbnail, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0].mean(1) + 1)

    def _to_preview_pixels(self, index: int, preview: Pixels, points: Points) -> Points:
        view, _, box, *_ = self.regions[index]
        scale = np.divide(preview.shape[1::-1], (box.width, box.height))
        return np.asarray((view.to_pixels(points) - box[:2] + 0.5) * scale - 0.5)

    def _decode(self, index: int) -> Pixels:
        return np.asarray(simplejpeg.decode_jpeg(self.regions[index].load_preview()))

    def _decode_thumbnail(self, index: int) -> Pixels:
        """Decode a preview at about `COARSE_CELL_M`. libjpeg skips most of its work at a scale of 1/2, 1/4 or 1/8."""
        region = self.regions[index]
        jpeg = region.load_preview()
        height, width, *_ = simplejpeg.decode_jpeg_header(jpeg)
        ratio = COARSE_CELL_M * width / (region.box.width * region.view.gsd_m)
        factor = 2 ** int(np.clip(np.log2(ratio * 1.15), 0, 3))
        thumbnail = simplejpeg.decode_jpeg(jpeg, min_width=-(-width // factor), min_height=-(-height // factor))
        # The last row and column stand for fewer pixels than the others, which would shift a resized image.
        size = max(1, round(width / ratio)), max(1, round(height / ratio))
        scale_x, scale_y = width / factor / size[0], height / factor / size[1]
        matrix = np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2]])
        return cv2.warpAffine(
            thumbnail, matrix, size, None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        )


class LevelRaster(NamedTuple):
    """The float32 `levels` of one paint colour in the cells of `window`. NaN marks cells without imagery."""

    window: OrientedWindow
    levels: Array

    def resample_to(self, window: OrientedWindow) -> "LevelRaster":
        origin, *steps = self.window.to_cells(window.to_metres(np.array([(0, 0), (1, 0), (0, 1)])))
        matrix, flags = np.column_stack([*(steps - origin), origin]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        levels = cv2.warpAffine(self.levels, matrix, window.size, None, flags, cv2.BORDER_CONSTANT, (np.nan,))
        return LevelRaster(window, levels)


def compute_paint_levels(pixels: Pixels, colour: str) -> Array:
    """Return positive levels that rise linearly with the coverage of `colour` paint, on asphalt and on concrete."""
    weights = [0.3, 0.5, 0.2, 1] if colour == "white" else [0.7, 0.3, -1, YELLOW_LEVEL_OFFSET]
    return np.asarray(np.maximum(cv2.transform(pixels.astype(np.float32), np.array([weights])), 1))


def make_kernel(cell_m: float, along_m: float, across_m: float) -> Array:
    """Return a rectangular structuring element with odd sides."""
    return np.ones([2 * int(size_m / cell_m / 2) + 1 for size_m in (across_m, along_m)], np.uint8)
