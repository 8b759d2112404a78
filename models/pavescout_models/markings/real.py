"""Training examples from real images. Paint inside loose labels is segmented by brightness."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout.geometry.resize import resize_image
from pavescout.inference.class_names import infer_marking_category
from pavescout_models.datasets.types import IGNORE, LabelledImage
from pavescout_models.markings.example import MarkingExample, get_detector_class
from pavescout_models.markings.recipe import MarkingDataSource
from pavescout_models.training.sample import CROP_SIZE_PX, UNKNOWN

VEHICLE_CLASS, ROAD_CLASS, IGNORE_CLASS = "vehicle", "road", "ignore"
"""Labels that are not markings. Unlabelled paint inside a `road` label is a line."""

_MAX_PAINT_WIDTH_M = 0.8
_FAINT_PAINT_CONTRAST, _MIN_PAINT_CONTRAST = 0.06, 0.2


def get_allowed_classes(source: MarkingDataSource, class_name: str) -> list[str]:
    """Return the detector classes that the label `class_name` of `source` may denote."""
    categories = source.classes.get(class_name.lower(), (infer_marking_category(class_name),))
    return [get_detector_class(category) for category in categories]


def build_example(
    labelled_image: LabelledImage, source: MarkingDataSource, classes: Sequence[str], gsd_m: float
) -> MarkingExample:
    original_image = labelled_image.read_pixels()
    size = np.rint(np.multiply(original_image.shape[1::-1], source.gsd_mm / 1000 / gsd_m)).astype(int)
    example = MarkingExample.from_background(resize_image(original_image, tuple(size.clip(min=1).tolist())))
    if source.labels == "no_paint":
        return example
    paint_map = _segment_paint(example.image, gsd_m)
    regions = list(_rasterise_labels(labelled_image, original_image, example.image))
    if not source.complete:
        example.footprint[paint_map != 0] = UNKNOWN
        example.vehicles[:] = UNKNOWN
    draw_order = {ROAD_CLASS: 0, VEHICLE_CLASS: 2, IGNORE_CLASS: 3}
    for name, mask, is_box in sorted(regions, key=lambda region: draw_order.get(region[0].lower(), 1)):
        if name.lower() == VEHICLE_CLASS:
            rim = _dilate_with_disc(mask, 0.15 / gsd_m)
            example.footprint[rim], example.vehicles[rim] = UNKNOWN, UNKNOWN
            example.footprint[mask], example.vehicles[mask] = 0, 1
        elif name.lower() == IGNORE_CLASS:
            example.footprint[mask], example.class_bits[mask] = UNKNOWN, 0
            example.vehicles[mask & (example.vehicles < 1)] = UNKNOWN
        elif name.lower() == ROAD_CLASS:
            example.footprint[mask] = _segment_line_markings(example.image, paint_map, mask, gsd_m)[mask]
            example.class_bits[mask] = 1 << classes.index("line")
        else:
            allowed = get_allowed_classes(source, name)
            is_loose = source.loose or is_box
            mask = _dilate_with_disc(mask, 1) if is_loose else mask
            example.footprint[mask] = paint_map[mask] if is_loose else 1
            example.class_bits[mask] = sum({1 << classes.index(class_name) for class_name in allowed})
    example.class_bits[example.footprint < 0.5] = 0
    return example


def sample_crop(
    rng: np.random.Generator, example: MarkingExample, class_pixels: list[Array], scale: float
) -> MarkingExample:
    """Return a randomly rotated crop, usually around a pixel from one of the `class_pixels` arrays."""
    height, width = example.footprint.shape
    centre = rng.uniform(0.05, 0.95, 2) * (width, height)
    if class_pixels and rng.random() < 0.7:
        row, column = divmod(rng.choice(class_pixels[rng.integers(len(class_pixels))]), width)
        centre = np.array([column, row]) + rng.uniform(-0.3, 0.3, 2) * CROP_SIZE_PX
    transform = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(0, 360), scale)
    transform[0] *= rng.choice([-1, 1])
    transform[:, 2] = CROP_SIZE_PX / 2 - transform[:, :2] @ centre
    crop = example.warp_crop(transform)
    if rng.random() < 0.2:  # dust lowers the contrast of paint
        crop.image += (np.median(crop.image[::8, ::8], axis=(0, 1)) - crop.image) * np.float32(rng.uniform(0.2, 0.55))
    return crop


def find_class_pixels(example: MarkingExample) -> list[Array]:
    """Return the flat pixel indices of each class, so that rare classes can be sampled as often as lines."""
    bit_masks = np.unique(example.class_bits[example.class_bits > 0])
    return [np.flatnonzero(example.class_bits == bit_mask) for bit_mask in bit_masks]


def extract_vehicle_crops(labelled_image: LabelledImage, image: Pixels) -> Iterator[Pixels]:
    """Yield a crop of each labelled vehicle, with its long side horizontal."""
    for shape in labelled_image.shapes:
        if shape.name == VEHICLE_CLASS:
            centre, sides, angle_deg = cv2.minAreaRect(shape.to_pixel_rings(image)[0].astype(np.float32))
            transform = cv2.getRotationMatrix2D(centre, angle_deg + 90 * (sides[1] > sides[0]), 1)
            size = np.rint(sorted(sides, reverse=True)).astype(int)
            transform[:, 2] += (size - 1) / 2 - centre
            yield cv2.warpAffine(image, transform, size.tolist())


def extract_verge_crops(example: MarkingExample) -> Iterator[Pixels]:
    """Yield the square crops that contain no paint and no vehicle."""
    height, width = example.footprint.shape
    for top in range(0, height - CROP_SIZE_PX, CROP_SIZE_PX):
        for left in range(0, width - CROP_SIZE_PX, CROP_SIZE_PX):
            square = np.s_[top : top + CROP_SIZE_PX, left : left + CROP_SIZE_PX]
            if not example.footprint[square].any() and not example.vehicles[square].any():
                yield example.image[square]


def _rasterise_labels(
    labelled_image: LabelledImage, original_image: Pixels, image: Pixels
) -> Iterator[tuple[str, Array, bool]]:
    """Yield (name, mask, is_box) for each label class."""
    for name, is_box in dict.fromkeys((shape.name, shape.is_box) for shape in labelled_image.shapes):
        mask = np.zeros(image.shape[:2], np.uint8)
        for shape in labelled_image.shapes:
            if (shape.name, shape.is_box) == (name, is_box):
                shape.fill_mask(mask, 1)
        yield name, mask.view(bool), is_box
    if labelled_image.mask:
        original_values = labelled_image.mask.read_values(original_image)
        values = cv2.resize(original_values, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        names = dict(enumerate(labelled_image.mask.classes)) | {IGNORE: IGNORE_CLASS}
        for value in np.unique(values[values > 0]).tolist():
            yield names.get(value, "line"), values == value, False


def _segment_paint(image: Pixels, gsd_m: float) -> Array:
    """Return 1 on paint, 0 on pavement, and UNKNOWN on possibly worn paint."""
    grey = cv2.GaussianBlur(image[..., :2].mean(axis=2, dtype=np.float32), (0, 0), 0.5)
    pavement = cv2.morphologyEx(grey, cv2.MORPH_OPEN, _make_disc_kernel(_MAX_PAINT_WIDTH_M / 2 / gsd_m))
    contrast = grey / (pavement + 5) - 1
    peak = cv2.dilate(contrast, _make_disc_kernel(0.2 / gsd_m))
    paint = (contrast > peak / 2) & (peak > _MIN_PAINT_CONTRAST)
    closed = cv2.morphologyEx(paint.view(np.uint8), cv2.MORPH_CLOSE, _make_disc_kernel(0.1 / gsd_m))
    is_uncertain = closed.view(bool) | (contrast > np.maximum(2 * _FAINT_PAINT_CONTRAST, peak / 3))
    labels: Array = np.where(paint, 1, np.where(is_uncertain, UNKNOWN, 0))
    return labels.astype(np.float32)


def _segment_line_markings(image: Pixels, paint_map: Array, road_mask: Array, gsd_m: float) -> Array:
    """Label only elongated, smooth strokes as lines, because kerbs and patches of sunlight are bright too."""
    red = np.ascontiguousarray(image[..., 0])
    strokes = (paint_map == 1) & (red > 1.12 * cv2.medianBlur(red, 2 * round(1 / gsd_m) + 1))
    strokes &= ~_dilate_with_disc(~road_mask, 0.2 / gsd_m)
    line_mask = np.zeros(road_mask.shape, np.uint8)
    for contour in cv2.findContours(strokes.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        width_px, length_px = sorted(cv2.minAreaRect(contour)[1])
        if length_px > max(0.35 / gsd_m, 2.2 * width_px) and len(contour) < 2.7 * length_px:
            cv2.fillPoly(line_mask, [contour], (1,))
    return np.where(paint_map == 0, 0, np.where(strokes & line_mask.view(bool), 1, UNKNOWN))


def _dilate_with_disc(mask: Array, radius_px: float) -> Array:
    return cv2.dilate(mask.view(np.uint8), _make_disc_kernel(radius_px)).view(bool)


def _make_disc_kernel(radius_px: float) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * max(1, round(radius_px)) + 1,) * 2)
