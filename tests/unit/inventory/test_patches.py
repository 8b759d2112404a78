"""Patches and potholes: merging across views, severity and quantity."""

import numpy as np
import pytest
import shapely

from benchmarks.aprons import make_centreline, make_observation
from pavescout.cracks.types import DistressArea
from pavescout.geometry.projection import LocalProjection
from pavescout.inventory.build import build_inventory
from pavescout.inventory.findings import CrackIndex
from pavescout.pci.charts import get_chart_set
from pavescout.pci.imagery import quantify_area
from pavescout.pci.quantities import quantify_distresses
from pavescout.settings import Settings
from pavescout.storage.records.site import Section

ROAD, PATCH = shapely.box(0, 0, 20, 8), shapely.box(8, 2, 12, 4)


def build_section(*observations, standard="D6433"):
    section = Section("A", ROAD, standard, "asphalt")
    return build_inventory(list(observations), LocalProjection(8, 47), [section], Settings()).sections[0]


def quantify_region(pavement, region=ROAD):
    crack_index, charts = CrackIndex(pavement.cracks, pavement.areas), get_chart_set(pavement.standard, "asphalt")
    likeliest, _, _ = quantify_distresses(crack_index, region, pavement, charts, True).cases
    totals = {}
    for distress in likeliest:
        totals[distress.name, distress.severity] = totals.get((distress.name, distress.severity), 0) + distress.quantity
    return totals


def make_pothole(diameter_m, x=10, y=6):
    return "pothole", shapely.Point(x, y).buffer(diameter_m / 2)


@pytest.mark.parametrize("seam_m", [9.95, 10.05])
def test_misregistered_views_count_each_area_once(seam_m):
    shifted = [("patch", shapely.box(8, 2.05, 12, 4.05)), make_pothole(0.3, 10.05, 6.05)]
    pavement = build_section(
        make_observation(shapely.box(0, 0, seam_m, 8), areas=[("patch", PATCH), make_pothole(0.3)], name="west"),
        make_observation(shapely.box(7, 0, 20, 8), areas=shifted, name="east"),
    )
    assert [area.distress for area in pavement.areas] == ["patch", "pothole"]
    assert quantify_region(pavement) == pytest.approx({("patching", "low"): 8, ("potholes", "medium"): 1}, abs=0.05)


def test_pothole_on_a_unit_boundary_belongs_to_one_unit():
    pavement = build_section(make_observation(ROAD, areas=[make_pothole(0.3, x=10.01)]))
    halves = shapely.box(0, 0, 10, 8), shapely.box(10, 0, 20, 8)
    assert [quantify_region(pavement, half) for half in halves] == [{}, {("potholes", "medium"): 1}]


@pytest.mark.parametrize(
    ("diameter_m", "standard", "expected"),
    [
        (0.05, "D6433", {}),
        (0.15, "D6433", {("potholes", "low"): 1}),
        (0.6, "D6433", {("potholes", "high"): 1}),
        (1.2, "D6433", {("potholes", "high"): 2.26}),
        (0.6, "D5340", {("alligator_cracking", "high"): 0.28}),
    ],
)
def test_pothole_is_scored_by_its_diameter(diameter_m, standard, expected):
    pavement = build_section(make_observation(ROAD, areas=[make_pothole(diameter_m)]), standard=standard)
    assert quantify_region(pavement) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    ("lines", "width_m", "severity", "outside_m"),
    [
        ([PATCH.buffer(0.03).exterior.coords], 0.004, "low", 0),
        ([PATCH.buffer(0.03).exterior.coords], 0.02, "medium", 0),
        ([[(5, 2.7), (12, 2.7)], [(8, 3.3), (12, 3.3)]], 0.004, "medium", 2.9),
        ([[(x, 2), (x, 4)] for x in np.arange(8.2, 12, 0.25)], 0.004, "high", 0),
    ],
)
def test_cracks_of_a_patch_only_set_its_severity(lines, width_m, severity, outside_m):
    cracks = [make_centreline(points, width_m) for points in lines]
    totals = quantify_region(build_section(make_observation(ROAD, cracks, areas=[("patch", PATCH)])))
    assert totals.pop(("longitudinal_transverse_cracking", "low"), 0) == pytest.approx(outside_m, abs=0.05)
    assert totals == pytest.approx({("patching", severity): 8}, abs=0.05)


def test_pothole_in_a_patch_makes_the_patch_high():
    pavement = build_section(make_observation(ROAD, areas=[("patch", PATCH), make_pothole(0.3, y=3)]))
    assert quantify_region(pavement) == pytest.approx({("patching", "high"): 8}, abs=0.05)


@pytest.mark.parametrize(("width_m", "expected"), [(0.0095, "low"), (0.0105, "medium")])
def test_unresolved_block_cracking_takes_the_severity_of_its_estimated_width(width_m, expected):
    lines = [line for at in (1, 3, 5, 7) for line in ([(at, 0.8), (at, 7.2)], [(0.8, at), (7.2, at)])]
    (area,) = build_section(make_observation(ROAD, [make_centreline(points, width_m) for points in lines])).areas
    assert quantify_area(area, get_chart_set("D6433", "asphalt")).severity_cases == (expected, "low", "medium")


def test_drawn_distress_is_quantified_by_the_measure_of_its_chart():
    line, pavement = shapely.LineString([(15, 1), (25, 1)]), build_section(make_observation(ROAD))
    pavement.areas.extend(
        [
            DistressArea("edge_cracking", line.buffer(0.05), ("high",), line),
            DistressArea("polished_aggregate", PATCH, ("none",)),
            DistressArea("corner_break", PATCH, ("low",)),  # drawn while the section was declared concrete
        ]
    )
    assert quantify_region(pavement) == pytest.approx({("edge_cracking", "high"): 5, ("polished_aggregate", "none"): 8})
