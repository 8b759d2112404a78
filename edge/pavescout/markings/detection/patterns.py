"""Infers the paint that a pattern implies but that is too worn to detect. Lengths are in metres."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from scipy.ndimage import uniform_filter1d

from pavescout.arrays import Array
from pavescout.geometry import polyline
from pavescout.geometry.components import label_connected_components
from pavescout.geometry.polygons import union_polygons
from pavescout.inference.detection import Detection
from pavescout.markings.buffered_polylines import MAX_DASH_LENGTH_M, BufferedPolyline
from pavescout.markings.detection.line_tracing import LineDetection
from pavescout.markings.detection.metric_raster import MetricRaster
from pavescout.markings.wear.colour import compute_paint_contrast


@dataclass(frozen=True)
class _PatternParameters:
    min_confidence: float = 0.6  # of a detection that defines a pattern
    min_bar_length_m: float = 1.3
    max_size_log_ratio: float = 0.3
    min_parallel_cosine: float = np.cos(np.radians(4))
    max_dash_period_m: float = 19.0
    max_crosswalk_period_m: float = 1.8
    max_missing_count: int = 2  # consecutive bars
    continuation_step_m: float = 2.0
    max_continuation_steps: int = 8
    max_covered_fraction: float = 0.3  # of a position, by detected paint
    flank_width_m: float = 0.4
    lateral_tolerance_m: float = 0.08
    min_residue_contrast: float = 0.015
    min_residue_to_noise: float = 4.0
    max_surface_log_ratio: float = 0.25


_PARAMETERS = _PatternParameters()


class _BarEvidence(NamedTuple):
    bar: BufferedPolyline  # aligned with its residue, if it has any
    has_residue: bool
    pavement_colours: Array  # of its two flanks


def infer_missing_lines(image: MetricRaster, lines: list[LineDetection], areas: list[Detection]) -> list[LineDetection]:
    """Return the dashes that a period implies, and the continuations of solid lines that have left a residue."""
    detected = shapely.STRtree([*(trace.line.outline for trace in lines), *(area.outline for area in areas)])
    seeds = [
        trace.line for trace in lines if trace.category == "line" and trace.confidence > _PARAMETERS.min_confidence
    ]
    is_dash = [polyline.compute_length(line.centreline) < MAX_DASH_LENGTH_M for line in seeds]
    dashes = [
        line._replace(centreline=line.centreline[[0, -1]]) for line, flag in zip(seeds, is_dash, strict=True) if flag
    ]
    candidates = [bar for _, _, bar in _repeat_bars(image, dashes, detected, is_dash_pattern=True)]
    for line, flag in zip(seeds, is_dash, strict=True):
        for centreline in () if flag else (line.centreline, line.centreline[::-1]):
            candidates += _continue_line(image, line._replace(centreline=centreline), detected)
    return [
        LineDetection(bar, "line", _PARAMETERS.min_confidence, is_inferred=True) for bar in _deduplicate(candidates)
    ]


def infer_missing_crosswalk_bars(
    image: MetricRaster, areas: list[Detection], lines: list[LineDetection], outline_margin_m: float
) -> list[tuple[Detection, shapely.Geometry]]:
    """Return each of `areas` with its inferred bars. The parts of a crosswalk that a missing bar divided are joined.

    The outlines of `areas` exceed their paint by `outline_margin_m`.
    """
    bars, area_indices = [], []
    for index, area in enumerate(areas):
        for part in shapely.get_parts(area.outline) if area.category == "crosswalk" else ():
            bars.append(_fit_bar(part, outline_margin_m))
            area_indices.append(index)
    detected = shapely.STRtree([*(trace.line.outline for trace in lines), *(area.outline for area in areas)])
    missing = list(_repeat_bars(image, bars, detected, is_dash_pattern=False))
    first, second = np.array([(area_indices[a], area_indices[b]) for a, b, _ in missing], int).reshape(-1, 2).T
    labels, results = label_connected_components(first, second, len(areas)), []
    for label in np.unique(labels):
        group = [areas[index] for index in np.flatnonzero(labels == label)]
        group_bars = _deduplicate([missing[index][2] for index in np.flatnonzero(labels[first] == label)])
        inferred = union_polygons([bar.outline for bar in group_bars])
        outline = union_polygons([*(area.outline for area in group), inferred]) if group_bars else group[0].outline
        results.append((Detection(group[0].category, max(area.confidence for area in group), outline), inferred))
    return results


def _fit_bar(shape: shapely.Geometry, margin_m: float) -> BufferedPolyline:
    corners = shapely.get_coordinates(shapely.oriented_envelope(shape))[:4]
    midpoints = (corners + np.roll(corners, 1, axis=0)) / 2
    axis = max(midpoints[::2], midpoints[1::2], key=polyline.compute_length)
    return BufferedPolyline(axis, max(shape.area / polyline.compute_length(axis) - 2 * margin_m, margin_m))


def _repeat_bars(
    image: MetricRaster, bars: list[BufferedPolyline], detected: shapely.STRtree, is_dash_pattern: bool
) -> Iterator[tuple[int, int, BufferedPolyline]]:
    """Yield each missing bar, after the indices of the bars before and after it (equal at the end of a pattern).

    A position between two bars of the pattern needs no residue. One beyond its end does.
    """
    if len(bars) < 2:
        return
    ends = np.array([bar.centreline for bar in bars])
    centres, chords = ends.mean(axis=1), ends[:, 1] - ends[:, 0]
    sizes = np.column_stack([np.hypot(*chords.T), [bar.width for bar in bars]])
    directions = polyline.normalise_vectors(chords)
    for index in np.flatnonzero(sizes[:, 0] > _PARAMETERS.min_bar_length_m).tolist():
        is_similar = (np.abs(np.log(sizes / sizes[index])) < _PARAMETERS.max_size_log_ratio).all(axis=1)
        similar = np.flatnonzero(
            is_similar & (np.abs(directions @ directions[index]) > _PARAMETERS.min_parallel_cosine)
        )
        offsets = centres[index] - centres[similar]
        for period in _find_periods(offsets, directions[index], sizes[index], is_dash_pattern):
            tolerance_m = 0.1 + 0.06 * np.hypot(*period)
            multiples = np.arange(1, _PARAMETERS.max_missing_count + 2)
            errors_m = np.linalg.norm(offsets + multiples[:, None, None] * period, axis=2)
            matches = np.argwhere(errors_m < tolerance_m * np.sqrt(multiples)[:, None])
            if is_enclosed := bool(len(matches)):
                missing_count, following = int(matches[0, 0]), int(similar[matches[0, 1]])
                period = (centres[following] - centres[index]) / (missing_count + 1)
            else:
                missing_count, following = _PARAMETERS.max_missing_count, index
            for multiple in range(1, missing_count + 1):
                bar = bars[index]._replace(centreline=ends[index] + multiple * period)
                if not (confirmed := _confirm_bar(image, bar, bars[index], detected, needs_residue=not is_enclosed)):
                    break
                yield index, following, confirmed


def _find_periods(offsets: Array, direction: Array, size_m: Array, is_dash_pattern: bool) -> Iterator[Array]:
    """Yield the shortest of `offsets` on each side: along `direction` for dashes, and across it for a crosswalk."""
    along, across = offsets @ direction, offsets @ (-direction[1], direction[0])
    if is_dash_pattern:
        steps, limits = along * (np.abs(across) < 0.05 + 0.02 * np.abs(along)), (1.2 * size_m[0], 4.5 * size_m[0])
        limits = limits[0], min(limits[1], _PARAMETERS.max_dash_period_m)
    else:
        steps, limits = across * (np.abs(along) < np.abs(across)), (1.4 * size_m[1], _PARAMETERS.max_crosswalk_period_m)
    for side in (steps, -steps):
        nearest = np.where(side > 0, side, np.inf).argmin()
        if limits[0] < side[nearest] < limits[1]:
            yield offsets[nearest]


def _continue_line(
    image: MetricRaster, line: BufferedPolyline, detected: shapely.STRtree
) -> Iterator[BufferedPolyline]:
    """Yield straight steps beyond the last point of `line`, for as long as they hold a residue of paint."""
    length_m, step_m = polyline.compute_length(line.centreline), _PARAMETERS.continuation_step_m
    anchor, start, end = polyline.interpolate_points(line.centreline, length_m - step_m * np.array([2, 1, 0]))
    reference = line._replace(centreline=np.array([start, end]))
    for _ in range(_PARAMETERS.max_continuation_steps):
        heading = (end - anchor) / np.hypot(*(end - anchor))
        step = line._replace(centreline=np.array([end, end + step_m * heading]))
        if not (confirmed := _confirm_bar(image, step, reference, detected, needs_residue=True)):
            return
        yield line._replace(centreline=np.array([end, end := confirmed.centreline[1]]))


def _confirm_bar(
    image: MetricRaster,
    bar: BufferedPolyline,
    reference: BufferedPolyline,
    detected: shapely.STRtree,
    needs_residue: bool,
) -> BufferedPolyline | None:
    """Return `bar` if it is undetected, in view, and on the same surface in the same light as `reference`."""
    outline = bar.outline
    covered_m2 = shapely.area(shapely.intersection(outline, detected.geometries[detected.query(outline)])).sum()
    is_in_view = ((bar.centreline > 0) & (bar.centreline < image.size_m)).all()
    if covered_m2 > _PARAMETERS.max_covered_fraction * outline.area or not is_in_view:
        return None
    evidence = _examine_bar(image, bar)
    if needs_residue and not evidence.has_residue:
        return None
    ratios = evidence.pavement_colours / _examine_bar(image, reference).pavement_colours.mean(axis=0)
    return evidence.bar if np.abs(np.log(ratios)).max() < _PARAMETERS.max_surface_log_ratio else None


def _examine_bar(image: MetricRaster, bar: BufferedPolyline) -> _BarEvidence:
    """Average along `bar`, which shows a residue too faint for any pixel, and compare it with its flanks."""
    step_m = max(float(image.cell_m.max()), 0.02)
    half_count = round((bar.width / 2 + _PARAMETERS.flank_width_m) / step_m)
    offsets_m = np.arange(-half_count, half_count + 1) * step_m
    colours = image.sample_corridor(polyline.resample_polyline(bar.centreline, step_m), offsets_m) + 1
    is_flank = np.abs(offsets_m) > bar.width / 2 + _PARAMETERS.lateral_tolerance_m
    flanks = np.array([np.median(colours[:, is_flank & (offsets_m * sign > 0)], axis=(0, 1)) for sign in (-1, 1)])
    contrast = compute_paint_contrast(colours / np.median(colours[:, is_flank], axis=1, keepdims=True) - 1)
    # Both halves must show the residue, which the tip of a neighbouring marking does not.
    halves = [half.mean(axis=0) for half in np.array_split(contrast, 2)]
    profile = min(halves, key=lambda half: half[~is_flank].mean())
    band = uniform_filter1d(profile, max(1, round(bar.width / step_m)))
    best = np.where(np.abs(offsets_m) <= _PARAMETERS.lateral_tolerance_m, band, -np.inf).argmax()
    sides = [profile[is_flank & (offsets_m * sign > 0)] for sign in (-1, 1)]
    residue, noise = band[best] - max(side.mean() for side in sides), max(side.std() for side in sides)
    if residue < max(_PARAMETERS.min_residue_contrast, _PARAMETERS.min_residue_to_noise * noise):
        return _BarEvidence(bar, False, flanks)
    normal = polyline.normalise_vectors(np.diff(bar.centreline, axis=0))[:, ::-1] * (-1, 1)
    return _BarEvidence(bar._replace(centreline=bar.centreline + offsets_m[best] * normal), True, flanks)


def _deduplicate(bars: list[BufferedPolyline]) -> list[BufferedPolyline]:
    """Drop each bar whose midpoint is on an earlier one, since a position is inferred from both of its sides."""
    midpoints = shapely.points(np.reshape([bar.centreline.mean(axis=0) for bar in bars], (-1, 2)))
    later, earlier = shapely.STRtree([bar.outline for bar in bars]).query(midpoints, "dwithin", 0.05)
    duplicates = set(later[later > earlier].tolist())
    return [bar for index, bar in enumerate(bars) if index not in duplicates]
