"""Coverage, battery limits and transits of planned missions."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.planning import PATTERN, compute_path_ratio, make_airport, make_arc, make_corridor
from pavescout.flight.job import Job, plan_job
from pavescout.flight.legs import plan_legs
from pavescout.geometry.polyline import compute_arc_lengths, interpolate_points, normalise_vectors
from pavescout.geometry.projection import LocalProjection
from pavescout.simulation.scene import make_bearing_rotation
from pavescout.storage.records.site import Section

PROJECTION, AIRPORT = LocalProjection(8, 47), make_airport()


def compute_uncovered_m2(area, missions, pattern=PATTERN):
    """Return the area outside the footprints at the trigger positions."""
    footprints = []
    for leg in (leg for mission in missions for leg in mission.legs):
        arc_lengths = compute_arc_lengths(leg)
        distances_m = np.arange(0, arc_lengths[-1], pattern.trigger_distance_m)
        directions = normalise_vectors(np.diff(leg, axis=0))[np.searchsorted(arc_lengths, distances_m, "right") - 1]
        centres, offsets = interpolate_points(leg, distances_m), directions * pattern.along_track_m / 2
        tracks = shapely.linestrings(np.stack([centres - offsets, centres + offsets], axis=1))
        footprints += list(shapely.buffer(tracks, pattern.across_track_m / 2, cap_style="flat"))
    return shapely.difference(area, shapely.union_all(footprints, grid_size=1e-4)).area


@settings(max_examples=15)
@given(st.floats(0, 180), st.floats(3, 300), st.floats(2, 60), st.booleans())
def test_mission_covers_its_target_area(bearing_deg, length_m, width_m, has_bend):
    line = np.array([(0, 0), (length_m, 0), (length_m, length_m / 2)][: 2 + has_bend])
    area = make_corridor(line @ make_bearing_rotation(bearing_deg), width_m)
    plan = plan_job(Job(), [Section("A", area)], PATTERN, PROJECTION)
    assert compute_uncovered_m2(area, plan.missions) < 1e-3 * area.area


@pytest.mark.parametrize("forward_overlap", [0.4, 0.75])
@pytest.mark.parametrize(
    "area",
    [
        shapely.Point(0, 0).buffer(80) - shapely.Point(0, 0).buffer(72),
        make_corridor([(0, 0), (300, 0)], 7) | make_corridor([(150, 0), (200, 200)], 7),
        make_corridor([(-100, 60), *make_arc((0, 0), 60, 90, -90), (-100, -60)], 30),
        make_corridor([(0, 0), (200, 0), (200, 200)], 7) | shapely.box(170, 200, 240, 250),
    ],
    ids=["loop", "junction", "wide curve", "road and car park"],
)
def test_corridor_is_covered_by_few_legs(area, forward_overlap):
    pattern = replace(PATTERN, forward_overlap=forward_overlap)
    missions = plan_job(Job(), [Section("A", area)], pattern, PROJECTION).missions
    assert compute_uncovered_m2(area, missions, pattern) < 0.1
    assert len(plan_legs(area, pattern)) <= 9


def test_airport_is_covered_within_the_battery_and_path_limits():
    missions = plan_job(Job("mavic-3e"), AIRPORT, PATTERN, PROJECTION).missions
    assert compute_uncovered_m2(shapely.union_all([section.shape for section in AIRPORT]), missions) < 0.1
    assert max(mission.duration_minutes for mission in missions) <= 25
    assert compute_path_ratio(missions, AIRPORT, PATTERN) < 1.25
    assert [len(plan_legs(section.shape, PATTERN)) for section in AIRPORT] == [2, 1, 1, 8, 1]


def test_corridor_strips_keep_the_side_overlap():
    area = make_corridor([(-200, 90), *make_arc((0, 0), 90, 90, -90), (-200, -90)], 30)
    first, second = map(shapely.LineString, plan_legs(area, PATTERN))
    assert first.hausdorff_distance(second) <= PATTERN.line_spacing_m


def test_leg_longer_than_a_battery_is_split_without_a_gap():
    area = shapely.box(0, 0, 3000, 7)
    missions = plan_job(Job(battery_minutes=8), [Section("Road", area)], PATTERN, PROJECTION).missions
    assert len(missions) > 3 and max(mission.duration_minutes for mission in missions) <= 8
    assert compute_uncovered_m2(area, missions) < 0.1


@pytest.mark.parametrize("has_home", [False, True])
def test_route_avoids_the_sections_that_are_not_planned(has_home):
    home = tuple(PROJECTION.to_degrees(np.array([[500.0, 330.0]]))[0, ::-1]) if has_home else None
    job = Job(section_names=["taxiway a", "Taxiway B", "Road"], home=home)
    plan = plan_job(job, AIRPORT, PATTERN, PROJECTION)
    open_area = AIRPORT[0].shape | AIRPORT[3].shape
    assert min(shapely.LineString(mission.route).distance(open_area) for mission in plan.missions) > 2
    assert max(mission.duration_minutes for mission in plan.missions) <= 15
    assert compute_uncovered_m2(AIRPORT[1].shape | AIRPORT[2].shape | AIRPORT[4].shape, plan.missions) < 0.1
    assert plan.unreachable_area.area < 0.1


def test_sections_on_both_sides_of_an_open_runway_get_separate_missions():
    shapes = {"North": (900, 15, 915, 100), "South": (900, -100, 915, -15), "Runway": (0, -15, 1800, 15)}
    sections = [Section(name, shapely.box(*bounds)) for name, bounds in shapes.items()]
    missions = plan_job(Job("mavic-3e", 60, ["North", "South"]), sections, PATTERN, PROJECTION).missions
    assert sorted(np.sign(mission.route[:, 1]).mean() for mission in missions) == [-1, 1]
