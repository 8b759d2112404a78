"""Builds the crack training dataset and its held-out split from a recipe's sources."""

import hashlib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import msgspec
from torch import nn

from pavescout.errors import PavescoutError
from pavescout.inference.class_names import ClassRole
from pavescout.progress import make_progress_bar
from pavescout_models.cracks.batches import CrackTrainingDataset
from pavescout_models.cracks.examples import ExampleBuilder
from pavescout_models.cracks.prediction import predict_probabilities
from pavescout_models.cracks.swatches import read_swatches
from pavescout_models.datasets.crack_labels import map_label_classes
from pavescout_models.datasets.discovery import read_labelled_images
from pavescout_models.datasets.duplicates import DuplicateImageIndex
from pavescout_models.datasets.splits import split_by_scene
from pavescout_models.datasets.types import LabelledImage
from pavescout_models.training.fit import count_workers, limit_threads
from pavescout_models.training.recipe import CrackDataSource, CrackRecipe


@dataclass(frozen=True)
class DatasetSplit:
    source: CrackDataSource
    class_roles: dict[str, ClassRole]
    training_images: list[LabelledImage]
    held_out_images: list[LabelledImage]

    @classmethod
    def from_source(cls, data_directory: Path, source: CrackDataSource) -> "DatasetSplit":
        images = read_labelled_images(data_directory / source.path)
        training_images, held_out_images = split_by_scene(images) if source.hold_out else (images, [])
        return cls(source, map_label_classes(images, source.classes), training_images, held_out_images)


def read_splits(data_directory: Path, recipe: CrackRecipe) -> list[DatasetSplit]:
    splits = [DatasetSplit.from_source(data_directory, source) for source in recipe.folders]
    for superset in [split for split in splits if split.source.exclude_duplicates]:
        subsets = [split for split in splits if split is not superset and split.source.credit == superset.source.credit]
        for subset in subsets:
            _exclude_by_name(superset, subset.training_images + subset.held_out_images)
            _exclude_by_name(subset, superset.held_out_images)
        if held_out_pixels := [image.read_pixels() for subset in subsets for image in subset.held_out_images]:
            held_out_index, images = DuplicateImageIndex(held_out_pixels), superset.training_images
            images[:] = [image for image in images if image.read_pixels() not in held_out_index]
    return splits


def _exclude_by_name(split: DatasetSplit, excluded_images: list[LabelledImage]) -> None:
    names = {image.path.name for image in excluded_images}
    split.training_images[:] = [image for image in split.training_images if image.path.name not in names]


def build_dataset(
    data_directory: Path,
    splits: list[DatasetSplit],
    recipe: CrackRecipe,
    teacher: nn.Module | None,
    cache_directory: Path,
) -> CrackTrainingDataset:
    """Cache each training image with its labels. The `teacher` fills in what the labels lack."""
    sources, worker_count = [], count_workers()
    pool = ProcessPoolExecutor(worker_count, initializer=limit_threads) if worker_count else ThreadPoolExecutor(1)
    with pool, make_progress_bar() as bar:
        task = bar.add_task("Preparing images", total=sum(len(split.training_images) for split in splits))
        for split_index, split in enumerate(splits):
            builder, futures = ExampleBuilder(split.source, split.class_roles, recipe.sealant), []
            for image_index, image in enumerate(split.training_images):
                teacher_maps = None
                if teacher is not None:
                    has_boxes = any(shape.is_box for shape in image.shapes) and not image.mask
                    teacher_maps = predict_probabilities(teacher, builder.rescale_image(image.read_pixels()), has_boxes)
                output_path = cache_directory / f"{split_index}-{image_index}.npy"
                futures.append(pool.submit(builder.build_example, image, output_path, teacher_maps))
                if image_index > 2 * worker_count:  # bounds the memory that queued predictions take
                    futures[image_index - 2 * worker_count - 1].result()
                bar.advance(task)
            if examples := [example for future in futures if (example := future.result())]:
                sources.append((split.source, examples))
    if not any(len(example.crack_points) for _, examples in sources for example in examples):
        raise PavescoutError(f"No image to train on in {data_directory} has a crack labelled. Add some.")
    return CrackTrainingDataset(recipe, sources, read_swatches(data_directory, recipe.swatches))


def compute_fingerprint(dataset: CrackTrainingDataset, start_sha256: str) -> str:
    """Hash the crack labels, the start model and the recipe, excluding the training duration."""
    settings = msgspec.structs.replace(dataset.recipe, steps=1, minutes=None, swatches=None, start=start_sha256)
    digest = hashlib.sha256(msgspec.json.encode(settings))
    for _, examples in dataset.sources:
        for example in examples:
            digest.update(example.crack_points.tobytes())
    return digest.hexdigest()
