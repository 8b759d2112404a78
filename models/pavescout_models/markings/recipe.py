"""The recipe format of the marking models."""

from typing import Annotated, Literal

import msgspec

from pavescout.errors import PavescoutError
from pavescout_models.training.recipe import TrainingConfig

_PositiveFloat = Annotated[float, msgspec.Meta(gt=0)]


class MarkingDataSource(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    gsd_mm: _PositiveFloat
    path: str = "."
    credit: str = "the user's own images"
    weight: _PositiveFloat = 1.0  # relative sampling weight among the real sources
    labels: Literal["own", "outlines", "no_paint"] = "own"
    """Where the labels are: in the directory, in the recipe's `outlines` table, or not needed."""
    classes: dict[str, tuple[str, ...]] = {}
    """The categories that each lower-case label may denote, for labels that are not built-in categories."""
    loose: bool = False  # whether the shapes only enclose the paint, as boxes do, so that it is segmented by brightness
    complete: bool = False  # whether every marking is labelled, so that other bright regions are not paint


class MarkingRecipe(TrainingConfig, frozen=True):
    task: Literal["marking_detection", "marking_segmentation"] = "marking_detection"
    architecture: Literal["small", "vgg16_unet"] = "small"
    sources: tuple[MarkingDataSource, ...] = ()
    pavements: tuple[str, ...] = ()
    """Directories of road images, whose unpainted parts are backgrounds for synthetic markings."""
    pavement_credits: tuple[str, ...] = ()
    outlines: str | None = None  # path, relative to the recipe, of a table with the columns image, category and points
    batch_size: Annotated[int, msgspec.Meta(ge=1)] = 8  # the number of new crops in each step
    replay_count: Annotated[int, msgspec.Meta(ge=0)] = 0  # the number of earlier batches that each step reuses


def make_default_recipe(task: str, gsd_mm: float | None) -> MarkingRecipe:
    """Return the recipe for a single labelled directory. `task` is the value of `--task`."""
    if gsd_mm is None:
        raise PavescoutError("Markings are learnt at a known scale. Give --gsd.")
    is_vgg = task == "vgg16-unet"
    return MarkingRecipe(
        name=task,
        task="marking_detection" if task == "marking-detector" else "marking_segmentation",
        architecture="vgg16_unet" if is_vgg else "small",
        learning_rate=1e-4 if is_vgg else 7e-4,
        real_share=0.6,
        sources=(MarkingDataSource(gsd_mm),),
    )
