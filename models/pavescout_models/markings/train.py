"""The training task of the marking detector and the marking segmenter."""

import hashlib
from pathlib import Path

import msgspec
from torch import nn

from pavescout.inference.model_loading import SETTING_BY_ROLE, load_models
from pavescout.settings import AnalysisSettings, Settings
from pavescout.storage.records.models import ImageInput, ModelManifest
from pavescout_models.evaluation.markings import score_images
from pavescout_models.markings import networks
from pavescout_models.markings.dataset import MARKING_RESOLUTION_MM, build_dataset
from pavescout_models.markings.hard_negatives import add_hard_negatives
from pavescout_models.markings.objective import make_objective
from pavescout_models.markings.recipe import MarkingRecipe, make_default_recipe
from pavescout_models.training.fit import TrainingObjective
from pavescout_models.training.publish import ModelExport
from pavescout_models.training.recipe import read_recipe
from pavescout_models.training.trainer import WEIGHTS_DIRECTORY, StartModel, load_start_model, train_model

_CARD_TEMPLATE = """\
# Model card: {manifest.name}

For {manifest.task}, at {manifest.resolution_mm[0]:g} to {manifest.resolution_mm[1]:g} mm a pixel. \
Trained for {steps:,} steps.

**Licence:** {manifest.licence}

**Classes:** {classes}

## Credits

{credits}

## Scores on held-out scenes

{scores}

It has been scored on nothing else. Before relying on it at another site, airfields above all,
label some images there and run `pavescout evaluate --task markings`.
"""


def train_markings(
    data_directory: Path,
    output_directory: Path,
    task: str,
    recipe_path: Path | None,
    gsd_mm: float | None,
    recipe_overrides: dict[str, object],
) -> Path:
    """Train a marking model from `recipe_path`, or the default recipe of `task`. Return its manifest path."""
    recipe = read_recipe(recipe_path, MarkingRecipe) if recipe_path else make_default_recipe(task, gsd_mm)
    recipe = msgspec.structs.replace(recipe, **recipe_overrides)
    start = load_start_model(_get_start_manifest_path(recipe), output_directory)
    return train_model(MarkingTask(data_directory, recipe, start), recipe, start, output_directory)


class MarkingTask:
    card_template = _CARD_TEMPLATE

    def __init__(self, data_directory: Path, recipe: MarkingRecipe, start: StartModel | None) -> None:
        self._recipe, self._parent = recipe, start.manifest if start else None
        self._is_detector = recipe.task == "marking_detection"
        parent_classes = self._parent.classes if self._parent and self._is_detector else ()
        self._dataset = build_dataset(data_directory, recipe, parent_classes)
        self._classes = self._dataset.classes if self._is_detector else ("marking",)

    def build_network(self, pretrained: bool) -> nn.Module:
        if self._is_detector:
            start_classes = self._parent.classes if self._parent else self._classes
            return networks.MarkingDetectorNetwork(pretrained, len(start_classes))
        is_small = self._recipe.architecture == "small"
        return networks.MarkingSegmenterNetwork(pretrained) if is_small else networks.Vgg16UNet(pretrained)

    def prepare_training(self, network: nn.Module, cache_directory: Path) -> TrainingObjective:
        if isinstance(network, networks.MarkingDetectorNetwork):
            network.add_classes(len(self._classes))
            if self._parent:
                add_hard_negatives(network, self._dataset)
        recipe = self._recipe
        hashed_fields = (recipe.task, recipe.architecture, recipe.sources, self._dataset.classes, self._parent)
        fingerprint = hashlib.sha256(msgspec.json.encode(hashed_fields)).hexdigest()
        return make_objective(self._dataset.sample_example, fingerprint, recipe.batch_size, recipe.replay_count)

    def prepare_export(self, network: nn.Module, objective: TrainingObjective) -> ModelExport:
        recipe = self._recipe
        manifest = ModelManifest(
            name=recipe.name,
            task=recipe.task,
            file="",
            sha256="",
            classes=self._classes,
            input=ImageInput(context_px=96),
            resolution_mm=MARKING_RESOLUTION_MM[recipe.task],
            threshold=0.5,
            licence=recipe.licence,
            trained_on=(*(source.credit for source in recipe.sources), *recipe.pavement_credits, "generated markings"),
        )
        output_names = ["footprint", "classes", "vehicles"] if self._is_detector else ["footprint"]
        return ModelExport(networks.MarkingProbabilityModel(network), output_names, manifest)

    def evaluate_model(self, manifest_path: Path) -> dict[str, str]:
        settings = Settings().override_analysis(**{SETTING_BY_ROLE[self._recipe.task]: str(manifest_path.resolve())})
        tables = [
            score_images(images, source.gsd_mm / 1000, settings).format_tables()
            for source, images in zip(self._recipe.sources, self._dataset.held_out_images, strict=True)
            if images and not source.classes
        ]
        scores = "\n\n".join(tables) or "None: they need at least four scenes."
        return {"classes": ", ".join(self._classes), "scores": scores}


def _get_start_manifest_path(recipe: MarkingRecipe) -> Path | None:
    if recipe.start:
        return Path(recipe.start)
    if recipe.from_scratch or recipe.architecture != "small":
        return None
    return WEIGHTS_DIRECTORY / f"{load_models(AnalysisSettings())[recipe.task].manifest.name}.json"
