"""Centreline tracing, linking, orientation and length metrics."""

from itertools import product

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from pavescout.cracks.axis import estimate_axis_field, make_constant_axis_field
from pavescout.cracks.centrelines import trace_centrelines
from pavescout.cracks.confidence_filter import filter_by_confidence
from pavescout.cracks.linking import link_centrelines
from pavescout.cracks.metrics import compute_length_metrics
from pavescout.cracks.orientation import split_by_orientation
from pavescout.geometry import polyline
from pavescout.geometry.viterbi import split_runs
from pavescout.simulation.scene import make_bearing_rotation
from pavescout.storage.records.findings import Centreline

CELL_M = 0.01
bearings = st.floats(0, 180)


def rasterise_lines(lines, width=3):
    """Rasterise `lines`, in metres from the origin, on a 6 m map whose row index increases northwards."""
    mask = np.zeros((600, 600), np.uint8)
    points = [np.rint((np.array(line) / CELL_M + 300) * 16).astype(np.int32) for line in lines]
    cv2.polylines(mask, points, False, 1, width, shift=4)
    return mask.astype(np.float32)


def measure_cracks(open_map, sealed_map=None, bearing=0):
    """Return the sorted `(kind, orientation, length_m)` of the cracks in the probability maps."""
    sealed_map = 0 * open_map if sealed_map is None else sealed_map
    traced = trace_centrelines(open_map * (1 - sealed_map), sealed_map, 0.5, CELL_M)
    centrelines = [Centreline(line.kind, (line.points - 300.0) * CELL_M) for line in traced]
    cracks = [
        crack
        for line in link_centrelines(centrelines)
        for crack in split_by_orientation(line, make_constant_axis_field(bearing))
    ]
    return sorted((crack.kind, crack.orientation, crack.length_m) for crack in cracks)


def approx_length(length):
    return pytest.approx(length, rel=0.02)


@given(bearings, st.sampled_from([2, 3, 9]))
def test_length_has_no_rasterisation_bias_at_any_bearing(bearing, width):
    line = np.array([[-2, 0], [2, 0]]) @ make_bearing_rotation(bearing)
    assert measure_cracks(rasterise_lines([line], width), bearing=bearing) == [
        ("open", "longitudinal", approx_length(4))
    ]


def test_ring_length_equals_circumference():
    angles = np.linspace(0, 2 * np.pi, 200)
    ring = 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    assert sum(length for *_, length in measure_cracks(rasterise_lines([ring]))) == approx_length(4 * np.pi)


@given(bearings, st.floats(-0.8, 0.8))
def test_crossing_cracks_are_not_split_and_keep_their_orientations(bearing, skew):
    lines = np.array([[[-2.5, 0], [2.5, 0]], [[-skew, -1.5], [skew, 1.5]]]) @ make_bearing_rotation(bearing)
    assert measure_cracks(rasterise_lines(lines), bearing=bearing) == [
        ("open", "longitudinal", approx_length(5)),
        ("open", "transverse", approx_length(np.hypot(2 * skew, 3))),
    ]


def test_open_crack_is_linked_across_sealant():
    cracks = measure_cracks(rasterise_lines([[(0, -2), (0, 2)]]), rasterise_lines([[(-2, 0), (2, 0)]], width=9))
    assert cracks == [("open", "longitudinal", approx_length(4)), ("sealed", "transverse", approx_length(4))]


def test_partly_sealed_crack_is_split_by_kind():
    cracks = measure_cracks(rasterise_lines([[(0, -2), (0, 2)]]), rasterise_lines([[(0, -2), (0, 0)]], width=5))
    assert [(kind, round(length)) for kind, _, length in cracks] == [("open", 2), ("sealed", 2)]


def test_corner_splits_crack_but_short_offset_does_not():
    corner = measure_cracks(rasterise_lines([[(0, -2), (0, 1), (2, 1)]]))
    assert [(orientation, round(length)) for _, orientation, length in corner] == [
        ("longitudinal", 3),
        ("transverse", 2),
    ]
    assert len(measure_cracks(rasterise_lines([[(0, -2), (0, 0), (0.25, 0), (0.25, 2)]]))) == 1


