"""Index arithmetic for ragged arrays: consecutive groups of different sizes, stored in one flat array."""

import numpy as np

from pavescout.arrays import Array


def compute_group_starts(group_sizes: Array) -> Array:
    """Return the index of each group's first element: sizes [2, 3] give [0, 2]."""
    return np.asarray(np.cumsum(group_sizes) - group_sizes)


def compute_group_ids(group_sizes: Array) -> Array:
    """Return the index of each element's group: sizes [2, 3] give [0, 0, 1, 1, 1]."""
    return np.repeat(np.arange(len(group_sizes)), group_sizes)


def compute_group_indices(group_sizes: Array) -> Array:
    """Return each element's index within its group: sizes [2, 3] give [0, 1, 0, 1, 2]."""
    return concatenate_ranges(0 * group_sizes, group_sizes)


def concatenate_ranges(starts: Array, sizes: Array) -> Array:
    """Return the concatenation of `range(start, start + size)`: starts [7, 2] and sizes [2, 1] give [7, 8, 2]."""
    return np.asarray(np.arange(sizes.sum()) + np.repeat(starts - compute_group_starts(sizes), sizes))


def compute_group_means(values: Array, group_sizes: Array) -> Array:
    """Return the mean of each group of rows of `values`. No group may be empty."""
    return np.asarray((np.add.reduceat(values, compute_group_starts(group_sizes)).T / group_sizes).T)


def find_label_runs(labels: Array, group_sizes: Array) -> tuple[Array, Array]:
    """Return the start index and size of each run of equal `labels` within a group. No group may be empty."""
    is_start = np.diff(labels, prepend=labels[:1]) != 0
    is_start[compute_group_starts(group_sizes)] = True
    starts = np.flatnonzero(is_start)
    return starts, np.diff(starts, append=len(labels))
