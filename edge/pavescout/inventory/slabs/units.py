"""Cuts a section into slabs along its grid, and groups them into sample units."""

from dataclasses import dataclass

import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.geometry.polygons import extract_polygons, union_polygons
from pavescout.inventory.slabs.grid import Slab, SlabGrid

type UnitLayout = tuple[shapely.Geometry, tuple[Slab, ...]]
"""The outline and the slabs of a sample unit."""


@dataclass(frozen=True)
class _SlabUnitParameters:
    nominal_slab_count: int = 20
    min_slab_count: int = 12  # the standards allow 20 ± 8
    max_slab_count: int = 28
    band_slab_count: float = 4.5  # the nominal width of a unit
    min_slab_fraction: float = 0.25  # of its cell. A smaller part is a sliver between the outline and a joint.


_PARAMETERS = _SlabUnitParameters()


def divide_into_slab_units(shape: shapely.Geometry, grid: SlabGrid, section_name: str) -> list[UnitLayout]:
    """Return the units, in order along `shape`. The result is empty if no slab fits."""
    cells = _build_cells(shape, grid)
    shapely.prepare(shape)
    parts, is_cut = cells.copy(), ~shapely.contains(shape, cells)
    parts[is_cut] = [extract_polygons(part) for part in shapely.intersection(cells[is_cut], shape)]
    is_slab = shapely.area(parts) >= _PARAMETERS.min_slab_fraction * shapely.area(cells)
    if not is_slab.any():
        return []
    rows, columns = np.nonzero(shapely.area(parts) > 0)
    parts, is_slab = parts[rows, columns], is_slab[rows, columns]
    rows, columns = rows - rows[is_slab].min(), columns - columns[is_slab].min()
    labels = np.empty(len(parts), int)
    labels[is_slab] = _merge_small_groups(_group_slabs(rows[is_slab], columns[is_slab]), parts[is_slab])
    labels[~is_slab] = labels[is_slab][shapely.STRtree(parts[is_slab]).nearest(shapely.centroid(parts[~is_slab]))]
    return [
        (
            union_polygons(parts[labels == label]),
            tuple(
                Slab(f"{section_name}-R{rows[index] + 1}C{columns[index] + 1}", parts[index])
                for index in np.flatnonzero((labels == label) & is_slab)
            ),
        )
        for label in np.unique(labels)
    ]


def _build_cells(shape: shapely.Geometry, grid: SlabGrid) -> Array:
    """Return the quadrilaterals that cover `shape`, as a 2D array whose first index runs along its longer side."""
    outline = grid.to_grid(shapely.get_coordinates(shape.segmentize(5)))
    nodes = np.stack(np.meshgrid(*(grid.compute_offsets(axis, outline) for axis in range(2)), indexing="ij"), axis=-1)
    nodes = grid.to_ground(nodes.reshape(-1, 2)).reshape(nodes.shape)
    cells = shapely.polygons(np.stack([nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]], axis=2))
    return np.asarray(cells.T if np.ptp(outline, axis=0).argmax() else cells)


def _group_slabs(rows: Array, columns: Array) -> Array:
    """Label each slab with its unit: split the columns into bands, then each band into runs of whole rows."""
    column_count = columns.max() + 1
    band_count = (
        1 if len(rows) <= _PARAMETERS.max_slab_count else max(1, round(column_count / _PARAMETERS.band_slab_count))
    )
    bands, labels = columns * band_count // column_count, np.zeros(len(rows), int)
    for band in np.unique(bands):
        band_rows = rows[bands == band]
        row_sizes = np.bincount(band_rows)
        unit_count = max(
            round(len(band_rows) / _PARAMETERS.nominal_slab_count), -(-len(band_rows) // _PARAMETERS.max_slab_count)
        )
        row_labels = (np.cumsum(row_sizes) - row_sizes / 2) * unit_count // len(band_rows)
        labels[bands == band] = labels.max() + 1 + row_labels[band_rows]
    return labels


def _merge_small_groups(labels: Array, slabs: Array) -> Array:
    """Merge each undersized group into its smallest neighbour, if the result is not oversized."""
    tree = shapely.STRtree(slabs)
    for label in np.unique(labels):
        sizes = np.bincount(labels, minlength=label + 1)
        if 0 < sizes[label] < _PARAMETERS.min_slab_count:
            neighbours = np.setdiff1d(labels[tree.query(slabs[labels == label], "dwithin", 0.01)[1]], label)
            if len(neighbours) and sizes[label] + sizes[neighbours].min() <= _PARAMETERS.max_slab_count:
                labels[labels == label] = neighbours[sizes[neighbours].argmin()]
    return labels
