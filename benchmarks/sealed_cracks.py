"""The sealed-crack experiment: train DS-A, DS-B and DS-C alike, and score their open cracks."""

import argparse
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import make_temporary_directory, run_pavescout
from benchmarks.real_cracks import run_evaluation
from pavescout.simulation.render import render_scene
from pavescout.simulation.scene import Scene, SceneSpec, make_orthophoto_view
from pavescout_models.datasets.crack_labels import OPEN, SEALED
from pavescout_models.evaluation.tables import format_markdown_table

VARIANTS = {"DS-A": "absent", "DS-B": "unlabelled", "DS-C": "labelled"}
RECIPE = files("pavescout_models") / "recipes" / "sealed-experiment.toml"
HEADER = ["", "Sealant", "MEI long.", "MEI transv.", "HI long.", "HI transv.", "PCI error"]
HEADER += ["Real open F1", "Real sealed as open"]


def write_labelled_image(scene, gsd_m, output_directory, name):
    view = make_orthophoto_view(scene, gsd_m)
    image = render_scene(scene, view)
    mask = np.zeros(image.shape[:2], np.uint8)
    for crack in scene.true_cracks:
        points = np.rint(view.to_pixels(crack.points)).astype(np.int32)
        cv2.polylines(mask, [points], False, SEALED if crack.kind == "sealed" else OPEN, 3)
    for subdirectory, pixels in (("images", image[..., ::-1]), ("masks", mask)):
        (output_directory / subdirectory).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(output_directory / subdirectory / f"{name}.png"), pixels)


def evaluate_variant(data_directory, simulated_directory, model):
    result = run_evaluation(simulated_directory, model)
    class_scores = [result["classes"][f"open {orientation}"] for orientation in ("longitudinal", "transverse")]
    fractions = [score[key] for key in ("mei", "hi") for score in class_scores] + [result["mean_pci_error"]]
    open_result = run_evaluation(data_directory / "cracks/kaggle-uav-concrete", model, "--held-out")
    sealed_result = run_evaluation(data_directory / "cracks/rdd-drone-sealed", model, "--held-out")
    return [
        *("-" if fraction is None else f"{fraction:.1%}" for fraction in fractions),
        f"{open_result['classes']['open']['f1']:.2f}",
        f"{sealed_result['sealed_as_open']:.1%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=600)
    options = parser.parse_args()
    rows = []
    with make_temporary_directory() as temporary_path:
        simulated_directory = temporary_path / "simulated"
        for seed in range(9200, 9203):
            write_labelled_image(Scene.from_seed(SceneSpec(14, 10, 0), seed), 0.005, simulated_directory, seed)
        for name, sealant in VARIANTS.items():
            output_directory = temporary_path / name
            train_options = ("--recipe", RECIPE, "--sealant", sealant, "--steps", options.steps)
            run_pavescout("train", options.data, "--out", output_directory, *train_options)
            scores = evaluate_variant(options.data, simulated_directory, output_directory / "cracks.json")
            rows.append([name, sealant, *scores])
    print(format_markdown_table(HEADER, rows))


if __name__ == "__main__":
    main()
