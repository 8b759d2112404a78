"""Traces painted lines in a paint probability map, across worn gaps and through junctions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from pavescout.arrays import Array, Points
from pavescout.geometry import polyline
from pavescout.geometry.skeleton import trace_skeleton
from pavescout.geometry.viterbi import split_runs
from pavescout.markings.buffered_polylines import BufferedPolyline
from pavescout.markings.detection.metric_raster import MetricRaster


@dataclass(frozen=True)
class _LineTracingParameters:
    paint_threshold: float = 0.3
    intact_paint_threshold: float = 0.85
    intact_gap_threshold: float = 0.2
    worn_gap_threshold: float = 0.05
    seed_threshold: float = 0.4
    min_length_m: float = 0.3
    min_wide_bar_width_m: float = 0.35
    max_width_m: float = 2.2
    step_m: float = 0.4
    heading_baseline_m: float = 1.4
    max_gap_steps: int = 3
    dash_gap_m: float = 0.35


_PARAMETERS = _LineTracingParameters()
_LATERAL_OFFSETS_M = np.linspace(-0.2, 0.2, 9) * _PARAMETERS.step_m


class LineDetection(NamedTuple):
    line: BufferedPolyline
    category: str = "line"
    confidence: float = 1.0
    is_inferred: bool = False  # from a pattern, not detected


def trace_lines(paint: MetricRaster) -> list[BufferedPolyline]:
    """Return the lines, in metres, in the float32 probability map `paint`. Long, wide seeds are traced first."""
    cell_m = float(paint.cell_m.mean())
    visited = MetricRaster(np.zeros(paint.values.shape, np.uint8), paint.size_m)
    lines = []
    seeds = sorted(_find_seeds(paint), key=lambda seed: -polyline.compute_length(seed.centreline) * seed.width**0.5)
    for seed in seeds:
        start = polyline.resample_polyline(seed.centreline, _PARAMETERS.step_m)
        if visited.sample_nearest(polyline.resample_polyline(start, cell_m)).mean() > 0.4:
            continue
        centreline = _extend_centreline(paint, visited, start, seed.width)
        centreline = _extend_centreline(paint, visited, centreline[::-1], seed.width)
        resampled = polyline.resample_polyline(polyline.smooth_polyline(centreline, 1), cell_m)
        for part in _split_at_gaps(paint, resampled, seed.width):
            if visited.sample_nearest(part).mean() > 0.6:
                continue
            lines.append(BufferedPolyline(part, seed.width))
            cells = np.rint((part / paint.cell_m - 0.5) * 16).astype(np.int32)
            cv2.polylines(visited.values, [cells], False, (1,), round(seed.width / cell_m) + 2, shift=4)
    return lines


def _find_seeds(paint: MetricRaster) -> Iterator[BufferedPolyline]:
    """Yield straight seeds: each rectangular bar or dash, then the skeleton segments of the remaining paint."""
    cell_m = float(paint.cell_m.mean())
    mask = np.pad(paint.values > _PARAMETERS.seed_threshold, ((0, 1), (0, 1))).view(np.uint8)
    # Opening removes the thin lines that touch a wide bar, which leaves it rectangular.
    diameter = round(_PARAMETERS.min_wide_bar_width_m / cell_m) | 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))
    yield from _extract_bars(cv2.morphologyEx(mask, cv2.MORPH_OPEN, disc), paint)
    yield from _extract_bars(mask, paint)
    distance_map = MetricRaster(cv2.distanceTransform(mask, cv2.DIST_L2, 3)[:-1, :-1], paint.size_m)
    for branch in trace_skeleton(mask).to_list():
        vertices = cv2.approxPolyDP(branch.astype(np.float32), 1.5, closed=False)[:, 0]
        vertex_indices = sorted({int(np.hypot(*(branch - vertex).T).argmin()) for vertex in vertices})
        for first, last in pairwise(vertex_indices):
            segment = paint.to_metres(branch[first : last + 1])
            width = max(1, 2 * float(np.percentile(distance_map.sample_nearest(segment), 70)) - 0.5) * cell_m
            if len(segment) * cell_m > max(_PARAMETERS.min_length_m, 1.5 * width):
                yield BufferedPolyline(_fit_line_segment(segment), width)


def _extract_bars(mask: Array, paint: MetricRaster) -> list[BufferedPolyline]:
    """Return the rectangular components of `mask`. Erase them from `mask`, and fill its pinholes, in place."""
    cell_m = float(paint.cell_m.mean())
    contours, parents = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    bars, erased_contours = [], []
    for contour, (*_, parent) in zip(contours, parents[0] if contours else (), strict=True):
        rectangle = cv2.minAreaRect(contour)
        width_m, length_m = (np.sort(rectangle[1]) + 1) * cell_m
        area = (cv2.contourArea(contour) + cv2.arcLength(contour, True) / 2) * cell_m**2
        if parent >= 0 and length_m < 2 * _PARAMETERS.min_length_m and width_m < _PARAMETERS.min_length_m:
            cv2.fillPoly(mask, [contour], (1,))
        elif parent < 0 and width_m < _PARAMETERS.max_width_m and area > 0.75 * width_m * length_m:
            erased_contours.append(contour)
            corners = paint.to_metres(cv2.boxPoints(rectangle))
            midpoints = (corners + np.roll(corners, 1, axis=0)) / 2
            if length_m > max(_PARAMETERS.min_length_m, 1.3 * width_m):
                major_axis = max(midpoints[::2], midpoints[1::2], key=polyline.compute_length)
                bars.append(BufferedPolyline(major_axis, area / length_m))
    cv2.drawContours(mask, erased_contours, -1, (0,), cv2.FILLED)
    return bars


def _fit_line_segment(points: Points) -> Points:
    centroid = points.mean(axis=0)
    direction = np.linalg.eigh(np.cov(points.T))[1][:, 1]
    return np.asarray(centroid + np.outer((points[[0, -1]] - centroid) @ direction, direction))


def _extend_centreline(paint: MetricRaster, visited: MetricRaster, centreline: Points, width: float) -> Points:
    """Extend `centreline` from its last point for as long as there is paint ahead."""
    baseline_steps = round((_PARAMETERS.heading_baseline_m + 2 * width) / _PARAMETERS.step_m)
    lateral_offsets = _LATERAL_OFFSETS_M[:, None] + np.array([-0.3, 0, 0.3, -0.5, 0.5]) * width
    lateral_offsets[:, 3:] += np.array([-1, 1]) * paint.cell_m.mean()
    forward_offsets = np.linspace(0.2, 1, 5) * _PARAMETERS.step_m
    points, confirmed_count = list(centreline), len(centreline)
    for _ in range(int(paint.size_m.sum() / _PARAMETERS.step_m)):  # bounded, since a closed loop has no end
        heading = points[-1] - points[max(0, len(points) - 1 - baseline_steps)]
        heading /= np.hypot(*heading) + 1e-9
        normal = np.array([-heading[1], heading[0]])
        probe = points[-1] + np.outer(forward_offsets, heading)
        grid = probe[:, None] + lateral_offsets.reshape(-1, 1) * normal
        levels = paint.sample_bilinear(grid).mean(axis=0).reshape(-1, 5)
        inner_levels = levels[:, :3].mean(axis=1)
        best = np.argmax(inner_levels - 0.5 * levels[:, 3:].mean(axis=1) - np.abs(_LATERAL_OFFSETS_M))
        is_new = inner_levels[best] > _PARAMETERS.paint_threshold and not visited.sample_nearest(probe).all()
        # Paint on both sides indicates a junction, which gives no information about the heading.
        should_steer = is_new and levels[best, 3:].min() < _PARAMETERS.paint_threshold
        points.append(probe[-1] + should_steer * _LATERAL_OFFSETS_M[best] * normal)
        confirmed_count = len(points) if is_new else confirmed_count
        is_closed = np.hypot(*(points[-1] - centreline[0])) < _PARAMETERS.step_m / 2
        if is_closed or len(points) - confirmed_count > _PARAMETERS.max_gap_steps:
            break
    return np.array(points[: confirmed_count + 1])


def _split_at_gaps(paint: MetricRaster, centreline: Points, width: float) -> Iterator[Points]:
    """Split `centreline` into dashes at bare pavement. A gap that is short or has traces of paint is wear."""
    cell_m = float(paint.cell_m.mean())
    steps = np.gradient(centreline, axis=0)
    normals = steps[:, ::-1] * (-1, 1) / (np.hypot(*steps.T)[:, None] + 1e-9)
    levels = paint.sample_bilinear(centreline + np.multiply.outer((-0.25, 0, 0.25), normals * width)).mean(axis=0)
    is_intact = np.percentile(levels, 70) > _PARAMETERS.intact_paint_threshold
    gap_threshold = _PARAMETERS.intact_gap_threshold if is_intact else _PARAMETERS.worn_gap_threshold
    votes = np.where(levels > gap_threshold, cell_m, -cell_m)
    for first, last, is_paint in split_runs(votes, _PARAMETERS.dash_gap_m / 2):
        painted = first + np.flatnonzero(levels[first : last + 1] > _PARAMETERS.paint_threshold)
        if is_paint and len(painted) * cell_m > _PARAMETERS.min_length_m:
            yield centreline[painted[0] : painted[-1] + 1]
