"""Renders the survey's imagery, drawing each ground region from its assigned view."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np
import shapely
import simplejpeg

from pavescout.arrays import Array, Pixels, Points, make_solid_image
from pavescout.geometry.box import Box
from pavescout.geometry.resize import resize_image
from pavescout.geometry.views import AffineView, ImageView, build_remap_grid
from pavescout.inference.backend import count_available_cores
from pavescout.inventory.build import AssignedRegion
from pavescout.storage.records.analysis import AnalysisTask

_PREVIEW_GSD_M = 0.008  # the resolution of stored previews
_CACHE_CAPACITY_PX, _MIN_CACHED_PREVIEWS = 100e6, 12
_MAX_THREAD_COUNT = 8  # each holds one decoded preview
_BACKGROUND_RGB = (36, 40, 46)


@dataclass(frozen=True)
class Window:
    """The pixels `box` of `view`."""

    view: ImageView
    box: Box

    @cached_property
    def outline(self) -> shapely.Geometry:
        return self.view.project_polygon(shapely.Polygon(self.box.add_margin(2).corners))

    @property
    def gsd_m(self) -> float:
        return round(self.view.gsd_m, 3)


class _Patch(NamedTuple):
    """One region's part of a window."""

    box: Box
    pixels: Pixels
    mask: Array


class Mosaic:
    def __init__(self, regions: list[AssignedRegion], load_preview: Callable[[AnalysisTask], bytes]) -> None:
        self.regions, self._load_preview = regions, load_preview
        self.spatial_index = shapely.STRtree([region.polygon for region in regions])
        self.min_gsd_m = max(min((region.view.gsd_m for region in regions), default=0), _PREVIEW_GSD_M)
        largest_px = max(map(_count_preview_pixels, regions), default=1)
        cache_size = max(_MIN_CACHED_PREVIEWS, int(_CACHE_CAPACITY_PX / largest_px))
        self._get_cached_preview = lru_cache(cache_size)(self._read_preview)

    def render_window(self, view: ImageView, box: Box) -> tuple[Pixels, Array]:
        """Render the pixels `box` of `view`. Return them with a mask of those that contain imagery."""
        window, patches = Window(view, box), []
        for index in self._find_region_indices(window):
            patches += _render_patch(self.regions[index], window, partial(self._get_cached_preview, index))
        return _compose_patches(box, patches)

    def render_windows(self, windows: list[Window]) -> Iterator[tuple[int, Pixels, Array]]:
        """Yield the index and `render_window` result of each window that touches a region, in any order.

        Each preview is decoded once, and the regions are rendered on all cores.
        """
        window_indices: dict[int, list[int]] = defaultdict(list)
        last_region_indices = {}
        for window_index, window in enumerate(windows):
            for region_index in self._find_region_indices(window):
                window_indices[region_index].append(window_index)
                last_region_indices[window_index] = region_index
        region_indices = sorted(window_indices)
        # Previews are loaded in this thread, which owns the database connection.
        arguments = (
            (
                self.regions[index],
                self._load_preview(self.regions[index].task),
                [windows[i] for i in window_indices[index]],
            )
            for index in region_indices
        )
        patches: dict[int, list[_Patch]] = defaultdict(list)
        for region_index, results in zip(region_indices, _map_in_threads(_render_region, arguments), strict=True):
            for index, new_patches in zip(window_indices[region_index], results, strict=True):
                patches[index] += new_patches
                if last_region_indices[index] == region_index:
                    yield index, *_compose_patches(windows[index].box, patches.pop(index))

    def compute_access_order(self, shapes: Array) -> Array:
        """Return indices that sort `shapes` by nearest region, so that each preview is decoded about once."""
        return np.argsort(self.spatial_index.nearest(shapes), kind="stable")

    def _find_region_indices(self, window: Window) -> list[int]:
        return sorted(self.spatial_index.query(window.outline, "intersects").tolist())

    def _read_preview(self, region_index: int, gsd_m: float) -> Pixels:
        region = self.regions[region_index]
        return _reduce_preview(region, _decode_preview(region, self._load_preview(region.task), gsd_m), gsd_m)


def make_north_up_view(gsd_m: float) -> AffineView:
    """Return an unbounded north-up pixel grid with a corner at the projection's origin."""
    half = gsd_m / 2
    return AffineView(256, 256, np.array([[gsd_m, 0, half], [0, -gsd_m, -half], [0, 0, 1]]))


