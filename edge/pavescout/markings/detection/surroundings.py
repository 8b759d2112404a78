"""Rejects detections whose surroundings are not pavement, at resolutions where no pavement mask is predicted too."""

from dataclasses import dataclass

import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.geometry import polyline
from pavescout.inference.detection import Detection
from pavescout.markings.detection.line_tracing import LineDetection
from pavescout.markings.detection.metric_raster import MetricRaster


@dataclass(frozen=True)
class _SurroundingsParameters:
    step_m: float = 0.15
    plain_spread: float = 0.04  # the median absolute deviation of log brightness
    cluttered_spread: float = 0.11
    min_cluttered_confidence: float = 0.68
    verge_greenness: float = 0.2  # green minus blue, over the mean level; dusty asphalt reaches 0.14
    min_verge_confidence: float = 0.8


_PARAMETERS = _SurroundingsParameters()
_SIDE_OFFSETS_M = np.linspace(0.05, 0.65, 7)


def is_line_on_pavement(image: MetricRaster, trace: LineDetection) -> bool:
    """Accept a faint line on plain pavement, but only a confident one beside a verge, kerbs, windows or leaves."""
    offsets_m = trace.line.width / 2 + _SIDE_OFFSETS_M
    points = polyline.resample_polyline(trace.line.centreline, _PARAMETERS.step_m)
    sides = np.split(image.sample_corridor(points, np.r_[offsets_m, -offsets_m]).transpose(1, 0, 2), 2)
    paved_spreads = [
        spread for spread, greenness in map(_describe_surface, sides) if greenness < _PARAMETERS.verge_greenness
    ]
    # A kerb touches the verge, whereas an edge line leaves a strip of pavement.
    if not paved_spreads or max(_describe_surface(side[0])[1] for side in sides) > _PARAMETERS.verge_greenness:
        return trace.confidence > _PARAMETERS.min_verge_confidence
    spread_range = _PARAMETERS.plain_spread, _PARAMETERS.cluttered_spread
    min_confidence = np.interp(max(paved_spreads), spread_range, (0, 1)) ** 0.5 * _PARAMETERS.min_cluttered_confidence
    return trace.is_inferred or bool(trace.confidence > min_confidence)


def is_area_on_pavement(image: MetricRaster, area: Detection) -> bool:
    """Reject a marking that grass surrounds, such as a drain's concrete collar."""
    ring = area.outline.convex_hull.buffer(_SIDE_OFFSETS_M.mean(), 1).segmentize(_PARAMETERS.step_m)
    _, greenness = _describe_surface(image.sample_nearest(shapely.get_coordinates(ring)))
    return greenness < _PARAMETERS.verge_greenness


def _describe_surface(colours: Array) -> tuple[float, float]:
    """Return the spread of the brightness of `colours`, and the greenness of their median."""
    colours = colours.reshape(-1, 3) + 4.0
    median_colour = np.median(colours, axis=0)
    spread = np.median(np.abs(np.log(colours[:, 1] / median_colour[1])))
    return float(spread), float((median_colour[1] - median_colour[2]) / median_colour.mean())
