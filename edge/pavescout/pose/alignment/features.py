"""ORB feature detection, and the search for tie points between two photos."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import cv2
import msgspec
import numpy as np
import shapely

from pavescout.arrays import Array, Points
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.pose import Pose
from pavescout.geometry.projection import LocalProjection
from pavescout.geometry.resize import resize_image
from pavescout.geometry.views import PhotoView
from pavescout.pose.matching import fit_homography, match_descriptors
from pavescout.storage.records.alignment import NO_FEATURES, NO_TIE_POINTS, ImageFeatures, TiePoints

FEATURE_WIDTH_PX = 900


@dataclass(frozen=True)
class FeatureParameters:
    max_feature_count: int = 2000
    grid_cells_per_side: int = 8
    min_tie_count: int = 14
    max_tie_count: int = 32
    first_pass_feature_count: int = 400
    sufficient_inlier_count: int = 96
    lowe_ratio: float = 0.85
    ransac_threshold_px: float = 1.8
    uncertainty_per_height_ratio: float = 0.12  # Covers errors of attitude, timing and ground height.


_PARAMETERS = FeatureParameters()


@dataclass(frozen=True)
class UnguidedParameters:
    """Thresholds of the search that assumes no heading."""

    max_guided_count: int = 30  # A guided match with fewer inliers may be a symmetric marking at a wrong heading.
    min_inlier_count: int = 20
    min_hull_ratio: float = 0.01  # Of the photo's area. A smaller hull may lie on one repeated marking.
    similarity_tolerance: float = 0.02  # The RANSAC threshold, as a fraction of the footprint's width.
    search_radius: float = 0.12  # Around the predicted position, as a fraction of the footprint's width.
    max_scale_ratio: float = 1.5
    height_tolerance: float = 0.25  # The relative error allowed in the recorded height and the image baseline.


_UNGUIDED = UnguidedParameters()


class Pair(msgspec.Struct, frozen=True):
    first: int
    second: int
    ties: TiePoints


def detect_features(photo: Array) -> ImageFeatures:
    """Detect ORB features, distributed evenly so that plain pavement has as many as grass or paint."""
    equalised = apply_clahe(photo, FEATURE_WIDTH_PX)
    if min(equalised.shape) < 64:
        return NO_FEATURES
    orb = cv2.ORB.create(8 * _PARAMETERS.max_feature_count, 1.3, 2, 20, scoreType=cv2.ORB_FAST_SCORE, fastThreshold=8)
    ranked_keypoints = sorted(orb.detect(equalised), key=attrgetter("response"), reverse=True)
    features = compute_descriptors(orb, equalised, ranked_keypoints, _PARAMETERS.max_feature_count, photo)
    return msgspec.structs.replace(features, contrast=measure_contrast(photo))


def measure_contrast(grey: Array) -> float:
    """Return the median band-pass amplitude, at a scale where sensor noise has averaged out."""
    step = max(1, grey.shape[1] // (FEATURE_WIDTH_PX // 4))
    rows, columns = (max(1, size // step) for size in grey.shape)
    cropped = grey[: rows * step, : columns * step]
    downsampled = cv2.resize(cropped, (columns, rows), interpolation=cv2.INTER_AREA).astype(np.float32)
    band = cv2.GaussianBlur(downsampled, (0, 0), 0.7) - cv2.GaussianBlur(downsampled, (0, 0), 2.5)
    return float(np.median(np.abs(band)))


def apply_clahe(grey: Array, max_width_px: float) -> Array:
    """Downscale `grey` to at most `max_width_px` and equalise it: asphalt has low contrast, especially in shadow."""
    scale = min(1, max_width_px / grey.shape[1])
    size = round(grey.shape[1] * scale), max(1, round(grey.shape[0] * scale))
    return cv2.createCLAHE(4.0, (_PARAMETERS.grid_cells_per_side,) * 2).apply(resize_image(grey, size))


def compute_descriptors(
    extractor: cv2.Feature2D, equalised: Array, ranked_keypoints: list[cv2.KeyPoint], max_count: int, photo: Array
) -> ImageFeatures:
    """Describe the best keypoints of each grid cell of `equalised`. Return points in the pixels of `photo`."""
    if not ranked_keypoints:
        return NO_FEATURES
    positions = np.asarray(cv2.KeyPoint.convert(ranked_keypoints))
    indices = select_by_grid(positions, max_count, _PARAMETERS.grid_cells_per_side)
    keypoints, descriptors = extractor.compute(equalised, [ranked_keypoints[index] for index in indices])
    if not keypoints:
        return NO_FEATURES
    scale = np.divide(photo.shape, equalised.shape)[::-1]
    points = (np.asarray(cv2.KeyPoint.convert(keypoints)) + 0.5) * scale - 0.5
    return ImageFeatures(points.astype(np.float32), descriptors)


def select_by_grid(points: Points, max_count: int, cells_per_side: int) -> Array:
    """Return up to `max_count` indices: the first point of each grid cell, then the second, and so on."""
    grid = ((points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-3) * cells_per_side).astype(int)
    cell = grid @ (1, cells_per_side + 1)
    by_cell = np.argsort(cell, kind="stable")
    rank = np.arange(len(cell)) - np.searchsorted(cell[by_cell], cell[by_cell])
    return np.asarray(by_cell[np.argsort(rank, kind="stable")[:max_count]])


def find_tie_points(
    projection: LocalProjection, cameras: list[tuple[CameraIntrinsics, Pose]], features: list[ImageFeatures]
) -> TiePoints:
    """Find coplanar matches around the recorded poses or, if there are too few, at any heading."""
    views = [PhotoView.from_pose(intrinsics, pose, projection) for intrinsics, pose in cameras]
    poses = [pose for _, pose in cameras]
    tie_points, inlier_count = _match_guided(views, features, sum(map(estimate_position_uncertainty_m, poses)))
    if inlier_count >= _UNGUIDED.max_guided_count:
        return tie_points
    unguided, unguided_count = _match_unguided(views, features)
    if unguided_count >= max(_UNGUIDED.min_inlier_count, 2 * inlier_count) and _is_plausible(views, poses, unguided):
        tie_points = unguided
    return msgspec.structs.replace(tie_points, search="any_heading")


def _match_guided(
    views: list[PhotoView], features: list[ImageFeatures], position_uncertainty_m: float
) -> tuple[TiePoints, int]:
    ground_points, (first, second) = select_overlap_features(views, features, position_uncertainty_m)
    if min(len(first), len(second)) < _PARAMETERS.min_tie_count:
        return NO_TIE_POINTS, 0
    match = partial(_match_features, views, features, ground_points, position_uncertainty_m)
    # Features are ordered best first in each grid cell, so a prefix usually suffices.
    tie_points, inlier_count = match(first[: _PARAMETERS.first_pass_feature_count], second)
    if inlier_count < _PARAMETERS.sufficient_inlier_count and len(first) > _PARAMETERS.first_pass_feature_count:
        return match(first, second)
    return tie_points, inlier_count


def _match_unguided(views: list[PhotoView], features: list[ImageFeatures]) -> tuple[TiePoints, int]:
    """Estimate the similarity between the two photos' ground points, then match around its prediction."""
    if min(len(feature_set.points) for feature_set in features) < _UNGUIDED.min_inlier_count:
        return NO_TIE_POINTS, 0
    first, second = _match_descriptors(features, *(np.arange(len(feature_set.points)) for feature_set in features))
    is_moving = ~find_static_matches(views, features[0].points[first], features[1].points[second])
    first, second = first[is_moving], second[is_moving]
    if len(first) < _PARAMETERS.min_tie_count:
        return NO_TIE_POINTS, 0
    origin, width_m = views[0].centre, views[0].gsd_m * views[0].intrinsics.width
    ground_points = list(map(_project_features, views, features))
    # Several features often match one, and would support a similarity of scale zero.
    unique = np.unique(second, return_index=True)[1]
    similarity, is_inlier = cv2.estimateAffinePartial2D(
        ground_points[1][second[unique]] - origin,
        ground_points[0][first[unique]] - origin,
        ransacReprojThreshold=_UNGUIDED.similarity_tolerance * width_m,
    )
    if similarity is None or is_inlier.sum() < _PARAMETERS.min_tie_count / 2:
        return NO_TIE_POINTS, 0
    ground_points[1] = (ground_points[1] - origin) @ similarity[:, :2].T + similarity[:, 2] + origin
    radius_m = _UNGUIDED.search_radius * width_m
    first, second = (
        np.flatnonzero(shapely.contains_xy(shapely.multipoints(other_points).convex_hull.buffer(radius_m), *points.T))
        for points, other_points in (ground_points, ground_points[::-1])
    )
    if min(len(first), len(second)) < _PARAMETERS.min_tie_count:
        return NO_TIE_POINTS, 0
    return _match_features(views, features, ground_points, radius_m, first, second)


