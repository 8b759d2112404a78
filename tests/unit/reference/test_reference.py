"""GCP lists, point clouds, the terrain model and both refinement methods."""

import laspy
import numpy as np
import pytest
from pyproj import CRS, Transformer

from pavescout.errors import PavescoutError
from pavescout.geometry.camera import PosedCamera
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.projection import LocalProjection
from pavescout.geometry.warp import WarpedView, make_pixel_grid
from pavescout.reference import cloud
from pavescout.reference.gcp_list import read_gcp_list
from pavescout.reference.pose_update import interpolate_idw
from pavescout.reference.refine import find_displacement_outliers
from pavescout.reference.surface import TerrainModel
from pavescout.storage.records.images import Image, ImageStatus

PROJECTION = LocalProjection(9, 47)
CAMERA = PosedCamera(
    CameraIntrinsics.from_focal_length(1600, 1200, 1100), np.array([0, 0, 14.0]), np.diag([1.0, -1, -1])
)
PHOTOS = [Image(id=name, name=name, path=name, status=ImageStatus.WAITING) for name in ("a/1.JPG", "a/my 2.JPG")]
GCP_LIST = """WGS84 UTM 32N
500002.5 5205164.11 431.25 1000.5 600 1.JPG P1
500002.5 5205164.11 431.25 990 610.5 my 2.JPG P1
499998 5205166.11 NaN 640 440 1.JPG CHK-2
"""


def parse_gcp_text(tmp_path, text, photos=PHOTOS):
    (tmp_path / "gcp_list.txt").write_text(text)
    return read_gcp_list(tmp_path / "gcp_list.txt", PROJECTION, photos, [CAMERA.to_view(0)] * len(photos))


def sample_ground_points(count, seed=0):
    return np.random.default_rng(seed).uniform(-12, 12, (count, 2))


def add_crown_heights(ground_points):
    return np.column_stack([ground_points, -0.015 * np.abs(ground_points[:, 0]) + 0.02 * ground_points[:, 1]])


def format_gcp_list(separator):
    return GCP_LIST.replace(" ", separator).replace(f"my{separator}", "my ")


@pytest.mark.parametrize(
    "text",
    [
        GCP_LIST,
        "Zurich, runway 14\n" + GCP_LIST.replace("CHK-2", "CHK 2 0.02"),
        "\ufeff# from the surveyor\r\n\r\n" + GCP_LIST.replace("\n", " \r\n").lower(),
        GCP_LIST.replace("WGS84 UTM 32N", "EPSG:32632\ngeo_x geo_y geo_z im_x im_y image_name"),
        GCP_LIST.replace("WGS84 UTM 32N", "+proj=utm +zone=32 +datum=WGS84 +units=m +no_defs"),
        GCP_LIST.replace("1.JPG", r"C:\photos\1.JPG"),
        format_gcp_list("\t"),
        format_gcp_list(","),
        format_gcp_list(";").replace(".", ",").replace(",JPG", ".JPG").replace("NaN", ""),
    ],
)
def test_gcp_list_formats_parse_identically(tmp_path, text):
    first, second = parse_gcp_text(tmp_path, text).points
    assert (first.name.upper(), first.role, second.role) == ("P1", "control", "check")
    assert first.position == pytest.approx([2.501, 0, 431.25], abs=0.005)
    assert (first.photo_indices.tolist(), first.pixels.tolist()) == ([0, 1], [[1000.5, 600], [990, 610.5]])
    assert np.isnan(second.position[2])


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("WGS84 UTM 32N\n", "", "line 1.*not a CRS"),
        ("431.25 990", "413.25 990", "line 3.*second height"),
        ("32N", "33N", "line 2.*Check the CRS"),
        ("499998 5205166.11", "5205166.11 499998", "line 4.*easting"),
        ("640 440", "640 1440", "line 4.*outside 1.JPG"),
        ("NaN ", "", "line 4: expected x y z"),
        (".JPG", ".png", "none of these photos"),
        ("499998 5205166.11 NaN 640 440 1.JPG CHK-2", "499998 5205166 0 9 9 1.JPG P1", "P1.*two"),
    ],
)
def test_invalid_gcp_list_error_states_the_line_and_cause(tmp_path, original, replacement, message):
    with pytest.raises(PavescoutError, match=message):
        parse_gcp_text(tmp_path, GCP_LIST.replace(original, replacement))


