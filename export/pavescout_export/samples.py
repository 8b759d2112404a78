"""Collects the tiles on which a model is calibrated and validated."""

from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pavescout.arrays import Pixels
from pavescout.errors import PavescoutError, UnreadableImageError
from pavescout.geometry.resize import resize_image
from pavescout.inference.tiling import CALIBRATION_TILE_PX, compute_tile_size
from pavescout.ingest.photos import decode_photo, find_photos
from pavescout.progress import console
from pavescout.simulation.samples import render_sample_tiles
from pavescout.storage.records.models import ModelManifest

_MAX_PHOTO_COUNT, _PHOTO_TILE_COUNT, _SIMULATED_TILE_COUNT = 32, 32, 8


class CalibrationSplit(NamedTuple):
    """No photo contributes tiles to both sets."""

    calibration_tiles: list[Pixels]
    validation_tiles: list[Pixels]


def collect_sample_tiles(manifest: ModelManifest, photo_directory: Path | None, gsd_mm: float) -> CalibrationSplit:
    """Split tiles from `photo_directory` and from simulation, since the photos may show no paint or no cracks."""
    groups = [[tile] for tile in render_sample_tiles(manifest, _SIMULATED_TILE_COUNT)]
    groups += _sample_photo_tiles(photo_directory, gsd_mm, manifest) if photo_directory else []
    return CalibrationSplit([*chain(*groups[::2])], [*chain(*groups[1::2])])


def _sample_photo_tiles(photo_directory: Path, gsd_mm: float, manifest: ModelManifest) -> list[list[Pixels]]:
    paths = find_photos(photo_directory)
    paths = paths[:: max(1, -(-len(paths) // _MAX_PHOTO_COUNT))]
    rng, (width, height) = np.random.default_rng(0), compute_tile_size(manifest.input, CALIBRATION_TILE_PX)
    scale = gsd_mm / np.clip(gsd_mm, *manifest.resolution_mm)
    tiles_by_photo = []
    for path in paths:
        try:
            photo = decode_photo(path)
        except UnreadableImageError as error:
            console.print(f"Left out: {error}.", style="yellow")
            continue
        columns, rows = (max(1, round(side * scale)) for side in photo.shape[1::-1])
        padding = (0, max(0, height - rows)), (0, max(0, width - columns)), (0, 0)
        photo = np.pad(resize_image(photo, (columns, rows)), padding, "symmetric")
        offset_limits = np.subtract(photo.shape[:2], (height, width)) + 1
        corners = rng.integers(offset_limits, size=(-(-_PHOTO_TILE_COUNT // len(paths)), 2))
        tiles_by_photo.append([photo[y : y + height, x : x + width].copy() for y, x in corners])
    if len(tiles_by_photo) < 2:
        raise PavescoutError(
            f"{photo_directory} holds fewer than two readable photos. Give the photos of a typical survey."
        )
    return tiles_by_photo
