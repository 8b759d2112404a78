"""Flat arrays of polylines, checked against Shapely and against one polyline at a time."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely.ops import substring

from pavescout.geometry.chaining import merge_polylines
from pavescout.geometry.polyline_array import PolylineArray
from pavescout.geometry.viterbi import label_sequences

generators = st.integers(0, 10**6).map(np.random.default_rng)


def generate_lines(rng):
    return [rng.normal(size=(rng.integers(2, 9), 2)).cumsum(axis=0) for _ in range(rng.integers(5))]


@given(generators)
def test_split_by_labels_equals_shapely_substrings(rng):
    array = PolylineArray.from_list(generate_lines(rng))
    counts = array.count_samples(0.7)
    labels = rng.integers(2, size=counts.sum())
    runs = array.split_by_labels(labels, counts)
    assert np.repeat(runs.labels, runs.sample_counts).tolist() == labels.tolist()
    parts = runs.lines.to_geometries()
    for index, line in enumerate(array.to_geometries()):
        cuts = np.r_[0, runs.sample_counts[runs.line_indices == index].cumsum()] / counts[index]
        expected = [substring(line, *cuts[n : n + 2], normalized=True) for n in range(len(cuts) - 1)]
        assert shapely.equals_exact(parts[runs.line_indices == index], expected, 1e-9).all()


def test_split_by_labels_keeps_zero_length_line():
    array = PolylineArray.from_list([np.ones((2, 2)), np.eye(2), np.zeros((2, 2))])
    runs = array.split_by_labels(np.zeros(3, int), np.ones(3, int))
    assert runs.lines.points.tolist() == array.points.tolist()


@given(generators, st.floats(0.5, 4))
def test_smoothing_keeps_endpoints_and_is_independent_of_other_lines(rng, sigma):
    array = PolylineArray.from_list(lines := generate_lines(rng))
    smoothed = array.smooth_lines(sigma)
    assert smoothed.endpoints == pytest.approx(array.endpoints)
    for line, smoothed_line in zip(lines, smoothed.to_list(), strict=True):
        assert smoothed_line == pytest.approx(PolylineArray.from_list([line]).smooth_lines(sigma).points)


@given(generators)
def test_merge_polylines_equals_shapely_line_merge(rng):
    nodes = rng.normal(size=(12, 2))
    node_ids = np.ravel([rng.choice(12, 2, replace=False) for _ in range(rng.integers(1, 14))])
    lines = PolylineArray.from_list(
        [np.array([nodes[a], rng.normal(size=2), nodes[b]]) for a, b in node_ids.reshape(-1, 2)]
    )
    expected = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(lines.to_geometries())))
    merged = merge_polylines(lines, node_ids)
    assert sorted(merged.lengths) == pytest.approx(sorted(shapely.length(expected)))
    assert sorted(merged.vertex_counts) == sorted(shapely.get_num_coordinates(expected))


@given(generators)
def test_sequences_are_labelled_independently(rng):
    sequences = [rng.normal(size=size) for size in rng.integers(1, 12, 5)]
    expected = [label_sequences(scores, np.array([len(scores)]), 1) for scores in sequences]
    labels = label_sequences(np.concatenate(sequences), np.array(list(map(len, sequences))), 1)
    assert labels.tolist() == np.concatenate(expected).tolist()
