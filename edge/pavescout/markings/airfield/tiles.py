"""Divides the imagery into overlapping tiles at a coarse resolution, and finds the bars in them."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.geometry.polygons import extract_polylines
from pavescout.markings.airfield.bars import Bar, apply_level_closing, find_bars, find_edge_directions
from pavescout.markings.airfield.imagery import (
    COARSE_CELL_M,
    YELLOW_LEVEL_OFFSET,
    GroundImagery,
    LevelRaster,
    compute_paint_levels,
)
from pavescout.markings.detection.metric_raster import OrientedWindow

_MIN_LENGTH_M = 6.0
_MIN_YELLOW_LEVEL = YELLOW_LEVEL_OFFSET + 50
_MAX_TILE_SIZE_M = 250.0
_TILE_MARGIN_M = 35.0  # more than half the length of the longest bar


class GroundTile:
    """The markings whose centres are in `core` belong to this tile. `hull` bounds its imagery, with a margin."""

    def __init__(
        self,
        imagery: GroundImagery,
        core: shapely.Geometry,
        hull: shapely.Geometry,
        searched_area: shapely.Geometry,
        get_pixels: "Callable[[GroundTile], tuple[OrientedWindow, Array, Array]]",
    ) -> None:
        self._imagery, self.core, self.hull, self._searched_area = imagery, core, hull, searched_area
        self._corners, self._get_pixels = shapely.get_coordinates(hull), get_pixels

    def render_levels(self, colour: str) -> LevelRaster:
        window, pixels, is_valid = self._get_pixels(self)
        return LevelRaster(window, np.where(is_valid, compute_paint_levels(pixels, colour), np.float32(np.nan)))

    def rotate_levels(self, raster: LevelRaster, direction: Array) -> LevelRaster:
        return raster.resample_to(OrientedWindow.from_points(self._corners, direction, 0, COARSE_CELL_M))

    def find_bars(self, colour: str, min_length_m: float) -> Iterator[Bar]:
        raster = self.render_levels(colour)
        if colour == "yellow" and np.count_nonzero(raster.levels > _MIN_YELLOW_LEVEL) * COARSE_CELL_M**2 < 0.3:
            return
        for direction in find_edge_directions(apply_level_closing(raster), min_length_m):
            rotated = self.rotate_levels(raster, direction)
            for bar in find_bars(rotated, apply_level_closing(rotated), min_length_m):
                if bar.is_continuous:
                    parts = extract_polylines(shapely.LineString(bar.ends) & self.core)
                    yield from (bar._replace(ends=ends) for ends in parts if np.hypot(*(ends[1] - ends[0])) > 1)
                elif self.core.intersects(bar.outline.centroid):
                    yield bar

    def render_pixels(self) -> tuple[OrientedWindow, Array, Array]:
        rectangle = shapely.get_coordinates(shapely.oriented_envelope(self.hull))
        window = OrientedWindow.from_points(self._corners, rectangle[1] - rectangle[0], 0, COARSE_CELL_M)
        pixels, is_valid = self._imagery.render_window(window)
        return window, pixels, is_valid & window.make_mask(self._searched_area & self.hull.buffer(1, 1))


def generate_tiles(imagery: GroundImagery, pavement: shapely.Geometry) -> Iterator[GroundTile]:
    """Yield the tiles that have enough imagery near `pavement` for a bar."""
    polygons = imagery.spatial_index.geometries
    west, south, east, north = shapely.total_bounds(polygons)
    size_m = _MAX_TILE_SIZE_M
    neighbourhood = pavement.buffer(1.5, 1)
    get_pixels = lru_cache(2)(GroundTile.render_pixels)
    for x in np.arange(west, east, size_m):
        for y in np.arange(south, north, size_m):
            core = shapely.box(x, y, x + size_m, y + size_m)
            if not len(imagery.spatial_index.query(core, "intersects")):
                continue
            extent = core.buffer(_TILE_MARGIN_M, join_style="mitre")
            parts = shapely.intersection(shapely.convex_hull(polygons[imagery.spatial_index.query(extent)]), extent)
            hull = shapely.geometrycollections(parts).convex_hull & (neighbourhood & extent).convex_hull
            if hull.area > 2 * _MIN_LENGTH_M and 2 * shapely.minimum_bounding_radius(hull) > _MIN_LENGTH_M:
                yield GroundTile(imagery, core, hull, neighbourhood, get_pixels)
