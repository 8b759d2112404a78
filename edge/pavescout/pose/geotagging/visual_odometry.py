"""Estimation of height and attitude from image overlap, for photos that record little more than a position.

Matches give the translation between consecutive photos in camera heights and image axes; GNSS gives it in metres and
map axes. Their ratio is the height and the heading. A horizontal offset is a complex number, north + i east, so that
one product scales and rotates it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pavescout.arrays import Array
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.pose import Pose, make_rotation
from pavescout.geometry.projection import LocalProjection
from pavescout.ingest.vendors import Geotag
from pavescout.pose.alignment.features import FEATURE_WIDTH_PX
from pavescout.pose.matching import fit_homography, match_descriptors
from pavescout.storage.records.alignment import ImageFeatures


@dataclass(frozen=True)
class OdometryParameters:
    fit_window_radius: int = 8  # Photos on each side of a fit. A longer chain accumulates drift.
    min_tie_count: int = 20
    lowe_ratio: float = 0.8
    ransac_threshold_px: float = 3.0
    min_baseline_ratio: float = 0.02
    min_ray_down_component: float = 0.1
    max_gnss_step_sigma_m: float = 0.5
    max_relative_error: float = 0.08
    attitude_tolerance_rad: float = np.radians(10)


_PARAMETERS = OdometryParameters()
_OPTICAL_TO_GIMBAL_AXES = [2, 0, 1]


class GeotaggedPhoto(NamedTuple):
    geotag: Geotag
    intrinsics: CameraIntrinsics


class _RelativeMotion(NamedTuple):
    """The similarity that maps the next photo's ground points to this photo's."""

    scaled_rotation: complex
    translation: complex
    nadir_vectors: Array | None
    """Each camera's down direction in (lens axis, image right, image down); None if the camera did not move."""


class VisualOdometry:
    """Pose estimation for one camera's `photos`, which are in capture order."""

    def __init__(self, photos: list[GeotaggedPhoto], get_features: Callable[[int], ImageFeatures | None]) -> None:
        self._photos, self._get_features = photos, get_features
        self._get_motion = cache(self._estimate_motion)

    def estimate_pose(self, index: int) -> Pose | None:
        """Return the pose of photo `index`, or None unless the visual and GNSS motions agree."""
        motions = enumerate((self._get_motion(index), self._get_motion(index - 1)))
        vector_pairs = ((side, motion.nadir_vectors) for side, motion in motions if motion)
        nadir_vectors = [vectors[side] for side, vectors in vector_pairs if vectors is not None]
        if not nadir_vectors or (ratio := self._fit_scale_and_heading(index)) is None:
            return None
        tag = self._photos[index].geotag
        heading = make_rotation(float(np.angle(ratio, deg=True)), 0, 0)
        rotation = heading * _compute_levelling_rotation(np.mean(nadir_vectors, axis=0))
        # Recorded values are more accurate, so they are preferred where the estimate confirms them.
        if tag.rotation is not None:
            for roll_deg in (0, 90, 180, 270):
                candidate = tag.rotation * make_rotation(0, 0, roll_deg)
                if (candidate * rotation.inv()).magnitude() < _PARAMETERS.attitude_tolerance_rad:
                    rotation = candidate
                    break
        height_m = abs(ratio)
        if tag.height_m and abs(tag.height_m / height_m - 1) < _PARAMETERS.max_relative_error:
            height_m = tag.height_m
        return tag.to_pose(height_m, rotation, "overlap")

    def _fit_scale_and_heading(self, index: int) -> complex | None:
        origin, chain = self._photos[index].geotag, self._integrate_motion(index)
        tags = [self._photos[neighbour].geotag for neighbour in chain]
        projection = LocalProjection(origin.longitude, origin.latitude)
        gnss_positions = projection.to_metres(np.array([(tag.longitude, tag.latitude) for tag in tags])) @ (1j, 1)
        visual_positions = np.array(list(chain.values()))
        gnss_positions -= gnss_positions.mean()
        visual_positions -= visual_positions.mean()
        ratio = np.vdot(visual_positions, gnss_positions) / np.vdot(visual_positions, visual_positions)
        scatter_m = np.linalg.norm(gnss_positions - ratio * visual_positions) / np.sqrt(max(1, 2 * len(chain) - 4))
        error_m = max(float(scatter_m), min(origin.accuracy_m, _PARAMETERS.max_gnss_step_sigma_m))
        max_error_m = _PARAMETERS.max_relative_error * np.linalg.norm(ratio * visual_positions)
        return complex(ratio) if error_m < max_error_m else None

    def _integrate_motion(self, index: int) -> dict[int, complex]:
        """Return the positions of neighbouring photos by index, in the camera heights and axes of photo `index`."""
        positions, radius = {index: 0j}, _PARAMETERS.fit_window_radius
        for direction in (1, -1):
            position, basis = 0j, 1 + 0j
            for neighbour in range(index + direction, index + direction * (radius + 1), direction):
                if (motion := self._get_motion(min(neighbour, neighbour - direction))) is None:
                    break
                rotation, translation = motion[:2]
                if direction < 0:
                    rotation, translation = 1 / rotation, -translation / rotation
                positions[neighbour] = position = position + basis * translation
                basis *= rotation
        return positions

    def _estimate_motion(self, first_index: int) -> _RelativeMotion | None:
        if not 0 <= first_index < len(self._photos) - 1:
            return None
        first, second = self._get_features(first_index), self._get_features(first_index + 1)
        intrinsics = self._photos[first_index].intrinsics, self._photos[first_index + 1].intrinsics
        if not (first and second and (fit := fit_ray_homography((first, second), intrinsics))):
            return None
        homography, rays = fit
        nadir_vectors = _estimate_nadir_vectors(homography)
        verticals = np.eye(3)[[0, 0]] if nadir_vectors is None else nadir_vectors
        first_points, second_points = map(_intersect_ground_plane, rays, verticals)
        rotation, translation = np.polyfit(second_points, first_points, 1).tolist()
        return _RelativeMotion(rotation, 0 if nadir_vectors is None else translation, nadir_vectors)


