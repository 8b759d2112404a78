"""The training procedure of every model: load the start model, fit, publish and write the model card."""

import shutil
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec
import torch

from pavescout.errors import PavescoutError
from pavescout.inference.model_loading import load_model
from pavescout.storage.records.models import ModelManifest
from pavescout_models.training.fit import TrainingObjective, fit_network
from pavescout_models.training.publish import ModelExport, publish_model
from pavescout_models.training.recipe import TrainingConfig
from pavescout_models.training.weights import load_weights, save_weights

WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"


class StartModel(NamedTuple):
    manifest_path: Path
    manifest: ModelManifest


class TrainingTask[AnyNetwork: torch.nn.Module](Protocol):
    """The dataset, network, loss and evaluation of one kind of model. Methods are called in this order."""

    card_template: str

    def build_network(self, pretrained: bool) -> AnyNetwork:
        """Return a network whose shapes match the start model's weights, if any."""

    def prepare_training(self, network: AnyNetwork, cache_directory: Path) -> TrainingObjective:
        """Adapt `network` to the dataset, and return the batch generator and the loss."""

    def prepare_export(self, network: AnyNetwork, objective: TrainingObjective) -> ModelExport:
        """Finalise the trained `network`. The cache directory is deleted afterwards."""

    def evaluate_model(self, manifest_path: Path) -> dict[str, str]:
        """Score the published model on held-out scenes. Return the task-specific fields of `card_template`."""


def load_start_model(manifest_path: Path | None, output_directory: Path) -> StartModel | None:
    if manifest_path is None:
        return None
    if manifest_path.resolve().parent == output_directory.resolve():
        raise PavescoutError(f"{output_directory} holds the model to start from. Give another --out.")
    return StartModel(manifest_path, load_model(manifest_path).manifest)


def train_model[AnyNetwork: torch.nn.Module](
    task: TrainingTask[AnyNetwork], config: TrainingConfig, start: StartModel | None, output_directory: Path
) -> Path:
    """Train from `start` or from scratch, resuming any checkpoint in `output_directory`. Return the manifest path."""
    checkpoint_path = output_directory / "checkpoint.pt"
    torch.manual_seed(config.seed)
    network = task.build_network(pretrained=config.pretrained and not start and not checkpoint_path.exists())
    if start:
        load_weights(network, start.manifest_path)
    (cache_directory := output_directory / ".prepared").mkdir(parents=True, exist_ok=True)
    try:
        objective = task.prepare_training(network, cache_directory)
        step_count = fit_network(network, objective, config, checkpoint_path)
        export = task.prepare_export(network, objective)
    finally:
        shutil.rmtree(cache_directory)

    # A fine-tuned model inherits the start model's credits and share-alike terms.
    credits = tuple(dict.fromkeys([*(start.manifest.trained_on if start else ()), *export.draft_manifest.trained_on]))
    licence = start.manifest.licence if start and config.licence == "unspecified" else config.licence
    manifest = msgspec.structs.replace(export.draft_manifest, licence=licence, trained_on=credits)
    path = publish_model(export._replace(draft_manifest=manifest), output_directory)
    save_weights(network, path)
    card_fields = task.evaluate_model(path) | {"credits": "\n".join(f"- {credit}" for credit in credits)}
    card = task.card_template.format(manifest=manifest, steps=step_count, **card_fields)
    path.with_suffix(".md").write_text(card, "utf-8")
    return path
