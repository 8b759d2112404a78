"""The separation of joints from cracks, and the outlines of patches."""

from types import SimpleNamespace

import numpy as np
import pytest
import shapely

from pavescout.cracks.area_distresses import find_outlines
from pavescout.cracks.joints import compute_concrete_mask, split_by_straightness
from pavescout.cracks.merging import select_straight_cracks
from pavescout.geometry.polyline import compute_length
from pavescout.storage.records.findings import Centreline


def make_horizontal_line(y, length=299):
    return Centreline("open", np.array([[0.0, y], [length, y]]))


@pytest.mark.parametrize(("straight_cells", "expected_straight_length"), [(0, 0), (10, 0), (120, 120), (290, 299)])
def test_line_is_cut_only_where_both_pieces_are_long(straight_cells, expected_straight_length):
    open_map, joint_map = np.ones((10, 300)), np.zeros((10, 300))
    joint_map[:, :straight_cells] = 1
    pieces = split_by_straightness([make_horizontal_line(5)], open_map, 0 * open_map, joint_map, cell_m=0.01)
    crooked_length, straight_length = (sum(compute_length(line.points) for line in lines) for lines in pieces)
    assert straight_length == pytest.approx(expected_straight_length, abs=1.5)
    assert crooked_length + straight_length == pytest.approx(299)


def test_small_worn_area_of_concrete_stays_concrete():
    pavement, concrete = np.ones((2, 200, 500), np.float32)
    concrete[90:110, 90:110] = concrete[:, 250:] = 0
    mask = compute_concrete_mask(pavement, concrete, cell_m=0.04)
    assert mask[:, :240].all()
    assert not mask[:, 260:].any()


@pytest.mark.parametrize(
    ("surface", "concrete", "expected_rows"),
    [
        (None, shapely.box(-1, 0, 400, 50), [80]),
        (None, shapely.Polygon(), [20, 80]),
        (None, None, []),
        ("asphalt", shapely.box(-1, 0, 400, 50), [20, 80]),
        ("concrete", shapely.Polygon(), []),
    ],
)
def test_straight_lines_are_cracks_only_on_asphalt(surface, concrete, expected_rows):
    observation = SimpleNamespace(joints=[make_horizontal_line(20), make_horizontal_line(80)], concrete=concrete)
    assert [line.points[0, 1] for line in select_straight_cracks(observation, surface)] == expected_rows


def test_patch_needs_a_confident_cell_and_a_minimum_area():
    probability = np.zeros((100, 100), np.float32)
    probability[10:40, 10:30] = probability[60:90, 10:30] = 0.8
    probability[20, 20] = probability[50:53, 70:73] = 0.99
    (outline,) = find_outlines("patch", probability, cell_m=0.04)
    assert outline.equals(shapely.box(9.5, 9.5, 29.5, 39.5))
