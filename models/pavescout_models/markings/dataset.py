"""Loads a marking recipe's images, and samples training examples from them."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from pavescout.arrays import Array, Pixels
from pavescout.errors import PavescoutError
from pavescout.geometry.box import Box
from pavescout.ingest.photos import decode_photo, find_photos
from pavescout.ingest.tables import read_table
from pavescout.progress import make_progress_bar
from pavescout_models.datasets.discovery import read_labelled_images
from pavescout_models.datasets.splits import split_by_scene
from pavescout_models.datasets.types import LabelledImage, LabelShape
from pavescout_models.evaluation.markings import get_class_names
from pavescout_models.markings import real
from pavescout_models.markings.clutter import ClutterCrops
from pavescout_models.markings.example import DETECTOR_CLASSES, MarkingExample
from pavescout_models.markings.generated import generate_example
from pavescout_models.markings.recipe import MarkingDataSource, MarkingRecipe
from pavescout_models.training.sample import sample_log_uniform

MARKING_RESOLUTION_MM = {"marking_detection": (42.0, 52.0), "marking_segmentation": (10.0, 25.0)}
_GSD_RANGE_FACTOR = 1.2  # widens that range, since flight heights and marking sizes vary
_MAX_NEGATIVE_IMAGES = 200
_SWATCH_PX = 256
_MAX_CLASS_COUNT = 31  # one bit per class in an int32


@dataclass(frozen=True)
class MarkingTrainingDataset:
    recipe: MarkingRecipe
    classes: tuple[str, ...]
    sources: list[list[tuple[MarkingExample, list[Array]]]]
    pavements: list[Pixels]
    clutter_crops: ClutterCrops
    held_out_images: list[list[LabelledImage]]

    def sample_example(self, rng: np.random.Generator) -> MarkingExample:
        recipe = self.recipe
        min_gsd_mm, max_gsd_mm = MARKING_RESOLUTION_MM[recipe.task]
        gsd_m = sample_log_uniform(rng, min_gsd_mm / _GSD_RANGE_FACTOR, max_gsd_mm * _GSD_RANGE_FACTOR) / 1000
        if self.sources and rng.random() < recipe.real_share:
            weights = np.array([source.weight for source in recipe.sources])
            examples = self.sources[rng.choice(len(weights), p=weights / weights.sum())]
            scale = _compute_storage_gsd_m(recipe) / gsd_m
            example, class_pixels = examples[rng.integers(len(examples))]
            return real.sample_crop(rng, example, class_pixels, scale)
        is_axis_aligned = recipe.task == "marking_segmentation" and rng.random() < 0.75
        return generate_example(rng, gsd_m, self.pavements, self.clutter_crops, is_axis_aligned)


def build_dataset(
    data_directory: Path, recipe: MarkingRecipe, parent_classes: tuple[str, ...]
) -> MarkingTrainingDataset:
    """Load the sources of `recipe`. `parent_classes` are those of the start detector, if any."""
    splits = [_split_source(data_directory, recipe, source) for source in recipe.sources]
    labelled_classes: set[str] = set()
    for source, (images, _) in zip(recipe.sources, splits, strict=True):
        for label in {label for image in images for label in get_class_names(image)}:
            labelled_classes.update(real.get_allowed_classes(source, label))
    labelled_classes -= {real.VEHICLE_CLASS, real.ROAD_CLASS, real.IGNORE_CLASS}
    classes = tuple(dict.fromkeys([*DETECTOR_CLASSES, *parent_classes, *sorted(labelled_classes)]))
    if len(classes) > _MAX_CLASS_COUNT:
        raise PavescoutError(f"A detector has at most {_MAX_CLASS_COUNT} classes. Merge some of the labels.")
    sources = []
    verges: list[Pixels] = []
    vehicles: list[Pixels] = []
    with make_progress_bar() as bar:
        for source, (images, _) in zip(recipe.sources, splits, strict=True):
            examples = []
            for image in bar.track(images, description=f"Reading {source.path}"):
                example = real.build_example(image, source, classes, _compute_storage_gsd_m(recipe))
                examples.append((example, real.find_class_pixels(example)))
                vehicles += real.extract_vehicle_crops(image, example.image)
                verges += real.extract_verge_crops(example) if source.complete else ()
            sources.append(examples)
    photos = [photo for directory in recipe.pavements for photo in find_photos(data_directory / directory)]
    pavements = [swatch for photo in photos for swatch in _find_unpainted_swatch(decode_photo(photo))]
    held_out_images = [images for _, images in splits]
    return MarkingTrainingDataset(recipe, classes, sources, pavements, ClutterCrops(verges, vehicles), held_out_images)


def read_outlines(data_directory: Path, table_path: Path) -> list[LabelledImage]:
    """Return the images under `data_directory` labelled by the table of pixel outlines at `table_path`."""
    shapes = defaultdict(list)
    for row in read_table(table_path, ("image", "category", "points")):
        path = data_directory / row.require_text("image")
        with Image.open(path) as file:
            ring = (np.array(row.require_text("points").split(), float).reshape(-1, 2) + 0.5) / file.size
        shapes[path].append(LabelShape(row.require_text("category"), (ring,)))
    return [LabelledImage(path, path.stem, tuple(image_shapes)) for path, image_shapes in shapes.items()]


def _split_source(
    data_directory: Path, recipe: MarkingRecipe, source: MarkingDataSource
) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """Return the training images and the held-out images of `source`."""
    source_directory = data_directory / source.path
    if source.labels == "no_paint":
        photos = find_photos(source_directory)
        step = -(-len(photos) // _MAX_NEGATIVE_IMAGES)
        return [LabelledImage(photo, photo.stem) for photo in photos[::step]], []
    if source.labels == "outlines":
        outlined_images = read_outlines(data_directory, Path(recipe.outlines or ""))
        return [image for image in outlined_images if image.path.is_relative_to(source_directory)], []
    return split_by_scene(read_labelled_images(source_directory))


def _compute_storage_gsd_m(recipe: MarkingRecipe) -> float:
    return float(np.prod(MARKING_RESOLUTION_MM[recipe.task]) ** 0.5 / 1000)


def _find_unpainted_swatch(image: Pixels) -> list[Pixels]:
    """Return the first square of `image` that is grey, uniform and unpainted, as a list of at most one."""
    for box in Box(0, 0, *image.shape[1::-1]).split_into_grid(_SWATCH_PX):
        colours = cv2.GaussianBlur(image[box.slices], (0, 0), 2).reshape(-1, 3)[::7]
        low, median, high = np.percentile(colours[:, 0], (3, 50, 99.9))
        if 0.75 * median < low and high < 1.17 * median and np.ptp(colours, 1).max() < 0.25 * median:
            return [image[box.slices].copy()]
    return []
