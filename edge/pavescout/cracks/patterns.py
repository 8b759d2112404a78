"""Detects alligator and block cracking from the cells of pavement that cracks enclose."""

from dataclasses import dataclass

import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.geometry.components import label_connected_components
from pavescout.geometry.polygons import (
    EMPTY_POLYGON,
    extract_polygons,
    split_into_pieces,
    subtract_polygons,
    union_polygons,
)
from pavescout.geometry.polyline_array import PolylineArray
from pavescout.geometry.sampling import PolylineSamples
from pavescout.storage.records.findings import CrackPattern


@dataclass(frozen=True)
class _PatternParameters:
    max_alligator_cell_m: float = 0.6  # as in the standards
    typical_alligator_cell_m2: float = 0.25
    max_block_side_m: float = 3.3  # the standards give 0.3 to 3 m
    min_alligator_cells: int = 3
    min_block_count: int = 4
    min_alligator_density_per_m: float = 3.0  # metres of crack per square metre
    alligator_buffer_m: float = 0.04  # tracing leaves gaps of up to twice the buffer in a cell's boundary
    block_buffer_m: float = 0.12
    simplify_tolerance_m: float = 0.02


_PARAMETERS = _PatternParameters()
_MAX_PIECE_VERTEX_COUNT = 3000


def find_patterns(lines: PolylineArray) -> list[tuple[CrackPattern, shapely.Geometry]]:
    """Return the disjoint alligator and block areas that the crack `lines`, in metres, form."""
    patterns: list[tuple[CrackPattern, shapely.Geometry]] = []
    shapes = shapely.simplify(lines.to_geometries(), _PARAMETERS.simplify_tolerance_m, preserve_topology=False)
    narrow_m, wide_m = _PARAMETERS.alligator_buffer_m, _PARAMETERS.block_buffer_m
    for crack_lines in _cluster_shapes(shapes, 2 * wide_m, min_count=4):
        narrow_buffer = shapely.union_all(shapely.buffer(crack_lines, narrow_m, quad_segs=1))
        wide_buffer = _buffer_and_simplify(narrow_buffer, wide_m - narrow_m)
        cells = _extract_enclosed_cells(narrow_buffer, narrow_m)
        alligator = _find_alligator_areas(crack_lines, cells, wide_buffer)
        patterns += [("alligator", area) for area in alligator]
        patterns += [("block", area) for area in _find_block_areas(cells, wide_buffer, union_polygons(alligator))]
    return _remove_overlaps(patterns)


def _find_alligator_areas(crack_lines: Array, cells: Array, wide_buffer: shapely.Geometry) -> list[shapely.Geometry]:
    if np.count_nonzero(shapely.area(cells) < _PARAMETERS.typical_alligator_cell_m2) < _PARAMETERS.min_alligator_cells:
        return []
    # Closing fills the cells of alligator size; opening then removes the single cracks that lead away.
    radius_m, dense_region = _PARAMETERS.max_alligator_cell_m / 2, wide_buffer
    for distance_m in (radius_m - _PARAMETERS.block_buffer_m, _PARAMETERS.alligator_buffer_m - radius_m - 0.12, 0.12):
        dense_region = _buffer_and_simplify(dense_region, distance_m)
    cell_tree, crack_tree = shapely.STRtree(shapely.point_on_surface(cells)), shapely.STRtree(crack_lines)
    areas = []
    for area in shapely.get_parts(dense_region) if dense_region else ():
        areas_m2 = shapely.area(cells[cell_tree.query(area, "contains")])
        has_enough_cells = len(areas_m2) >= _PARAMETERS.min_alligator_cells
        if has_enough_cells and np.median(areas_m2) < _PARAMETERS.typical_alligator_cell_m2:
            nearby_lines = PolylineArray.from_geometries(crack_lines[crack_tree.query(area)]).to_list()
            samples = PolylineSamples.from_polylines(nearby_lines, _PARAMETERS.alligator_buffer_m)
            length_m = samples.lengths[shapely.contains_xy(area, samples.midpoints)].sum()
            if length_m > _PARAMETERS.min_alligator_density_per_m * area.area:
                areas.append(_fill_small_holes(area, 1.0))
    return areas


