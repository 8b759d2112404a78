"""Traces a crack's centreline in its bounding box, as the darkest end-to-end path."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from pavescout.arrays import Array, Pixels, Points

_LATERAL_STEPS_PX = np.arange(-2, 3)
_LATERAL_STEP_COST = 0.35 * np.abs(_LATERAL_STEPS_PX)[:, None] ** 1.5
_MIN_CONTRAST_SIGMA = 2.0  # the darkest path through uncracked texture averages about 1.5
_PROBABILITY_WEIGHT = 4.0
_MIN_SEGMENT_LENGTH_PX = 24


def trace_crack_in_box(crop: Pixels, probability: Array) -> list[Points]:
    """Return the segments of the darkest path through `crop` that have high contrast or model `probability`."""
    if crop.shape[1] > crop.shape[0]:
        return [segment[:, ::-1].copy() for segment in trace_crack_in_box(crop.transpose(1, 0, 2), probability.T)]
    grey = crop.mean(axis=2, dtype=np.float32)
    smoothed = cv2.GaussianBlur(grey, (0, 0), 1.0)
    # Compare with both sides, so that the step edges of paint and shadows score nothing.
    neighbours = np.pad(cv2.GaussianBlur(grey, (0, 0), 1.5), ((0, 0), (4, 4)), mode="edge")
    valley_depth = np.minimum(neighbours[:, :-8], neighbours[:, 8:]) - smoothed
    valley_depth -= np.median(valley_depth)
    contrast = np.clip(valley_depth / (1.48 * np.median(np.abs(valley_depth)) + 0.1), -1, 5)
    contrast += _PROBABILITY_WEIGHT * np.sqrt(probability)
    rows = np.arange(len(grey))
    columns = _find_max_gain_path(contrast)
    is_crack = gaussian_filter1d(contrast[rows, columns], 10) > _MIN_CONTRAST_SIGMA
    runs = np.split(rows, np.flatnonzero(np.diff(is_crack)) + 1)
    crack_runs = [run for run in runs if is_crack[run[0]] and len(run) >= _MIN_SEGMENT_LENGTH_PX]
    return [np.column_stack([columns[run], run]) for run in crack_runs]


def _find_max_gain_path(gain: Array) -> Array:
    """Return the column, for each row, of the top-to-bottom path that maximises the total `gain`."""
    height, width = gain.shape
    source_columns = np.clip(np.arange(width) + _LATERAL_STEPS_PX[:, None], 0, width - 1)
    predecessors = np.zeros((height, width), int)
    total_gain = np.zeros(width)
    for row in range(height):
        candidate_gains = total_gain[source_columns] - _LATERAL_STEP_COST
        predecessors[row] = source_columns[candidate_gains.argmax(axis=0), np.arange(width)]
        total_gain = candidate_gains.max(axis=0) + gain[row]
    path = [int(total_gain.argmax())]
    for row in range(height - 1, 0, -1):
        path.append(predecessors[row, path[-1]])
    return np.array(path[::-1])
