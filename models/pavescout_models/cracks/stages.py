"""The stages of crack training: the teacher that labels boxes, the coarse branch, and the crack network itself."""

from functools import partial
from pathlib import Path

import msgspec
import torch
from torch import nn

from pavescout_models.cracks.batches import CrackTrainingDataset, make_batch
from pavescout_models.cracks.dataset import DatasetSplit, build_dataset, compute_fingerprint
from pavescout_models.cracks.loss import compute_augmented_loss, compute_crack_loss, compute_surface_loss
from pavescout_models.cracks.network import TeacherSegmenter
from pavescout_models.cracks.surface_batches import make_surface_batch
from pavescout_models.training.fit import TrainingObjective, fit_network, get_training_device
from pavescout_models.training.recipe import CrackRecipe

_TEACHER_LEARNING_RATE = 3e-4
_SURFACE_REPLAY_COUNT = 2  # its crops take longer to make than to train on


def build_objective(dataset: CrackTrainingDataset, start_sha256: str = "") -> TrainingObjective:
    replay_count = dataset.recipe.replay_count
    loss = partial(compute_augmented_loss, compute_crack_loss) if replay_count else compute_crack_loss
    fingerprint = compute_fingerprint(dataset, start_sha256)
    return TrainingObjective(partial(make_batch, dataset=dataset), loss, fingerprint, replay_count, use_workers=True)


def train_coarse_branch(branch: nn.Module, dataset: CrackTrainingDataset, checkpoint_path: Path) -> None:
    objective = TrainingObjective(
        partial(make_surface_batch, dataset=dataset),
        partial(compute_augmented_loss, compute_surface_loss),
        compute_fingerprint(dataset, ""),
        max(dataset.recipe.replay_count, _SURFACE_REPLAY_COUNT),
        use_workers=True,
    )
    config = msgspec.structs.replace(dataset.recipe, steps=dataset.recipe.surface_steps, minutes=None)
    fit_network(branch, objective, config, checkpoint_path)


def train_teacher(
    data_directory: Path, splits: list[DatasetSplit], recipe: CrackRecipe, cache_directory: Path, checkpoint_path: Path
) -> nn.Module:
    """Return a teacher trained on the `splits` that have masks, and on generated images."""
    recipe = msgspec.structs.replace(
        recipe,
        steps=recipe.teacher_steps,
        minutes=None,
        learning_rate=_TEACHER_LEARNING_RATE,
        replay_count=recipe.replay_count // 2,
        fixed_norms=False,
    )
    torch.manual_seed(recipe.seed)
    teacher = TeacherSegmenter(pretrained=recipe.pretrained and not checkpoint_path.exists())
    with_masks = [split for split in splits if any(image.mask for image in split.training_images)]
    fit_network(
        teacher,
        build_objective(build_dataset(data_directory, with_masks or splits, recipe, None, cache_directory)),
        recipe,
        checkpoint_path,
    )
    return teacher.to(get_training_device())
