"""Large markings, from rendered previews to rated markings. No network runs."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import shapely

from benchmarks.airfield_markings import analyse_scene, find_markings, score_markings
from pavescout.markings.airfield.bars import Bar
from pavescout.markings.airfield.imagery import GroundImagery
from pavescout.markings.airfield.layout import classify_bar
from pavescout.markings.airfield.rating import REASON_OBSCURED
from pavescout.markings.airfield.stage import PavementAreas, add_large_markings
from pavescout.settings import WearSettings
from pavescout.simulation.runway_end import striate_bar
from pavescout.simulation.scene import Scene, SceneSpec, SimulatedMarking, SurfaceArea, make_bearing_rotation

EMPTY = shapely.Polygon()
GSD_M = 0.025


def make_scene(spec, markings):
    """`markings` are rows of category, colour, shape in the pavement's frame, wear, and optionally stripes."""
    scene = Scene.from_seed(spec, 5)

    def rotate(shape):
        return shapely.transform(shape, lambda points: points @ make_bearing_rotation(scene.bearing_deg))

    markings = [
        SimulatedMarking(category, colour, rotate(shape), wear, *map(rotate, stripes))
        for category, colour, shape, wear, *stripes in markings
    ]
    return replace(scene, markings=markings, cracks=[], shadows=[])


@cache
def survey_aiming_point():
    """The photos are 22 m by 15 m and have automatic exposure."""
    scene = make_scene(SceneSpec(40, 14, 37), [("aiming_point", "white", shapely.box(-15, -3, 15, 3), 0.2)])
    return scene, analyse_scene(scene, GSD_M, is_flight=True)[0]


def make_bars(length_m, width_m, offsets_m):
    return [Bar(np.array([[0, side * y], [length_m, side * y]]), width_m) for y in offsets_m for side in (1, -1)]


@pytest.mark.parametrize(
    ("length_m", "width_m", "offsets_m", "is_truncated", "expected"),
    [
        (45.7, 1.75, [2.6, 6.1], False, "threshold_bar"),
        (30, 1.8, [2.7, 6.3, 9.9, 13.5], False, "threshold_bar"),
        (12, 1.8, [2.7, 6.3, 9.9], True, "threshold_bar"),
        (22.9, 1.83, [11.9, 15.2, 18.6], False, "touchdown_zone"),
        (22.5, 3, [10.5], False, "touchdown_zone"),
        (45.7, 9.1, [15.5], False, "aiming_point"),
        (30, 4, [5], False, "aiming_point"),
        (60, 0.9, [22], False, "line"),
        (18.3, 1.5, [4], False, None),  # the numerals 11
    ],
)
def test_standard_bars_are_classified(length_m, width_m, offsets_m, is_truncated, expected):
    bars = make_bars(length_m, width_m, offsets_m)
    assert {classify_bar(bar, bars, is_truncated) for bar in bars} == {expected}


def test_runway_end_has_each_marking_once():
    spec = SceneSpec(160, 18, 61, layout="runway-end", max_wear=0.4, rubber_opacity=0.8, flake_scale=2)
    scene = replace(Scene.from_seed(spec, 12), cracks=[])
    # The networks find the short yellow lines.
    scene = replace(scene, markings=[m for m in scene.markings if (m.category, m.colour) != ("line", "yellow")])
    markings = find_markings(scene, *analyse_scene(scene, 0.03, is_flight=False))
    score = score_markings(scene, markings)
    assert score.faults == []
    assert score.found_m2 > 0.97 * score.true_m2
    assert np.abs(score.wear_errors).mean() < 0.03
    obscured = [marking for marking in markings if marking.reason == REASON_OBSCURED]
    assert obscured
    assert all(marking.damage_ratio is None and marking.obscured_fraction > 0.5 for marking in obscured)


@pytest.mark.parametrize("method", ["referenced", "otsu"])
def test_marking_across_photos_is_whole(method):
    scene, previews = survey_aiming_point()
    [marking] = find_markings(scene, previews, [], WearSettings(method))
    assert marking.category == "aiming_point"
    assert marking.outline.area == pytest.approx(180, rel=0.02)
    assert marking.damage_ratio == pytest.approx(0.2, abs=0.04)


def test_road_section_has_no_airfield_categories():
    scene, previews = survey_aiming_point()
    site = shapely.Polygon(scene.get_outline())
    markings = add_large_markings([], GroundImagery(previews), PavementAreas(site, EMPTY, site), WearSettings())
    assert [marking.category for marking in markings] == ["line"]


def test_white_rectangle_outside_pavement_is_not_paint():
    scene, previews = survey_aiming_point()
    pavement = shapely.Polygon(scene.get_outline()) - scene.markings[0].outline.buffer(1)
    areas = PavementAreas(pavement, pavement, EMPTY)
    assert add_large_markings([], GroundImagery(previews), areas, WearSettings()) == []


def test_gaps_of_striated_bars_on_concrete_are_not_wear():
    bars = [shapely.box(-11.25, y, 11.25, y + 1.8) for y in (-5, 3.2)]
    spec = SceneSpec(30, 13, 110, surface="concrete", has_black_borders=True)
    scene = make_scene(spec, [("touchdown_zone", "white", bar, 0.1, striate_bar(bar, 0.15)) for bar in bars])
    score = score_markings(scene, find_markings(scene, *analyse_scene(scene, 0.02, is_flight=False)))
    assert score.faults == []
    assert score.wear_errors == pytest.approx([0, 0], abs=0.05)


def test_ladder_on_concrete_is_one_holding_position():
    rails = [shapely.box(x, -7, x + 0.6, 7) for x in (0, 1.8)]
    rungs = [shapely.box(0.6, y + shift, 1.8, y + shift + 0.3) for y in np.arange(-6.5, 6, 3) for shift in (0, 0.6)]
    ladder = ("holding_position", "yellow", shapely.union_all(rails + rungs), 0.1)
    scene = make_scene(SceneSpec(12, 16, 20, surface="concrete"), [ladder])
    score = score_markings(scene, find_markings(scene, *analyse_scene(scene, 0.02, is_flight=False)))
    assert score.faults == []
    assert score.wear_errors == pytest.approx([0], abs=0.05)


def test_concrete_patch_in_asphalt_is_not_paint():
    scene = make_scene(SceneSpec(40, 12, 90), [])
    patch = SurfaceArea(shapely.get_coordinates(shapely.box(-15, -3, 15, 3)), (182, 178, 170), 0.05)
    scene = replace(scene, surface_areas=(patch,), asphalt_grey=100)
    assert find_markings(scene, *analyse_scene(scene, GSD_M, is_flight=False)) == []
