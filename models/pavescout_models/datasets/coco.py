"""COCO files, as Roboflow and CVAT export them: boxes, polygons and run-length masks."""

from pathlib import Path

import msgspec
import numpy as np

from pavescout.errors import PavescoutError
from pavescout.text import normalise_text
from pavescout_models.datasets.photo_index import PhotoIndex
from pavescout_models.datasets.types import LabelShape, SizePx, decode_runs


class _CocoImage(msgspec.Struct):
    id: int | str
    file_name: str
    width: SizePx
    height: SizePx


class _CocoCategory(msgspec.Struct):
    id: int
    name: str


class _CocoRle(msgspec.Struct):
    size: tuple[SizePx, SizePx]
    counts: list[int] | str


class _CocoAnnotation(msgspec.Struct):
    image_id: int | str
    category_id: int
    bbox: list[float] = []
    segmentation: list[list[float]] | _CocoRle | None = None


class _CocoFile(msgspec.Struct):
    images: list[_CocoImage]
    categories: list[_CocoCategory]
    annotations: list[_CocoAnnotation]


def read_coco(path: Path, text: str, photos: PhotoIndex) -> dict[Path, list[LabelShape]]:
    """Return the shapes of each photo that `text`, the content of `path`, lists."""
    try:
        coco = msgspec.json.decode(text, type=_CocoFile, strict=False)
        names = {category.id: normalise_text(category.name) for category in coco.categories}
        images = {image.id: image for image in coco.images}
        shapes: dict[int | str, list[LabelShape]] = {image_id: [] for image_id in images}
        for annotation in coco.annotations:
            class_name, image = names[annotation.category_id], images[annotation.image_id]
            shapes[annotation.image_id].append(_parse_annotation(annotation, class_name, image))
    except KeyError as error:
        raise PavescoutError(f"{path} uses the id {error} but does not list it.") from error
    except (msgspec.DecodeError, ValueError) as error:
        raise PavescoutError(f"{path} is not valid COCO: {error}. Export it again.") from error
    return {photos.resolve_path(path, image.file_name): shapes[image.id] for image in images.values()}


def _parse_annotation(annotation: _CocoAnnotation, class_name: str, image: _CocoImage) -> LabelShape:
    size = np.array([image.width, image.height])
    if isinstance(annotation.segmentation, _CocoRle):
        return _parse_rle(annotation.segmentation, class_name)
    if rings := [ring for ring in annotation.segmentation or [] if ring]:
        return LabelShape(class_name, tuple(np.reshape(ring, (-1, 2)) / size for ring in rings))
    corner, extent = np.reshape(annotation.bbox, (2, 2)) / size
    return LabelShape.from_box(class_name, *corner, *(corner + extent))


def _parse_rle(rle: _CocoRle, class_name: str) -> LabelShape:
    counts = _decode_rle_counts(rle.counts) if isinstance(rle.counts, str) else rle.counts
    height, width = rle.size
    return LabelShape.from_mask(class_name, decode_runs(counts, (width, height)).T, np.zeros(2), (width, height))


def _decode_rle_counts(text: str) -> list[int]:
    """Decode compressed RLE: each character holds five bits of the signed difference from `counts[-2]`."""
    counts: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in text):
        value |= (code & 31) << shift
        shift += 5
        if not code & 32:
            value -= (code >> 4 & 1) << shift
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts
