"""Separates the two stripes of a double dash, which merge at the detector's resolution. Lengths are in metres."""

from dataclasses import dataclass

import numpy as np
import shapely

from pavescout.geometry import polyline
from pavescout.markings.buffered_polylines import MAX_DASH_LENGTH_M, BufferedPolyline
from pavescout.markings.detection.line_tracing import LineDetection
from pavescout.markings.detection.metric_raster import MetricRaster
from pavescout.markings.merging.fragments import compute_fraction_near
from pavescout.markings.wear.colour import compute_paint_contrast


@dataclass(frozen=True)
class _DoubleLineParameters:
    reach_m: float = 0.6  # to each side of the trace
    max_skew_m: float = 0.15  # of the trace's ends, which may lie on different stripes
    min_length_m: float = 0.9
    min_width_m: float = 0.05
    min_contrast: float = 0.04
    min_peak_fraction: float = 0.3
    max_width_ratio: float = 1.8
    gap_ratio_range: tuple[float, float] = (0.4, 2.5)  # of a stripe's width
    min_colour_cosine: float = 0.8
    max_covered_fraction: float = 0.3  # of a stripe, by other traces
    min_confidence: float = 0.6  # given to a stripe
    max_confidence: float = 0.8  # of a trace; the segmenter fits a more confident one well


_PARAMETERS = _DoubleLineParameters()


def split_double_lines(image: MetricRaster, lines: list[LineDetection]) -> list[LineDetection]:
    """Replace the doubtful `lines` that lie on a double line by its two stripes."""
    results = [trace for trace in lines if trace.category != "line" or trace.confidence > _PARAMETERS.max_confidence]
    doubtful = [trace for trace in lines if trace.category == "line" and trace.confidence <= _PARAMETERS.max_confidence]
    for trace in sorted(doubtful, key=lambda trace: -trace.confidence):
        if not (stripes := _find_stripe_pair(image, trace.line)):
            results.append(trace)
            continue
        traced_paint = shapely.STRtree([other.line.outline for other in results])
        confidence = max(trace.confidence, _PARAMETERS.min_confidence)
        for stripe in stripes:
            points = polyline.resample_polyline(stripe.centreline, stripe.width)
            if compute_fraction_near(points, traced_paint, 0) < _PARAMETERS.max_covered_fraction:
                results.append(LineDetection(stripe, "line", confidence, is_inferred=True))
    return results


def _find_stripe_pair(image: MetricRaster, line: BufferedPolyline) -> list[BufferedPolyline]:
    """Return the stripes along `line` if its cross-section shows exactly two, of one width and one colour."""
    step_m, reach_m = float(image.cell_m.max()), _PARAMETERS.reach_m
    is_dash = _PARAMETERS.min_length_m < polyline.compute_length(line.centreline) < MAX_DASH_LENGTH_M
    if line.width > reach_m or not is_dash:
        return []
    points, offsets_m = polyline.resample_polyline(line.centreline, 0.15), np.arange(-reach_m, reach_m, step_m)
    normals = polyline.normalise_vectors(np.gradient(points, axis=0))[:, ::-1] * (-1, 1)
    sections = []
    for skew_m in np.linspace(-1, 1, 7) * _PARAMETERS.max_skew_m:
        skewed = points + np.linspace(-skew_m, skew_m, len(points))[:, None] * normals
        colours = image.sample_corridor(skewed, offsets_m) + 1
        sections.append((np.median(colours / np.median(colours, axis=1, keepdims=True) - 1, axis=0), skewed))
    gains, points = max(sections, key=lambda section: float(np.square(section[0]).sum()))
    profile = compute_paint_contrast(gains)
    is_paint = profile > max(_PARAMETERS.min_contrast, _PARAMETERS.min_peak_fraction * profile.max())
    runs = np.flatnonzero(np.diff(is_paint, prepend=False, append=False)).reshape(-1, 2)
    runs = runs[np.diff(runs)[:, 0] * step_m > _PARAMETERS.min_width_m]
    if len(runs) != 2 or runs[0, 0] == 0 or runs[1, 1] == len(profile):
        return []
    widths_m, centres_m = np.diff(runs)[:, 0] * step_m, (runs.mean(axis=1) - 0.5) * step_m - reach_m
    first, second = (gains[start:end].mean(axis=0) for start, end in runs)
    min_gap_m, max_gap_m = np.multiply(_PARAMETERS.gap_ratio_range, widths_m.mean())
    is_pair = (
        first @ second > _PARAMETERS.min_colour_cosine * np.linalg.norm(first) * np.linalg.norm(second)
        and widths_m.max() < _PARAMETERS.max_width_ratio * widths_m.min()
        and min_gap_m < (runs[1, 0] - runs[0, 1]) * step_m < max_gap_m
        and np.abs(centres_m).min() < line.width
    )
    return [BufferedPolyline(points + centre_m * normals, widths_m.mean()) for centre_m in centres_m if is_pair]
