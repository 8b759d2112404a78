"""Segment sequences into runs of two classes with the Viterbi algorithm."""

import numpy as np

from pavescout.arrays import Array
from pavescout.geometry import ragged


def label_sequences(scores: Array, sequence_sizes: Array, switch_cost: float) -> Array:
    """Return the boolean labels that maximise each sequence's total score, less `switch_cost` per transition.

    `scores` holds consecutive sequences of `sequence_sizes`, none of which may be empty.
    """
    starts = ragged.compute_group_starts(sequence_sizes)
    positive_sums, negative_sums = (np.add.reduceat(np.maximum(signed, 0), starts) for signed in (scores, -scores))
    labels = np.repeat(positive_sums >= negative_sums, sequence_sizes)
    for index in np.flatnonzero(np.minimum(positive_sums, negative_sums) > switch_cost):
        sequence = slice(starts[index], starts[index] + sequence_sizes[index])
        labels[sequence] = _decode_labels(scores[sequence].tolist(), switch_cost)
    return labels


def split_runs(scores: Array, switch_cost: float) -> list[tuple[int, int, bool]]:
    """Return the runs (start, end, is_positive) of the labels that `label_sequences` gives one sequence."""
    if not len(scores):
        return [(0, 0, True)]
    sequence_sizes = np.array([len(scores)])
    labels = label_sequences(scores, sequence_sizes, switch_cost)
    starts, sizes = ragged.find_label_runs(labels, sequence_sizes)
    return list(zip(starts.tolist(), (starts + sizes).tolist(), labels[starts].tolist(), strict=True))


def _decode_labels(scores: list[float], switch_cost: float) -> list[bool]:
    # With two states, only the difference between their path scores is needed.
    margins = []
    margin = 0.0
    for score in scores:
        margin = min(max(margin, -switch_cost), switch_cost) + score
        margins.append(margin)
    labels = [margin >= 0]
    for margin in reversed(margins[:-1]):
        labels.append(margin > 0 if abs(margin) > switch_cost else labels[-1])
    return labels[::-1]
