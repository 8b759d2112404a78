"""Marking layouts of a taxiway, a road, a runway and a car park.

Coordinates are metres along the pavement and to its left, from its centre.
"""

from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np
import shapely
from shapely import affinity

from pavescout.markings import arrow_templates
from pavescout.simulation import lettering
from pavescout.storage.records.findings import ARROW_CATEGORIES

_CURVE_LENGTH_M = 9.0
_ARROW_OUTLINE_M = [(0, -0.1), (1.8, -0.1), (1.8, -0.4), (3, 0), (1.8, 0.4), (1.8, 0.1), (0, 0.1)]


class MarkingShape(NamedTuple):
    category: str
    colour: str
    shape: shapely.Geometry


def generate_taxiway_layout(rng: np.random.Generator, length_m: float, width_m: float) -> Iterator[MarkingShape]:
    """Yield a centre line and double edge lines, with a service lane's arrows and stop line."""
    half_length, half_width = length_m / 2, width_m / 2
    for offset in (0, half_width - 0.25, half_width - 0.55, 0.25 - half_width, 0.55 - half_width):
        yield _make_straight_line("yellow", -half_length, half_length, offset, 0.15)
    stop_line_x = rng.uniform(0.6, 0.8) * half_length
    yield MarkingShape("stop_line", "white", shapely.box(stop_line_x, 0.9 - half_width, stop_line_x + 0.45, -0.3))
    for start in np.arange(rng.uniform(0.1, 0.4) * half_length - half_length, stop_line_x - 3.5, 14):
        arrow = shapely.Polygon(np.add(_ARROW_OUTLINE_M, (start, -half_width / 2)))
        yield MarkingShape("arrow_straight", "white", arrow)


def generate_road_layout(rng: np.random.Generator, length_m: float, width_m: float) -> Iterator[MarkingShape]:
    """Yield lanes with arrows, words and symbols, ending at a stop line and a crosswalk."""
    start, end, half_width = -length_m / 2, length_m / 2, width_m / 2 - 0.4
    lane_count = max(1, round(2 * half_width / rng.uniform(3.2, 3.9)))
    edges = np.linspace(-half_width, half_width, lane_count + 1)
    skew = rng.choice([0, rng.uniform(-0.3, 0.3)]) * min(1, 8 / width_m)
    depth = rng.uniform(2.5, 5)
    crosswalk_x = end - depth - 0.6 - abs(skew) * half_width
    stop_line_x, thickness = crosswalk_x - rng.uniform(1.5, 3), rng.uniform(0.3, 0.62)
    colour = _sample_paint_colour(rng)
    yield MarkingShape("crosswalk", colour, _generate_crosswalk(rng, crosswalk_x, depth, half_width, skew))
    left_y = edges[rng.integers(lane_count + 1) or lane_count]
    stop_line = shapely.box(stop_line_x, -half_width, stop_line_x + thickness, left_y)
    yield MarkingShape("stop_line", "white", _apply_shear(stop_line, skew))

    gap = rng.choice([0, 0, 0.3])
    for edge_index, y in enumerate(edges.tolist()):
        is_edge = edge_index in (0, lane_count)
        yield from _generate_lane_line(rng, start, stop_line_x + skew * y - gap, y, is_edge)
    categories = cycle(rng.permutation([*ARROW_CATEGORIES, "arrow_straight", "text", "symbol"]).tolist())
    for y in ((edges[1:] + edges[:-1]) / 2).tolist():
        front_x = stop_line_x + skew * y - rng.uniform(1.3, 3)
        while True:
            category = next(categories)
            shape = _generate_marking_shape(rng, category)
            back, right, front, left = shape.bounds
            if front_x - (front - back) < start + 0.5:
                break
            translated = affinity.translate(shape, front_x - front, y - (left + right) / 2)
            yield MarkingShape(category, _sample_paint_colour(rng), translated)
            front_x -= front - back + rng.uniform(2, 5)


def generate_runway_layout(rng: np.random.Generator, length_m: float, width_m: float) -> Iterator[MarkingShape]:
    """Yield threshold bars, a designator, a centre line, and a taxiway's lines and holding position."""
    start, end, half_width = -length_m / 2, length_m / 2, width_m / 2
    bar_width = rng.choice([0.9, 1.5, 1.8])
    for y in np.arange(bar_width, half_width - 2 * bar_width, 2 * bar_width).tolist():
        for side in (1, -1):
            yield _make_straight_line("white", start + 1, start + 0.3 * length_m, side * (y + bar_width / 2), bar_width)
    height = min(rng.uniform(4, 9), 0.7 * length_m - 14)
    number = lettering.build_word(f"{rng.integers(1, 37):02}", height, height / 2, height / 11)
    yield MarkingShape("text", "white", affinity.translate(number, start + 0.3 * length_m + 2.5))
    centre = start + 0.3 * length_m + height + 5
    yield _make_straight_line("white", centre, max(end - 6, centre + 1), 0, rng.choice([0.3, 0.45, 0.9]))
    for side in (1, -1):
        yield _make_straight_line("white", start, end, side * (half_width - 0.6), rng.choice([0.45, 0.9]))
    stripe = rng.choice([0.15, 0.3])
    for row in range(4):
        x = end - 4 + 2 * stripe * row
        limits = (1.5 - half_width, half_width - 1.5)
        spans = [limits] if row < 2 else _compute_dash_intervals(*limits, 0.9, 0.9)
        for right, left in spans:
            yield MarkingShape("line", "yellow", shapely.box(x, right, x + stripe, left))
    if centre + _CURVE_LENGTH_M < end - 5:
        yield from _generate_curved_line(rng, np.array([centre, 1]), "yellow", is_dashed=False)


