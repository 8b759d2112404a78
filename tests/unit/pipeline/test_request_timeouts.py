"""Timeouts of worker requests."""

from pavescout.pipeline.messages import AdjustmentRequest, InspectionRequest
from pavescout.pipeline.pool import compute_timeout_s
from pavescout.settings import Settings


def test_adjustment_timeout_scales_with_photo_count():
    assert compute_timeout_s(InspectionRequest(b""), Settings()) == 120
    assert compute_timeout_s(AdjustmentRequest((0, 0), [None] * 600, []), Settings()) == 31 * 120
