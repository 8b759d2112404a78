"""The markings of a runway end, at the sizes of FAA AC 150/5340-1 or ICAO Annex 14.

Coordinates are metres along the pavement and to its left, from its centre. Aircraft land towards positive x.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely
from shapely import affinity

from pavescout.simulation.lettering import build_word
from pavescout.simulation.roadway import MarkingShape, generate_runway_layout

_TAXIWAY_LENGTH_M = 12.0
_HOLDING_STROKE_M, _HOLDING_DASH_M = 0.3, 0.9
_MAX_GROUP_GAP_M = 100.0


class _MarkingSizes(NamedTuple):
    threshold_length_m: float
    stripe_width_m: float
    numeral_height_m: float
    numeral_stroke_m: float
    centreline_length_m: float
    centreline_gap_m: float


_FAA_SIZES = _MarkingSizes(45.7, 1.75, 18.3, 1.5, 36.6, 24.4)
_ICAO_SIZES = _MarkingSizes(30, 1.8, 9, 0.8, 30, 20)
_MIN_FAA_LENGTH_M = 185


def generate_runway_end_layout(rng: np.random.Generator, length_m: float, width_m: float) -> Iterator[MarkingShape]:
    """Yield an aligned taxiway's holding position, then the runway's markings from the threshold onwards.

    Sizes are standard. The touchdown zone and the aiming point move towards the threshold to fit `length_m`.
    """
    is_faa = rng.random() < 0.6 and length_m >= _MIN_FAA_LENGTH_M
    sizes = _FAA_SIZES if is_faa else _ICAO_SIZES
    start, end, half_width = -length_m / 2, length_m / 2, width_m / 2
    threshold = start + _TAXIWAY_LENGTH_M
    yield MarkingShape("holding_position", "yellow", _build_holding_position(start + 5, half_width - 1))
    for first, last in ((start, start + 4.1), (start + 8, threshold - 0.9)):
        yield MarkingShape("line", "yellow", shapely.box(first, -0.075, last, 0.075))
    edge_width = 0.9 if width_m >= 30 else 0.45
    inner_edge = half_width - 0.3 - edge_width
    yield from _mirror_bar("line", threshold, end - threshold, inner_edge, edge_width)
    if rng.random() < 0.5:
        depth = 3 if is_faa else 1.8
        yield MarkingShape("threshold_bar", "white", shapely.box(threshold, -inner_edge, threshold + depth, inner_edge))

    stripe = sizes.stripe_width_m
    for y in np.arange(stripe, inner_edge - stripe - 0.5, 2 * stripe).tolist():
        yield from _mirror_bar("threshold_bar", threshold + 6, sizes.threshold_length_m, y, stripe)
    x = threshold + 6 + sizes.threshold_length_m + 12
    height = sizes.numeral_height_m
    number = build_word(f"{rng.integers(1, 37):02}", height, height / 2, sizes.numeral_stroke_m)
    yield MarkingShape("runway_designation", "white", affinity.translate(number, x))
    x += height + 12
    half_stroke = rng.choice([0.3, 0.45, 0.9, 0.9]) / 2
    for first in np.arange(x, end - 5, sizes.centreline_length_m + sizes.centreline_gap_m).tolist():
        last = min(first + sizes.centreline_length_m, end)
        yield MarkingShape("line", "white", shapely.box(first, -half_stroke, last, half_stroke))

    aiming_length = 45.7 if is_faa else 30 if width_m < 30 else 45
    gap = min(_MAX_GROUP_GAP_M, (end - x - 22.5 - aiming_length - 2) / 2)
    scale = min(1, width_m / 45)
    inner, bar_width = 11 * scale, 1.8 if width_m >= 45 else 1.2
    for y in np.arange(inner, inner_edge - bar_width - 1, bar_width + 1.5 * scale)[:3].tolist():
        yield from _mirror_bar("touchdown_zone", x + gap, 22.5, y, bar_width)
    yield from _mirror_bar("aiming_point", x + 22.5 + 2 * gap, aiming_length, inner * 0.9, 9.1 * scale)


def generate_scaled_runway_layout(rng: np.random.Generator, length_m: float, width_m: float) -> Iterator[MarkingShape]:
    """Yield `generate_runway_layout` with its holding position as one marking, where the networks learn lines."""
    holding_lines = []
    for marking in generate_runway_layout(rng, length_m, width_m):
        if marking.colour == "yellow" and marking.shape.bounds[0] > length_m / 2 - 4.5:
            holding_lines.append(marking.shape)
        else:
            yield marking
    yield MarkingShape("holding_position", "yellow", shapely.multipolygons(holding_lines))


def striate_bar(bar: shapely.Geometry, stripe_width_m: float) -> shapely.Geometry:
    """Return the longitudinal stripes of the rectangle `bar`, with equal gaps of about `stripe_width_m`."""
    start, right, end, left = bar.bounds
    edges = np.linspace(right, left, 2 * round(((left - right) / stripe_width_m + 1) / 2))
    return shapely.multipolygons(shapely.box(start, edges[::2], end, edges[1::2]))


def _mirror_bar(category: str, start: float, length_m: float, inner: float, width_m: float) -> Iterator[MarkingShape]:
    for side in (1, -1):
        yield MarkingShape(
            category, "white", shapely.box(start, side * inner, start + length_m, side * (inner + width_m))
        )


def _build_holding_position(start: float, half_width: float) -> shapely.Geometry:
    """Return two solid lines and, on the runway's side, two dashed lines."""
    dashes = [(y, y + _HOLDING_DASH_M) for y in np.arange(-half_width, half_width - 1, 2 * _HOLDING_DASH_M).tolist()]
    boxes = [
        shapely.box(start + 2 * row * _HOLDING_STROKE_M, right, start + (2 * row + 1) * _HOLDING_STROKE_M, left)
        for row in range(4)
        for right, left in ([(-half_width, half_width)] if row < 2 else dashes)
    ]
    return shapely.multipolygons(boxes)