def fit_ray_homography(
    features: tuple[ImageFeatures, ImageFeatures], intrinsics: tuple[CameraIntrinsics, CameraIntrinsics]
) -> tuple[Array, Array] | None:
    """Return the homography from the first photo's rays to the second's, and the inlier rays."""
    (first, second), (first_intrinsics, second_intrinsics) = features, intrinsics
    if min(len(first.points), len(second.points)) < _PARAMETERS.min_tie_count:
        return None
    first_indices, second_indices, _ = match_descriptors(first.descriptors, second.descriptors, _PARAMETERS.lowe_ratio)
    first_by_second = dict(zip(second_indices.tolist(), first_indices.tolist(), strict=True))
    if len(first_by_second) < _PARAMETERS.min_tie_count:
        return None
    first_rays = first_intrinsics.to_rays(first.points[list(first_by_second.values())].astype(float))
    second_rays = second_intrinsics.to_rays(second.points[list(first_by_second)].astype(float))
    threshold_px = _PARAMETERS.ransac_threshold_px * max(1, first_intrinsics.width / FEATURE_WIDTH_PX)
    homography, inliers = fit_homography(first_rays, second_rays, threshold_px / first_intrinsics.fx)
    if homography is None or len(inliers) < _PARAMETERS.min_tie_count:
        return None
    return homography, np.insert(np.stack([first_rays, second_rays])[:, inliers], 0, 1, axis=2)


def _estimate_nadir_vectors(homography: Array) -> Array | None:
    """Decompose `homography`. Of its two plane solutions, return the one with the smaller change of tilt."""
    _, rotations, translations, normals = cv2.decomposeHomographyMat(homography, np.eye(3))
    planes = [
        np.array([normal.ravel(), rotation @ normal.ravel()])[:, _OPTICAL_TO_GIMBAL_AXES]
        for rotation, translation, normal in zip(rotations, translations, normals, strict=True)
        if normal[2, 0] > 0 and np.linalg.norm(translation) > _PARAMETERS.min_baseline_ratio
    ]
    return max(planes, key=lambda nadir_vectors: nadir_vectors[0] @ nadir_vectors[1], default=None)


def _compute_levelling_rotation(nadir_vector: Array) -> Rotation:
    """Return the attitude of a camera with `nadir_vector` whose image top is as close to north as possible."""
    nadir = make_rotation(0, -90, 0)
    return Rotation.align_vectors([(0, 0, 1)], [nadir.apply(nadir_vector)])[0] * nadir


def _intersect_ground_plane(rays: Array, nadir_vector: Array) -> Array:
    north, east, down = _compute_levelling_rotation(nadir_vector).apply(rays).T
    return np.asarray((north + 1j * east) / down.clip(min=_PARAMETERS.min_ray_down_component))
