"""Detection and mask metrics of markings."""

from collections import Counter

import pytest
import shapely

from pavescout.inference.detection import Detection
from pavescout.markings.metrics import MarkingMetrics, compute_mask_score


def test_metrics_count_duplicates_wrong_categories_and_inexact_boxes():
    def make_detection(x, category="text", confidence=1.0, length=4.0):
        return Detection(category, confidence, shapely.box(x, 0, x + length, 1))

    metrics = MarkingMetrics()
    detections = [
        make_detection(0, confidence=0.9),
        make_detection(0, confidence=0.8),
        make_detection(10, confidence=0.7, length=2.9),
        make_detection(20, "symbol"),
        make_detection(40),
    ]
    errors = metrics.add_scene(
        detections,
        [make_detection(0), make_detection(10), make_detection(20), make_detection(30)],
        ignored_region=make_detection(40).outline,
    )
    assert Counter(error_kind for error_kind, _ in errors) == {"false": 2, "missed": 2}
    score = metrics.compute_detection_score()
    assert (score.precision, score.recall, score.f1) == (0.5, 0.5, 0.5)
    assert score.ap50 == pytest.approx((1 + 2 / 3) / 4)
    assert score.ap50_95 == pytest.approx((1 + 2 / 3 / 2) / 4)
    assert compute_mask_score(make_detection(0, length=2).outline, make_detection(0).outline)[::2] == pytest.approx(
        (0.5, 2 / 3)
    )
