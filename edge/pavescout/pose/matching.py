"""Descriptor matching and homography fitting for ORB features."""

import cv2
import numpy as np

from pavescout.arrays import Array, Points


def match_descriptors(query: Array, train: Array, lowe_ratio: float) -> tuple[Array, Array, Array]:
    """Return the query index, train index and Hamming distance of each match that passes the ratio test."""
    distances, nearest = cv2.batchDistance(query, train, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2)
    query_indices = np.flatnonzero(distances[:, 0] < lowe_ratio * distances[:, 1])
    return query_indices, nearest[query_indices, 0].astype(int), distances[query_indices, 0]


def fit_homography(
    source: Points, target: Points, threshold: float, max_iterations: int = 2000
) -> tuple[Array | None, Array]:
    """Return the RANSAC homography, or None, and the inlier indices. `threshold` is in the units of `target`."""
    homography, inlier_mask = cv2.findHomography(source, target, cv2.RANSAC, threshold, maxIters=max_iterations)
    return homography, np.flatnonzero(inlier_mask)
