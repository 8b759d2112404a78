"""Reader of LabelMe files: one JSON file for each image."""

import io
from pathlib import Path

import msgspec
import numpy as np
import shapely
from PIL import Image

from pavescout.errors import PavescoutError
from pavescout.text import normalise_text
from pavescout_models.datasets.photo_index import PhotoIndex
from pavescout_models.datasets.types import LabelShape, SizePx


class _LabelMeShape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    mask: bytes | None = None
    """A PNG file that covers the box in `points`."""


class _LabelMeFile(msgspec.Struct, rename="camel"):
    shapes: list[_LabelMeShape]
    image_path: str
    image_width: SizePx
    image_height: SizePx


def read_labelme(path: Path, text: str, photos: PhotoIndex) -> dict[Path, list[LabelShape]]:
    """Return the shapes of the photo that `text`, the content of `path`, describes. Points are skipped."""
    try:
        file = msgspec.json.decode(text, type=_LabelMeFile, strict=False)
        size = (file.image_width, file.image_height)
        shapes = [label for shape in file.shapes if (label := _parse_shape(shape, size))]
    except (msgspec.DecodeError, ValueError, OSError) as error:
        raise PavescoutError(f"{path} is not valid LabelMe: {error}. Save it again.") from error
    # `image_path` is stale if the two files were renamed together.
    return {photos.resolve_path(path, path.stem, file.image_path): shapes}


def _parse_shape(shape: _LabelMeShape, size: tuple[int, int]) -> LabelShape | None:
    name, points = normalise_text(shape.label), np.reshape(shape.points, (-1, 2))
    match (shape.shape_type or "polygon").strip().lower():
        case "point" | "points":
            return None
        case "line" | "linestrip":
            return LabelShape.from_polyline(name, points, size)
        case "polygon" | "rotation" | "oriented_rectangle":
            return LabelShape.from_polygon(name, points, size)
        case "rectangle":
            return LabelShape.from_box(name, *(points.min(axis=0) / size), *(points.max(axis=0) / size))
        case "circle":
            centre, rim = shapely.points(points)
            return LabelShape.from_polygon(name, shapely.get_coordinates(centre.buffer(centre.distance(rim))), size)
        case "mask":
            mask = np.array(Image.open(io.BytesIO(shape.mask or b"")).convert("L")) > 0
            return LabelShape.from_mask(name, mask, np.floor(points.min(axis=0)), size)
    raise ValueError(f"the shape_type {shape.shape_type!r} is not supported")
