"""SIFT features, which are robust to changes of illumination, scale and heading."""

import cv2
import numpy as np

from pavescout.arrays import Array
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.pose.alignment.features import apply_clahe, compute_descriptors
from pavescout.storage.records.alignment import NO_FEATURES, ImageFeatures

SIFT_IMAGE_WIDTH_PX = 1100
"""A reference's photos are downscaled to at most this width for feature extraction."""

_MAX_FEATURES, _PIXELS_PER_FEATURE = 4000, 160
_LOWE_RATIO = 0.85


def compute_feature_scale(intrinsics: CameraIntrinsics, width_px: float = SIFT_IMAGE_WIDTH_PX) -> float:
    """Return the factor by which a photo is downscaled for feature extraction at `width_px`."""
    return max(1.0, intrinsics.width / width_px)


def extract_sift_features(grey: Array, width_px: float = SIFT_IMAGE_WIDTH_PX) -> ImageFeatures:
    equalised = apply_clahe(grey, width_px)
    if min(equalised.shape) < 64:
        return NO_FEATURES
    # Without precise upscaling, keypoints have a 0.25 px bias that misaligns adjacent flight strips.
    sift = cv2.SIFT.create(0, 3, 0.02, 10, 1.6, cv2.CV_8U, enable_precise_upscale=True)
    unique_keypoints = {point.pt: point for point in sift.detect(equalised)}.values()
    # Prefer large keypoints: fine texture is the least stable across illumination, cameras and time.
    ranked_keypoints = sorted(unique_keypoints, key=lambda point: -point.response * point.size)
    max_count = min(_MAX_FEATURES, equalised.size // _PIXELS_PER_FEATURE)
    return compute_descriptors(sift, equalised, ranked_keypoints, max_count, grey)


def match_sift_descriptors(first: Array, second: Array) -> Array:
    """Return one-to-one index pairs into `first` and `second` that pass Lowe's ratio test, best first."""
    if min(len(first), len(second)) < 2:
        return np.empty((0, 2), int)
    similarity = _to_root_sift(first) @ _to_root_sift(second).T
    rows, nearest = np.arange(len(first)), similarity.argmax(axis=1)
    best_similarity = similarity[rows, nearest]
    similarity[rows, nearest] = 0
    candidates = np.flatnonzero(1 - best_similarity < _LOWE_RATIO**2 * (1 - similarity.max(axis=1)))
    ranked = candidates[np.argsort(-best_similarity[candidates], kind="stable")]
    selected = ranked[np.sort(np.unique(nearest[ranked], return_index=True)[1])]
    return np.column_stack([selected, nearest[selected]])


def _to_root_sift(descriptors: Array) -> Array:
    """Return RootSIFT unit vectors, so that one matrix product gives all pairwise similarities."""
    return np.asarray(np.sqrt(descriptors / (descriptors.sum(1, np.float32, keepdims=True) + 1e-6)))
