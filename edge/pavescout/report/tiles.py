"""Renders the mosaic as JPEG tiles: a coarse overview of everything, and detail around findings."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.geometry.box import Box
from pavescout.jpeg import encode_jpeg
from pavescout.report.layers import compute_representative_points
from pavescout.report.mosaic import Mosaic, Window, make_north_up_view

DETAIL_TILE_PX = 256

_OVERVIEW_TILE_PX = 1024
# These two limits keep the imagery under 40 MB for any survey size.
_MAX_OVERVIEW_PX = 40e6
_MAX_DETAIL_TILES = 1500

GridCell = tuple[int, int]


@dataclass(frozen=True)
class TileLevel:
    """The tile "column,row" has its top left corner at (column, -row) times `size_m`."""

    size_m: float
    pixel_m: float
    jpegs: dict[str, bytes]


class _TileGrid(NamedTuple):
    gsd_m: float
    size_px: int
    cells: list[GridCell]


def render_tile_levels(mosaic: Mosaic, finding_shapes: list[Array]) -> list[TileLevel]:
    """Return the overview level and, if finer, a detail level. Each array of `finding_shapes` is in priority order."""
    grids = [_plan_overview_grid(mosaic)]
    if grids[0].gsd_m > 1.2 * mosaic.min_gsd_m:
        cells = _select_detail_cells(finding_shapes, mosaic.min_gsd_m * DETAIL_TILE_PX)
        grids.append(_TileGrid(mosaic.min_gsd_m, DETAIL_TILE_PX, cells))
    return _render_grids(mosaic, grids)


def render_overview_level(mosaic: Mosaic) -> TileLevel:
    return _render_grids(mosaic, [_plan_overview_grid(mosaic)])[0]


def render_tile_jpeg(mosaic: Mosaic, cell: GridCell, gsd_m: float, size_px: int) -> bytes | None:
    """Return the tile `cell` as a JPEG, or None if it contains no imagery."""
    pixels, covered = mosaic.render_window(make_north_up_view(gsd_m), _get_tile_box(cell, size_px))
    return encode_jpeg(pixels) if covered.any() else None


def find_covering_cells(shapes: Iterable[shapely.Geometry], cell_size: float) -> list[GridCell]:
    """Return the grid cells that each shape's bounds touch, in shape order. Rows count downwards from y = 0."""
    cells: dict[GridCell, None] = {}
    for shape in shapes:
        west, south, east, north = (int(edge // cell_size) for edge in shape.bounds)
        for row in range(-north - 1, -south):
            cells |= dict.fromkeys((column, row) for column in range(west, east + 1))
    return list(cells)


def _get_tile_box(cell: GridCell, size_px: int) -> Box:
    left, top = cell[0] * size_px, cell[1] * size_px
    return Box(left, top, left + size_px, top + size_px)


def _plan_overview_grid(mosaic: Mosaic) -> _TileGrid:
    area = shapely.area(mosaic.spatial_index.geometries).sum()
    gsd_m = max(mosaic.min_gsd_m, float(np.sqrt(area / _MAX_OVERVIEW_PX)))
    cells = find_covering_cells(mosaic.spatial_index.geometries, gsd_m * _OVERVIEW_TILE_PX)
    return _TileGrid(gsd_m, _OVERVIEW_TILE_PX, cells)


def _render_grids(mosaic: Mosaic, grids: list[_TileGrid]) -> list[TileLevel]:
    """Render all `grids` in one pass over the previews."""
    levels = [TileLevel(grid.gsd_m * grid.size_px, grid.gsd_m, {}) for grid in grids]
    windows, destinations = [], []
    for grid, level in zip(grids, levels, strict=True):
        view = make_north_up_view(grid.gsd_m)
        windows += [Window(view, _get_tile_box(cell, grid.size_px)) for cell in grid.cells]
        destinations += [(level.jpegs, f"{column},{row}") for column, row in grid.cells]
    for index, pixels, covered in mosaic.render_windows(windows):
        if covered.any():
            jpegs, key = destinations[index]
            jpegs[key] = encode_jpeg(pixels)
    return levels


def _select_detail_cells(finding_shapes: list[Array], tile_size_m: float) -> list[GridCell]:
    """Select the cells around each finding's representative point, which its crop shows, then those along its shape."""
    finding_shapes = [shapes[:_MAX_DETAIL_TILES] for shapes in finding_shapes]
    ranks = np.concatenate([np.linspace(0, 1, len(shapes)) for shapes in finding_shapes])
    centres = np.concatenate(list(map(compute_representative_points, finding_shapes)))[np.argsort(ranks, kind="stable")]
    cells = find_covering_cells(shapely.buffer(centres, tile_size_m / 4, quad_segs=1), tile_size_m)
    if len(cells) < _MAX_DETAIL_TILES:
        vertices = shapely.get_coordinates(shapely.segmentize(np.concatenate(finding_shapes), tile_size_m / 4))
        cells += map(tuple, (vertices * (1, -1) // tile_size_m).astype(int).tolist())
    return list(dict.fromkeys(cells))[:_MAX_DETAIL_TILES]