def _find_block_areas(
    narrow_cells: Array, wide_buffer: shapely.Geometry, alligator_area: shapely.Geometry
) -> list[shapely.Geometry]:
    def select_blocks(cells: Array) -> Array:
        cells = cells[~shapely.intersects(alligator_area, shapely.point_on_surface(cells))]
        return np.array([cell for cell in cells if _compute_max_side_length(cell) < max_side_m], object)

    shapely.prepare(alligator_area)
    narrow_m, wide_m = _PARAMETERS.alligator_buffer_m, _PARAMETERS.block_buffer_m
    max_side_m = _PARAMETERS.max_block_side_m
    blocks = select_blocks(_extract_enclosed_cells(wide_buffer, wide_m))
    groups = _cluster_shapes(blocks, wide_m, _PARAMETERS.min_block_count)
    # The wide buffer also fills the small cells between blocks and their sharp corners; the narrow one restores them.
    cell_tree = shapely.STRtree(select_blocks(narrow_cells) if groups else [])
    areas = []
    for group in groups:
        adjacent_cells = cell_tree.geometries[np.unique(cell_tree.query(group, "dwithin", wide_m)[1])]
        area = shapely.union_all(shapely.buffer([*group, *adjacent_cells], narrow_m, quad_segs=1))
        areas.append(_fill_small_holes(area, 1.0))
    return areas


def _remove_overlaps(
    patterns: list[tuple[CrackPattern, shapely.Geometry]],
) -> list[tuple[CrackPattern, shapely.Geometry]]:
    """Make the areas disjoint. Alligator cracking inside a block area counts only as alligator."""
    patterns = sorted(patterns, key=lambda pair: pair[0] != "alligator")
    tree = shapely.STRtree([area for _, area in patterns])
    remainders = [
        (pattern, subtract_polygons(area, union_polygons([patterns[i][1] for i in tree.query(area) if i < index])))
        for index, (pattern, area) in enumerate(patterns)
    ]
    return [(pattern, area) for pattern, area in remainders if area]


def _cluster_shapes(shapes: Array, max_gap_m: float, min_count: int) -> list[Array]:
    if len(shapes) < min_count:
        return []
    first, second = shapely.STRtree(shapes).query(shapes, "dwithin", max_gap_m)
    labels = label_connected_components(first, second, len(shapes))
    indices = np.flatnonzero(np.bincount(labels)[labels] >= min_count)
    indices = indices[np.argsort(labels[indices], kind="stable")]
    return np.split(shapes[indices], np.flatnonzero(np.diff(labels[indices])) + 1) if len(indices) else []


def _extract_enclosed_cells(buffered_cracks: shapely.Geometry, half_width: float) -> Array:
    """Return the holes of `buffered_cracks`, expanded by `half_width` to reach the crack centrelines."""
    rings, part_indices = shapely.get_rings(shapely.get_parts(buffered_cracks), return_index=True)
    cells = shapely.polygons(rings[1:][np.diff(part_indices) == 0])  # each part's first ring is its exterior
    return np.asarray(shapely.buffer(cells, half_width, join_style="mitre", mitre_limit=1.5))


def _buffer_and_simplify(shape: shapely.Geometry, distance: float) -> shapely.Geometry:
    """Buffer `shape` in pieces, since GEOS takes quadratic time on a large network of cracks."""
    # Erosion moves the cut edges too, so the pieces must overlap by more than that.
    pieces = split_into_pieces(shape, max(-distance, 0) + _PARAMETERS.simplify_tolerance_m, _MAX_PIECE_VERTEX_COUNT)
    buffers = shapely.simplify(shapely.buffer(pieces, distance, quad_segs=3), _PARAMETERS.simplify_tolerance_m / 2)
    return shapely.union_all(buffers) if len(buffers) > 1 else buffers[0]


def _compute_max_side_length(cell: shapely.Geometry) -> float:
    corners = shapely.get_coordinates(shapely.oriented_envelope(cell))
    return float(np.hypot(*np.diff(corners, axis=0).T).max())


def _fill_small_holes(area: shapely.Geometry, min_hole_m2: float) -> shapely.Geometry:
    parts = [
        shapely.Polygon(part.exterior, [ring for ring in part.interiors if shapely.Polygon(ring).area > min_hole_m2])
        for part in shapely.get_parts(extract_polygons(area))
    ]
    return union_polygons(parts) if parts else EMPTY_POLYGON
