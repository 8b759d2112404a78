"""Dotted lines, double lines, and the paint that a pattern implies."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely

from pavescout.geometry.polygons import rasterise_polygon
from pavescout.inference.detection import Detection
from pavescout.markings.buffered_polylines import BufferedPolyline
from pavescout.markings.detection.dashes import find_dash_gaps, remove_gaps
from pavescout.markings.detection.double_lines import split_double_lines
from pavescout.markings.detection.line_tracing import LineDetection
from pavescout.markings.detection.metric_raster import MetricRaster
from pavescout.markings.detection.patterns import infer_missing_crosswalk_bars, infer_missing_lines
from pavescout.markings.detection.surroundings import is_line_on_pavement
from pavescout.markings.plausibility import select_markings_on_pavement, select_plausible_markings
from pavescout.storage.records.findings import Marking, MarkingObservation

CELL_M, SIZE_M = 0.025, np.array([30.0, 6.0])
WHITE, GRASS = (220, 220, 215), (80, 120, 50)


def make_line(start, end, y=3.0, width=0.15):
    return BufferedPolyline(np.array([[start, y], [end, y]], float), width)


def render_image(*layers):
    """Return asphalt with each `(shape, colour, fraction of pixels that keep their paint)` drawn on it."""
    rng, (width, height) = np.random.default_rng(0), np.rint(SIZE_M / CELL_M).astype(int)
    image = np.repeat(rng.normal(100, 4, (height, width, 1)), 3, axis=2)
    for shape, colour, fraction in layers:
        mask = rasterise_polygon(shapely.transform(shape, lambda xy: xy / CELL_M - 0.5), width, height)
        image[mask & (rng.random(mask.shape) < fraction)] = colour
    return MetricRaster(cv2.GaussianBlur(image, (3, 3), 0.5).astype(np.uint8), SIZE_M)


def get_extents(lines):
    return np.reshape(sorted(sorted(line.centreline[[0, -1], 0]) for line in lines), (-1, 2))


@pytest.mark.parametrize("is_shaded", [False, True])
def test_dotted_line_is_split_into_its_dots(is_shaded):
    dots = [make_line(x, x + 0.5) for x in range(2, 12)]
    image, trace = render_image(*((dot.outline, WHITE, 1) for dot in dots)), make_line(1.8, 11.7)
    image.values[:, :270] //= 1 + is_shaded
    assert get_extents(remove_gaps(trace, find_dash_gaps(image, trace))) == pytest.approx(get_extents(dots), abs=0.06)


def test_bare_patch_of_a_solid_line_stays_in_its_footprint():
    image, trace = (
        render_image(*((make_line(*ends).outline, WHITE, 1) for ends in [(2, 9), (10, 20)])),
        make_line(2, 20),
    )
    assert get_extents(remove_gaps(trace, find_dash_gaps(image, trace))) == pytest.approx(np.array([[2, 20]]), abs=0.06)


@pytest.mark.parametrize(("residue", "expected"), [(0, [[11, 13]]), (0.08, [[11, 13], [26, 28]])])
def test_missing_dash_needs_a_residue_only_beyond_the_pattern(residue, expected):
    dashes = [make_line(x, x + 2) for x in (1, 6, 16, 21)]
    image = render_image(*((dash.outline, WHITE, 1) for dash in dashes), (make_line(26, 28).outline, WHITE, residue))
    inferred = infer_missing_lines(image, [LineDetection(dash) for dash in dashes], [])
    assert get_extents(trace.line for trace in inferred) == pytest.approx(np.array(expected), abs=0.1)


def test_no_dash_is_inferred_under_a_tree():
    dashes = [make_line(x, x + 2) for x in (1, 6, 16)]
    image = render_image(*((dash.outline, WHITE, 1) for dash in dashes), (shapely.box(10, 1, 14, 5), GRASS, 1))
    assert infer_missing_lines(image, [LineDetection(dash) for dash in dashes], []) == []


def test_solid_line_continues_as_far_as_its_residue():
    image = render_image((make_line(2, 12).outline, WHITE, 1), (make_line(12, 18).outline, WHITE, 0.08))
    extents = get_extents(trace.line for trace in infer_missing_lines(image, [LineDetection(make_line(2, 12))], []))
    assert (extents.min(), extents.max()) == pytest.approx((12, 18), abs=0.1)


def test_missing_bar_joins_the_halves_of_a_crosswalk():
    halves = [shapely.union_all([shapely.box(x, 1, x + 0.5, 5) for x in xs]) for xs in ((2, 3, 4), (6, 7, 8))]
    image = render_image(*((half, WHITE, 1) for half in halves))
    ((crosswalk, bars),) = infer_missing_crosswalk_bars(image, [Detection("crosswalk", 1, h) for h in halves], [], 0)
    assert bars.bounds == pytest.approx((5, 1, 5.5, 5), abs=0.05)
    assert crosswalk.outline.area == pytest.approx(14, abs=0.1)


def test_skewed_trace_of_a_double_line_becomes_two_stripes():
    image = render_image(*((make_line(5, 8, y, 0.1).outline, (125, 115, 70), 1) for y in (2.9, 3.1)))
    trace = LineDetection(BufferedPolyline(np.array([[5, 2.9], [8, 3.1]]), 0.2), confidence=0.5)
    stripes = split_double_lines(image, [trace])
    assert sorted(stripe.line.centreline[:, 1].mean() for stripe in stripes) == pytest.approx([2.9, 3.1], abs=0.02)


def test_faint_line_is_accepted_on_pavement_but_not_on_grass():
    trace = LineDetection(make_line(5, 8), confidence=0.45)
    assert is_line_on_pavement(render_image(), trace)
    assert not is_line_on_pavement(render_image((shapely.box(0, 0, 30, 6), GRASS, 1)), trace)


def make_marking(line, damage_ratio, visibility):
    return Marking("line", "white", 0.7, line.outline, damage_ratio, None, None, b"", visibility=visibility)


def test_nearly_gone_line_is_reported_only_in_line_with_sound_paint():
    sound, in_line = make_marking(make_line(0, 3), 0.1, 4), make_marking(make_line(8, 11), 0.97, 0.4)
    shadow_edge, paving_band = (
        make_marking(make_line(8, 11, 4), 0.97, 0.4),
        make_marking(make_line(0, 4, 1, 0.8), 0.3, 0.7),
    )
    assert select_plausible_markings([sound, in_line, shadow_edge, paving_band]) == [sound, in_line]
    erased = make_marking(make_line(3.4, 7), 1, 0.3)
    assert select_plausible_markings([sound, erased]) == [sound]
    inferred = replace(shadow_edge, is_inferred=True)
    assert select_plausible_markings([inferred]) == [inferred]


def test_marking_off_the_pavement_mask_is_dropped():
    edge_line, branch = (
        MarkingObservation(make_marking(make_line(2, 5, y), 0.5, 2), True, None, np.empty((0, 4))) for y in (2.9, 5)
    )
    selected = select_markings_on_pavement([edge_line, branch], shapely.box(0, 0, 30, 3), shapely.box(0, 0, 30, 6), 1)
    assert selected == [edge_line]
