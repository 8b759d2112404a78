"""Coarse marking detection in an image resampled to the detector's resolution. Results are in metres."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from pavescout.arrays import Array
from pavescout.geometry.box import Box
from pavescout.geometry.polygons import polygonise_mask, union_polygons
from pavescout.inference.crop import compute_stride
from pavescout.inference.detection import Detection
from pavescout.inference.networks import Network
from pavescout.inference.tiling import predict_tiled
from pavescout.inference.yolo import detect_objects
from pavescout.markings.buffered_polylines import BufferedPolyline, join_collinear_bars
from pavescout.markings.categories import GLYPH_CATEGORIES, LINE_CATEGORIES, get_max_gap_m
from pavescout.markings.detection.line_tracing import LineDetection, trace_lines
from pavescout.markings.detection.metric_raster import MetricRaster
from pavescout.markings.stop_lines import is_isolated_bar, is_stop_line_candidate
from pavescout.storage.records.findings import GENERIC_ARROW
from pavescout.storage.records.models import ModelManifest

_DILATION_KERNEL = np.ones((5, 5), np.uint8)


@dataclass(frozen=True)
class _DetectorParameters:
    paint_threshold_ratio: float = 0.7  # of the manifest's threshold
    component_threshold_ratio: float = 0.4
    max_glyph_size_m: float = 10.0
    connected_line_gain: float = 2.5
    weak_line_gain: float = 1.8
    min_arrow_confidence: float = 0.45
    min_area_m2: float = 0.04


_PARAMETERS = _DetectorParameters()


class MarkingDetections(NamedTuple):
    areas: list[Detection]
    lines: list[LineDetection]
    vehicles: MetricRaster | None = None
    footprint: MetricRaster | None = None  # set only if the photo has no more detail than the detector's input


class _PaintCells(NamedTuple):
    """The cells that contain paint, with the class probabilities of each."""

    footprint: MetricRaster
    rows: Array
    columns: Array
    class_probabilities: Array
    classes: tuple[str, ...]

    def match_classes(self, *names: str) -> Array:
        return np.asarray(np.isin(self.classes, names)[self.class_probabilities.argmax(axis=1)])

    def make_mask(self, selection: Array) -> Array:
        mask = np.zeros(self.footprint.values.shape, np.uint8)
        mask[self.rows[selection], self.columns[selection]] = 1
        return mask


def run_detector(network: Network, image: MetricRaster, has_more_detail: bool) -> MarkingDetections:
    """Detect areas and lines. With `has_more_detail`, faint lines are kept for the segmenter to confirm."""
    manifest = network.manifest
    if not manifest.is_dense:
        detections = detect_objects(network, image.values)
        areas = [replace(area, outline=shapely.transform(area.outline, image.to_metres)) for area in detections]
        return MarkingDetections(areas, [])

    (footprint,), class_probabilities, (vehicles,) = predict_tiled(network.backend, manifest.input, image.values)
    size_m = image.cell_m * compute_stride(image.values, vehicles) * vehicles.shape[::-1]
    classes = MetricRaster(class_probabilities.transpose(1, 2, 0), size_m)
    paint = _classify_cells(MetricRaster(footprint.astype(np.float32), image.size_m), classes, manifest)
    other_classes = [name for name in manifest.active_classes if name not in (*LINE_CATEGORIES, *GLYPH_CATEGORIES)]
    category_groups = [GLYPH_CATEGORIES, *((name,) for name in other_classes)]
    areas = [detection for group in category_groups for detection in _group_cells(paint, group)]
    # A doubtful arrow is usually a piece of a line, so its paint is traced with the lines.
    doubtful = [a for a in areas if a.category == GENERIC_ARROW and a.confidence < _PARAMETERS.min_arrow_confidence]
    areas = [area for area in areas if area not in doubtful]
    vehicle_mask = MetricRaster((vehicles > 0.5).view(np.uint8), size_m)
    lines = _trace_and_classify_lines(paint, classes, _PARAMETERS.weak_line_gain if has_more_detail else 1, doubtful)
    return MarkingDetections(areas, lines, vehicle_mask, None if has_more_detail else paint.footprint)


def _classify_cells(footprint: MetricRaster, class_map: MetricRaster, manifest: ModelManifest) -> _PaintCells:
    """Average the class probabilities over each small component, since an arrow's shaft alone resembles a line."""
    levels = footprint.values / manifest.threshold
    component_mask = cv2.dilate((levels > _PARAMETERS.component_threshold_ratio).view(np.uint8), _DILATION_KERNEL)
    count, label_map, extents, _ = cv2.connectedComponentsWithStats(component_mask)
    rows, columns = np.nonzero(levels > _PARAMETERS.paint_threshold_ratio)
    labels: Array = label_map[rows, columns]
    probabilities = class_map.sample_nearest(footprint.to_metres(np.column_stack([columns, rows]))).astype(np.float32)
    # Lines and stop lines are distinguished later, after they are traced through junctions.
    line_classes = np.flatnonzero(np.isin(manifest.classes, LINE_CATEGORIES))
    probabilities[:, line_classes] = probabilities[:, line_classes].sum(axis=1, keepdims=True)
    sums = np.column_stack([np.bincount(labels, channel, count) for channel in probabilities.T])
    means = sums / np.maximum(np.bincount(labels, minlength=count), 1)[:, None]
    is_isolated = (np.hypot(*(extents[:, 2:4] * footprint.cell_m).T) < _PARAMETERS.max_glyph_size_m)[labels]
    # Paint that is connected to long lines is probably a line too.
    probabilities[:, line_classes] = np.minimum(probabilities[:, line_classes] * _PARAMETERS.connected_line_gain, 1)
    probabilities = np.where(is_isolated[:, None], means[labels], probabilities)
    is_strong = np.bincount(labels, levels[rows, columns] > 1, count)[labels] > 0
    return _PaintCells(footprint, rows[is_strong], columns[is_strong], probabilities[is_strong], manifest.classes)


