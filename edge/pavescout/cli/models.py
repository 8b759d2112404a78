"""Commands that train and evaluate models."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from typer import Argument, Option

from pavescout.cli import options
from pavescout.cli.options import configure_logging, make_directory_option, make_file_option
from pavescout.errors import PavescoutError
from pavescout.extras import require_extra

if TYPE_CHECKING:
    from pavescout.inference.class_names import ClassRole

GsdOption = Annotated[
    float | None, Option("--gsd", metavar="MM", min=0.1, max=50, help="Millimetres a pixel in the labelled images.")
]
ClassRolesOption = Annotated[
    list[str] | None,
    Option(
        "--class",
        metavar="NAME=MEANING",
        help="What a class is, where its name does not say: open, sealed, web (an area of "
        "alligator or block cracking), ignore or background. Repeat it for each.",
    ),
]


def train_model(
    data_directory: Annotated[
        Path,
        Argument(
            metavar="DATA",
            exists=True,
            file_okay=False,
            help="A YOLO, COCO or VOC export, images/ beside masks/, or a recipe's root directory.",
        ),
    ],
    output_directory: Annotated[Path, make_directory_option("--out", "For the model and its checkpoint.")],
    task: Annotated[
        Literal["cracks", "marking-detector", "marking-segmenter", "vgg16-unet"],
        Option("--task", case_sensitive=False, help="Which model to train."),
    ] = "cracks",
    minutes: Annotated[
        float | None, Option("--minutes", min=0.01, help="Train for this long, instead of --steps.")
    ] = None,
    steps: Annotated[int | None, Option("--steps", min=1, help="1,500 unless the recipe says.")] = None,
    start_model_path: Annotated[
        Path | None, Option("--start", metavar="FILE", exists=True, help="Go on from this model, not the shipped one.")
    ] = None,
    from_scratch: Annotated[
        bool, Option("--from-scratch", help="Start from ImageNet weights, which are downloaded.")
    ] = False,
    gsd_mm: GsdOption = None,
    class_assignments: ClassRolesOption = None,
    sealant: Annotated[
        Literal["labelled", "unlabelled", "absent"] | None,
        Option("--sealant", help="For experiments: train with sealed cracks unlabelled, or left out."),
    ] = None,
    recipe_path: Annotated[
        Path | None, Option("--recipe", metavar="FILE", exists=True, help="A TOML mix of several directories.")
    ] = None,
) -> None:
    """Adapt a model to your labelled images, or train a new one.

    It writes the ONNX file, its manifest and a model card, with scores on scenes that it held out.
    Run again with the same --out, it goes on from its last checkpoint.
    """
    from msgspec.structs import replace

    with require_extra("train"):
        from pavescout_models.cracks.train import train_crack_model
        from pavescout_models.training.recipe import CrackRecipe, read_recipe

    if steps and minutes:
        raise PavescoutError("Give --steps or --minutes, but not both.")
    if start_model_path and from_scratch:
        raise PavescoutError("Give --start or --from-scratch, but not both.")
    configure_logging()
    overrides: dict[str, object] = {}
    if steps or minutes:
        overrides |= {"minutes": minutes} | ({"steps": steps} if steps else {})
    if start_model_path or from_scratch:
        overrides |= {"start": start_model_path and str(start_model_path), "from_scratch": from_scratch}
    if task == "cracks":
        recipe = read_recipe(recipe_path, CrackRecipe) if recipe_path else CrackRecipe()
        class_roles = _parse_class_roles(class_assignments)
        sources = tuple(
            replace(source, gsd_mm=gsd_mm or source.gsd_mm, classes=source.classes | class_roles)
            for source in recipe.folders
        )
        overrides |= {"sealant": sealant or recipe.sealant, "folders": sources}
        manifest_path = train_crack_model(data_directory, replace(recipe, **overrides), output_directory)
        print(f"Use it with: pavescout process INPUT --out DIR --model {manifest_path}")
    elif class_assignments or sealant:
        raise PavescoutError("--class and --sealant are for cracks. Leave them out.")
    else:
        from pavescout_models.markings.train import train_markings

        manifest_path = train_markings(data_directory, output_directory, task, recipe_path, gsd_mm, overrides)
        setting = "marking_detector" if task == "marking-detector" else "marking_segmenter"
        print(f'Use it by setting {setting} = "{manifest_path.resolve()}" under [analysis].')
    print(f"Model card: {manifest_path.with_suffix('.md')}")


def evaluate_model(
    data_directory: Annotated[
        Path,
        Argument(
            metavar="DATA",
            exists=True,
            file_okay=False,
            help="Labelled images as `train` takes them, or with --field a survey directory.",
        ),
    ],
    task: Annotated[
        Literal["cracks", "markings"], Option("--task", case_sensitive=False, help="What is labelled.")
    ] = "cracks",
    model_path: options.ModelOption = None,
    settings_path: options.SettingsOption = None,
    gsd_mm: GsdOption = None,
    tolerance_px: Annotated[
        float, Option("--tolerance", metavar="PX", min=1, max=100, help="How near two centrelines must pass.")
    ] = 6,
    axis_deg: Annotated[
        float, Option("--axis", metavar="DEG", help="The way the pavement runs, clockwise from the top.")
    ] = 0,
    held_out_only: Annotated[
        bool, Option("--held-out", help="Score only the scenes that `train` keeps aside.")
    ] = False,
    class_assignments: ClassRolesOption = None,
    standard: options.StandardOption = None,
    inspection_path: Annotated[
        Path | None,
        make_file_option(
            "--field", "Distresses measured on foot, as `pci` takes them, for the survey's units.", "TABLE"
        ),
    ] = None,
    units: options.UnitsOption = "metric",
    output_directory: Annotated[
        Path | None, make_directory_option("--out", "For every unit's scores, and the worst cases.")
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Score a model against labels, or a survey against the field.

    HI is false length over found length, and MEI is missed length over true length.
    """
    from pavescout.progress import console
    from pavescout.settings import read_settings
    from pavescout_models.evaluation.comparison import EvaluationConfig
    from pavescout_models.evaluation.field import evaluate_against_inspections
    from pavescout_models.evaluation.labelled import LabelledCrackSet
    from pavescout_models.evaluation.markings import evaluate_markings
    from pavescout_models.evaluation.tables import format_evaluation, to_json_dict

    configure_logging()
    settings = read_settings(settings_path).override_analysis(model=model_path and str(model_path))
    scores: object
    gallery_jpeg: bytes | None
    if inspection_path:
        result = evaluate_against_inspections(data_directory, inspection_path, units == "us")
        text, scores, gallery_jpeg = format_evaluation(result), to_json_dict(result), None
    elif gsd_mm is None:
        raise PavescoutError("Give --gsd for labelled images, or --field for a survey.")
    elif task == "markings":
        evaluation = evaluate_markings(data_directory, gsd_mm, settings, held_out_only)
        text, scores, gallery_jpeg = evaluation.format_tables(), evaluation.to_dict(), evaluation.gallery_jpeg
    else:
        config = EvaluationConfig(gsd_mm / 1000, tolerance_px, axis_deg, standard or settings.pci.standard or "D5340")
        class_roles = _parse_class_roles(class_assignments)
        labelled_set = LabelledCrackSet.from_directory(data_directory, class_roles, held_out_only)
        result, gallery_jpeg = labelled_set.evaluate_model(settings, config)
        text, scores = format_evaluation(result), to_json_dict(result)

    print(json.dumps(scores, indent=2) if as_json else text)
    if output_directory is None:
        console.print("--out DIR keeps all of the scores, and any sheet of the worst cases.")
        return
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / "scores.json").write_text(json.dumps(scores, indent=2))
    if gallery_jpeg:
        (output_directory / "worst.jpg").write_bytes(gallery_jpeg)
    console.print(f"Written to {output_directory}")


def _parse_class_roles(assignments: list[str] | None) -> "dict[str, ClassRole]":
    from pavescout.inference.class_names import ClassRole

    class_roles: dict[str, Any] = {}
    for assignment in assignments or []:
        name, _, role = assignment.rpartition("=")
        class_roles[name] = role.strip().lower()
        if not name or class_roles[name] not in get_args(ClassRole):
            choices = ", ".join(get_args(ClassRole))
            raise PavescoutError(f"--class {assignment} must be a name, = and one of {choices}.")
    return class_roles


COMMANDS = {"train": train_model, "evaluate": evaluate_model}
