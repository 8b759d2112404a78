"""Camera models, projections, boxes, polygons and skeletons."""

from collections import Counter

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from pavescout.geometry.box import Box
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.polygons import polygonise_mask
from pavescout.geometry.pose import Pose, make_rotation, to_quaternion
from pavescout.geometry.projection import WGS84, LocalProjection
from pavescout.geometry.skeleton import trace_skeleton
from pavescout.geometry.views import PhotoView, build_remap_grid

BARREL_INTRINSICS = CameraIntrinsics(1600, 1300, 1973.1, 1955.7, 780.5, 638.1, (-0.42, 0.37, 0.004, 0.004, -0.26))
PINHOLE_INTRINSICS = CameraIntrinsics.from_focal_length(2001, 1001, 1000)
TILTS_DEG = st.floats(-20, 20)
LONGITUDES, LATITUDES = st.floats(-180, 180), st.floats(-80, 80)


def make_pose(yaw, pitch=-90, roll=0, longitude=8.0, latitude=47.0):
    return Pose(longitude, latitude, 10, to_quaternion(make_rotation(yaw, pitch, roll)), 1, "test")


def test_distortion_agrees_with_opencv():
    rays = np.random.default_rng(0).uniform(-0.4, 0.4, (50, 2))
    matrix = np.array(
        [[BARREL_INTRINSICS.fx, 0, BARREL_INTRINSICS.cx], [0, BARREL_INTRINSICS.fy, BARREL_INTRINSICS.cy], [0, 0, 1]]
    )
    points = np.column_stack([rays, np.ones(50)])
    expected, _ = cv2.projectPoints(points, (0, 0, 0), (0, 0, 0), matrix, BARREL_INTRINSICS.distortion)
    assert BARREL_INTRINSICS.to_pixels(rays) == pytest.approx(expected[:, 0], abs=1e-6)


def test_rays_outside_the_field_of_view_project_outside_a_distorted_image():
    x, _ = BARREL_INTRINSICS.to_pixels(np.column_stack([np.linspace(0.6, 5, 100), np.zeros(100)])).T
    assert x.min() > BARREL_INTRINSICS.width


@pytest.mark.parametrize(
    ("yaw", "expected_top", "expected_right"), [(0, (0, 5), (10, 0)), (90, (5, 0), (0, -10)), (180, (0, -5), (-10, 0))]
)
def test_nadir_image_top_points_along_the_heading(yaw, expected_top, expected_right):
    view = PhotoView.from_pose(PINHOLE_INTRINSICS, make_pose(yaw), LocalProjection(8, 47))
    ground_points = view.to_ground(np.array([[1000, 0], [2000, 500]]))
    assert ground_points == pytest.approx(np.array([expected_top, expected_right]), abs=1e-6)
    assert view.gsd_m == pytest.approx(0.01)


def test_pitch_above_nadir_moves_the_view_centre_forward():
    view = PhotoView.from_pose(PINHOLE_INTRINSICS, make_pose(90, pitch=-60), LocalProjection(8, 47))
    assert view.centre == pytest.approx([10 * np.tan(np.radians(30)), 0], abs=1e-6)


@given(st.floats(0, 360), TILTS_DEG, TILTS_DEG, st.floats(-0.1, 0.1))
def test_pixel_to_ground_projection_round_trips(yaw, pitch, roll, slope):
    pose = make_pose(yaw, pitch - 90, roll, longitude=8.3)
    view = PhotoView.from_pose(BARREL_INTRINSICS, pose, projection := LocalProjection(8, 47), (slope, 0))
    corners = view.box.corners
    assert view.to_pixels(view.to_ground(corners)) == pytest.approx(corners, abs=0.01)
    assert (view.to_pose(projection, pose).rotation.inv() * pose.rotation).magnitude() < 1e-9


@given(LONGITUDES, LATITUDES, st.floats(0, 360))
def test_local_projection_preserves_lengths_at_any_origin(longitude, latitude, bearing):
    end_point = WGS84.fwd(longitude, latitude, bearing, 3000)[:2]
    offset_m = LocalProjection(longitude, latitude).to_metres(np.array([end_point]))[0]
    assert np.hypot(*offset_m) == pytest.approx(3000, abs=0.002)


def test_heading_is_preserved_far_from_the_projection_origin():
    projection = LocalProjection(8, 60)
    view = PhotoView.from_pose(PINHOLE_INTRINSICS, make_pose(0, longitude=10, latitude=60), projection)
    end_points = projection.to_degrees(view.to_ground(np.array([[1000, 1000], [1000, 0]])))
    assert WGS84.inv(*end_points[0], *end_points[1])[0] == pytest.approx(0, abs=0.01)


@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(64, 1200))
def test_grid_split_covers_each_pixel_once(width, height, max_size_px):
    cover_counts = np.zeros((height, width), np.uint8)
    for cell in Box(0, 0, width, height).split_into_grid(max_size_px, multiple_px=16):
        assert cell.left % 16 == cell.top % 16 == 0
        cover_counts[cell.slices] += 1
    assert (cover_counts == 1).all()


def test_remap_grid_matches_the_exact_mapping():
    view = PhotoView.from_pose(BARREL_INTRINSICS, make_pose(30, -80), LocalProjection(8, 47))
    grid = build_remap_grid(Box(100, 200, 450, 433), view.to_ground)
    expected = view.to_ground(np.array([[100.0, 200], [449, 432]]))
    assert grid[[0, -1], [0, -1]] == pytest.approx(expected, abs=2e-4)


def test_polygonised_mask_keeps_holes_and_nested_polygons():
    mask = np.zeros((100, 100), bool)
    mask[10:90, 10:90], mask[30:70, 30:70], mask[45:55, 45:55] = True, False, True
    assert polygonise_mask(mask).area == pytest.approx(mask.sum(), rel=0.02)
    assert polygonise_mask(np.zeros((5, 5), bool)).is_empty


@given(st.integers(0, 10**6), st.floats(0.5, 3))
def test_skeleton_branches_end_at_junctions_and_cover_each_edge_once(seed, blur_sigma_px):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(40, 40)), (0, 0), blur_sigma_px)
    mask = (np.abs(noise) < 0.3 * noise.std()).astype(np.uint8)
    cv2.circle(mask := np.pad(mask, 20), (9, 9), 6, 1)  # a ring has no junction to start from
    branches = trace_skeleton(mask).to_geometries()
    steps = np.vstack([np.diff(shapely.get_coordinates(line), axis=0) for line in branches])
    assert (np.abs(steps).max(axis=1) == 1).all()
    assert shapely.union_all(branches).length == pytest.approx(shapely.length(branches).sum())
    endpoint_counts = Counter(line.coords[index] for line in branches for index in (0, -1))
    assert all(line.is_closed or endpoint_counts[line.coords[index]] != 2 for line in branches for index in (0, -1))
    assert any(line.is_closed and line.bounds == (3, 3, 15, 15) for line in branches)
