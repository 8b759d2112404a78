"""Crack width, severity and pattern classification."""

import cv2
import numpy as np
import pytest
import shapely
from scipy.spatial import Voronoi

from pavescout.cracks.assembly import WidthIndex, assemble_cracks
from pavescout.cracks.axis import make_constant_axis_field
from pavescout.cracks.severity import get_possible_severities
from pavescout.cracks.width_measurement import measure_widths
from pavescout.geometry import polyline
from pavescout.geometry.polygons import extract_polylines
from pavescout.simulation.scene import make_bearing_rotation
from pavescout.storage.records.findings import Centreline

PAVEMENT_REGION = shapely.box(-50, -50, 50, 50)


def measure_rendered_band(widths_mm, gsd_mm, kind="open", darkness=0.7, blur_px=0.5, paint_mm=(0, 0)):
    """Render a vertical band, 3 m long for each of `widths_mm`, at 0.5 mm. Return the cracks measured at `gsd_mm`."""
    rng = np.random.default_rng(0)
    distance_mm = np.abs(np.arange(-400, 400) + 0.5 - 3) / 2
    rows = np.repeat([distance_mm < width / 2 for width in widths_mm], 3000 // gsd_mm, axis=0)
    size = 400 // gsd_mm, len(rows)
    coverage = cv2.resize(rows.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    grey = rng.normal(140, 10, coverage.shape) * (1 - darkness * coverage)
    offset_mm = (np.arange(size[0]) + 0.5) * gsd_mm - 200
    grey[:, (offset_mm > paint_mm[0]) & (offset_mm < paint_mm[1])] *= 1.5
    image = np.dstack([cv2.GaussianBlur(grey, (0, 0), blur_px).clip(0, 255).astype(np.uint8)] * 3)
    line = np.array([[size[0] / 2 - 0.5, 0], [size[0] / 2 - 0.5, len(rows) - 1]])
    (measured,) = measure_widths([Centreline(kind, line)], image, np.full(2, gsd_mm / 1000), gsd_mm / 1000)
    return assemble_centrelines([Centreline(measured.kind, line * gsd_mm / 1000, measured.widths)])[0]


def assemble_centrelines(centrelines):
    return assemble_cracks(centrelines, WidthIndex(centrelines), PAVEMENT_REGION, make_constant_axis_field(0), "D5340")


@pytest.mark.parametrize(("width", "gsd"), [(4, 2), (10, 5), (15, 5), (30, 5), (90, 2), (24, 10)])
@pytest.mark.parametrize(("darkness", "blur"), [(0.5, 0.3), (0.85, 0.5), (0.7, 0.8)])
def test_a_crack_two_pixels_wide_is_measured(width, gsd, darkness, blur):
    (crack,) = measure_rendered_band([width], gsd, darkness=darkness, blur_px=blur)
    assert crack.width_m == pytest.approx(width / 1000, rel=0.2)
    assert crack.width_range_m[0] < width / 1000 < crack.width_range_m[1]


@pytest.mark.parametrize("paint", [(20, 170), (-190, -40), (15, 60), (-50, 100), (-70, 70)])
def test_adjacent_or_underlying_paint_does_not_change_width(paint):
    (crack,) = measure_rendered_band([12], 5, paint_mm=paint)
    assert crack.width_m == pytest.approx(0.012, rel=0.2)


@pytest.mark.parametrize(
    ("width", "gsd", "standard", "expected"),
    [
        (4, 2, "D5340", ("low",)),
        (5, 5, "D5340", ("low", "medium")),
        (5, 5, "D6433", ("low",)),
        (15, 5, "D6433", ("medium",)),
        (100, 5, "D6433", ("high",)),
        (100, 5, "D5340", ("medium",)),
        (8, 20, "D6433", ("low", "medium")),
    ],
)
def test_possible_severities_depend_on_resolution(width, gsd, standard, expected):
    (crack,) = measure_rendered_band([width], gsd)
    assert get_possible_severities(crack, standard) == expected
    assert (crack.width_m is None) == (width < 2 * gsd)


def test_blurred_sealant_in_same_image_does_not_bias_crack_width():
    offset_px = np.arange(200) - 50
    crack = cv2.GaussianBlur(np.float32([np.abs(offset_px - 0.5) < 2]), (0, 0), 0.5)
    sealant = cv2.GaussianBlur(np.float32([np.abs(offset_px - 100) < 6]), (0, 0), 2.5)
    grey = np.random.default_rng(0).normal(140, 4, (3000, 200)) * (1 - 0.55 * crack - 0.4 * sealant)
    lines = [
        Centreline(kind, np.array([[x, 0], [x, length]], float))
        for kind, x, length in (("open", 50.5, 500), ("sealed", 150, 2999))
    ]
    measured, _ = measure_widths(lines, np.dstack([grey.astype(np.uint8)] * 3), np.full(2, 0.003), 0.003)
    assert measured.widths[0].estimate_m == pytest.approx(0.012, rel=0.08)


def test_segments_of_different_severity_are_separate_cracks():
    wide, narrow = sorted(measure_rendered_band([4, 16], 2), key=lambda crack: -crack.width_m)
    assert [get_possible_severities(crack, "D5340") for crack in (wide, narrow)] == [("medium",), ("low",)]
    assert wide.length_m == pytest.approx(3, abs=0.4)


def test_narrow_dark_sealant_stays_sealed_and_has_no_width():
    (crack,) = measure_rendered_band([20], 5, "sealed", darkness=0.75)
    assert (crack.kind, crack.estimated_width_m) == ("sealed", None)


def generate_cell_pattern(cell_m, length_m, width_m, jitter, seed):
    """Return the Voronoi cell edges within a `length_m` by `width_m` rectangle, and the rectangle's boundary."""
    grid = np.mgrid[-2 : length_m / cell_m + 2, -2 : width_m / cell_m + 2].reshape(2, -1).T + 0.5
    cells = Voronoi((grid + np.random.default_rng(seed).uniform(-1, 1, grid.shape) * jitter) * cell_m)
    edges = [cells.vertices[ridge] for ridge in cells.ridge_vertices if min(ridge) >= 0]
    rectangle = shapely.box(0, 0, length_m, width_m)
    return [
        *extract_polylines(shapely.intersection(shapely.linestrings(edges), rectangle)),
        *extract_polylines(rectangle.boundary),
    ]


@pytest.mark.parametrize(("bearing", "seed"), [(0, 0), (31, 1), (77, 2), (140, 3)])
@pytest.mark.parametrize(
    "case", [("alligator", 0.2, 3, 1, 0.4), ("alligator", 0.35, 4, 2, 0.4), ("block", 1.5, 9, 6, 0.15)]
)
def test_cell_pattern_is_an_area_and_attached_crack_is_linear(bearing, case, seed):
    pattern, cell, length, width, jitter = case
    tail = np.array([[length, width / 2], [length + 5, width / 2]])
    lines = [
        line @ make_bearing_rotation(bearing)
        for line in (*generate_cell_pattern(cell, length, width, jitter, seed), tail)
    ]
    cracks, (area,) = assemble_centrelines([Centreline("open", line) for line in lines])
    assert area.distress == pattern
    assert area.shape.area == pytest.approx(length * width, rel=0.15)
    linear_length_m = sum(crack.length_m for crack in cracks if crack.pattern == "linear")
    assert linear_length_m == pytest.approx(5, abs=0.5)


@pytest.mark.parametrize(
    "lines",
    [
        [[(x, 0), (x, 9)] for x in (0, 0.3, 0.6, 0.9)],
        [[(0, -3), (0, 3)], [(-3, 0), (3, 0)], [(-2, -2), (2, 2)], [(-2, 2), (2, -2)]],
        [line for offset in range(0, 20, 5) for line in ([(offset, 0), (offset, 15)], [(0, offset), (15, offset)])],
    ],
    ids=["parallel", "star", "5 m grid"],
)
def test_cracks_that_enclose_no_small_cells_stay_linear(lines):
    cracks, areas = assemble_centrelines([Centreline("open", np.array(line, float)) for line in lines])
    assert not areas
    total_length_m = sum(polyline.compute_length(np.array(line)) for line in lines)
    assert sum(crack.length_m for crack in cracks if crack.pattern == "linear") == pytest.approx(total_length_m)


@pytest.mark.parametrize(("cell_m", "size_m", "piece_vertex_count"), [(0.35, (5, 1), 100), (1.5, (9, 4), 60)])
def test_pattern_area_is_independent_of_buffer_piece_size(monkeypatch, cell_m, size_m, piece_vertex_count):
    lines = [Centreline("open", line) for line in generate_cell_pattern(cell_m, *size_m, 0.3, seed=5)]
    areas = []
    for max_vertex_count in (10**9, piece_vertex_count):
        monkeypatch.setattr("pavescout.cracks.patterns._MAX_PIECE_VERTEX_COUNT", max_vertex_count)
        areas += assemble_centrelines(lines)[1]
    expected, actual = areas
    assert actual.distress == expected.distress
    assert (actual.shape ^ expected.shape).area < 0.02 * expected.shape.area
