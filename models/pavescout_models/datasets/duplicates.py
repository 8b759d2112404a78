"""Finds images that overlap a held-out image, by SIFT matching."""

from collections import defaultdict

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels

_MAX_FEATURE_COUNT, _LOWE_RATIO, _MIN_INLIER_COUNT = 500, 0.8, 7


class DuplicateImageIndex:
    def __init__(self, images: list[Pixels]) -> None:
        self._sift = cv2.SIFT.create(_MAX_FEATURE_COUNT, contrastThreshold=0.02)
        self._matcher = cv2.FlannBasedMatcher({"algorithm": 1, "trees": 2}, {"checks": 24})
        features = [entry for entry in map(self._detect_features, images) if len(entry[0])]
        self._keypoints = [keypoints for keypoints, _ in features]
        self._matcher.add([descriptors for _, descriptors in features])

    def __contains__(self, image: Pixels) -> bool:
        keypoints, descriptors = self._detect_features(image)
        if not len(keypoints):
            return False
        correspondences = defaultdict(list)
        # The ratio test uses the fourth best match, since the indexed images also overlap each other.
        for best, *_, fourth in self._matcher.knnMatch(descriptors, k=4):
            if best.distance < _LOWE_RATIO * fourth.distance:
                indexed_point = self._keypoints[best.imgIdx][best.trainIdx]
                correspondences[best.imgIdx].append((*keypoints[best.queryIdx], *indexed_point))
        return any(_has_enough_inliers(np.array(pairs, np.float32)) for pairs in correspondences.values())

    def _detect_features(self, image: Pixels) -> tuple[Array, Array]:
        points, descriptors = self._sift.detectAndCompute(image, None)
        return np.array([point.pt for point in points]), descriptors


def _has_enough_inliers(correspondences: Array) -> bool:
    if len(correspondences) < _MIN_INLIER_COUNT:
        return False
    _, inlier_mask = cv2.estimateAffinePartial2D(correspondences[:, :2].copy(), correspondences[:, 2:].copy())
    return len(np.unique(correspondences[inlier_mask.ravel() > 0, 2:], axis=0)) >= _MIN_INLIER_COUNT
