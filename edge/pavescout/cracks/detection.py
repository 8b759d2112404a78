"""Detects the cracks and the pavement in a crop."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from pavescout.arrays import Pixels, Points
from pavescout.cracks.area_distresses import AREA_DISTRESSES, find_outlines
from pavescout.cracks.centrelines import trace_centrelines
from pavescout.cracks.confidence_filter import filter_by_confidence
from pavescout.cracks.joint_filter import separate_joints
from pavescout.cracks.joints import compute_concrete_mask, split_by_straightness
from pavescout.cracks.pavement import compute_pavement_mask, find_paint_edges
from pavescout.cracks.probability_maps import CrackMaps, predict_crack_maps
from pavescout.cracks.width_measurement import measure_widths
from pavescout.geometry.box import Box
from pavescout.geometry.polygons import polygonise_mask
from pavescout.geometry.polyline import transform_polylines
from pavescout.geometry.resize import resize_image
from pavescout.inference.crop import Crop, compute_stride
from pavescout.inference.networks import Network
from pavescout.storage.records.analysis import MAX_CRACK_GSD_M, AnalysisTask
from pavescout.storage.records.findings import AreaObservation, Centreline
from pavescout.storage.records.models import ModelManifest

_NODATA_FRINGE_PX = 5
_MIN_USEFUL_GSD_M = 0.002


class CrackDetections(NamedTuple):
    """The geometry detected in a crop, in full-image pixels."""

    pavement: shapely.Geometry
    centrelines: list[Centreline]
    paint_edges: list[Points]
    joints: list[Centreline]
    areas: list[AreaObservation]
    concrete: shapely.Geometry | None


def compute_inference_size(task: AnalysisTask, box: Box, manifest: ModelManifest) -> tuple[int, int]:
    """Return the size at which the pixels of `box` are square and within the model's resolution range."""
    min_gsd_m, max_gsd_m = (limit / 1000 for limit in manifest.resolution_mm)
    if max(task.pixel_m) > MAX_CRACK_GSD_M:
        return box.width, box.height
    gsd_m = min(max(min(task.pixel_m), min_gsd_m), max_gsd_m)
    # A scale change of a few per cent is not worth the blur of resampling.
    scale_x, scale_y = (1 if abs(side_m / gsd_m - 1) < 0.04 else side_m / gsd_m for side_m in task.pixel_m)
    return max(1, round(box.width * scale_x)), max(1, round(box.height * scale_y))


def compute_read_size(task: AnalysisTask, box: Box) -> tuple[int, int]:
    """Return the size at which `box` retains all the detail that width measurement needs."""
    scale_x, scale_y = (min(1, side_m / _MIN_USEFUL_GSD_M) for side_m in task.pixel_m)
    return max(1, round(box.width * scale_x)), max(1, round(box.height * scale_y))


def detect_cracks(task: AnalysisTask, crop: Crop, network: Network) -> CrackDetections:
    size = compute_inference_size(task, crop.box, network.manifest)
    pixels = crop.resize_pixels(size)
    gsd_m = task.pixel_m[0] * crop.box.width / size[0]
    valid_mask = None if crop.valid_mask is None else resize_image(crop.valid_mask.view(np.uint8), size)
    maps = predict_crack_maps(network, pixels, valid_mask)
    crack_stride, surface_stride = (compute_stride(pixels, output) for output in (maps.open, maps.pavement))
    if crop.valid_mask is not None:
        eroded_mask = cv2.erode(crop.valid_mask.view(np.uint8), np.ones((_NODATA_FRINGE_PX,) * 2, np.uint8))
        eroded_mask = cv2.resize(eroded_mask, maps.open.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        maps = maps._replace(open=maps.open * eroded_mask, sealed=maps.sealed * eroded_mask)

    if network.pavement is None:
        cracks, joints = extract_lines(maps, pixels, gsd_m, network.manifest.threshold)
    else:  # an imported model, whose probability need not be near 1 on clear cracks
        cracks, joints = trace_centrelines(maps.open, maps.sealed, network.manifest.threshold, gsd_m * crack_stride), []
    # Joints need widths too, since on asphalt they count as cracks.
    measured_lines = _measure_crop_widths(cracks + joints, crop.make_image_transform(size, crack_stride), task, crop)

    surface_to_image, surface_cell_m = crop.make_image_transform(size, surface_stride), gsd_m * surface_stride
    pavement, concrete = polygonise_mask(compute_pavement_mask(maps.pavement, surface_cell_m)), None
    if maps.concrete is not None:
        concrete = polygonise_mask(compute_concrete_mask(maps.pavement, maps.concrete, surface_cell_m))
    return CrackDetections(
        pavement=shapely.transform(pavement, surface_to_image),
        centrelines=measured_lines[: len(cracks)],
        paint_edges=find_paint_edges(crop, task.pixel_m),
        joints=measured_lines[len(cracks) :],
        areas=[
            AreaObservation(distress, shapely.transform(outline, surface_to_image))
            for distress, probability in zip(AREA_DISTRESSES, (maps.patch, maps.pothole), strict=True)
            if probability is not None
            for outline in find_outlines(distress, probability, surface_cell_m)
        ],
        concrete=shapely.transform(concrete, surface_to_image),
    )


def extract_lines(
    maps: CrackMaps, pixels: Pixels, gsd_m: float, threshold: float
) -> tuple[list[Centreline], list[Centreline]]:
    """Return the crooked and the straight lines in the `maps` of a pavescout model, in the cells of `maps.open`."""
    stride = compute_stride(pixels, maps.open)
    cell_m = gsd_m * stride
    lines = trace_centrelines(maps.open, maps.sealed, threshold, cell_m)
    cracks, joints = separate_joints(lines, maps.open + maps.sealed > threshold, pixels, stride, gsd_m)
    if maps.joint is not None:  # the network also recognises joints that are too spalled or short to fit
        cracks, further_joints = split_by_straightness(cracks, maps.open, maps.sealed, maps.joint, cell_m)
        joints = joints + further_joints
    return (
        filter_by_confidence(cracks, maps.open, maps.sealed, threshold, cell_m),
        filter_by_confidence(joints, maps.open, maps.sealed, threshold, cell_m),
    )


def _measure_crop_widths(
    lines: list[Centreline], to_image: Callable[[Points], Points], task: AnalysisTask, crop: Crop
) -> list[Centreline]:
    """Return `lines` in full-image pixels, with widths from the crop, which may be finer than the network's input."""
    box = crop.box
    scale = np.divide(crop.pixels.shape[1::-1], (box.width, box.height))
    image_paths = transform_polylines([line.points for line in lines], to_image)
    crop_paths = transform_polylines(image_paths, lambda points: (points - box[:2] + 0.5) * scale - 0.5)
    crop_lines = [Centreline(line.kind, path) for line, path in zip(lines, crop_paths, strict=True)]
    cell_m = np.divide(task.pixel_m, scale)
    measured_lines = measure_widths(crop_lines, crop.pixels, cell_m, float(max(*task.pixel_m, *cell_m)))
    return [
        Centreline(line.kind, path, measured.widths)
        for line, path, measured in zip(lines, image_paths, measured_lines, strict=True)
    ]
