"""Recovery of the slab grid, and its sample units."""

import numpy as np
import pytest
import shapely

from benchmarks.aprons import (
    STANDARDS,
    assess_traced_apron,
    compute_true_pci,
    count_recovered_slabs,
    make_centreline,
    make_observation,
)
from pavescout.geometry.projection import LocalProjection
from pavescout.inventory.build import build_inventory
from pavescout.inventory.slabs.fitting import fit_slab_grid
from pavescout.inventory.slabs.placement import place_slab_grid
from pavescout.settings import Settings
from pavescout.simulation.apron import ApronSpec, generate_apron
from pavescout.simulation.scene import Scene, SceneSpec
from pavescout.storage.records.site import Section

APRON = shapely.box(0, 0, 25, 16)


def make_grid_lines(x_offsets_m=(5, 10, 15, 20), y_offsets_m=(4, 8, 12), shape=APRON):
    _, _, length_m, width_m = shape.bounds
    return [[(x, 0), (x, width_m)] for x in x_offsets_m] + [[(0, y), (length_m, y)] for y in y_offsets_m]


def build_section(joints=(), cracks=(), shape=APRON, concrete=None, **attributes):
    cracks, joints = ([make_centreline(points, 0.01) for points in lines] for lines in (cracks, joints))
    observation = make_observation(shape.envelope, cracks, joints, concrete=concrete)
    section = Section("A", shape, **{"surface": "concrete"} | attributes)
    return build_inventory([observation], LocalProjection(8, 47), [section], Settings()).sections[0]


def get_slab_bounds(pavement):
    return shapely.bounds([slab.outline for unit in pavement.units for slab in unit.slabs])


def get_joint_offsets(pavement, axis=0):
    return np.unique(get_slab_bounds(pavement)[:, axis].round(1)).tolist()


def sum_crack_lengths(pavement):
    return sum(crack.length_m for crack in pavement.cracks)


@pytest.mark.parametrize("seed", [11, 19, 23, 36])
def test_degraded_lines_give_true_slabs_and_pci(seed):
    apron, standard = generate_apron(ApronSpec(), seed), STANDARDS[seed % 2]
    slabs, ((outline, pci),) = assess_traced_apron(apron, seed, standard)
    assert count_recovered_slabs(apron, slabs) == len(slabs) == 20
    assert pci == pytest.approx(compute_true_pci(apron, outline, standard))


def test_untraced_joint_is_interpolated_and_uneven_lane_is_kept():
    pavement = build_section(make_grid_lines((5, 15, 20), (4, 8, 11.2)))
    assert get_joint_offsets(pavement) == [0, 5, 10, 15, 20]
    assert get_joint_offsets(pavement, axis=1) == [0, 4, 8, 11.2]


def test_joints_traced_as_cracks_are_removed():
    pavement = build_section(cracks=make_grid_lines((3, 6, 9, 12, 15, 18, 21), (3, 6, 9, 12)))
    assert get_joint_offsets(pavement) == [0, 3, 6, 9, 12, 15, 18, 21, 24]
    assert (pavement.cracks, pavement.areas) == ([], [])


@pytest.mark.parametrize(("line", "length_m"), [([(12.5, 0), (12.5, 16)], 16), ([(2.5, 4), (2.5, 8)], 4)])
def test_straight_line_between_joints_is_a_crack(line, length_m):
    pavement = build_section([*make_grid_lines(), line])
    assert get_joint_offsets(pavement) == [0, 5, 10, 15, 20]
    assert sum_crack_lengths(pavement) == pytest.approx(length_m, abs=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_longitudinal_and_transverse_cracks_form_no_grid(seed):
    scene = Scene.from_seed(SceneSpec(), seed)
    outline = shapely.Polygon(scene.get_outline())
    assert fit_slab_grid(scene.true_cracks, outline, outline, None) is None


def test_grooves_are_not_cracks():
    grooves = [[(x, 4.5), (x, 7.5)] for x in np.arange(7, 7.5, 0.1)]
    assert build_section([*make_grid_lines(), *grooves]).cracks == []


def test_grid_follows_joints_that_pose_errors_bend():
    shape, x = shapely.box(0, 0, 300, 16), np.linspace(0, 300, 301)
    longitudinal = [np.column_stack([x, y + 0.6 * np.sin(x / 50)]) for y in (4, 8, 12)]
    pavement = build_section([*make_grid_lines(range(5, 300, 5), (), shape), *longitudinal], shape=shape)
    assert pavement.cracks == []
    assert [len(unit.slabs) for unit in pavement.units] == [20] * 12


def test_units_cover_an_irregular_section_with_unique_slabs():
    shape = shapely.box(0, 0, 60, 48) - shapely.box(30.4, 20, 60, 48)
    pavement = build_section(shape=shape, slab_size_m=(5, 4))
    names = [slab.name for unit in pavement.units for slab in unit.slabs]
    assert len(set(names)) == len(names) == 6 * 12 + 6 * 5
    assert all(12 <= len(unit.slabs) <= 28 for unit in pavement.units)
    assert sum(unit.outline.area for unit in pavement.units) == pytest.approx(shape.area)


@pytest.mark.parametrize("slab_size_m", [(5, 4), (4, 5)])
def test_slab_size_implies_concrete_and_is_aligned_with_the_outline(slab_size_m):
    cracks = [[(2.5, 0), (2.5, 4)], [(12.5, 8), (12.5, 12)]]
    pavement = build_section(cracks=cracks, surface=None, slab_size_m=slab_size_m)
    assert (pavement.surface, get_joint_offsets(pavement)) == ("concrete", [0, 5, 10, 15, 20])


def test_joints_set_the_phase_of_a_declared_slab_size():
    pavement = build_section(make_grid_lines((2, 7, 17)), slab_size_m=(4, 5))
    assert get_joint_offsets(pavement) == [0, 2, 7, 12, 17, 22]


@pytest.mark.parametrize(
    ("declared", "concrete", "joints", "expected"),
    [
        (None, APRON, make_grid_lines(), "concrete"),
        (None, APRON, [], "asphalt"),
        (None, shapely.Polygon(), make_grid_lines(), "asphalt"),
        ("asphalt", APRON, make_grid_lines(), "asphalt"),
    ],
)
def test_undeclared_surface_is_concrete_only_with_a_grid(declared, concrete, joints, expected):
    assert build_section(joints, concrete=concrete, surface=declared).surface == expected


def test_reviewer_places_a_grid_where_none_was_found():
    pavement = build_section(cracks=[[(5, 4), (5, 8)]])
    assert (pavement.slab_grid, pavement.units[0].slabs) == (None, ())
    placed = place_slab_grid(pavement, np.array([5.0, 4]), np.pi / 2, (4, 5))
    assert (get_joint_offsets(placed), placed.cracks) == ([0, 5, 10, 15, 20], [])
    assert placed.units[0].scorable_region.area == pytest.approx(APRON.area, abs=0.1)


def test_shifted_grid_keeps_uneven_lanes_and_reclassifies_lines():
    pavement = build_section(make_grid_lines(y_offsets_m=(4, 8, 11.2)))
    shifted = place_slab_grid(pavement, np.array([12.0, 4]), np.pi)
    assert get_joint_offsets(shifted) == [0, 2, 7, 12, 17, 22]
    assert get_joint_offsets(shifted, axis=1) == [0, 4, 8, 11.2]
    assert sum_crack_lengths(shifted) == pytest.approx(4 * 16, abs=0.5)
    assert place_slab_grid(shifted, np.array([10.0, 4]), 0).cracks == []
