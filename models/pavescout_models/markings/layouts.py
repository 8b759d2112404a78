"""The marking layouts of generated examples, in metres along and across the pavement."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import shapely
from shapely import affinity

from pavescout.simulation import roadway
from pavescout.simulation.roadway import MarkingShape
from pavescout.storage.records.findings import ARROW_CATEGORIES

LAYOUT_COUNT = 1500


def _generate_junction_layout(rng: np.random.Generator, length_m: float, width_m: float) -> Iterator[MarkingShape]:
    """Yield dotted and dashed lines that curve and cross, some doubled, with a block of dense lettering."""
    lettering = affinity.translate(_generate_dense_lettering(rng), rng.uniform(-0.4, 0.4) * length_m)
    yield MarkingShape("text", "white", lettering)
    free_area = shapely.box(-length_m / 2, -width_m / 2, length_m / 2, width_m / 2) - lettering.envelope.buffer(0.4)
    for _ in range(rng.integers(4, 9)):
        dash_m = rng.choice([0.5, 0.5, 0.75, 1, 2]) * rng.uniform(0.85, 1.15)
        period_m, stroke_m = dash_m * rng.uniform(1.65, 2.6), rng.uniform(0.1, 0.2)
        starts_m = np.arange(-length_m / 2, length_m / 2, period_m)[:, None] + (0, dash_m)
        curvature, angle_deg = rng.normal(0, 0.015), rng.choice([0, rng.uniform(-70, 70)])
        colour, offset_m = rng.choice(["white", "yellow"], p=[0.7, 0.3]), rng.uniform(-0.45, 0.45) * width_m
        for spacing_m in (0, stroke_m * rng.uniform(1.8, 2.8))[: 1 + (rng.random() < 0.3)]:
            ends = np.stack([starts_m, curvature * starts_m**2 + offset_m + spacing_m], axis=2)
            line = affinity.rotate(shapely.multilinestrings(ends), angle_deg, (0, 0))
            dashes = shapely.buffer(shapely.get_parts(line), stroke_m / 2, cap_style="flat")
            yield from (MarkingShape("line", str(colour), dash) for dash in dashes[shapely.contains(free_area, dashes)])


def _generate_dense_lettering(rng: np.random.Generator) -> shapely.Geometry:
    """Return rows of small characters whose strokes almost touch, as in Chinese and Korean lane legends."""
    size_m = np.array([rng.uniform(0.8, 2.2), rng.uniform(0.45, 1)])
    stroke_m, glyphs = size_m[1] * rng.uniform(0.1, 0.17), []
    for index in np.ndindex(rng.integers(1, 4), rng.integers(2, 5)):
        ends = np.linspace(0, 1, 5)[rng.integers(5, size=(rng.integers(6, 11), 2, 2))]
        ends[::2, 1, 0], ends[1:-1:2, 1, 1] = ends[::2, 0, 0], ends[1:-1:2, 0, 1]  # most strokes follow an axis
        strokes = shapely.multilinestrings((ends + np.multiply(index, (1.2, 1.35))) * size_m)
        glyphs.append(strokes.buffer(stroke_m / 2, cap_style="square"))
    return affinity.translate(shapely.union_all(glyphs), 0, -2 * size_m[1])


_LAYOUT_PROBABILITIES = {
    roadway.generate_road_layout: 0.54,
    _generate_junction_layout: 0.16,
    roadway.generate_car_park_layout: 0.09,
    roadway.generate_runway_layout: 0.12,
    roadway.generate_taxiway_layout: 0.09,
}


@cache
def generate_layout(layout_index: int) -> tuple[list[MarkingShape], float]:
    """Return the markings of layout `layout_index`, and the half-width of its pavement."""
    rng = np.random.default_rng([7, layout_index])
    generators, probabilities = zip(*_LAYOUT_PROBABILITIES.items(), strict=True)
    generate_markings = generators[rng.choice(len(generators), p=probabilities)]
    is_road = generate_markings is roadway.generate_road_layout
    width_m = rng.uniform(7 if is_road or generate_markings is roadway.generate_taxiway_layout else 14, 20)
    layout = list(generate_markings(rng, rng.uniform(30, 45), width_m))
    if is_road and rng.random() < 0.3:  # a broad, coloured guide line down a lane
        x, y = rng.uniform(-12, 6), rng.uniform(-0.35, 0.35) * width_m
        guide = shapely.box(x, y, x + rng.uniform(3, 14), y + rng.uniform(0.35, 0.5))
        hulls = [marking.shape.convex_hull for marking in layout if marking.category in ARROW_CATEGORIES]
        layout.insert(0, MarkingShape("line", "other", guide - shapely.union_all(hulls).buffer(0.3)))
    return [marking for marking in layout if marking.shape], width_m / 2
