"""Division of sections into sample units."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely.affinity import rotate

from pavescout.geometry.projection import LocalProjection
from pavescout.inventory.sample_units import divide_into_units

PROJECTION, OTHER_PROJECTION = LocalProjection(8.55, 47.46), LocalProjection(8.561, 47.453)


def make_arc(radius, sweep_rad, width):
    angles = np.linspace(0, sweep_rad, 50)
    line = shapely.LineString(radius * np.column_stack([np.cos(angles), np.sin(angles)]))
    return line.buffer(width / 2, cap_style="flat")


rectangles = st.builds(
    lambda length, width: shapely.box(0, 0, 15 * length, width), st.integers(3, 20), st.sampled_from([7.5, 15, 30, 45])
)
shapes = st.builds(
    rotate,
    rectangles
    | st.builds(make_arc, st.integers(40, 150), st.floats(1.5, 5), st.integers(6, 25))
    | st.builds(
        lambda rectangle, offset: rectangle | shapely.box(offset, 0, offset + 15, 130), rectangles, st.integers(0, 30)
    )
    | st.builds(lambda radius: shapely.Point(0, 0).buffer(radius).exterior.buffer(5), st.integers(20, 60)),
    st.sampled_from([0, 45, 90]) | st.integers(0, 360),
)


@settings(max_examples=40)
@given(shapes, st.sampled_from([225, 450]))
def test_units_have_standard_size_and_are_independent_of_projection(shape, target_area_m2):
    units = divide_into_units(shape, target_area_m2, PROJECTION)
    areas = shapely.area(units)
    assert 0.6 * target_area_m2 <= areas.min() <= areas.max() <= 1.4 * target_area_m2
    assert areas.sum() == pytest.approx(shape.area, rel=1e-4)
    assert (shapely.union_all(units, grid_size=1e-4) ^ shape).area < 1e-3 * shape.area

    def reproject(shapes):
        return shapely.transform(shapes, lambda xy: OTHER_PROJECTION.to_metres(PROJECTION.to_degrees(xy)))

    other_units = divide_into_units(reproject(shape.reverse()), target_area_m2, OTHER_PROJECTION)
    assert shapely.area(shapely.intersection(other_units, reproject(units), grid_size=1e-4)) == pytest.approx(
        areas, 0.01
    )


def test_units_on_curve_are_ordered_and_cut_perpendicular_to_it():
    units = divide_into_units(make_arc(60, np.pi, 15), 450, PROJECTION)
    angles = [np.arctan2(np.abs(points[:, 1]), points[:, 0]) for points in map(shapely.get_coordinates, units)]
    assert [np.degrees(np.ptp(unit_angles)) for unit_angles in angles] == pytest.approx([30] * 6, abs=2)
    assert np.degrees([unit_angles.mean() for unit_angles in angles]) == pytest.approx(range(165, 0, -30), abs=4)
