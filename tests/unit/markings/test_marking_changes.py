"""Changes of markings between two surveys, and their confirmation in the imagery."""

import numpy as np
import shapely

from pavescout.report.compare.changes import SurveyEpoch
from pavescout.report.compare.marking_changes import detect_marking_changes
from pavescout.storage.records.findings import Marking

COMMON_AREA = shapely.box(-1, -1, 10, 1)


class LineMosaic:
    """Imagery of a line along y = 0, from `(start, end, wear)` segments."""

    min_gsd_m = 0.02

    def __init__(self, segments):
        self._segments = segments

    def render_window(self, view, box):
        columns, rows = np.meshgrid(np.arange(box.left, box.right), np.arange(box.top, box.bottom))
        x, y = view.to_ground(np.column_stack([columns.ravel(), rows.ravel()])).T.reshape(2, *rows.shape)
        noise = np.abs(np.sin(columns * 12.9898 + rows * 78.233) * 43758.5453) % 1  # fixed to the ground
        levels = 90 + 6 * noise
        for start, end, wear in self._segments:
            levels[(x > start) & (x < end) & (y > 0) & (y < 0.2) & (noise > wear)] = 220
        return np.repeat(levels[..., None], 3, axis=2).astype(np.uint8), np.ones(rows.shape, bool)


def make_epoch(segments, true_segments=None):
    markings = [
        Marking("line", "white", 1, shapely.box(a, 0, b, 0.2), wear, None, None, b"") for a, b, wear in segments
    ]
    return SurveyEpoch([], [], markings, None, None, LineMosaic(true_segments or segments))


def list_changes(old_epoch, new_epoch):
    return [(item.change, item.damage_after) for item in detect_marking_changes(old_epoch, new_epoch, COMMON_AREA)]


def test_wear_comparison_is_independent_of_line_segmentation():
    old_epoch = make_epoch([(0, 2, 0.1), (2, 4, 0.3), (4, 6, 0.6), (6, 8, 0.1), (20, 22, 0.1)])
    new_epoch = make_epoch([(0, 4, 0.22), (4, 6, 0.05), (6, 8, 0.5), (20, 22, 0.9)])
    assert list_changes(old_epoch, new_epoch) == [("repainted", 0.05), ("worn", 0.5)]


def test_different_findings_on_identical_imagery_are_no_change():
    true_segments = [(0, 2, 0), (4, 6, 0.3)]
    old_epoch, new_epoch = make_epoch(true_segments), make_epoch([(0, 3, 0.37), (7, 9, 0.8)], true_segments)
    assert list_changes(old_epoch, new_epoch) == []


def test_removed_and_new_paint_are_reported():
    assert list_changes(make_epoch([(0, 2, 0.4)]), make_epoch([(4, 6, 0)])) == [("added", 0), ("vanished", None)]
