"""Seamless tiled inference over an image of any size."""

from collections.abc import Iterator
from itertools import pairwise, product

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout.geometry.box import Box
from pavescout.geometry.resize import resize_image
from pavescout.inference.backend import Backend
from pavescout.storage.records.models import ImageInput

TILE_PX = 1024
CALIBRATION_TILE_PX = 384  # for calibrating a network and measuring its divergence


def predict_tiled(
    backend: Backend, spec: ImageInput, image: Pixels, tile_px: int = TILE_PX, region_of_interest: Array | None = None
) -> list[Array]:
    """Return each output of a dense network as channels x rows x columns, at that output's stride.

    Tiles are aligned to the network's coarsest grid and include its full context, so the result equals one pass over
    the whole `image`. A tile with no pixel in the mask `region_of_interest` is skipped and yields zeros.
    """
    if spec.size_px and spec.fit == "stretch":
        return _predict_resized(backend, spec.size_px, image)
    height, width = image.shape[:2]
    min_columns, min_rows = spec.size_px or (0, 0)
    extra_rows = max(-height % spec.multiple_px, min_rows - height)
    extra_columns = max(-width % spec.multiple_px, min_columns - width)
    if extra_rows or extra_columns:
        image = cv2.copyMakeBorder(image, 0, extra_rows, 0, extra_columns, cv2.BORDER_REFLECT)
    bounds = Box(0, 0, width + extra_columns, height + extra_rows)
    tiles = list(generate_fixed_tiles(bounds, spec) if spec.size_px else _generate_dynamic_tiles(bounds, spec, tile_px))
    if region_of_interest is not None:
        tiles = [(core, tile) for core, tile in tiles if region_of_interest[tile.slices].any()] or tiles[:1]
    tiles.sort(key=lambda pair: (pair[1].width, pair[1].height))  # only tiles of equal shape are batched
    results = backend.run_tiles(image[tile.slices] for _, tile in tiles)
    maps: list[Array] = []
    strides: list[int] = []
    for (core, tile), outputs in zip(tiles, results, strict=True):
        if not maps:
            strides = [tile.width // output.shape[2] for output in outputs]
            maps = [
                np.zeros((len(output), bounds.height // stride, bounds.width // stride), output.dtype)
                for output, stride in zip(outputs, strides, strict=True)
            ]
        for output_map, output, stride in zip(maps, outputs, strides, strict=True):
            output_map[_to_cell_slices(core, stride)] = output[_to_cell_slices(core.to_relative(tile), stride)]
    sizes = [(-(-height // stride), -(-width // stride)) for stride in strides]
    return [output_map[:, :rows, :columns] for output_map, (rows, columns) in zip(maps, sizes, strict=True)]


def compute_max_tile_size(spec: ImageInput) -> tuple[int, int]:
    """Return the maximum width and height of a tile."""
    return compute_tile_size(spec, TILE_PX + -TILE_PX % spec.multiple_px + 2 * spec.context_px)


def compute_tile_size(spec: ImageInput, side_px: int) -> tuple[int, int]:
    """Return the network's fixed input size, or else the smallest valid square of at least `side_px`."""
    side_px += -side_px % spec.multiple_px
    return spec.size_px or (side_px, side_px)


def generate_fixed_tiles(bounds: Box, spec: ImageInput) -> Iterator[tuple[Box, Box]]:
    """Yield the core and the extent of each fixed-size tile. The last row and column are shifted inside `bounds`."""

    def compute_spans(length: int, size: int) -> list[tuple[int, int, int, int]]:
        step = size - 2 * spec.context_px
        step = step // spec.multiple_px * spec.multiple_px or step
        starts = [*range(0, length - size, step), max(0, length - size)]
        cuts = [0, *((start + size + next_start) // 2 for start, next_start in pairwise(starts)), length]
        return [(*core, start, start + size) for core, start in zip(pairwise(cuts), starts, strict=True)]

    width, height = compute_max_tile_size(spec)
    for y, x in product(compute_spans(bounds.height, height), compute_spans(bounds.width, width)):
        yield Box(x[0], y[0], x[1], y[1]), Box(x[2], y[2], x[3], y[3])


def _generate_dynamic_tiles(bounds: Box, spec: ImageInput, tile_px: int) -> Iterator[tuple[Box, Box]]:
    for core in bounds.split_into_grid(tile_px, spec.multiple_px):
        yield core, core.add_margin(spec.context_px).clip_to_bounds(bounds)


def _predict_resized(backend: Backend, size: tuple[int, int], image: Pixels) -> list[Array]:
    (outputs,) = backend.run_tiles([resize_image(image, size)])
    original_size = image.shape[1::-1]
    return [np.stack([cv2.resize(channel, original_size) for channel in output]) for output in outputs]


def _to_cell_slices(box: Box, stride: int) -> tuple[slice, ...]:
    return (slice(None), *Box(*(edge // stride for edge in box)).slices)
