"""Classifies stop lines in two stages: candidates in each image, which are stored, then confirmation on the ground."""

from dataclasses import dataclass

import numpy as np
import shapely

from pavescout.arrays import Array, Points
from pavescout.geometry import polyline
from pavescout.markings.merging.fragments import MarkingFragment
from pavescout.storage.records.findings import Marking


@dataclass(frozen=True)
class _StopLineParameters:
    min_width_m: float = 0.2
    min_odds: float = 1.5  # against an ordinary line
    border_margin_m: float = 1.0  # nearer the image border, a bar may be one of a crosswalk's
    min_rectangularity: float = 0.75
    min_length_m: float = 1.5
    min_lane_width_m: float = 2.4
    medium_confidence: float = 0.55
    high_confidence: float = 0.85
    min_yellow_confidence: float = 0.93
    neighbour_radius_m: float = 3.0
    min_parallel_cosine: float = np.cos(np.radians(25))


_PARAMETERS = _StopLineParameters()


def is_isolated_bar(shape: shapely.Geometry, image_size_m: Array) -> bool:
    """Return whether the crosswalk detection `shape` is a single rectangle, and so a stop line candidate."""
    is_inside = shapely.box(0, 0, *image_size_m).contains(shape.envelope.buffer(_PARAMETERS.border_margin_m))
    return bool(is_inside and shape.area > _PARAMETERS.min_rectangularity * shapely.oriented_envelope(shape).area)


def is_stop_line_candidate(stop_line_probability: float, line_probability: float, width_m: float) -> bool:
    return stop_line_probability > _PARAMETERS.min_odds * line_probability and width_m > _PARAMETERS.min_width_m


def is_confirmed_stop_line(
    marking: Marking, centreline: Points, fragments: list[MarkingFragment], fragment_tree: shapely.STRtree
) -> bool:
    """Reject guide lines and tactile paving, which are as wide, but coloured or parallel to the lane lines."""
    length_m = polyline.compute_length(centreline)
    if marking.category != "stop_line" or length_m < _PARAMETERS.min_length_m:
        return False
    if marking.colour != "white":
        return marking.colour == "yellow" and marking.confidence > _PARAMETERS.min_yellow_confidence
    if marking.confidence > _PARAMETERS.high_confidence:
        return True
    indices = fragment_tree.query(marking.outline, "dwithin", _PARAMETERS.neighbour_radius_m)
    lines = [fragments[index].centreline for index in indices if fragments[index].marking.category == "line"]
    chords = np.reshape([line[-1] - line[0] for line in lines if line is not None], (-1, 2))
    lengths_m, direction = np.hypot(*chords.T), centreline[-1] - centreline[0]
    is_parallel = np.abs(chords @ direction) > _PARAMETERS.min_parallel_cosine * length_m * lengths_m
    is_transverse = bool(lengths_m[is_parallel].sum() <= lengths_m[~is_parallel].sum() / 2)
    spans_lane = is_transverse and length_m > _PARAMETERS.min_lane_width_m
    return spans_lane and marking.confidence > _PARAMETERS.medium_confidence