def test_spurs_specks_and_pinholes_add_no_length():
    spurs = [[(0, y), (0.09, y)] for y in np.arange(-1.5, 1.6, 0.3)]
    specks = [[(1, y), (1.1, y)] for y in np.arange(-2, 2, 0.5)]
    mask = rasterise_lines([[(0, -2), (0, 2)]], width=7) + rasterise_lines(spurs + specks) > 0
    mask[215:218, 299:302] = False
    assert measure_cracks(mask.astype(np.float32)) == [("open", "longitudinal", approx_length(4))]


def test_short_crack_joining_two_parallel_cracks_is_kept():
    lines = [[(0, -2), (0, 2)], [(0.17, -2), (0.17, 2)], [(0, 0), (0.17, 0)]]
    assert [orientation for _, orientation, _ in measure_cracks(rasterise_lines(lines))] == [
        *["longitudinal"] * 2,
        "transverse",
    ]


def test_a_short_gap_is_bridged_but_parallel_cracks_are_not_joined():
    assert len(measure_cracks(rasterise_lines([[(0, -2), (0, 0)], [(0, 0.12), (0, 2)]]))) == 1
    assert len(measure_cracks(rasterise_lines([[(0, -2), (0, 2)], [(0.12, -2), (0.12, 2)]]))) == 2


def test_low_confidence_line_is_kept_only_near_high_confidence_line():
    high_confidence, low_confidence = (
        rasterise_lines([[(-2, 0), (2, 0)]]),
        0.6 * rasterise_lines([[(0, 0.2), (0, 1.2)], [(-1, 2), (0, 2)]]),
    )
    maps = np.maximum(high_confidence, low_confidence), 0 * high_confidence
    lines = filter_by_confidence(trace_centrelines(*maps, 0.5, CELL_M), *maps, 0.5, CELL_M)
    assert sum(polyline.compute_length(line.points) for line in lines) * CELL_M == approx_length(5)


def test_an_empty_mask_has_no_cracks():
    assert measure_cracks(np.zeros((600, 600), np.float32)) == []


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=8), st.floats(0.01, 2))
def test_split_runs_finds_optimal_labelling(values, cost):
    evidence = np.array(values)

    def score_labelling(labels):
        return evidence @ labels - cost * np.count_nonzero(np.diff(labels))

    runs = split_runs(evidence, cost)
    labels = np.concatenate([[positive] * (end - start) for start, end, positive in runs])
    assert score_labelling(labels) == pytest.approx(max(map(score_labelling, product([0, 1], repeat=len(values)))))


@given(bearings, st.sampled_from([(20, 15), (800, 15), (30, 4)]))
def test_axis_field_of_rectangle_is_accurate_at_its_ends(bearing, size):
    half_size = np.array(size) / 2
    corners = half_size * [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    shape = shapely.Polygon(corners @ make_bearing_rotation(bearing))
    points = np.vstack([corners, half_size * [(1, 0), (0, 0)]]) @ make_bearing_rotation(bearing)
    directions = estimate_axis_field(shape, [(shape.boundary, 1)])(points)
    assert np.abs(np.angle(directions / make_constant_axis_field(bearing)(points))).max() < 0.02


def test_axis_field_follows_curved_road():
    angles = np.linspace(0, np.pi, 60)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    road = shapely.LineString(40 * ring).buffer(4, cap_style="flat")
    axis = estimate_axis_field(road, [(road.boundary, 1)])
    assert [crack.orientation for crack in split_by_orientation(Centreline("open", 41 * ring), axis)] == [
        "longitudinal"
    ]
    for radial_direction in ring[::10]:
        (crack,) = split_by_orientation(Centreline("open", np.outer([37, 43], radial_direction)), axis)
        assert crack.orientation == "transverse"


def test_length_metrics_count_false_and_missed_length():
    true_lines = [np.array([[0, 0], [10.0, 0]])]
    predictions = [np.array([[0, 0.03], [8.0, 0.03]]), np.array([[0, 1], [2.0, 1]])]
    metrics = compute_length_metrics(predictions, true_lines, 0.05)
    assert (metrics.hi, metrics.mei, metrics.f1) == pytest.approx((0.2, 0.2, 0.8), abs=0.006)
    assert compute_length_metrics([], true_lines, 0.05).mei == 1


def test_slice_polyline_keeps_interior_vertices():
    line = np.array([[0, 0], [2.0, 0], [2, 2]])
    assert polyline.slice_polyline(line, 1, 3).tolist() == [[1, 0], [2, 0], [2, 1]]