def _group_cells(paint: _PaintCells, categories: tuple[str, ...]) -> Iterator[Detection]:
    """Yield one detection for each cluster of cells of `categories`, such as a crosswalk's bars or a word's letters."""
    raster, indices = paint.footprint, np.flatnonzero(paint.match_classes(*categories))
    if not len(indices):
        return
    mask, cell_m = paint.make_mask(indices), float(raster.cell_m.mean())
    dilated_mask = cv2.distanceTransform(1 - mask, cv2.DIST_L2, 3) * cell_m <= get_max_gap_m(categories[0]) / 2
    count, groups, extents, _ = cv2.connectedComponentsWithStats(dilated_mask.view(np.uint8))
    cells = paint.rows[indices], paint.columns[indices]
    for label, (left, top, width, height, _) in enumerate(extents[1:count].tolist(), 1):
        members = groups[cells] == label
        if members.sum() * cell_m**2 < _PARAMETERS.min_area_m2:
            continue
        votes = dict(zip(paint.classes, paint.class_probabilities[indices[members]].mean(axis=0), strict=True))
        category = max(categories, key=lambda name: votes.get(name, 0))
        confidence = votes[category] * np.percentile(raster.values[cells][members], 75)
        slices = Box(left, top, left + width, top + height).slices
        # Dilated, since OpenCV's contour of a one-cell stroke has no area.
        group_mask = cv2.dilate((groups[slices] == label) * mask[slices], np.ones((3, 3), np.uint8))
        shape = shapely.transform(
            polygonise_mask(group_mask), lambda xy, shift=(left, top): raster.to_metres(xy + shift)
        )
        if category == "crosswalk" and is_isolated_bar(shape, raster.size_m):
            category = "stop_line"
        yield Detection(category, float(confidence), shape)


def _trace_and_classify_lines(
    paint: _PaintCells, class_map: MetricRaster, gain: float, doubtful_areas: list[Detection]
) -> list[LineDetection]:
    def classify_line(line: BufferedPolyline) -> LineDetection:
        votes = dict(zip(paint.classes, class_map.sample_nearest(line.centreline).mean(axis=0), strict=True))
        line_probability, stop_line_probability = (float(votes.get(name, 0)) for name in LINE_CATEGORIES)
        paint_probability = float(paint.footprint.sample_nearest(line.centreline).mean())
        if is_stop_line_candidate(stop_line_probability, line_probability, line.width):
            return LineDetection(line, "stop_line", stop_line_probability * paint_probability)
        return LineDetection(line, "line", (line_probability + stop_line_probability) * paint_probability)

    doubtful_paint = union_polygons([area.outline for area in doubtful_areas])
    cell_centres = paint.footprint.to_metres(np.column_stack([paint.columns, paint.rows]))
    is_line = paint.match_classes(*LINE_CATEGORIES) | shapely.contains_xy(doubtful_paint, cell_centres)
    non_line_mask = cv2.dilate(paint.make_mask(~is_line), _DILATION_KERNEL)
    lines = MetricRaster(np.minimum(paint.footprint.values * gain, 1) * (1 - non_line_mask), paint.footprint.size_m)
    traces = list(map(classify_line, trace_lines(lines)))
    # A gap separates two dashes of a line, but in a stop line it is only wear or a shadow.
    bars = join_collinear_bars([trace.line for trace in traces if trace.category == "stop_line"])
    return [trace for trace in traces if trace.category == "line"] + list(map(classify_line, bars))
