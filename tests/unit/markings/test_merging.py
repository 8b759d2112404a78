"""Merging of markings across the seams between views."""

import numpy as np
import pytest
import shapely
from shapely import affinity

from pavescout.geometry.views import AffineView
from pavescout.markings.buffered_polylines import BufferedPolyline
from pavescout.markings.merging.fragments import ViewMarkings
from pavescout.markings.merging.merge import merge_view_markings
from pavescout.markings.wear.sampling import REASON_OCCLUDED
from pavescout.storage.records.findings import Marking, MarkingObservation
from tests.support.marking_scenes import LEFT_ARROW


def make_observation(category, shape, damage_ratio, is_complete=True, centreline=None):
    """Return an observation of `shape` in a view with 1 m pixels. A `damage_ratio` of None means occluded."""
    x0, y0, x1, y1 = shape.bounds
    grid = np.mgrid[x0 + 0.05 : x1 : 0.1, y0 + 0.05 : y1 : 0.1].reshape(2, -1).T
    positions = grid[shapely.contains_xy(shape, grid)]
    wear_samples = np.column_stack([positions, np.tile((0.01, 0.01 * (damage_ratio or 0)), (len(positions), 1))])
    reason = REASON_OCCLUDED if damage_ratio is None else None
    marking = Marking(category, "white", 0.9, shape, damage_ratio, reason, None, b"")
    return MarkingObservation(marking, is_complete, centreline, wear_samples[: 0 if reason else None])


def merge_across_seam(west, east):
    view = AffineView(100, 100, np.eye(3))
    regions = shapely.box(-50, -50, 0, 50), shapely.box(0, -50, 50, 50)
    return merge_view_markings([ViewMarkings(view, *pair) for pair in zip(regions, (west, east), strict=True)], None)


def make_line_observation(start, end, damage_ratio, y=0.0):
    line = BufferedPolyline(np.array([[start, y], [end, y]]), 0.2)
    return make_observation("line", line.outline, damage_ratio, False, line.centreline)


def test_marking_on_seam_uses_complete_unoccluded_view():
    shape = affinity.translate(LEFT_ARROW, -3)
    (merged,) = merge_across_seam([make_line_observation(-3, 0.3, 0.5, 0.09)], [make_observation("arrow", shape, 0.2)])
    assert (merged.category, merged.damage_ratio, merged.outline.area) == ("arrow_left", 0.2, pytest.approx(shape.area))
    (merged,) = merge_across_seam([make_observation("arrow", shape, 0.3)], [make_observation("arrow", shape, None)])
    assert merged.damage_ratio == 0.3


def test_marking_incomplete_in_every_view_is_assembled_from_fragments():
    bars = shapely.union_all([shapely.box(x, 0, x + 0.5, 4) for x in np.arange(-6.25, 3)])
    west = make_observation("crosswalk", bars & shapely.box(-9, 0, 1, 4), 0.1, is_complete=False)
    east = make_observation("crosswalk", bars & shapely.box(-1, 0, 9, 4), 0.6, is_complete=False)
    (merged,) = merge_across_seam([west], [east])
    assert merged.outline.area == pytest.approx(bars.area, rel=0.01)
    assert merged.damage_ratio == pytest.approx(0.1 * 0.65 + 0.6 * 0.35, abs=0.02)


def test_long_line_is_split_into_equal_segments_regardless_of_seams():
    west, east = (
        [make_line_observation(-10, -6, 0.1), make_line_observation(-6, -2, 0.1), make_line_observation(-2, 0.3, 0.5)],
        [make_line_observation(-0.3, 6, 0.5)],
    )
    segments = merge_across_seam(west, east)
    assert [marking.outline.area for marking in segments] == pytest.approx([0.8] * 4, rel=0.02)
    assert [marking.damage_ratio for marking in segments] == pytest.approx([0.1, 0.1, 0.5, 0.5], abs=0.01)
