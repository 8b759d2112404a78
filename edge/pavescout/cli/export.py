"""Commands that write a manifest for an ONNX model and build TensorRT engines."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from typer import Argument, Option

from pavescout.cli.options import SettingsOption, make_directory_option
from pavescout.errors import PavescoutError
from pavescout.extras import require_extra

ManifestTaskChoice = Literal["cracks", "marking-detector", "marking-segmenter"]


def export_engines(
    manifest_paths: Annotated[
        list[Path] | None,
        Argument(
            metavar="[MODEL]...",
            exists=True,
            dir_okay=False,
            help="Manifests. With none, the default models, or those that the settings name.",
        ),
    ] = None,
    precision: Annotated[
        Literal["fp32", "fp16", "int8"] | None,
        Option("--precision", case_sensitive=False, help="fp16 unless the settings say."),
    ] = None,
    output_directory: Annotated[
        Path | None, make_directory_option("--out", "By default, where surveys look for engines.")
    ] = None,
    photo_directory: Annotated[
        Path | None,
        make_directory_option(
            "--photos", "Photos of a typical survey, to calibrate and check on. INT8 needs them.", exists=True
        ),
    ] = None,
    gsd_mm: Annotated[
        float, Option("--gsd", metavar="MM", min=0.1, max=100, help="Roughly, their millimetres a pixel.")
    ] = 5,
    workspace_mb: Annotated[
        int, Option("--memory", metavar="MB", min=16, max=1 << 20, help="The cap on TensorRT's workspace.")
    ] = 1024,
    settings_path: SettingsOption = None,
) -> None:
    """Build TensorRT engines. Run it on the computer that will use them.

    A model whose findings change too much in the lower precision is refused.
    """
    from pavescout.inference.gpu import engines, nvidia
    from pavescout.inference.model_loading import load_model, load_models
    from pavescout.progress import make_progress_bar
    from pavescout.settings import read_settings

    settings = read_settings(settings_path).analysis
    nvidia.load_tensorrt()
    with require_extra("export"):
        from pavescout_export.export import ExportOptions, export_engine
    precision = precision or settings.precision
    if precision == "int8" and not photo_directory:
        raise PavescoutError("INT8 is calibrated on photos like your survey's. Give --photos DIR.")
    default_directory = engines.get_engine_directory(settings.engines)
    options = ExportOptions(precision, output_directory or default_directory, photo_directory, gsd_mm, workspace_mb)
    models = list(map(load_model, manifest_paths) if manifest_paths else load_models(settings).values())
    error_messages = []
    for model in models:
        try:
            with make_progress_bar() as progress_bar:
                engine_path, divergence = export_engine(model, options, progress_bar)
            print(f"{engine_path}: {divergence:.2%} drift from the original")
        except PavescoutError as error:  # still build the remaining models' engines
            error_messages.append(str(error))
    if error_messages:
        raise PavescoutError("\n".join(dict.fromkeys(error_messages)))
    setting_lines = [] if precision == settings.precision else [f'precision = "{precision}"']
    if (engine_directory := options.output_directory.resolve()) != default_directory.resolve():
        setting_lines.append(f"engines = '{engine_directory}'")
    if setting_lines:
        print("To use them, put this under [analysis] in the settings:", *setting_lines, sep="\n  ")


def create_manifest(
    onnx_path: Annotated[Path, Argument(metavar="ONNX", exists=True, dir_okay=False, help="A YOLO export or a U-Net.")],
    task_choice: Annotated[ManifestTaskChoice, Option("--for", case_sensitive=False, help="What the model is for.")],
    gsds_mm: Annotated[
        list[float],
        Option(
            "--gsd",
            metavar="MM",
            min=0.1,
            max=1000,
            help="Millimetres a pixel at the network's input in training. Give two for a range.",
        ),
    ],
    class_assignments: Annotated[
        list[str] | None,
        Option(
            "--class",
            metavar="NAME=CLASS",
            help="Map a class, by name or number, to one of pavescout's or to ignore. Repeatable.",
        ),
    ] = None,
    scaling: Annotated[
        Literal["unit", "levels", "signed", "imagenet"] | None,
        Option(
            "--scaling",
            case_sensitive=False,
            help="A U-Net's input: 0 to 1, 0 to 255, -1 to 1, or by ImageNet's mean and spread.",
        ),
    ] = None,
    is_bgr: Annotated[bool, Option("--bgr", help="It was trained on BGR images.")] = False,
    overwrite: Annotated[bool, Option("--force", help="Replace a manifest that is there.")] = False,
) -> None:
    """Describe your own ONNX model, so that pavescout can use it."""
    from pavescout.inference.introspection import ManifestHints, infer_manifest
    from pavescout.inference.model_loading import SETTING_BY_ROLE, write_manifest

    manifest_path = onnx_path.with_suffix(".json")
    if manifest_path.exists() and not overwrite:
        raise PavescoutError(f"{manifest_path} is there already. Give --force to replace it.")
    pairs = [assignment.rpartition("=") for assignment in class_assignments or ()]
    if not all(source_name and class_name for source_name, _, class_name in pairs):
        raise PavescoutError("--class takes NAME=CLASS, as in --class pothole=ignore.")
    task = dict(zip(get_args(ManifestTaskChoice), SETTING_BY_ROLE, strict=True))[task_choice]
    class_map = {source_name: class_name for source_name, _, class_name in pairs}
    hints = ManifestHints(task, (min(gsds_mm), max(gsds_mm)), class_map, scaling, is_bgr)
    manifest, source_names = infer_manifest(onnx_path, hints)
    write_manifest(manifest, manifest_path)
    print(f"Wrote {manifest_path}, with these classes:")
    for source_name, class_name in zip(source_names, manifest.classes, strict=True):
        print(f"  {source_name} -> {class_name}")
    print("To use it, put this under [analysis] in the settings:")
    print(f"  {SETTING_BY_ROLE[task]} = '{manifest_path.resolve()}'")


COMMANDS = {"manifest": create_manifest, "export": export_engines}
