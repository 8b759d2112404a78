"""A gallery of the largest false and missed markings."""

from itertools import batched
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from pavescout.arrays import Pixels
from pavescout.geometry.views import ImageView
from pavescout.inference.detection import Detection
from pavescout.jpeg import encode_jpeg
from pavescout.markings.metrics import DetectionErrorKind

_MARKING_TILE_PX, _COLUMN_COUNT, _ROW_COUNT = 256, 6, 4
_MARGIN_M = 1.0
_ERROR_COLOURS = {"false": (255, 80, 0), "missed": (60, 150, 255)}


class MarkingErrorTile(NamedTuple):
    area_m2: float
    thumbnail: Pixels

    @classmethod
    def from_detection(
        cls, error_kind: DetectionErrorKind, marking: Detection, pixels: Pixels, view: ImageView
    ) -> "MarkingErrorTile":
        shape = shapely.transform(marking.outline, view.to_pixels)
        corners = np.reshape(shape.bounds, (2, 2))
        scale = _MARKING_TILE_PX / (np.ptp(corners, axis=0).max() + 2 * _MARGIN_M / view.gsd_m)
        shift = _MARKING_TILE_PX / 2 - scale * corners.mean(axis=0)
        thumbnail = cv2.warpAffine(pixels, np.column_stack([scale * np.eye(2), shift]), (_MARKING_TILE_PX,) * 2)
        rings = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(shape)))
        pixel_rings = [np.rint(ring * scale + shift).astype(np.int32) for ring in rings]
        cv2.polylines(thumbnail, pixel_rings, True, _ERROR_COLOURS[error_kind], 1, cv2.LINE_AA)
        thumbnail[:24] = 0
        caption = f"{error_kind} {marking.category}"
        cv2.putText(thumbnail, caption, (4, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _ERROR_COLOURS[error_kind])
        return cls(marking.outline.area, thumbnail)


def render_marking_gallery(error_tiles: list[MarkingErrorTile]) -> bytes:
    """Return a JPEG of the largest `error_tiles`, or empty bytes if there are none."""
    largest_tiles = sorted(error_tiles, key=lambda tile: -tile.area_m2)[: _COLUMN_COUNT * _ROW_COUNT]
    thumbnails = [tile.thumbnail for tile in largest_tiles]
    if not thumbnails:
        return b""
    thumbnails += [np.zeros_like(thumbnails[0])] * (-len(thumbnails) % _COLUMN_COUNT)
    rows = [np.hstack(row) for row in batched(thumbnails, _COLUMN_COUNT)]
    return encode_jpeg(np.vstack(rows), quality=95)
