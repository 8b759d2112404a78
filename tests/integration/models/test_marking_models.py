"""Evaluation and training of the marking models."""

import json

import cv2
import numpy as np
import pytest
import shapely
import torch

from benchmarks.common import run_pavescout
from pavescout.inference.networks import load_networks
from pavescout.settings import AnalysisSettings
from pavescout.simulation.render import render_scene
from pavescout.simulation.scene import make_orthophoto_view
from pavescout_models.markings import clutter, generated, networks, objective
from tests.support.marking_scenes import LEFT_ARROW, detect_and_merge, make_marking_scene


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    """A YOLO segmentation data set with one class that the shipped model lacks."""
    directory = tmp_path_factory.mktemp("labelled")
    names = ["Arrow Left", "holding position"]
    (directory / "classes.txt").write_text("\n".join(names))
    for subdirectory in ("images", "labels"):
        (directory / subdirectory).mkdir()
    for seed in range(2):
        shapes = [LEFT_ARROW, shapely.box(-1.5, -1.5, -0.9, 1.5)]
        scene = make_marking_scene(*(("", "white", shape, 0.2) for shape in shapes), seed=seed)
        view = make_orthophoto_view(scene, 0.02)
        cv2.imwrite(str(directory / f"images/{seed}.jpg"), render_scene(scene, view)[..., ::-1])
        rings = [
            (view.to_pixels(shapely.get_coordinates(marking.outline)) + 0.5) / view.box[2:]
            for marking in scene.markings
        ]
        rows = [" ".join(map(str, [class_index, *ring.ravel()])) for class_index, ring in enumerate(rings)]
        (directory / f"labels/{seed}.txt").write_text("\n".join(rows))
    return directory


def test_evaluate_scores_detection_footprints_and_estimators(dataset_directory, tmp_path):
    result = run_pavescout(
        "evaluate", dataset_directory, "--task", "markings", "--gsd", 20, "--out", tmp_path, "--json"
    )
    scores = json.loads(result.stdout)
    assert scores["detection"]["arrow_left"]["f1"] == 1
    assert scores["detection"]["holding_position"]["recall"] == 0
    assert scores["masks"]["all"]["miou"] > 0.4
    assert scores["estimators"]["published"]["iae"] > 0
    assert cv2.imread(str(tmp_path / "worst.jpg")) is not None


def test_detector_fine_tuned_with_new_class_still_detects_arrows(dataset_directory, tmp_path):
    run_pavescout(
        "train", dataset_directory, "--task", "marking-detector", "--gsd", 20, "--steps", 2, "--out", tmp_path
    )
    tuned_networks = load_networks(AnalysisSettings(marking_detector=str(tmp_path / "marking-detector.json")))
    assert tuned_networks["marking_detection"].manifest.classes[-1] == "holding_position"
    scene = make_marking_scene(("arrow_left", "white", LEFT_ARROW, 0.1))
    view = make_orthophoto_view(scene, 0.02)
    assert [marking.category for marking in detect_and_merge(render_scene(scene, view), view, tuned_networks)] == [
        "arrow_left"
    ]


def test_published_segmenter_gets_gradients_from_shared_objective():
    training_objective = objective.make_objective(
        lambda rng: generated.generate_example(rng, 0.02, [], clutter.ClutterCrops([], [])), ""
    )
    image, footprint, *other_targets = (
        torch.from_numpy(array[:1]) for array in training_objective.make_batch(np.random.default_rng(1))
    )
    network = networks.Vgg16UNet(pretrained=False)
    training_objective.compute_loss(
        network, image[:, 64:128, 64:128], footprint[:, 64:128, 64:128], *other_targets
    ).backward()
    assert all(weights.grad is not None and weights.grad.any() for weights in network.parameters())
