"""Register a photo to a reference: match its features to 3D points, then solve for the camera pose (PnP)."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import shapely
from scipy.spatial import KDTree

from pavescout.arrays import Array, Points
from pavescout.errors import UnreadableImageError
from pavescout.geometry.camera import PosedCamera
from pavescout.geometry.least_squares import ResidualBlock, solve_least_squares
from pavescout.geometry.views import PhotoView
from pavescout.ingest.photos import decode_photo
from pavescout.pose.alignment.camera_parameters import CameraBlock
from pavescout.pose.alignment.features import select_by_grid
from pavescout.reference import colmap, sift
from pavescout.reference.files import ReferenceModel
from pavescout.storage.records.alignment import ImageFeatures

# The centres of the image and of its quadrants.
_QUERY_POINT_FRACTIONS = np.array([[2, 2], [1, 1], [3, 1], [1, 3], [3, 3]]) / 4


@dataclass(frozen=True)
class PhotoRegistrationParameters:
    min_match_count: int = 20
    min_match_area_fraction: float = 0.12  # of the photo; matches in one corner constrain the others poorly
    ransac_threshold_px: float = 4.0
    match_sigma_px: float = 0.7
    max_axis_deviation_deg: float = 20
    max_gnss_error_m: float = 15.0
    fallback_candidate_count: int = 12
    calibration_match_count: int = 150


_PARAMETERS = PhotoRegistrationParameters()


@dataclass(frozen=True)
class PhotoRegistration:
    posed_camera: PosedCamera
    pixels: Points
    points: Array
    feature_scale: float  # photo pixels per pixel of the downscaled image used for matching

    @property
    def view(self) -> PhotoView:
        """An approximate view, assuming level ground."""
        return self.posed_camera.to_view(float(np.median(self.points[:, 2])))


class PhotoLocaliser:
    def __init__(self, reference: ReferenceModel) -> None:
        self._reference, self._tree = reference, KDTree(reference.photo_centres)

    def register_photo(self, path: Path, prior_view: PhotoView, expected_hash: str = "") -> PhotoRegistration | str:
        """Return the registration of the photo at `path`, or the reason for failure."""
        search_radius_m = np.hypot(*prior_view.box[2:]) * prior_view.gsd_m + _PARAMETERS.max_gnss_error_m
        distances, nearest_indices = self._tree.query(prior_view.centre, _PARAMETERS.fallback_candidate_count)
        if self._reference.surface.compute_nearest_distances(prior_view.centre[None])[0] > search_radius_m:
            return "it lies outside the reference"
        # Features match best when extracted at the same GSD as the reference's.
        width_px = prior_view.box.width * prior_view.gsd_m / self._reference.manifest.feature_gsd_m
        width_px = float(np.clip(width_px, sift.SIFT_IMAGE_WIDTH_PX / 2, sift.SIFT_IMAGE_WIDTH_PX * 2))
        try:
            features = sift.extract_sift_features(decode_photo(path, cv2.IMREAD_GRAYSCALE, expected_hash), width_px)
        except UnreadableImageError as error:
            return str(error)

        feature_scale = sift.compute_feature_scale(prior_view.intrinsics, width_px)
        matcher = _IncrementalMatcher(self._reference, features, prior_view, feature_scale)
        result = matcher.match_photos(self._find_overlapping_photos(prior_view))
        if isinstance(result, str):
            result = matcher.match_photos(nearest_indices[np.isfinite(distances)].tolist())
        if isinstance(result, PhotoRegistration):
            result = matcher.match_photos(self._find_overlapping_photos(result.view))
        return result

    def _find_overlapping_photos(self, view: PhotoView) -> list[int]:
        """Return the index of the nearest reference photo for each query point of `view`."""
        return list(self._tree.query(view.to_ground(_QUERY_POINT_FRACTIONS * view.box[2:]))[1].tolist())


class _IncrementalMatcher:
    """Accumulates one photo's matches against successive reference photos."""

    def __init__(
        self, reference: ReferenceModel, features: ImageFeatures, prior_view: PhotoView, feature_scale: float
    ) -> None:
        self._reference, self._features = reference, features
        self._prior_view, self._feature_scale = prior_view, feature_scale
        self._matches_by_photo: dict[int, Array] = {}
        self._result: PhotoRegistration | str = ""

    def match_photos(self, photo_indices: list[int]) -> PhotoRegistration | str:
        if new_indices := sorted(set(photo_indices) - self._matches_by_photo.keys()):
            for photo_index in new_indices:
                landmarks = self._reference.load_landmarks(photo_index)
                matches = sift.match_sift_descriptors(landmarks.features.descriptors, self._features.descriptors)
                self._matches_by_photo[photo_index] = np.column_stack([matches[:, 1], landmarks.points[matches[:, 0]]])
            self._result = self._solve_pose(np.unique(np.vstack(list(self._matches_by_photo.values())), axis=0))
        return self._result

    def _solve_pose(self, matches: Array) -> PhotoRegistration | str:
        intrinsics, failure_reason = self._prior_view.intrinsics, "too little of it matches the reference"
        if len(matches) < _PARAMETERS.min_match_count:
            return failure_reason
        feature_indices, points = matches[:, 0].astype(int), matches[:, 1:]
        pixels = self._features.points[feature_indices].astype(float)
        max_error_px = _PARAMETERS.ransac_threshold_px * self._feature_scale
        if not (estimate := colmap.estimate_absolute_pose(intrinsics, pixels, points, max_error_px)):
            return failure_reason
        posed_camera, inlier_mask = estimate
        inliers = np.flatnonzero(inlier_mask)[np.unique(feature_indices[inlier_mask], return_index=True)[1]]
        axis_cosine = posed_camera.rotation[:, 2] @ self._prior_view.rotation[:, 2]
        min_axis_cosine = np.cos(np.radians(_PARAMETERS.max_axis_deviation_deg))
        if len(inliers) < _PARAMETERS.min_match_count or axis_cosine < min_axis_cosine:
            return failure_reason
        area_fraction = shapely.multipoints(pixels[inliers]).convex_hull.area / (intrinsics.width * intrinsics.height)
        if area_fraction < _PARAMETERS.min_match_area_fraction:
            return "only a corner of it matches the reference"
        return PhotoRegistration(posed_camera, pixels[inliers], points[inliers], self._feature_scale)


def refine_intrinsics(registrations: list[PhotoRegistration]) -> list[PosedCamera]:
    """Return the cameras of `registrations`, re-estimated with shared distortion fitted to the reference."""
    block = CameraBlock([result.posed_camera for result in registrations])
    samples = [select_by_grid(result.pixels, _PARAMETERS.calibration_match_count, 8) for result in registrations]
    camera_indices = np.repeat(np.arange(len(samples)), list(map(len, samples)))
    pixels = np.vstack([result.pixels[indices] for result, indices in zip(registrations, samples, strict=True)])
    points = np.vstack([result.points[indices] for result, indices in zip(registrations, samples, strict=True)])
    sigmas_px = np.array([result.feature_scale for result in registrations]) * _PARAMETERS.match_sigma_px
    reproject = block.make_reprojection_function(camera_indices, pixels, block.initial_parameters, sigmas_px)
    parameter_indices = block.get_parameter_indices(camera_indices)
    reprojections = ResidualBlock(parameter_indices, lambda values, rows: reproject(values, points[rows], rows), 2.0)
    residual_blocks = [reprojections, block.make_intrinsics_prior()]
    return block.build_cameras(solve_least_squares(residual_blocks, block.initial_parameters, [3.0, 1.0, 1.0, 1.0]))
