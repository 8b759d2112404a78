"""The crack training task, which produces a model for `pavescout process --model`."""

from pathlib import Path

from pavescout.progress import console
from pavescout.settings import Settings
from pavescout.storage.records.findings import CRACK_KINDS
from pavescout.storage.records.models import JOINT_CLASS, ImageInput, ModelManifest
from pavescout_models.cracks.dataset import DatasetSplit, build_dataset, read_splits
from pavescout_models.cracks.network import INPUT_MULTIPLE_PX, CrackProbabilityModel, CrackSegmenter
from pavescout_models.cracks.stages import build_objective, train_coarse_branch, train_teacher
from pavescout_models.cracks.threshold import select_threshold
from pavescout_models.evaluation.comparison import EvaluationConfig
from pavescout_models.evaluation.labelled import LabelledCrackSet
from pavescout_models.evaluation.tables import format_class_table, format_markdown_table
from pavescout_models.training.fit import TrainingObjective, get_training_device
from pavescout_models.training.publish import ModelExport
from pavescout_models.training.recipe import CRACK_RESOLUTION_MM, CrackRecipe
from pavescout_models.training.trainer import WEIGHTS_DIRECTORY, StartModel, load_start_model, train_model
from pavescout_models.training.weights import load_weights

SHIPPED_MANIFEST_PATH = WEIGHTS_DIRECTORY / "cracks.json"
_NOMINAL_GSD_MM = 5.0
_COARSE_INPUT = ImageInput(multiple_px=INPUT_MULTIPLE_PX, context_px=2 * INPUT_MULTIPLE_PX)
_CARD_TEMPLATE = """\
# Model card: {manifest.name}

Marks open cracks, sealed cracks and pavement in photos taken from straight above. It was trained
for {steps:,} steps from {origin}.

**Licence:** {manifest.licence}

**Resolution:** {manifest.resolution_mm[0]:g} to {manifest.resolution_mm[1]:g} mm a pixel. \
**Threshold:** {manifest.threshold:g}

## Training data

{folders}

Classes: {classes}.

Credits:

{credits}

## Scores on held-out scenes

{scores}

## Limits

- It has been scored on nothing else. Before relying on it at another site, airfields above all,
  label some images there and run `pavescout evaluate`.
- It may have forgotten whatever the images lack, such as sealant or joints.
- Hairlines narrower than about half a pixel are missed.
"""


def train_crack_model(data_directory: Path, recipe: CrackRecipe, output_directory: Path) -> Path:
    start_path = None if recipe.from_scratch else Path(recipe.start or SHIPPED_MANIFEST_PATH)
    start = load_start_model(start_path, output_directory)
    return train_model(CrackTask(data_directory, recipe, start), recipe, start, output_directory)


class CrackTask:
    card_template = _CARD_TEMPLATE

    def __init__(self, data_directory: Path, recipe: CrackRecipe, start: StartModel | None) -> None:
        self._data_directory, self._recipe, self._start = data_directory, recipe, start
        self._has_joint_output = not start or JOINT_CLASS in start.manifest.classes
        self._splits = read_splits(data_directory, recipe)

    def build_network(self, pretrained: bool) -> CrackSegmenter:
        has_coarse_branch = not self._start or self._start.manifest.input == _COARSE_INPUT
        return CrackSegmenter(pretrained, has_coarse_branch, self._has_joint_output)

    def prepare_training(self, network: CrackSegmenter, cache_directory: Path) -> TrainingObjective:
        recipe, teacher = self._recipe, None
        if recipe.teacher_steps:
            checkpoint_path = cache_directory.with_name("teacher-checkpoint.pt")
            teacher = train_teacher(self._data_directory, self._splits, recipe, cache_directory, checkpoint_path)
        elif self._start:
            teacher = network.eval().to(get_training_device())
        self._dataset = build_dataset(self._data_directory, self._splits, recipe, teacher, cache_directory)
        if recipe.surface_steps and network.coarse:
            train_coarse_branch(network.coarse, self._dataset, cache_directory.with_name("surface-checkpoint.pt"))
        return build_objective(self._dataset, self._start.manifest.sha256 if self._start else "")

    def prepare_export(self, network: CrackSegmenter, objective: TrainingObjective) -> ModelExport:
        recipe, model = self._recipe, CrackProbabilityModel(network)
        if self._start and recipe.start_share:
            load_weights(network, self._start.manifest_path, recipe.start_share)
        examples = [example for _, examples in self._dataset.sources for example in examples]
        manifest = ModelManifest(
            name=recipe.name,
            task="crack_segmentation",
            file="",
            sha256="",
            classes=(*CRACK_KINDS, JOINT_CLASS) if self._has_joint_output else CRACK_KINDS,
            input=_COARSE_INPUT if network.coarse else ImageInput(),
            resolution_mm=CRACK_RESOLUTION_MM,
            threshold=recipe.threshold or select_threshold(model, examples),
            licence=recipe.licence,
            trained_on=(*(source.credit for source in recipe.folders), *recipe.swatch_credits, "generated cracks"),
        )
        return ModelExport(model, ["cracks", "pavement"], manifest, objective.make_calibration_images())

    def evaluate_model(self, manifest_path: Path) -> dict[str, str]:
        settings, tables = Settings().override_analysis(model=str(manifest_path.resolve())), []
        for split in self._splits:
            directory = self._data_directory / split.source.path
            held_out = LabelledCrackSet(directory, split.held_out_images, split.class_roles)
            if held_out.images and not held_out.has_only_boxes:
                gsd_mm = split.source.gsd_mm or _NOMINAL_GSD_MM
                evaluation, _ = held_out.evaluate_model(settings, EvaluationConfig(gsd_mm / 1000))
                tables.append(f"{directory.resolve().name}:\n\n{format_class_table(evaluation)}")
        scores = "\n\n".join(tables) or "No scores: they need polygons or masks of at least four scenes."
        console.print(scores)
        origin = f"the model `{self._start.manifest.name}`" if self._start else "scratch"
        return _describe_splits(self._splits) | {"origin": origin, "scores": scores}


def _describe_splits(splits: list[DatasetSplit]) -> dict[str, str]:
    """Return the `folders` and `classes` fields of `_CARD_TEMPLATE`."""
    header = ["Directory", "Images trained on", "Scenes", "Images held out", "Scenes"]
    rows = []
    for split in splits:
        row = [split.source.path]
        for images in (split.training_images, split.held_out_images):
            row += [str(len(images)), str(len({image.group for image in images}))]
        rows.append(row)
    class_roles = {name: role for split in splits for name, role in split.class_roles.items()}
    classes = ", ".join(f"`{name}` as {role}" for name, role in class_roles.items())
    return {"folders": format_markdown_table(header, rows), "classes": classes or "by the masks' values"}
