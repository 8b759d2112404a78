"""Connected components of an undirected graph."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pavescout.arrays import Array


def label_connected_components(source_indices: Array, target_indices: Array, node_count: int) -> Array:
    """Return each node's component label, given edges from `source_indices` to `target_indices`."""
    weights = np.ones(len(source_indices), bool)
    adjacency = coo_array((weights, (source_indices, target_indices)), (node_count, node_count))
    return np.asarray(connected_components(adjacency, directed=False)[1])
