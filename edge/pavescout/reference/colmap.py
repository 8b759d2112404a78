"""Wrappers for all calls to COLMAP."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pycolmap

from pavescout.arrays import Array, Points
from pavescout.geometry.camera import PosedCamera
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.reference.sift import SIFT_IMAGE_WIDTH_PX, compute_feature_scale
from pavescout.storage.records.alignment import ImageFeatures

pycolmap.logging.minloglevel = int(pycolmap.logging.ERROR)
HAS_CUDA = bool(pycolmap.has_cuda)

_PIXEL_CENTRE_OFFSET_PX = 0.5  # COLMAP's origin is the top left pixel's corner; pavescout's is its centre


@dataclass(frozen=True)
class ColmapParameters:
    min_match_count: int = 15
    max_two_view_error_px: float = 3.0
    max_reprojection_error_px: float = 2.0
    min_triangulation_angle_deg: float = 2.5


_PARAMETERS = ColmapParameters()


def verify_matches(intrinsics_list: list[CameraIntrinsics], features: list[ImageFeatures], matches: Array) -> Array:
    """Return the `matches` that are inliers of the two-view geometry estimated by RANSAC."""
    if len(matches) < _PARAMETERS.min_match_count:
        return matches[:0]
    options = pycolmap.TwoViewGeometryOptions(detect_watermark=False)
    options.ransac.max_error = _PARAMETERS.max_two_view_error_px * compute_feature_scale(intrinsics_list[0])
    options.ransac.max_num_trials, options.ransac.random_seed = 1000, 0
    # COLMAP's homography and epipolar models assume undistorted points.
    first, second = (
        intrinsics.to_rays(photo_features.points[rows].astype(float)) * intrinsics.fx
        for intrinsics, photo_features, rows in zip(intrinsics_list, features, matches.T, strict=True)
    )
    cameras = [
        _to_colmap_camera(CameraIntrinsics(intrinsics.width, intrinsics.height, intrinsics.fx, intrinsics.fx, 0, 0))
        for intrinsics in intrinsics_list
    ]
    identity_matches = np.indices(matches.shape, np.uint32)[0]
    geometry = pycolmap.estimate_two_view_geometry(cameras[0], first, cameras[1], second, identity_matches, options)
    return np.asarray(matches[geometry.inlier_matches[:, 0]])


def estimate_absolute_pose(
    intrinsics: CameraIntrinsics, pixels: Points, points: Array, max_error_px: float
) -> tuple[PosedCamera, Array] | None:
    """Solve PnP with RANSAC. Return the camera and the inlier mask, or None on failure."""
    options = pycolmap.AbsolutePoseEstimationOptions()
    options.ransac.max_error, options.ransac.random_seed = max_error_px, 0
    origin = np.median(points, axis=0)
    camera, colmap_pixels = _to_colmap_camera(intrinsics), pixels + _PIXEL_CENTRE_OFFSET_PX
    estimate = pycolmap.estimate_and_refine_absolute_pose(colmap_pixels, points - origin, camera, options)
    if estimate is None:
        return None
    pose = estimate["cam_from_world"].inverse()
    return PosedCamera(intrinsics, pose.translation + origin, pose.rotation.matrix()), estimate["inlier_mask"]


class SparseModel:
    """A COLMAP reconstruction that triangulates all matches from already adjusted cameras."""

    def __init__(
        self,
        photo_names: list[str],
        posed_cameras: dict[int, PosedCamera],
        features: list[ImageFeatures],
        matches: dict[tuple[int, int], Array],
    ) -> None:
        self._reconstruction = model = pycolmap.Reconstruction()
        intrinsics_list = list(dict.fromkeys(posed_camera.intrinsics for posed_camera in posed_cameras.values()))
        for camera_id, intrinsics in enumerate(intrinsics_list):
            model.add_camera_with_trivial_rig(_to_colmap_camera(intrinsics, camera_id))
        graph = pycolmap.CorrespondenceGraph()
        for index, posed_camera in posed_cameras.items():
            keypoints = features[index].points.astype(float) + _PIXEL_CENTRE_OFFSET_PX
            pose = pycolmap.Rigid3d(np.column_stack([posed_camera.rotation, posed_camera.position]))
            image = pycolmap.Image(photo_names[index], keypoints, intrinsics_list.index(posed_camera.intrinsics), index)
            model.add_image_with_trivial_frame(image, pose.inverse())
            graph.add_image(index, len(keypoints))
        for (first, second), rows in matches.items():
            if first in posed_cameras and second in posed_cameras:
                geometry = pycolmap.TwoViewGeometry(inlier_matches=rows.astype(np.uint32))
                graph.add_two_view_geometry(first, second, geometry)
        graph.finalize()
        feature_scale = max(map(compute_feature_scale, intrinsics_list))
        self._triangulate_points(graph, feature_scale, min(intrinsics.fx for intrinsics in intrinsics_list))

    def get_points(self) -> tuple[Array, Array]:
        """Return the point ids in ascending order, and the points' coordinates."""
        ids = sorted(self._reconstruction.point3D_ids())
        return np.array(ids), np.reshape([self._reconstruction.point3D(point_id).xyz for point_id in ids], (-1, 3))

    def remove_points(self, point_ids: Array) -> None:
        for point_id in point_ids.tolist():
            self._reconstruction.delete_point3D(point_id)

    def get_observed_points(self, photo_index: int) -> tuple[Array, Array]:
        """Return the indices of a photo's triangulated features, and their 3D coordinates."""
        image = self._reconstruction.image(photo_index)
        points = [self._reconstruction.point3D(point2d.point3D_id) for point2d in image.get_observation_points2D()]
        feature_indices = np.array(image.get_observation_point2D_idxs(), int)
        return feature_indices, np.reshape([point.xyz for point in points], (-1, 3))

    def write_files(self, output_directory: Path) -> None:
        output_directory.mkdir()
        self._reconstruction.update_point_3d_errors()
        self._reconstruction.write(output_directory)

    def _triangulate_points(
        self, graph: pycolmap.CorrespondenceGraph, feature_scale: float, focal_length_px: float
    ) -> None:
        max_error_px = _PARAMETERS.max_reprojection_error_px * feature_scale
        max_error_deg = float(np.degrees(max_error_px / focal_length_px))
        options = pycolmap.IncrementalTriangulatorOptions(
            create_max_angle_error=max_error_deg,
            continue_max_angle_error=max_error_deg,
            merge_max_reproj_error=max_error_px,
            complete_max_reproj_error=max_error_px,
            ignore_two_view_tracks=False,
            max_transitivity=5,
            random_seed=0,
        )
        observations = pycolmap.ObservationManager(self._reconstruction, graph)
        triangulator = pycolmap.IncrementalTriangulator(graph, self._reconstruction, observations)
        for image_id in sorted(self._reconstruction.reg_image_ids()):
            triangulator.triangulate_image(options, image_id)
        triangulator.complete_all_tracks(options)
        triangulator.merge_all_tracks(options)
        observations.filter_all_points3D(max_error_px, _PARAMETERS.min_triangulation_angle_deg)


def run_dense_stereo(model_directory: Path, photo_directory: Path, cloud_path: Path) -> None:
    """Run multi-view stereo on `model_directory`, and write the fused PLY to `cloud_path`. Requires CUDA."""
    with TemporaryDirectory(dir=cloud_path.parent) as workspace:
        options = pycolmap.UndistortCameraOptions(max_image_size=SIFT_IMAGE_WIDTH_PX)
        pycolmap.undistort_images(workspace, model_directory, photo_directory, undistort_options=options)
        pycolmap.patch_match_stereo(workspace)
        pycolmap.stereo_fusion(cloud_path, workspace, output_type="ply")


def _to_colmap_camera(intrinsics: CameraIntrinsics, camera_id: int = 0) -> pycolmap.Camera:
    centre = intrinsics.cx + _PIXEL_CENTRE_OFFSET_PX, intrinsics.cy + _PIXEL_CENTRE_OFFSET_PX
    return pycolmap.Camera(
        model="FULL_OPENCV",
        width=intrinsics.width,
        height=intrinsics.height,
        params=[intrinsics.fx, intrinsics.fy, *centre, *intrinsics.distortion, 0, 0, 0],
        camera_id=camera_id,
    )
