"""Decodes the YOLO outputs of one tile into instances."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from pavescout.arrays import Array, Points
from pavescout.geometry.box import Box
from pavescout.inference.tiling import compute_max_tile_size
from pavescout.inference.yolo.nms import apply_axis_aligned_nms, apply_oriented_nms
from pavescout.storage.records.models import IGNORED_CLASS, ModelManifest

_MAX_CANDIDATES, _MAX_DETECTIONS = 2000, 300
_UNIT_BOX_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


@dataclass(frozen=True, eq=False)
class YoloInstance:
    category: str
    confidence: float
    corners: Points  # in YOLO's convention, with the origin at the tile's outer corner
    box: Box  # the tile pixels whose centres lie within the bounds of `corners`
    mask: Array | None  # covers `box`


def decode_instances(
    outputs: list[Array], manifest: ModelManifest, threshold: float, apply_nms: bool = True
) -> list[YoloInstance]:
    """Return the instances above `threshold` in descending confidence, excluding the ignored class."""
    kind, tile = manifest.output.kind, Box(0, 0, *compute_max_tile_size(manifest.input))
    rows = parse_candidates(outputs[0], manifest)
    rows = rows[rows[:, 4] > threshold]
    rows = rows[np.argsort(-rows[:, 4], kind="stable")[:_MAX_CANDIDATES]]
    if apply_nms and len(rows) and not manifest.output.end_to_end:
        rows = rows[apply_oriented_nms(rows) if kind == "obb" else apply_axis_aligned_nms(rows)]
    instances = []
    for row in rows[:_MAX_DETECTIONS]:
        corners = _UNIT_BOX_CORNERS * row[2:4]
        if kind == "obb":
            cosine, sine = math.cos(row[6]), math.sin(row[6])
            corners = corners @ [[cosine, sine], [-sine, cosine]] + row[:2]
        else:
            corners = np.clip(corners + row[:2], 0, tile[2:])
        edges = np.ceil(np.r_[corners.min(axis=0), corners.max(axis=0)] - 0.5).astype(int).tolist()
        box = Box(*edges).clip_to_bounds(tile)
        if box.width <= 0 or box.height <= 0:
            continue
        mask = _decode_mask(row[6:], outputs[1], box, tile) if kind == "segment" else None
        category = manifest.classes[int(row[5])]
        if category != IGNORED_CLASS and (mask is None or mask.any()):
            instances.append(YoloInstance(category, float(row[4]), corners, box, mask))
    return instances


def parse_candidates(output: Array, manifest: ModelManifest) -> Array:
    """Return rows of centre x and y, width, height, score, class, and then the angle or mask coefficients."""
    if not manifest.output.end_to_end:
        box, scores, extras = np.split(output, [4, 4 + len(manifest.classes)])
        return np.vstack([box, scores.max(axis=0), scores.argmax(axis=0), extras], dtype=np.float32).T
    if manifest.output.kind == "obb":
        return output
    top_left, bottom_right = output[:, :2], output[:, 2:4]
    return np.hstack([(top_left + bottom_right) / 2, bottom_right - top_left, output[:, 4:]])


def rasterise_instances(maps: Array, instances: list[YoloInstance], classes: list[str]) -> None:
    """Raise each class's map in `maps`, scaled to 255, to the confidence of the masks or boxes that cover it."""
    for instance in instances:
        box_cells = maps[classes.index(instance.category)][instance.box.slices]
        mask = True if instance.mask is None else instance.mask[: len(box_cells), : box_cells.shape[1]]
        np.maximum(box_cells, mask * np.uint8(math.ceil(instance.confidence * 255)), out=box_cells)


def _decode_mask(coefficients: Array, prototypes: Array, box: Box, tile: Box) -> Array:
    """Return the mask over `box`. Only the cells under it, plus an interpolation margin, are upsampled."""
    stride = tile.width // prototypes.shape[2]
    grid = Box(0, 0, *prototypes.shape[:0:-1])
    cells = Box(*(edge // stride for edge in box)).add_margin(2).clip_to_bounds(grid)
    logits = np.tensordot(coefficients, prototypes[(slice(None), *cells.slices)], axes=1)
    upsampled = cv2.resize(logits, None, fx=stride, fy=stride, interpolation=cv2.INTER_LINEAR)
    return np.asarray(upsampled[box.to_relative(Box(*(edge * stride for edge in cells))).slices] > 0)
