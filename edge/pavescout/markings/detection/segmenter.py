"""Refines each coarse detection into the full footprint of its marking, in metres."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from pavescout.arrays import Array, Pixels, Points
from pavescout.geometry.polygons import extract_polylines, polygonise_mask, repair_polygon
from pavescout.inference.detection import Detection
from pavescout.inference.networks import Network
from pavescout.inference.tiling import predict_tiled
from pavescout.markings.buffered_polylines import BufferedPolyline, split_into_segments
from pavescout.markings.categories import LINE_CATEGORIES
from pavescout.markings.detection.dashes import find_dash_gaps, remove_gaps
from pavescout.markings.detection.line_tracing import LineDetection, trace_lines
from pavescout.markings.detection.metric_raster import MetricRaster, OrientedWindow
from pavescout.markings.polyline_fitting import fit_polylines


@dataclass(frozen=True)
class _SegmenterParameters:
    window_margin_m: float = 0.35
    side_tolerance_m: float = 0.06
    end_tolerance_m: float = 0.2
    dash_gap_m: float = 0.4
    paint_threshold: float = 0.4  # below 0.5, since the network underestimates worn paint
    max_white_balance_gain: float = 1.8
    min_part_area_m2: float = 0.01
    min_hole_area_m2: float = 0.008  # diamonds and letters keep their holes


_PARAMETERS = _SegmenterParameters()


class SegmentedMarking(NamedTuple):
    detection: Detection
    centreline: Points | None
    window: OrientedWindow
    paint_mask: Array  # the footprints of all markings in `window`
    is_inferred: bool = False


class FootprintSegmenter:
    def __init__(
        self, network: Network, image: MetricRaster, cell_m: float, detector_footprint: MetricRaster | None
    ) -> None:
        """`detector_footprint` is given only if `image` has no more detail than the detector's input."""
        self._network, self._image, self._cell_m, self._detector_footprint = network, image, cell_m, detector_footprint

    def segment_area(
        self, detection: Detection, region_of_interest: shapely.Geometry, inferred_parts: shapely.Geometry
    ) -> Iterator[SegmentedMarking]:
        """Yield the footprint of `detection`, which includes `inferred_parts` whatever the network predicts."""
        hull = detection.outline.convex_hull
        sides = np.diff(shapely.get_coordinates(hull.minimum_rotated_rectangle)[:3], axis=0)
        direction = sides[np.hypot(*sides.T).argmax()]
        corners = shapely.get_coordinates(hull)
        window = OrientedWindow.from_points(corners, direction, _PARAMETERS.window_margin_m, self._cell_m)
        paint = self._predict_footprint(window) > _PARAMETERS.paint_threshold
        if inferred_parts:
            paint |= window.make_mask(inferred_parts)
        mask = paint & window.make_mask(detection.outline.buffer(2 * _PARAMETERS.side_tolerance_m, 2))
        if detection.category in LINE_CATEGORIES:  # a box or a mask, from a detector without line tracing
            for window_line in trace_lines(MetricRaster(mask.astype(np.float32), window.size_m)):
                line = window_line._replace(centreline=window.corner + window_line.centreline @ window.axes)
                trace = LineDetection(line, detection.category, detection.confidence)
                yield from self.segment_line(trace, region_of_interest)
        elif shape := _remove_small_parts_and_holes(shapely.transform(polygonise_mask(mask), window.to_metres)):
            refined = Detection(detection.category, detection.confidence, shape)
            yield SegmentedMarking(refined, None, window, paint)

    def segment_line(self, trace: LineDetection, region_of_interest: shapely.Geometry) -> Iterator[SegmentedMarking]:
        """Yield the fitted segments of `trace`. A line, unlike a stop line, is clipped to `region_of_interest`."""
        full_centreline = trace.line.centreline
        centrelines, gaps = [full_centreline], []
        if trace.category == "line":
            parts = shapely.line_merge(shapely.LineString(full_centreline) & region_of_interest, directed=True)
            centrelines = [part for line in extract_polylines(parts) for part in split_into_segments(line)]
            gaps = [] if trace.is_inferred else find_dash_gaps(self._image, trace.line)
        for centreline in centrelines:
            if np.hypot(*(centreline[-1] - centreline[0])) > 2 * self._cell_m:
                yield from self._fit_line_section(trace, centreline, gaps)

    def _fit_line_section(
        self, trace: LineDetection, centreline: Points, gaps: list[Points]
    ) -> Iterator[SegmentedMarking]:
        (full_centreline, width), cell_m = trace.line, self._cell_m
        ends, direction = centreline[[0, -1]], centreline[-1] - centreline[0]
        is_line_end = np.abs(ends[:, None] - full_centreline[[0, -1]]).max(axis=2).min(axis=1) < 1e-6
        ends = ends + np.outer((-1, 1), direction / np.hypot(*direction) * _PARAMETERS.end_tolerance_m)
        margin_m = width / 2 + _PARAMETERS.window_margin_m
        window = OrientedWindow.from_points(np.vstack([centreline, ends]), direction, margin_m, cell_m)
        footprint = self._predict_footprint(window)
        initial_line = BufferedPolyline(window.to_cells(centreline), width / cell_m)
        extensions = is_line_end * (width / 2 + _PARAMETERS.end_tolerance_m) / cell_m
        max_gap = _PARAMETERS.dash_gap_m / cell_m if trace.category == "line" else np.inf
        fits = [initial_line]
        if not trace.is_inferred:
            fits = [*fit_polylines(footprint, initial_line, _PARAMETERS.side_tolerance_m / cell_m, extensions, max_gap)]
        paint_mask = footprint > _PARAMETERS.paint_threshold
        for fit in fits:
            for line in remove_gaps(BufferedPolyline(window.to_metres(fit.centreline), fit.width * cell_m), gaps):
                detection = Detection(trace.category, trace.confidence, line.outline)
                yield SegmentedMarking(detection, line.centreline, window, paint_mask, trace.is_inferred)

    def _predict_footprint(self, window: OrientedWindow) -> Array:
        network = self._network
        is_upsampling = self._image.cell_m.max() > 1.2 * window.cell_m
        crop = window.extract_raster(self._image, cv2.INTER_CUBIC if is_upsampling else cv2.INTER_LINEAR)
        footprint = predict_tiled(network.backend, network.manifest.input, _apply_white_balance(crop))[0][0]
        footprint = cv2.resize(footprint.astype(np.float32, copy=False), window.size)
        if self._detector_footprint is None:
            return np.asarray(np.maximum(footprint, 0))
        return np.asarray(np.maximum(footprint, window.extract_raster(self._detector_footprint, cv2.INTER_LINEAR)))


def _apply_white_balance(crop: Pixels) -> Pixels:
    """Neutralise the median colour. Shade under a clear sky is so blue that white paint in it resembles a car."""
    median_colour = np.median(crop[::4, ::4].reshape(-1, 3), axis=0) + 1
    max_gain = _PARAMETERS.max_white_balance_gain
    gains = np.clip(median_colour.mean() / median_colour, 1 / max_gain, max_gain)
    return cv2.transform(crop, np.diag(gains))


def _remove_small_parts_and_holes(shape: shapely.Geometry) -> shapely.Geometry:
    parts = []
    for part in shapely.get_parts(shape):
        if part.area > _PARAMETERS.min_part_area_m2:
            holes = [ring for ring in part.interiors if shapely.Polygon(ring).area > _PARAMETERS.min_hole_area_m2]
            parts.append(shapely.Polygon(part.exterior, holes))
    return repair_polygon(shapely.MultiPolygon(parts))
