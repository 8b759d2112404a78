"""The marking stage of image analysis: detection, segmentation and wear estimation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely

from pavescout.arrays import Points
from pavescout.geometry.polygons import polygonise_mask
from pavescout.inference.crop import Crop
from pavescout.inference.networks import Network, Networks
from pavescout.markings.categories import get_max_gap_m
from pavescout.markings.detection.detector import run_detector
from pavescout.markings.detection.double_lines import split_double_lines
from pavescout.markings.detection.metric_raster import MetricRaster
from pavescout.markings.detection.patterns import infer_missing_crosswalk_bars, infer_missing_lines
from pavescout.markings.detection.segmenter import FootprintSegmenter, SegmentedMarking
from pavescout.markings.detection.surroundings import is_area_on_pavement, is_line_on_pavement
from pavescout.markings.wear.sampling import MarkingScene, measure_marking
from pavescout.settings import WearSettings
from pavescout.storage.records.analysis import AnalysisTask
from pavescout.storage.records.findings import MarkingObservation

CONTEXT_M = 4.0  # margin around a region, so that a marking on its border is classified correctly
_EDGE_MARGIN_M = 0.1
_FINER_GSD_RATIO = 0.75


def detect_markings(
    task: AnalysisTask, source_crop: Crop, networks: Networks, wear: WearSettings
) -> list[MarkingObservation]:
    """Return the markings that intersect `task.region`, in full-image pixels."""
    crop = source_crop.extract_region(task.region.add_margin(round(2 * CONTEXT_M / min(task.pixel_m))))
    corner = np.subtract(crop.box[:2], 0.5)

    def to_pixels(points: Points) -> Points:
        return np.asarray(points / task.pixel_m + corner)

    scene, segmented_markings = segment_markings(task, crop, networks)
    valid_area = shapely.transform(polygonise_mask(scene.valid_mask.values), scene.valid_mask.to_metres)
    interior = valid_area.buffer(-_EDGE_MARGIN_M)
    observations = []
    for segmented in segmented_markings:
        marking, wear_samples = measure_marking(segmented, scene, wear)
        wear_samples[:, :2] = to_pixels(wear_samples[:, :2])
        neighbourhood = marking.outline.convex_hull.buffer(get_max_gap_m(marking.category), 1)
        corners = None if marking.picture_corners is None else to_pixels(marking.picture_corners)
        observations.append(
            MarkingObservation(
                marking=replace(
                    marking, outline=shapely.transform(marking.outline, to_pixels), picture_corners=corners
                ),
                is_complete=interior.contains(neighbourhood),
                centreline=None if segmented.centreline is None else to_pixels(segmented.centreline),
                wear_samples=wear_samples.astype(np.float32),
            )
        )
    return observations


def segment_markings(
    task: AnalysisTask, crop: Crop, networks: Networks
) -> tuple[MarkingScene, Iterator[SegmentedMarking]]:
    """Return the scene and an iterator over its markings, in metres from the corner of `crop`."""
    detector, segmenter = networks["marking_detection"], networks["marking_segmentation"]
    pixel_m = max(task.pixel_m)
    image = MetricRaster(crop.filled_pixels, np.multiply((crop.box.width, crop.box.height), task.pixel_m))
    fine_m, coarse_m = (_compute_inference_gsd_m(network, pixel_m) for network in (segmenter, detector))
    fine = image
    if image.cell_m.max() < fine_m / 1.3:
        fine = MetricRaster(crop.resize_pixels(crop.compute_size(task.pixel_m, fine_m)), image.size_m)
    coarse = (fine if fine_m <= coarse_m else image).resample_to(coarse_m)
    areas, lines, vehicles, footprint = run_detector(detector, coarse, pixel_m < _FINER_GSD_RATIO * coarse_m)

    if footprint is None:  # the photo has more detail than the detector saw
        lines = split_double_lines(fine, lines)
    areas = [area for area in areas if is_area_on_pavement(coarse, area)]
    lines = [trace for trace in lines if is_line_on_pavement(coarse, trace)]

    valid_mask = np.ones(coarse.values.shape[:2], np.uint8)
    if crop.valid_mask is not None:
        valid_mask = MetricRaster(crop.valid_mask.view(np.uint8), image.size_m).resample_to(coarse_m).values
    region_of_interest = shapely.box(*np.multiply(task.region.to_relative(crop.box), np.tile(task.pixel_m, 2)))
    footprint_segmenter = FootprintSegmenter(segmenter, fine, fine_m, footprint)

    def generate_markings() -> Iterator[SegmentedMarking]:
        for area, inferred_bars in infer_missing_crosswalk_bars(fine, areas, lines, coarse_m / 2):
            if region_of_interest.intersects(area.outline):
                yield from footprint_segmenter.segment_area(area, region_of_interest, inferred_bars)
        for trace in (*lines, *infer_missing_lines(fine, lines, areas)):
            if region_of_interest.intersects(shapely.LineString(trace.line.centreline)):
                yield from footprint_segmenter.segment_line(trace, region_of_interest)

    return MarkingScene(image, pixel_m, MetricRaster(valid_mask, image.size_m), vehicles), generate_markings()


def _compute_inference_gsd_m(network: Network, pixel_m: float) -> float:
    return float(np.clip(pixel_m, *np.divide(network.manifest.resolution_mm, 1000)))