def _map_in_threads[T](function: Callable[..., T], arguments: Iterable[tuple[object, ...]]) -> Iterator[T]:
    """Yield the results in order. Unlike `Executor.map` in Python 3.12, this consumes `arguments` lazily."""
    thread_count = min(count_available_cores(), _MAX_THREAD_COUNT)
    futures: deque[Future[T]] = deque()
    with ThreadPoolExecutor(thread_count) as executor:
        for call_arguments in arguments:
            futures.append(executor.submit(function, *call_arguments))
            if len(futures) > 2 * thread_count:
                yield futures.popleft().result()
        yield from (future.result() for future in futures)


def _render_region(region: AssignedRegion, jpeg: bytes, windows: list[Window]) -> list[list[_Patch]]:
    preview = _decode_preview(region, jpeg, min(window.gsd_m for window in windows))
    get_preview = cache(partial(_reduce_preview, region, preview))
    return [_render_patch(region, window, get_preview) for window in windows]


def _render_patch(region: AssignedRegion, window: Window, get_preview: Callable[[float], Pixels]) -> list[_Patch]:
    """Return the patch of `region` in `window`, if it covers any pixel. `get_preview` takes a GSD."""
    clipped = shapely.clip_by_rect(region.polygon, *window.outline.bounds)
    polygon_px = shapely.transform(clipped.segmentize(1), window.view.to_pixels)
    if polygon_px.is_empty:
        return []
    box = Box.from_points(shapely.get_coordinates(polygon_px)).clip_to_bounds(window.box)
    if min(box.width, box.height) <= 0 or not (mask := _rasterise_mask(polygon_px, box)).any():
        return []
    return [_Patch(box, _warp_preview(region, get_preview(window.gsd_m), window.view, box), mask)]


def _compose_patches(box: Box, patches: list[_Patch]) -> tuple[Pixels, Array]:
    canvas = make_solid_image(box.width, box.height, _BACKGROUND_RGB)
    covered = np.zeros((box.height, box.width), bool)
    for patch in patches:
        slices = patch.box.to_relative(box).slices
        cv2.copyTo(patch.pixels, patch.mask, canvas[slices])
        covered[slices] |= patch.mask.view(bool)
    return canvas, covered


def _decode_preview(region: AssignedRegion, jpeg: bytes, gsd_m: float) -> Pixels:
    """Decode a region's preview at close to `gsd_m`, which saves time."""
    width, _ = _compute_preview_size(region, gsd_m)
    rows, columns, *_ = simplejpeg.decode_jpeg_header(jpeg)
    # libjpeg scales by any multiple of 1/8, but only these factors are fast.
    downscale_factor = max(factor for factor in (1, 2, 4, 8) if factor == 1 or factor * width < 1.1 * columns)
    min_width, min_height = (-(-side // downscale_factor) for side in (columns, rows))
    return np.asarray(simplejpeg.decode_jpeg(jpeg, min_width=min_width, min_height=min_height))


def _reduce_preview(region: AssignedRegion, preview: Pixels, gsd_m: float) -> Pixels:
    """Downsample a `preview` that would alias at `gsd_m`."""
    size = _compute_preview_size(region, gsd_m)
    return resize_image(preview, size) if preview.shape[1] > 1.8 * size[0] else preview


def _compute_preview_size(region: AssignedRegion, gsd_m: float) -> tuple[int, int]:
    preview_box, scale = _get_preview_box(region), min(region.view.gsd_m / gsd_m, 1)
    return max(1, round(preview_box.width * scale)), max(1, round(preview_box.height * scale))


def _get_preview_box(region: AssignedRegion) -> Box:
    return region.task.region.add_margin(region.task.margin_px).clip_to_bounds(region.view.box)


def _count_preview_pixels(region: AssignedRegion) -> float:
    preview_box = _get_preview_box(region)
    return preview_box.width * preview_box.height * min(1, region.view.gsd_m / _PREVIEW_GSD_M) ** 2


def _rasterise_mask(polygon_px: shapely.Geometry, box: Box) -> Array:
    rings = shapely.get_rings(shapely.get_parts(polygon_px))
    outlines = [np.rint(shapely.get_coordinates(ring) - box[:2]).astype(np.int32) for ring in rings]
    mask = np.zeros((box.height, box.width), np.uint8)
    cv2.fillPoly(mask, outlines, (1,))
    return mask


def _warp_preview(region: AssignedRegion, preview: Pixels, view: ImageView, box: Box) -> Pixels:
    preview_box = _get_preview_box(region)
    scale = np.array(preview.shape[1::-1]) / (preview_box.width, preview_box.height)

    def map_to_preview(pixels: Points) -> Points:
        image_pixels = region.view.to_pixels(view.to_ground(pixels))
        return np.asarray((image_pixels - preview_box[:2] + 0.5) * scale - 0.5)

    x, y = cv2.split(build_remap_grid(box, map_to_preview))
    return cv2.remap(preview, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
