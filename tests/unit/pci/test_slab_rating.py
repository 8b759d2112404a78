"""Rating of one concrete slab from the geometry of its cracks and patches."""

import numpy as np
import pytest
import shapely

from pavescout.cracks.types import Crack, DistressArea
from pavescout.inventory.findings import CrackIndex
from pavescout.inventory.slabs.grid import Slab
from pavescout.pci.charts import get_chart_set
from pavescout.pci.concrete import rate_slab

TRANSVERSE, SECOND_TRANSVERSE, LONGITUDINAL = [(3, 0), (3, 5)], [(4, 0), (4, 5)], [(0, 3), (5, 3)]
CORNER = [(1.5, 0), (0, 1.5)]


def get_ratings(lines=(), areas=(), standard="D5340", width_m=0.008, **attributes):
    width = {"width_range_m": (width_m, width_m), "estimated_width_m": width_m}
    cracks = [Crack("open", "transverse", np.array(points, float), **width, **attributes) for points in lines]
    slab, charts = Slab("A", shapely.box(0, 0, 5, 5)), get_chart_set(standard, "concrete")
    distresses = rate_slab(slab, CrackIndex(cracks, list(areas)), standard, charts, count_sealed=True)
    return {name: severity_cases[0] for name, severity_cases in distresses}


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([], {}),
        ([[(4.7, 2), (9, 2)]], {}),
        ([[(2, 2), (3, 2.3)]], {"shrinkage_cracks": "none"}),
        ([TRANSVERSE, SECOND_TRANSVERSE], {"linear_cracking": "medium"}),
        ([[(1.5, 0), (0, 4)]], {"linear_cracking": "medium"}),
        ([CORNER], {"corner_break": "medium"}),
        ([[(1.2, 0.3), (0.9, 0.6)], [(0.6, 0.9), (0.04, 1.46)]], {"corner_break": "medium"}),
        ([CORNER, TRANSVERSE], {"corner_break": "medium", "linear_cracking": "medium"}),
        ([[(2.4, 0), (0, 2.4)], [(0, 0), (1.2, 1.2)], [(1.3, 0), (0, 1.3)]], {"corner_break": "high"}),
        ([TRANSVERSE, LONGITUDINAL], {"shattered_slab": "medium"}),
        ([[(3, 0.5), (3, 4.5)], [(0.4, 3), (2.6, 3)], [(3.5, 3), (4.6, 3)]], {"shattered_slab": "medium"}),
        ([TRANSVERSE, SECOND_TRANSVERSE, LONGITUDINAL], {"shattered_slab": "high"}),
    ],
)
def test_airfield_slab_is_rated_by_its_pieces(lines, expected):
    assert get_ratings(lines) == expected


@pytest.mark.parametrize(
    ("lines", "width_m", "expected"),
    [
        ([TRANSVERSE], 0.012, {"linear_cracking": "low"}),
        ([TRANSVERSE], 0.02, {"linear_cracking": "medium"}),
        ([TRANSVERSE, SECOND_TRANSVERSE], 0.02, {"linear_cracking": "high"}),
        ([TRANSVERSE, SECOND_TRANSVERSE, LONGITUDINAL], 0.012, {"divided_slab": "low"}),
    ],
)
def test_road_slab_uses_its_own_limits(lines, width_m, expected):
    assert get_ratings(lines, standard="D6433", width_m=width_m) == expected


def test_reviewed_severity_overrides_width():
    assert get_ratings([[(2, 2), (3, 2)]], severity_override="high") == {"linear_cracking": "high"}


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [((1, 1, 1.6, 1.6), {"patching_small": "low"}), ((4, 1, 7, 2), {"patching_large": "low"}), ((4.95, 1, 7, 3), {})],
)
def test_patch_is_rated_by_its_area_in_the_slab(bounds, expected):
    assert get_ratings(areas=[DistressArea("patch", shapely.box(*bounds), ("low",))]) == expected


def test_shattered_slab_hides_drawn_distresses_except_those_of_the_unit():
    areas = [
        DistressArea(name, shapely.Point(1, 1).buffer(0.3), ("high",)) for name in ("scaling", "joint_seal_damage")
    ]
    assert get_ratings(areas=areas) == {"scaling": "high", "joint_seal_damage": "high"}
    assert get_ratings([TRANSVERSE, LONGITUDINAL], areas) == {"shattered_slab": "medium", "joint_seal_damage": "high"}
