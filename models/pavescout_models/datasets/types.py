"""An image and its labels, independent of the annotation format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import cv2
import msgspec
import numpy as np
import shapely
from PIL import Image

from pavescout.arrays import Array, Pixels, Points
from pavescout.errors import PavescoutError

IGNORE = 255
"""The mask value of unlabelled pixels."""

MAX_SIZE_PX = 65535
SizePx = Annotated[int, msgspec.Meta(gt=0, le=MAX_SIZE_PX)]

_SUBPIXEL_BITS = 4
_POLYLINE_RADIUS_PX = 1.0  # `fill_mask` also draws the boundary, so the band is 3 pixels wide.


@dataclass(frozen=True, eq=False)
class LabelShape:
    name: str
    rings: tuple[Points, ...]  # In fractions of the image's width and height. A ring inside another is a hole.
    is_box: bool = False

    @classmethod
    def from_box(cls, name: str, left: float, top: float, right: float, bottom: float) -> "LabelShape":
        corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
        return cls(name, (corners,), is_box=True)

    @classmethod
    def from_polygon(cls, name: str, points_px: Points, size: tuple[int, int]) -> "LabelShape":
        """`size` is the image's (width, height), as in the constructors below."""
        if len(points_px) < 3:
            return cls.from_polyline(name, points_px, size)
        return cls(name, (points_px / size,))

    @classmethod
    def from_polyline(cls, name: str, points_px: Points, size: tuple[int, int]) -> "LabelShape":
        """Return a thin band whose centreline is `points_px`."""
        if len(points_px) < 2 or not np.isfinite(points_px).all():
            raise ValueError(f"a shape labelled {name!r} has fewer than two valid points")
        band = shapely.LineString(points_px).buffer(_POLYLINE_RADIUS_PX, quad_segs=2)
        rings = shapely.get_rings(shapely.get_parts(band))
        return cls(name, tuple(shapely.get_coordinates(ring) / size for ring in rings))

    @classmethod
    def from_mask(cls, name: str, mask: Array, origin_px: Array, size: tuple[int, int]) -> "LabelShape":
        """Return the outline of a boolean `mask` whose first pixel is at `origin_px` in the image."""
        contours, _ = cv2.findContours(np.ascontiguousarray(mask, np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        return cls(name, tuple((contour[:, 0] + origin_px + 0.5) / size for contour in contours))

    def to_pixel_rings(self, image: Array) -> list[Points]:
        """Return the rings in the pixel coordinates of `image`, which may have been resized."""
        return [ring * image.shape[1::-1] - 0.5 for ring in self.rings]

    def fill_mask(self, mask: Array, value: int) -> None:
        rings = [np.rint(ring * 2**_SUBPIXEL_BITS).astype(np.int32) for ring in self.to_pixel_rings(mask)]
        cv2.fillPoly(mask, rings, (value,), cv2.LINE_8, _SUBPIXEL_BITS)


@dataclass(frozen=True)
class MaskFile:
    path: Path
    classes: tuple[str, ...]  # class names by mask value from 0, or empty if the dataset lists none
    is_binary: bool  # if true, 255 means class 1 instead of IGNORE

    def read_values(self, image: Pixels) -> Array:
        values = read_mask_values(self.path)
        if values.shape != image.shape[:2]:
            raise PavescoutError(f"{self.path} must be of the same size as its image.")
        return (values > 0).astype(np.uint8) if self.is_binary else values


@dataclass(frozen=True, eq=False)
class LabelledImage:
    path: Path
    group: str  # The scene name. A scene is never split between training and evaluation.
    shapes: tuple[LabelShape, ...] = ()
    mask: MaskFile | None = None

    def read_pixels(self) -> Pixels:
        """Return the RGB pixels with the EXIF orientation applied, as annotation tools show them."""
        pixels = cv2.imread(str(self.path), cv2.IMREAD_COLOR_RGB)
        if pixels is None:
            raise PavescoutError(f"{self.path} is damaged or cut short. Copy it again.")
        return pixels


def decode_runs(counts: list[int], shape: tuple[int, int]) -> Array:
    """Return the boolean mask of `shape` for row-major run lengths that start with a background run."""
    if sum(counts) != shape[0] * shape[1]:
        raise ValueError("a mask's runs do not add up to its size")
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(shape)


def read_mask_values(path: Path) -> Array:
    """Return the grey levels or palette indices of the mask file at `path`."""
    try:
        with Image.open(path) as file:
            values = np.array(file)
    except OSError as error:
        raise PavescoutError(f"Cannot read the mask {path}: {error}. Export it again.") from error
    if values.ndim == 3:
        if values.shape[2] > 2 and np.ptp(values[..., :3], axis=2).any():
            raise PavescoutError(
                f"{path} is in colour. Save masks as greyscale or indexed PNG, each pixel holding its class's number."
            )
        values = values[..., 0]
    return np.asarray(np.minimum(values, np.uint8(IGNORE)), np.uint8)