def _is_plausible(views: list[PhotoView], poses: list[Pose], tie_points: TiePoints) -> bool:
    """Return whether the extent, scale and baseline length of unguided `tie_points` fit the recorded poses."""
    hull_area_px = shapely.multipoints(tie_points.first).convex_hull.area
    if hull_area_px < _UNGUIDED.min_hull_ratio * views[0].intrinsics.width * views[0].intrinsics.height:
        return False
    if any(pose.is_tilt_assumed for pose in poses):  # a tilt changes both scale and baseline
        return True
    factor, baseline = fit_similarity(views, tie_points)
    distance_m = float(np.hypot(*(views[1].position - views[0].position)[:2]))
    is_same_scale = 1 / _UNGUIDED.max_scale_ratio < abs(factor) < _UNGUIDED.max_scale_ratio
    error_m = abs(abs(baseline) - distance_m)
    return is_same_scale and error_m < compute_baseline_tolerance_m(poses, distance_m)


def fit_similarity(views: list[PhotoView], tie_points: TiePoints) -> tuple[complex, complex]:
    """Return the factor and baseline in `first = factor * second + baseline`.

    `first` and `second` are the tie points' ground offsets from each camera, as x + iy in metres.
    """
    first, second = (
        (view.to_ground(pixels.astype(float)) - view.position[:2]) @ (1, 1j)
        for view, pixels in zip(views, (tie_points.first, tie_points.second), strict=True)
    )
    centred = second - second.mean()
    factor = np.vdot(centred, first) / np.vdot(centred, centred)
    return complex(factor), complex(first.mean() - factor * second.mean())


