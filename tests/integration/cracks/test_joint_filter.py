"""Removal of slab joints and other straight lines from detected cracks."""

import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pavescout.cracks.centrelines import trace_centrelines
from pavescout.cracks.joint_filter import separate_joints
from pavescout.cracks.metrics import LengthMetrics, compute_length_metrics
from pavescout.geometry import polyline
from pavescout.simulation.cracks import generate_crack_path
from tests.support.crack_images import IMAGE_SIZE_PX, PIXEL_M, generate_crack, project_to_pixels, render_image

STRIDE = 2
bearings = st.floats(0, 180)


def apply_joint_filter(image, *detected_lines):
    """Return the polylines, in pixels, that remain of `detected_lines` after the joint filter."""
    probabilities = np.zeros((IMAGE_SIZE_PX // STRIDE,) * 2, np.uint8)
    cells = [np.rint(((line + 0.5) / STRIDE - 0.5) * 16).astype(np.int32) for line in detected_lines]
    probabilities = cv2.polylines(probabilities, cells, False, 1, 2, shift=4).astype(np.float32)
    lines = trace_centrelines(probabilities, 0 * probabilities, 0.5, STRIDE * PIXEL_M)
    lines, _ = separate_joints(lines, probabilities > 0.5, image, STRIDE, PIXEL_M)
    return [(line.points + 0.5) * STRIDE - 0.5 for line in lines]


@settings(max_examples=12)
@given(bearings, st.integers(0, 99), st.sampled_from([0.3, 2]))
def test_joint_is_removed_and_crossing_crack_is_kept(bearing, seed, false_half_length_m):
    joint = project_to_pixels([(-2, 0), (2, 0)], bearing)
    false_detection = project_to_pixels([(-false_half_length_m, 0), (false_half_length_m, 0)], bearing)
    crossing_crack = project_to_pixels(generate_crack((0, -1.5), (0, 1.5), seed), bearing)
    metrics = compute_length_metrics(
        apply_joint_filter(render_image(joint, crossing_crack), false_detection, crossing_crack), [crossing_crack], 4
    )
    assert metrics.hi < 0.03
    assert metrics.mei < 0.01


def test_partly_detected_cracks_are_rarely_removed():
    lines = [project_to_pixels(generate_crack((-2, 0), (2, 0), seed), 7 * seed) for seed in range(20)]
    scores = [
        compute_length_metrics(apply_joint_filter(render_image(line), line[:300]), [line[:300]], 4) for line in lines
    ]
    assert sum(scores, LengthMetrics()).mei < 0.04


def test_fully_detected_straight_one_metre_crack_is_kept():
    line = project_to_pixels([(-0.5, 0), (0.5, 0)], 20)
    assert compute_length_metrics(apply_joint_filter(render_image(line), line), [line], 4).mei == 0


def test_crack_along_paint_edge_is_kept():
    line = project_to_pixels(
        generate_crack_path(np.random.default_rng(1), np.array([-2, 0]), np.array([2, 0]), 0.05), 0
    )
    image = render_image(line)
    image[:, round(line[:, 0].mean()) + 2 :] = 220
    assert compute_length_metrics(apply_joint_filter(image, line), [line], 4).mei < 0.01


def test_empty_input_and_line_at_image_border_are_handled():
    assert apply_joint_filter(render_image()) == []
    edge = polyline.resample_polyline(np.array([(0.0, 1), (IMAGE_SIZE_PX - 1, 1)]), 1)
    assert len(apply_joint_filter(render_image(), edge)) == 1
