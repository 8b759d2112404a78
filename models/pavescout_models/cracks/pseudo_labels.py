"""Pseudo-labelling: a teacher model converts bounding boxes into crack masks for the next model."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels, Points
from pavescout.cracks.centrelines import trace_centrelines
from pavescout.geometry.box import Box
from pavescout_models.cracks.box_tracing import trace_crack_in_box
from pavescout_models.datasets.crack_labels import BACKGROUND, OPEN, SEALED, UNKNOWN_KIND, CrackGroundTruth
from pavescout_models.datasets.types import IGNORE
from pavescout_models.training.masks import dilate_mask, rasterise_lines


@dataclass(frozen=True)
class PseudoLabelParameters:
    boxed_threshold: float = 0.3
    unboxed_threshold: float = 0.4
    max_background_probability: float = 0.06
    nominal_gsd_m: float = 0.007
    min_component_size_px: int = 45


_PARAMETERS = PseudoLabelParameters()


class TeacherPrediction(NamedTuple):
    """Per-pixel probabilities."""

    open: Array
    sealed: Array
    pavement: Array
    joint: Array


def generate_pseudo_labels(pixels: Pixels, truth: CrackGroundTruth, prediction: TeacherPrediction) -> Array:
    """Return `truth.mask` plus the cracks traced inside `truth.weak_labels`."""
    mask, probability = truth.mask.copy(), prediction.open + prediction.sealed
    image_box = Box(0, 0, *mask.shape[::-1])
    pseudo_mask = np.zeros_like(mask)
    # Box datasets label thin sealed cracks as plain cracks, so the kind may be unknown.
    kinds = np.where(prediction.open > prediction.sealed, OPEN, UNKNOWN_KIND).astype(mask.dtype)
    for role, shape in truth.weak_labels:
        shape_mask = np.zeros_like(mask)
        shape.fill_mask(shape_mask, 1)
        box = Box.from_points(np.vstack(shape.to_pixel_rings(mask))).add_margin(4).clip_to_bounds(image_box)
        if min(box.width, box.height) < 4:
            continue
        window = box.slices
        region = dilate_mask(shape_mask[window], 9)
        if role == "sealed":
            pseudo_mask[window][region & (probability[window] > _PARAMETERS.boxed_threshold)] = SEALED
            continue
        lines = _trace_lines(probability[window] * region, _PARAMETERS.boxed_threshold)
        if role == "open":
            paths = trace_crack_in_box(pixels[window], probability[window])
            lines += _select_untraced_segments(paths, dilate_mask(rasterise_lines(lines, region), 9))
        np.copyto(pseudo_mask[window], kinds[window], where=rasterise_lines(lines, region))
    # Background labels beside each trace supervise the crack's edge.
    is_background = probability < _PARAMETERS.max_background_probability
    mask[dilate_mask(pseudo_mask > 0, 17) & is_background & (mask == IGNORE)] = BACKGROUND
    _ignore_unboxed_cracks(mask, prediction)
    return np.where(pseudo_mask > 0, pseudo_mask, mask)


def _ignore_unboxed_cracks(mask: Array, prediction: TeacherPrediction) -> None:
    """Set predicted cracks outside the boxes to IGNORE: faint cracks are often unlabelled, not background."""
    cracks = _trace_lines(
        (prediction.open + prediction.sealed) * (prediction.pavement > 0.5), _PARAMETERS.unboxed_threshold
    )
    crack_mask = dilate_mask(rasterise_lines(cracks, mask), 13)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(crack_mask.view("u1"))
    is_large = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) > _PARAMETERS.min_component_size_px
    mask[is_large[np.asarray(labels, int)] & (labels > 0) & (mask == BACKGROUND)] = IGNORE


def _trace_lines(probability: Array, threshold: float) -> list[Points]:
    lines = trace_centrelines(probability, 0 * probability, threshold, _PARAMETERS.nominal_gsd_m)
    return [line.points for line in lines]


def _select_untraced_segments(paths: list[Points], traced_mask: Array) -> list[Points]:
    """Return the segments of `paths` outside `traced_mask`."""
    segments = []
    for path in paths:
        segments += np.split(path, np.flatnonzero(traced_mask[path[:, 1], path[:, 0]]))
    return [segment for segment in segments if len(segment) > 3]