def compute_baseline_tolerance_m(poses: list[Pose], distance_m: float) -> float:
    """Return the maximum difference between two photos' image baseline and their GNSS baseline `distance_m`."""
    tilt_m = sum(2 * pose.height_m * np.sin(np.radians(pose.tilt_deg)) for pose in poses)
    return float(sum(map(estimate_position_uncertainty_m, poses)) + tilt_m + _UNGUIDED.height_tolerance * distance_m)


def _match_descriptors(features: list[ImageFeatures], first: Array, second: Array) -> tuple[Array, Array]:
    """Match the feature indices `first` to `second`. Return the matched indices by increasing distance."""
    query, train = features[0].descriptors[first], features[1].descriptors[second]
    query_indices, train_indices, distances = match_descriptors(query, train, _PARAMETERS.lowe_ratio)
    order = np.argsort(distances, kind="stable")
    return first[query_indices[order]], second[train_indices[order]]


def _match_features(
    views: list[PhotoView],
    features: list[ImageFeatures],
    ground_points: list[Points],
    max_distance_m: float,
    first: Array,
    second: Array,
) -> tuple[TiePoints, int]:
    """Return the tie points among the feature indices `first` and `second`, and the RANSAC inlier count."""
    first, second = _match_descriptors(features, first, second)
    is_within_gate = np.hypot(*(ground_points[0][first] - ground_points[1][second]).T) < max_distance_m
    first, second = first[is_within_gate], second[is_within_gate]
    if len(np.unique(second)) < _PARAMETERS.min_tie_count:
        return NO_TIE_POINTS, 0
    feature_gsd_m = views[0].gsd_m * max(1, views[0].intrinsics.width / FEATURE_WIDTH_PX)
    source, target = ground_points[0][first] - views[0].centre, ground_points[1][second] - views[0].centre
    _, inliers = fit_homography(source, target, _PARAMETERS.ransac_threshold_px * feature_gsd_m, max_iterations=1500)
    first_pixels, second_pixels = features[0].points[first], features[1].points[second]
    is_static = find_static_matches(views, first_pixels, second_pixels)
    if len(np.unique(second[inliers])) < _PARAMETERS.min_tie_count or is_static[inliers].mean() > 0.5:
        return NO_TIE_POINTS, 0
    selected = inliers[select_by_grid(first_pixels[inliers], _PARAMETERS.max_tie_count, cells_per_side=5)]
    return TiePoints(first_pixels[selected], second_pixels[selected]), len(inliers)


def estimate_position_uncertainty_m(pose: Pose) -> float:
    """Return the maximum error of a ground point that is projected with `pose`."""
    return 1.5 * pose.accuracy_m + _PARAMETERS.uncertainty_per_height_ratio * pose.height_m


def select_overlap_features(
    views: list[PhotoView], features: list[ImageFeatures], position_uncertainty_m: float
) -> tuple[list[Points], list[Array]]:
    """Return each photo's feature positions on the ground, and the indices of those in the possible overlap."""
    ground_points = list(map(_project_features, views, features))
    overlap = views[0].footprint.buffer(position_uncertainty_m) & views[1].footprint.buffer(position_uncertainty_m)
    return ground_points, [np.flatnonzero(shapely.contains_xy(overlap, *points.T)) for points in ground_points]


def _project_features(view: PhotoView, features: ImageFeatures) -> Points:
    return view.to_ground(features.points.astype(float))


def find_static_matches(views: list[PhotoView], first_pixels: Points, second_pixels: Points) -> Array:
    """Return a mask of the matches that are fixed in the image, such as a landing leg, overlay or frozen frame."""
    expected_px = np.hypot(*(views[0].centre - views[1].centre)) / views[0].gsd_m
    return np.asarray(np.hypot(*(first_pixels - second_pixels).T) < 0.1 * expected_px)