def test_gcp_observation_with_an_ambiguous_photo_name_is_rejected(tmp_path):
    with pytest.raises(PavescoutError, match="several photos"):
        parse_gcp_text(tmp_path, GCP_LIST, [*PHOTOS, PHOTOS[0].replace_fields(name="b/1.JPG")])


def test_inlier_mask_removes_outliers_and_keeps_ground_points():
    ground_points = add_crown_heights(sample_ground_points(5000))
    isolated_points, outlier_cluster = np.array([[0, 0, 5.0], [300, 0, 0]]), ground_points[:6] * 0.001 + (3, 3, -2)
    is_inlier = cloud.compute_inlier_mask(np.vstack([ground_points, isolated_points, outlier_cluster]))
    assert is_inlier[:5000].mean() > 0.97
    assert not is_inlier[5000:].any()


def test_dense_cloud_in_feet_is_registered_to_the_sparse_cloud(tmp_path):
    crs = CRS.from_proj4("+proj=utm +zone=32 +datum=WGS84 +units=us-ft")
    ground_points = add_crown_heights(sample_ground_points(30_000))
    las_data = laspy.create(point_format=6, file_version="1.4")
    las_data.header.add_crs(crs)
    x, y = Transformer.from_crs(PROJECTION.crs, crs, always_xy=True).transform(*ground_points[:, :2].T)
    las_data.header.offsets = [x[0], y[0], 0]
    las_data.x, las_data.y, las_data.z = x, y, (ground_points[:, 2] + 48) / 0.3048
    las_data.write(tmp_path / "site.laz")
    dense, sparse = (
        cloud.read_dense_cloud(tmp_path / "site.laz", PROJECTION),
        add_crown_heights(sample_ground_points(500, seed=1)),
    )
    merged = cloud.merge_clouds(dense, sparse)
    assert np.abs(merged - add_crown_heights(merged[:, :2])).max() < 0.01
    with pytest.raises(PavescoutError, match="does not cover"):
        cloud.merge_clouds(dense + 100, sparse)
    with pytest.raises(PavescoutError, match="shape differs"):
        cloud.merge_clouds(dense * (1, 1, 3.28), sparse)


@pytest.mark.parametrize("name", ["site.ply", "site.las"])
def test_invalid_point_cloud_file_is_rejected(tmp_path, name):
    (tmp_path / name).write_text("x y z\n1 2 3\n" * 50)
    with pytest.raises(PavescoutError, match="not a LAS, LAZ or PLY"):
        cloud.read_dense_cloud(tmp_path / name, PROJECTION)


def test_ray_intersection_follows_a_crowned_pavement_and_ignores_a_roof():
    points = add_crown_heights(sample_ground_points(6000))
    points[(points[:, :2] > 3).all(axis=1), 2] += 4
    grid = make_pixel_grid(CAMERA.intrinsics, 21)
    planar_view, shifts = TerrainModel(points).intersect_rays(CAMERA, grid.reshape(-1, 2))
    view = WarpedView(planar_view, shifts.reshape(grid.shape).tolist())
    true_points = add_crown_heights(sample_ground_points(400, seed=2) * (0.75, 0.2))
    pixels = CAMERA.to_pixels(true_points)
    assert np.abs(planar_view.to_ground(pixels) - true_points[:, :2]).max() > 0.03
    assert np.abs(view.to_ground(pixels) - true_points[:, :2]).max() < 0.01
    assert view.to_pixels(view.to_ground(pixels)) == pytest.approx(pixels, abs=0.01)


def test_idw_interpolates_from_the_five_nearest_matches():
    matched_pixels = np.array([[1, 0], [0, 2], [-4, 0], [0, -4], [8, 0], [9, 9.0]])
    points = np.array([[17.0], [0], [0], [0], [34], [1000]])
    interpolated = interpolate_idw(matched_pixels, points, np.array([[0, 0], [9, 9.0]]))
    assert interpolated.ravel() == pytest.approx([(17 + 34 / 8) / (17 / 8), 1000])


def test_displacement_inconsistent_with_neighbours_is_an_outlier():
    centres = np.column_stack([np.arange(40) * 3.0, np.zeros(40)])
    displacements = centres * 0.02 + 2
    displacements[7, 0] += 1.8
    assert np.flatnonzero(find_displacement_outliers(centres, displacements)).tolist() == [7]
