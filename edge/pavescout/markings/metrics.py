"""Compares predicted markings with ground truth."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.geometry.polygons import EMPTY_POLYGON
from pavescout.inference.detection import Detection

DetectionErrorKind = Literal["false", "missed"]

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)

_CROP_MARGIN_M = 0.2
_LINE_TOLERANCE_M = 0.1


class DetectionScore(NamedTuple):
    true: int
    found: int
    true_positive_count: int  # correct category, and box IoU of at least 0.5
    ap50: float
    ap50_95: float

    @property
    def precision(self) -> float:
        return self.true_positive_count / self.found if self.found else 0.0

    @property
    def recall(self) -> float:
        return self.true_positive_count / self.true if self.true else 0.0

    @property
    def f1(self) -> float:
        return 2 * self.true_positive_count / (self.true + self.found) if self.true_positive_count else 0.0


class MaskScore(NamedTuple):
    """Scores within the ground-truth marking's box, plus a margin."""

    iou: float
    miou: float  # mean of the marking's IoU and the background's
    f1: float
    mae: float


class MarkingMetrics:
    """Accumulates scores over any number of scenes. Outlines are in metres."""

    def __init__(self) -> None:
        self._true_counts: dict[str, int] = defaultdict(int)
        self._predictions: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self.mask_scores: list[MaskScore] = []  # one for each true marking detected, as any category

    def add_scene(
        self,
        predicted: Sequence[Detection],
        truth: Sequence[Detection],
        ignored_region: shapely.Geometry = EMPTY_POLYGON,
    ) -> list[tuple[DetectionErrorKind, Detection]]:
        """Score one scene, and return its false and missed detections."""
        predicted = _join_line_segments(predicted, truth)
        boxes = shapely.oriented_envelope([marking.outline for marking in truth])
        tree, unmatched = shapely.STRtree(boxes), set(range(len(truth)))
        matched_outlines: dict[int, shapely.Geometry] = {}
        errors: list[tuple[DetectionErrorKind, Detection]] = []
        for marking in sorted(predicted, key=lambda marking: -marking.confidence):
            ious = {int(i): _compute_box_iou(marking.outline, boxes[i]) for i in tree.query(marking.outline)}
            for i, iou in ious.items():
                if iou > 0.3:
                    matched_outlines.setdefault(i, marking.outline)
            candidates = [i for i in ious if i in unmatched and truth[i].category == marking.category]
            best = max(candidates, key=ious.__getitem__, default=-1)
            if (best_iou := ious.get(best, 0.0)) >= IOU_THRESHOLDS[0]:
                unmatched.remove(best)
            elif (marking.outline & ignored_region).area > marking.outline.area / 2:
                continue
            else:
                errors.append(("false", marking))
            self._predictions[marking.category].append((marking.confidence, best_iou))
        for marking in truth:
            self._true_counts[marking.category] += 1
        for i in sorted(matched_outlines):
            self.mask_scores.append(compute_mask_score(matched_outlines[i], truth[i].outline))
        return errors + [("missed", truth[i]) for i in sorted(unmatched)]

    @property
    def categories(self) -> list[str]:
        return sorted({*self._true_counts, *self._predictions})

    def compute_detection_score(self, *categories: str) -> DetectionScore:
        """Return the counts pooled over `categories` (default: all), and their mean average precision."""
        selected = categories or self.categories
        predicted = [pair for name in selected for pair in self._predictions.get(name, [])]
        labelled = [name for name in selected if self._true_counts.get(name)]
        precisions = [self._compute_average_precision(name) for name in labelled] or [np.zeros(1)]
        precision = np.mean(precisions, axis=0)
        true_positive_count = sum(iou >= IOU_THRESHOLDS[0] for _, iou in predicted)
        true_count = sum(self._true_counts[name] for name in labelled)
        ap50, ap50_95 = float(precision[0]), float(precision.mean())
        return DetectionScore(true_count, len(predicted), int(true_positive_count), ap50, ap50_95)

    def _compute_average_precision(self, category: str) -> Array:
        """Return the area under the precision curve's upper envelope, at each of `IOU_THRESHOLDS`."""
        ious = [pair[1] for pair in sorted(self._predictions.get(category, []), key=lambda pair: -pair[0])]
        is_match = np.array(ious) >= IOU_THRESHOLDS[:, None] - 1e-9
        precision = is_match.cumsum(axis=1) / np.arange(1, len(ious) + 1)
        envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        return np.asarray((envelope * is_match).sum(axis=1) / self._true_counts[category])


def compute_mask_score(predicted: shapely.Geometry, truth: shapely.Geometry) -> MaskScore:
    crop = shapely.oriented_envelope(truth).buffer(_CROP_MARGIN_M, join_style="mitre")
    predicted &= crop
    intersection = (predicted & truth).area
    union = predicted.area + truth.area - intersection
    iou, background_iou = intersection / union, (crop.area - union) / (crop.area - intersection)
    f1 = 2 * intersection / (intersection + union)
    return MaskScore(iou, (iou + background_iou) / 2, f1, (union - intersection) / crop.area)


def _join_line_segments(predicted: Sequence[Detection], truth: Sequence[Detection]) -> list[Detection]:
    """Merge the predicted segments on each true line, since lines are reported in segments but labelled whole."""
    lines = shapely.STRtree([label.outline.buffer(_LINE_TOLERANCE_M) for label in truth if label.category == "line"])
    groups, others = defaultdict(list), []
    for marking in predicted:
        indices = lines.query(marking.outline) if marking.category == "line" else []
        fractions = [(lines.geometries[i] & marking.outline).area / marking.outline.area for i in indices]
        if fractions and max(fractions) > 0.5:
            groups[indices[np.argmax(fractions)]].append(marking)
        else:
            others.append(marking)
    return others + [
        Detection("line", max(part.confidence for part in parts), shapely.union_all([part.outline for part in parts]))
        for parts in groups.values()
    ]


def _compute_box_iou(outline: shapely.Geometry, box: shapely.Polygon) -> float:
    """Return the IoU of the oriented `box` and the bounding box of `outline` at the same angle."""
    corners = shapely.get_coordinates(box)
    # In these coordinates the label is the unit square.
    points = (shapely.get_coordinates(outline) - corners[0]) @ np.linalg.inv(corners[[1, 3]] - corners[0])
    low, high = points.min(axis=0), points.max(axis=0)
    intersection = np.prod(high.clip(0, 1) - low.clip(0, 1))
    return float(intersection / (1 + np.prod(high - low) - intersection))
