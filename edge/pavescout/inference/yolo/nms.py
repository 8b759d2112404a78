"""Non-maximum suppression. Candidates are sorted by descending confidence; the retained indices are returned."""

import cv2
import numpy as np

from pavescout.arrays import Array

_NMS_IOU_THRESHOLD = 0.5  # Ultralytics' default for prediction, so that a model detects the same objects here


def apply_axis_aligned_nms(candidates: Array) -> Array:
    boxes = np.hstack([candidates[:, :2] - candidates[:, 2:4] / 2, candidates[:, 2:4]])
    classes = candidates[:, 5].astype(int).tolist()
    indices = cv2.dnn.NMSBoxesBatched(boxes.tolist(), candidates[:, 4].tolist(), classes, 0, _NMS_IOU_THRESHOLD)
    return np.sort(np.asarray(indices, int).ravel())


def apply_oriented_nms(candidates: Array) -> Array:
    """Compare boxes as Gaussians (ProbIoU), and suppress each that overlaps any more confident box of its class."""
    x, y, width, height, _, classes, angle = candidates.astype(np.float64).T
    major_variance, minor_variance = (np.square(side.clip(min=0.1)) / 12 for side in (width, height))
    mean_variance, half_range = (major_variance + minor_variance) / 2, (major_variance - minor_variance) / 2
    xx, yy = mean_variance + half_range * np.cos(2 * angle), mean_variance - half_range * np.cos(2 * angle)
    xy = half_range * np.sin(2 * angle)

    better, worse = np.nonzero(np.triu(classes[:, None] == classes, k=1))
    xx, yy, xy = ((term[better] + term[worse]) / 2 for term in (xx, yy, xy))
    dx, dy, determinant = x[better] - x[worse], y[better] - y[worse], xx * yy - xy**2
    mahalanobis = (yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / determinant
    root_determinant = np.sqrt(major_variance * minor_variance)
    bhattacharyya = np.sqrt(root_determinant[better] * root_determinant[worse] / determinant) * np.exp(-mahalanobis / 8)
    hellinger = np.sqrt((1 - bhattacharyya).clip(min=0))
    return np.setdiff1d(np.arange(len(candidates)), worse[1 - hellinger > _NMS_IOU_THRESHOLD])