def generate_car_park_layout(rng: np.random.Generator, length_m: float, width_m: float) -> Iterator[MarkingShape]:
    """Yield bays along one side, hatching along the other, and guide lines between them."""
    start, end, half_width = -length_m / 2, length_m / 2, width_m / 2
    colour, stroke = _sample_paint_colour(rng), rng.uniform(0.09, 0.15)
    slant = rng.choice([0, 0, 2.5])
    for x in np.arange(start, end, rng.uniform(2.4, 3)).tolist():
        yield _make_polyline_marking(colour, [(x, half_width - 0.4), (x + slant, half_width - 5.2)], stroke)
        if rng.random() < 0.15:
            symbol = affinity.rotate(lettering.generate_symbol(rng), 90, (0, 0))
            yield MarkingShape("symbol", colour, affinity.translate(symbol, x + 1.3 + slant, half_width - 5.4))
    colour, depth = _sample_paint_colour(rng), rng.uniform(1.2, 3)
    for y in (0.4, 0.4 + depth):
        yield _make_straight_line(colour, start, end, y - half_width, stroke)
    hatch = rng.uniform(0.1, 0.4)
    for x in np.arange(start, end, rng.uniform(1, 2.5)).tolist():
        yield _make_polyline_marking(colour, [(x, 0.5 - half_width), (x + depth, 0.3 + depth - half_width)], hatch)
    for x in np.arange(start, end - 8, 11).tolist():
        if rng.random() < 0.75:
            yield from _generate_curved_line(rng, np.array([x, -1]), _sample_paint_colour(rng), rng.random() < 0.85)
        else:
            category = str(rng.choice(ARROW_CATEGORIES))
            yield MarkingShape(category, "white", affinity.translate(_generate_marking_shape(rng, category), x, -1))


def _generate_marking_shape(rng: np.random.Generator, category: str) -> shapely.Geometry:
    if category in ARROW_CATEGORIES:
        return arrow_templates.generate_arrow(rng, category)
    return lettering.generate_text(rng) if category == "text" else lettering.generate_symbol(rng)


def _generate_crosswalk(
    rng: np.random.Generator, start: float, depth: float, half_width: float, skew: float
) -> shapely.Geometry:
    bar_width = rng.uniform(0.35, 0.62)
    pitch = bar_width * rng.uniform(1.9, 2.6)
    is_staggered = depth > 3.5 and rng.random() < 0.4
    rows = [(0, 0.5, 0), (0.5, 1, pitch / 2)] if is_staggered else [(0, 1, 0)]
    bars = [
        shapely.box(start + depth * start_fraction, y, start + depth * end_fraction - 0.1, y + bar_width)
        for start_fraction, end_fraction, shift in rows
        for y in np.arange(shift - half_width, half_width - bar_width, pitch).tolist()
    ]
    return _apply_shear(shapely.union_all(bars), skew)


def _generate_lane_line(
    rng: np.random.Generator, start: float, end: float, y: float, is_edge: bool
) -> Iterator[MarkingShape]:
    width, choice = rng.uniform(0.1, 0.22), rng.random()
    colour = "yellow" if rng.random() < 0.3 else "white"
    if choice < 0.2:
        spacing = width + rng.uniform(0.12, 0.25)
        yield from (_make_straight_line(colour, start, end, y + side * spacing / 2, width) for side in (1, -1))
    elif is_edge or choice < 0.55:
        yield _make_straight_line(colour, start, end, y, width)
    else:
        dash = rng.choice([0.6, 1, 2, 3, 3, 5])
        for first, last in _compute_dash_intervals(start, end, dash, dash * rng.uniform(1, 2)):
            yield _make_straight_line(colour, first, last, y, width * (1.6 if dash <= 1 else 1))


def _generate_curved_line(
    rng: np.random.Generator, start: np.ndarray, colour: str, is_dashed: bool
) -> Iterator[MarkingShape]:
    radius, width = rng.uniform(9, 30), rng.uniform(0.12, 0.3)
    dash = gap = rng.uniform(0.45, 1.2)
    if is_dashed and rng.random() < 0.4:  # wide dashes, which guide traffic through a junction
        width, dash = rng.uniform(0.3, 0.5), rng.uniform(0.5, 4)
    for first, last in _compute_dash_intervals(0, _CURVE_LENGTH_M, dash, gap) if is_dashed else [(0, _CURVE_LENGTH_M)]:
        angles = np.linspace(first, last, 2 if is_dashed else 12) / radius
        arc = start + radius * np.column_stack([np.sin(angles), 1 - np.cos(angles)])
        yield _make_polyline_marking(colour, arc.tolist(), width)


def _compute_dash_intervals(
    start: float, end: float, dash_length: float, gap_length: float
) -> list[tuple[float, float]]:
    return [(x, x + dash_length) for x in np.arange(start, end - dash_length, dash_length + gap_length).tolist()]


def _make_straight_line(colour: str, start: float, end: float, y: float, width: float) -> MarkingShape:
    return MarkingShape("line", colour, shapely.box(start, y - width / 2, end, y + width / 2))


def _make_polyline_marking(colour: str, path: list[tuple[float, float]], width: float) -> MarkingShape:
    return MarkingShape("line", colour, shapely.LineString(path).buffer(width / 2, cap_style="flat"))


def _apply_shear(shape: shapely.Geometry, skew: float) -> shapely.Geometry:
    return affinity.affine_transform(shape, (1, skew, 0, 1, 0, 0))


def _sample_paint_colour(rng: np.random.Generator) -> str:
    return "yellow" if rng.random() < 0.15 else "white"
