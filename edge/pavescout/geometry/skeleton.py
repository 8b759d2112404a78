"""Thin a binary mask to a graph of polylines."""

import cv2
import numpy as np

from pavescout.arrays import Array
from pavescout.geometry.chaining import merge_polylines
from pavescout.geometry.polyline_array import PolylineArray

# Clockwise from north, as (row, column).
_NEIGHBOUR_OFFSETS = np.array([(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)])


def _build_thinning_tables() -> tuple[Array, Array]:
    """Return lookup tables for the two Guo-Hall sub-iterations, indexed by the 8-neighbour bit pattern."""
    n, ne, e, se, s, sw, w, nw = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)
    crossing_number = np.sum([~n & (ne | e), ~e & (se | s), ~s & (sw | w), ~w & (nw | n)], axis=0)
    neighbour_pairs = [[nw | n, ne | e, se | s, sw | w], [n | ne, e | se, s | sw, w | nw]]
    neighbour_count = np.sum(neighbour_pairs, axis=1).min(axis=0)
    is_removable = (crossing_number == 1) & (neighbour_count >= 2) & (neighbour_count <= 3)
    return is_removable & ~((s | sw | ~nw) & w), is_removable & ~((n | ne | ~se) & e)


_THINNING_TABLES = _build_thinning_tables()


def trace_skeleton(mask: Array) -> PolylineArray:
    """Return one polyline per skeleton branch, between junctions or endpoints, of a uint8 `mask` of 0 and 1.

    Cracks cover a small part of an image, so only foreground pixels are visited.
    """
    stride = mask.shape[1] + 2
    flat_mask = cv2.copyMakeBorder(mask, 1, 1, 1, 1, cv2.BORDER_CONSTANT).ravel()
    offsets = _NEIGHBOUR_OFFSETS @ (stride, 1)
    pixels = _thin_mask(flat_mask, offsets)
    east, south_east, south, south_west, west = (flat_mask.view(bool).take(pixels + step) for step in offsets[2:7])
    # A diagonal edge next to an orthogonal one would close a triangle and create a false junction.
    has_edges = east, south_east & ~(east | south), south, south_west & ~(south | west)
    sources = [np.flatnonzero(has_edge) for has_edge in has_edges]
    targets = [np.searchsorted(pixels, pixels[nodes] + step) for nodes, step in zip(sources, offsets[2:6], strict=True)]
    node_ids = np.ravel([np.concatenate(sources), np.concatenate(targets)], "F")
    rows, columns = np.divmod(pixels, stride)
    points = np.column_stack([columns - 1.0, rows - 1.0]).take(node_ids, axis=0)
    return merge_polylines(PolylineArray(points, np.full(len(node_ids) // 2, 2)), node_ids)


def _thin_mask(flat_mask: Array, offsets: Array) -> Array:
    """Thin `flat_mask` in place, and return the indices of the remaining pixels. `offsets` lead to the neighbours."""
    # Each pixel is addressed by its north-west neighbour, so that every neighbour is a slice of `flat_mask`.
    centre = -offsets.min()
    corners = np.flatnonzero(flat_mask.view(bool)) - centre
    previous_count = 0
    while previous_count != len(corners):
        previous_count = len(corners)
        for table in _THINNING_TABLES:
            pattern = np.zeros(len(corners), np.uint8)
            for offset in offsets[::-1]:
                pattern += pattern + flat_mask[centre + offset :].take(corners)
            is_removed = table.take(pattern)
            flat_mask[centre + corners[is_removed]] = 0
            corners = corners[~is_removed]
    return np.asarray(corners + centre)
