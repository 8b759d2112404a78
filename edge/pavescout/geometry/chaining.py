"""Join polylines end to end."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order
from scipy.spatial import cKDTree

from pavescout.arrays import Array, Points
from pavescout.geometry import polyline, ragged
from pavescout.geometry.components import label_connected_components
from pavescout.geometry.polyline_array import PolylineArray

MAX_CHAIN_GAP_M = 0.2
_CONTACT_DISTANCE_M = 0.07
_HEADING_BASELINE_M = 0.2
# Thinning splits an X junction into two Y junctions and a short segment. Without it, opposite branches match.
_MIN_FRAGMENT_LENGTH_M = 0.05
_MIN_CONTINUATION_COSINE = np.cos(np.radians(60))
_UNMATCHED = -1


def chain_polylines(lines: list[Points]) -> list[Points]:
    """Return the chains formed by joining `lines`, in metres, end to end across short gaps."""
    fragments = PolylineArray.from_list(lines)
    fragments = fragments.select_lines(fragments.lengths >= _MIN_FRAGMENT_LENGTH_M)
    return _concatenate_chains(fragments, _match_endpoints(fragments), shares_endpoints=False).to_list()


def merge_polylines(lines: PolylineArray, node_ids: Array) -> PolylineArray:
    """Join `lines` wherever exactly two of them meet. `node_ids` numbers the `endpoints`, equally where they meet."""
    endpoint_indices = np.arange(len(node_ids))
    # Where two endpoints share a node, each is their sum minus the other.
    partners = np.bincount(node_ids, endpoint_indices).astype(int)[node_ids] - endpoint_indices
    partners[np.bincount(node_ids)[node_ids] != 2] = _UNMATCHED
    return _concatenate_chains(lines, partners, shares_endpoints=True)


def _match_endpoints(lines: PolylineArray) -> Array:
    """Return the index of the endpoint that each endpoint is matched to, chosen greedily."""
    endpoints, baselines = lines.endpoints, np.minimum(1, _HEADING_BASELINE_M / lines.lengths)
    interior = lines.interpolate_points(np.arange(len(lines))[:, None], np.column_stack([baselines, 1 - baselines]))
    tangents = polyline.normalise_vectors(endpoints - interior.reshape(-1, 2))
    a, b = cKDTree(endpoints).query_pairs(MAX_CHAIN_GAP_M, output_type="ndarray").T
    straightness = -np.einsum("ij,ij->i", tangents[a], tangents[b])
    is_continuation = (straightness > _MIN_CONTINUATION_COSINE) & (a // 2 != b // 2)
    a, b, straightness = a[is_continuation], b[is_continuation], straightness[is_continuation]
    gap = endpoints[b] - endpoints[a]
    distance = np.hypot(*gap.T)
    mean_direction = polyline.normalise_vectors(tangents[a] - tangents[b])
    is_gap_aligned = np.sum(polyline.normalise_vectors(gap) * mean_direction, axis=1) > 0.7
    order = np.argsort(distance / MAX_CHAIN_GAP_M - 2 * straightness, kind="stable")
    order = order[((distance < _CONTACT_DISTANCE_M) | is_gap_aligned)[order]]
    partners = [_UNMATCHED] * len(endpoints)
    for first, second in zip(a[order].tolist(), b[order].tolist(), strict=True):
        if partners[first] == partners[second] == _UNMATCHED:
            partners[first], partners[second] = second, first
    return np.array(partners, int)


def _concatenate_chains(lines: PolylineArray, partners: Array, shares_endpoints: bool) -> PolylineArray:
    """Join each endpoint to its entry in `partners`. With `shares_endpoints`, the two become one vertex."""
    if not len(lines):
        return lines
    entries, is_chain_start = _order_chains(partners)
    line_indices, directions = entries >> 1, 1 - 2 * (entries & 1)
    skipped_counts = ~is_chain_start & shares_endpoints
    counts = lines.vertex_counts[line_indices] - skipped_counts
    entry_vertices = np.ravel([lines.first_indices, lines.last_indices], "F")[entries]
    # A reversed polyline counts up through its negated vertex indices.
    vertex_indices = np.abs(ragged.concatenate_ranges(entry_vertices * directions + skipped_counts, counts))
    chain_counts = np.add.reduceat(counts, np.flatnonzero(is_chain_start))
    return PolylineArray(lines.points.take(vertex_indices, axis=0), chain_counts)


def _order_chains(partners: Array) -> tuple[Array, Array]:
    """Return the endpoint at which each polyline is entered, chain after chain, and a mask of the chains' starts.

    A polyline entered at endpoint n is left at n ^ 1, so each chain is two directed paths, of which one is returned.
    """
    count = len(partners)
    entries = np.arange(count)
    successors = partners[entries ^ 1]
    successors = np.where(successors == _UNMATCHED, entries, successors)
    labels = label_connected_components(entries, successors, count)
    path_starts = np.empty(labels.max() + 1, int)
    path_starts[labels[::-1]] = entries[::-1]  # a cycle starts at its lowest endpoint
    path_starts[labels[partners == _UNMATCHED]] = entries[partners == _UNMATCHED]
    starts = path_starts[path_starts < path_starts[labels[path_starts ^ 1]]]
    # A search from an extra root node, with an edge to each start, visits each path in order.
    row_starts = np.r_[entries, count, count + len(starts)]
    graph = csr_array((np.ones(row_starts[-1]), np.r_[successors, starts], row_starts), (count + 1, count + 1))
    visited = breadth_first_order(graph, count, return_predecessors=False)[1:].astype(int)
    visited = visited[np.argsort(path_starts[labels[visited]], kind="stable")]
    return visited, visited == path_starts[labels[visited]]
