"""Merges the detections of overlapping tiles into whole objects.

Detections are matched only within the overlap of their two tiles. That joins a line across any number of tiles, and
keeps the stripes of a crosswalk separate.
"""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy.cluster.hierarchy import DisjointSet

from pavescout.geometry.box import Box
from pavescout.geometry.polygons import (
    EMPTY_POLYGON,
    extract_polygons,
    polygonise_mask,
    subtract_polygons,
    union_polygons,
)
from pavescout.inference.detection import Detection
from pavescout.inference.yolo.decode import YoloInstance
from pavescout.storage.records.models import OutputKind


@dataclass(frozen=True)
class _TileMergeParameters:
    edge_margin_px: int = 4
    duplicate_iou: float = 0.7  # within one tile
    min_overlap: float = 0.5
    min_truncated_overlap: float = 0.1  # for two truncated boxes
    min_complete_fraction: float = 0.85  # of the merged area


_PARAMETERS = _TileMergeParameters()


@dataclass(frozen=True, eq=False)
class _TileDetection:
    detection: Detection
    tile: Box
    is_truncated: bool  # reaches a tile edge that is inside the image


def merge_tile_detections(
    tiles: list[tuple[Box, list[YoloInstance]]], bounds: Box, kind: OutputKind
) -> list[Detection]:
    candidates = (_to_tile_detection(instance, tile, bounds) for tile, instances in tiles for instance in instances)
    tile_detections = [fragment for fragment in candidates if not fragment.detection.outline.is_empty]
    if not tile_detections:
        return []
    outlines = [fragment.detection.outline for fragment in tile_detections]
    intersecting = shapely.STRtree(outlines).query(outlines, "intersects").T
    pairs = [(tile_detections[first], tile_detections[second]) for first, second in intersecting if first < second]
    match_scores = {pair: _compute_match_iou(*pair, kind) for pair in pairs}
    components = DisjointSet(tile_detections)
    matched: set[tuple[_TileDetection, Box]] = set()
    for first, second in sorted(filter(match_scores.get, pairs), key=lambda pair: -match_scores[pair]):
        # A detection has one match in each other tile; only a truncated one may join a detection already matched.
        keys = (first, second.tile), (second, first.tile)
        unmatched = [fragment for fragment, tile in keys if (fragment, tile) not in matched]
        if first.tile == second.tile or len(unmatched) == 2 or (unmatched and unmatched[0].is_truncated):
            components.merge(first, second)
            matched.update(keys)
    order = {fragment: index for index, fragment in enumerate(tile_detections)}
    groups = [sorted(group, key=order.__getitem__) for group in components.subsets()]
    return [_merge_group(group, kind) for group in groups]


def _to_tile_detection(instance: YoloInstance, tile: Box, bounds: Box) -> _TileDetection:
    if instance.mask is None:
        shape = shapely.Polygon(instance.corners - 0.5 + tile[:2])
    else:
        offset = np.add(tile[:2], instance.box[:2])
        shape = shapely.transform(polygonise_mask(instance.mask), lambda points: points + offset)
    shape = extract_polygons(shape & shapely.Polygon(bounds.corners))
    is_at_edge = np.subtract(shape.bounds, tile) * (1, 1, -1, -1) < _PARAMETERS.edge_margin_px
    is_truncated = bool(np.any(is_at_edge & np.not_equal(tile.clip_to_bounds(bounds), bounds)))
    return _TileDetection(Detection(instance.category, instance.confidence, shape), tile, is_truncated)


def _compute_match_iou(first: _TileDetection, second: _TileDetection, kind: OutputKind) -> float:
    """Return the IoU within the overlap of the two tiles, or 0 if the detections are different objects."""
    if min((tile_overlap := first.tile.clip_to_bounds(second.tile)).width, tile_overlap.height) <= 0:
        return 0.0
    window = shapely.Polygon(tile_overlap.corners)
    parts = [extract_polygons(fragment.detection.outline & window) for fragment in (first, second)]
    if not (intersection_area := (parts[0] & parts[1]).area):
        return 0.0
    iou = float(intersection_area / (parts[0].area + parts[1].area - intersection_area))
    if first.tile == second.tile:
        is_same_object = iou > _PARAMETERS.duplicate_iou
    elif first.detection.category != second.detection.category:  # half an arrow may be classified as a line
        is_same_object = iou > _PARAMETERS.min_overlap
    else:
        # The boxes around two halves of a diagonal may share little more than a corner.
        are_truncated_boxes = kind != "segment" and first.is_truncated and second.is_truncated
        min_overlap = _PARAMETERS.min_truncated_overlap if are_truncated_boxes else _PARAMETERS.min_overlap
        is_same_object = intersection_area > min_overlap * min(part.area for part in parts)
    return iou if is_same_object else 0.0


def _merge_group(tile_detections: list[_TileDetection], kind: OutputKind) -> Detection:
    shape = union_polygons([fragment.detection.outline for fragment in tile_detections])
    untruncated = (fragment.detection for fragment in tile_detections if not fragment.is_truncated)
    min_area = _PARAMETERS.min_complete_fraction * shape.area
    complete = [detection for detection in untruncated if detection.outline.area > min_area]
    if complete:
        return max(complete, key=lambda detection: detection.confidence)
    detections = [fragment.detection for fragment in tile_detections]
    best = max(detections, key=lambda detection: detection.confidence * detection.outline.area)
    if kind != "segment":
        shape = _union_by_tile_priority(tile_detections)
        shape = shapely.oriented_envelope(shape) if kind == "obb" else shape.envelope
    return Detection(best.category, best.confidence, shape)


def _union_by_tile_priority(tile_detections: list[_TileDetection]) -> shapely.Geometry:
    """Return the union of the outlines, each outside the tiles of larger ones, since a sliver's box is inaccurate."""
    parts, covered = [], EMPTY_POLYGON
    for fragment in sorted(tile_detections, key=lambda fragment: -fragment.detection.outline.area):
        parts.append(subtract_polygons(fragment.detection.outline, covered))
        covered |= shapely.Polygon(fragment.tile.corners)
    return union_polygons(parts)
