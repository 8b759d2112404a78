"""Tiled inference with Ultralytics' ONNX exports, over an image of any size."""

from collections.abc import Iterator

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout.geometry.box import Box
from pavescout.inference.detection import Detection
from pavescout.inference.networks import Network
from pavescout.inference.tiling import generate_fixed_tiles
from pavescout.inference.yolo.decode import YoloInstance, decode_instances, rasterise_instances
from pavescout.inference.yolo.merge import merge_tile_detections

_PADDING_GREY = (114, 114, 114)  # the letterbox colour used in training
_CELL_PX = 2


def detect_objects(network: Network, pixels: Pixels) -> list[Detection]:
    """Return one detection for each object, merged across the tiles that it spans."""
    bounds = Box(0, 0, *pixels.shape[1::-1])
    return merge_tile_detections(list(_decode_tiles(network, pixels)), bounds, network.manifest.output.kind)


def predict_class_maps(network: Network, pixels: Pixels) -> Array:
    """Return, for each active class, the maximum mask confidence in each cell of `_CELL_PX` pixels."""
    classes = network.manifest.active_classes
    rows, columns = (-(-side // _CELL_PX) for side in pixels.shape[:2])
    maps = np.zeros((len(classes), rows * _CELL_PX, columns * _CELL_PX), np.uint8)
    for tile, instances in _decode_tiles(network, pixels):
        rasterise_instances(maps[(slice(None), *tile.slices)], instances, classes)
    subgrids = [maps[:, y::_CELL_PX, x::_CELL_PX] for y, x in np.ndindex(_CELL_PX, _CELL_PX)]
    return np.asarray(np.maximum.reduce(subgrids) / np.float32(255))


def _decode_tiles(network: Network, pixels: Pixels) -> Iterator[tuple[Box, list[YoloInstance]]]:
    manifest = network.manifest
    height, width = pixels.shape[:2]
    tiles = [tile for _, tile in generate_fixed_tiles(Box(0, 0, width, height), manifest.input)]
    bottom_px, right_px = tiles[-1].bottom - height, tiles[-1].right - width
    if bottom_px or right_px:
        pixels = cv2.copyMakeBorder(pixels, 0, bottom_px, 0, right_px, cv2.BORDER_CONSTANT, value=_PADDING_GREY)
    results = network.backend.run_tiles(pixels[tile.slices] for tile in tiles)
    for tile, outputs in zip(tiles, results, strict=True):
        yield tile, decode_instances(outputs, manifest, manifest.threshold)
