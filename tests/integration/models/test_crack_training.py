"""Weight loading, data set construction and the training loop of the crack model."""

from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from pavescout.cracks.probability_maps import predict_crack_maps
from pavescout.errors import PavescoutError
from pavescout.inference.model_loading import load_model
from pavescout.inference.networks import load_networks
from pavescout.ingest.tables import read_table
from pavescout.settings import AnalysisSettings
from pavescout_models.cracks.batches import make_batch
from pavescout_models.cracks.box_tracing import trace_crack_in_box
from pavescout_models.cracks.crops import crop_example
from pavescout_models.cracks.dataset import DatasetSplit, build_dataset
from pavescout_models.cracks.examples import CrackExample
from pavescout_models.cracks.network import CrackProbabilityModel, CrackSegmenter
from pavescout_models.cracks.train import SHIPPED_MANIFEST_PATH, CrackTask
from pavescout_models.datasets.crack_labels import OPEN, SEALED
from pavescout_models.datasets.discovery import read_labelled_images
from pavescout_models.datasets.splits import select_held_out_groups
from pavescout_models.training.fit import TrainingObjective, fit_network
from pavescout_models.training.recipe import CrackDataSource, CrackRecipe, read_recipe
from pavescout_models.training.weights import load_weights


def build_shipped_architecture():
    return CrackSegmenter(False, has_joint_output="joint" in load_model(SHIPPED_MANIFEST_PATH).manifest.classes)


def load_shipped_network():
    load_weights(network := build_shipped_architecture(), SHIPPED_MANIFEST_PATH)
    return network.eval()


def render_asphalt(seed, size=208):
    return np.random.default_rng(seed).normal(130, 8, (size, size, 1)).repeat(3, 2).astype(np.uint8)


def make_crack_mask(seed):
    x = 60 + np.cumsum(np.random.default_rng(seed).normal(1, 3, 32))
    points = np.column_stack([x, np.linspace(10, 198, 32)]).astype(np.int32)
    return cv2.polylines(np.zeros((208, 208), np.uint8), [points], False, 1, 2)


@pytest.fixture
def dataset_directory(tmp_path):
    """A data set of four labelled images, of which only the first contains sealant."""
    for subdirectory in ("images", "masks"):
        (tmp_path / "data" / subdirectory).mkdir(parents=True)
    for index in range(4):
        mask = make_crack_mask(index)
        mask[:, 170:182] = SEALED * (index == 0)
        cv2.imwrite(str(tmp_path / f"data/images/{index}.jpg"), render_asphalt(index) // (1 + mask[..., None]))
        cv2.imwrite(str(tmp_path / f"data/masks/{index}.png"), mask)
    return tmp_path / "data"


def test_shipped_weights_match_shipped_onnx_model():
    network, pixels = load_shipped_network(), (render_asphalt(9) // (1 + make_crack_mask(9)[..., None]))[:192, :192]
    expected, _ = CrackProbabilityModel(network).eval()(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255)
    exported = predict_crack_maps(load_networks(AnalysisSettings(precision="fp32"))["crack_segmentation"], pixels)
    np.testing.assert_allclose(exported[:2], expected[0, :2].detach().numpy(), atol=1e-3)
    assert exported.open.max() > 0.5


def test_starting_weights_are_blended_by_fraction():
    shipped, blended = load_shipped_network(), build_shipped_architecture()
    initial_weight = blended.pavement.weight.clone()
    load_weights(blended, SHIPPED_MANIFEST_PATH, 0.3)
    torch.testing.assert_close(blended.pavement.weight, 0.7 * initial_weight + 0.3 * shipped.pavement.weight)


def test_resumed_training_matches_uninterrupted_training(tmp_path):
    def run_training(checkpoint_name, recipe, stop_at=0, identity=""):
        batches = []

        def generate_batch(rng):
            batches.append(rng.random(4, np.float32))
            if len(batches) == stop_at:
                raise KeyboardInterrupt
            return [batches[-1]]

        torch.manual_seed(0)
        network = torch.nn.Linear(4, 1)
        objective = TrainingObjective(generate_batch, lambda network, batch: network(batch).square().sum(), identity)
        return (
            fit_network(network, objective, recipe, tmp_path / checkpoint_name),
            len(batches),
            network.weight.tolist(),
        )

    recipe = CrackRecipe(steps=300)
    with pytest.raises(KeyboardInterrupt):
        run_training("stopped.pt", recipe, stop_at=270)
    assert run_training("stopped.pt", recipe) == (300, 50, run_training("whole.pt", recipe)[2])
    with pytest.raises(PavescoutError, match="from other images"):
        run_training("whole.pt", recipe, identity="other")
    steps, _, weights = run_training("timed.pt", CrackRecipe(steps=1, minutes=0.005))
    assert steps > 1
    assert run_training("timed.pt", CrackRecipe(minutes=0.005)) == (steps, 0, weights)


@pytest.mark.parametrize(
    ("sealant", "image_count", "has_sealed_targets"),
    [("labelled", 4, True), ("unlabelled", 4, False), ("absent", 3, False)],
)
def test_sealant_mode_controls_examples_and_targets(
    dataset_directory, tmp_path, sealant, image_count, has_sealed_targets
):
    splits = [DatasetSplit.from_source(dataset_directory, CrackDataSource(hold_out=False))]
    dataset = build_dataset(dataset_directory, splits, CrackRecipe(sealant=sealant, real_share=0.3), None, tmp_path)
    assert len(dataset.sources[0][1]) == image_count
    batches = [make_batch(np.random.default_rng(seed), dataset) for seed in range(3)]
    assert any((line_targets[:, 1] > 0).any() for _, line_targets, _ in batches) == has_sealed_targets


@pytest.mark.parametrize("is_augmented", [False, True])
def test_crop_target_stays_aligned_with_crack(tmp_path, is_augmented):
    mask = np.pad(make_crack_mask(3), 300, "reflect")
    layers = np.dstack([*[200 - 200 * mask] * 3, mask * OPEN, np.ones_like(mask), 0 * mask]).astype(np.uint8)
    np.save(tmp_path / "a.npy", layers)
    example = CrackExample(tmp_path / "a.npy", np.argwhere(mask)[::99, ::-1], *np.empty((2, 0, 2)))
    samples = [crop_example(np.random.default_rng(seed), example, is_augmented) for seed in range(40)]
    greys, targets = (np.array([getattr(sample, attribute) for sample in samples]) for attribute in ("image", "crack"))
    assert np.mean(targets[greys[..., 0] < 80]) > 0.99
    assert np.mean(targets[greys[..., 0] > 199]) < 0.05
    assert np.isin(greys, (0, 200)).all() != is_augmented


@pytest.mark.parametrize("fixed_norms", [False, True])
def test_fixed_norms_keep_their_statistics(tmp_path, fixed_norms):
    network = torch.nn.BatchNorm1d(4)
    objective = TrainingObjective(lambda rng: [rng.random((8, 4), np.float32)], lambda net, x: net(x).sum())
    fit_network(network, objective, CrackRecipe(steps=3, fixed_norms=fixed_norms), tmp_path / "checkpoint.pt")
    assert network.bias.any()
    assert network.running_mean.any() != fixed_norms


def test_teacher_model_traces_crack_in_box(tmp_path):
    (box_directory := tmp_path / "boxes").mkdir()
    cv2.imwrite(str(box_directory / "a.png"), render_asphalt(1) // (1 + make_crack_mask(1)[..., None]))
    (box_directory / "a.txt").write_text("0 0.4 0.5 0.6 0.95")
    (box_directory / "classes.txt").write_text("crack")
    splits = [DatasetSplit.from_source(box_directory, CrackDataSource())]
    dataset = build_dataset(box_directory, splits, CrackRecipe(), load_shipped_network(), tmp_path)
    traced = dataset.sources[0][1][0].load_layers()[..., 3] == OPEN
    assert traced.any(axis=1).sum() > 170
    assert np.mean(cv2.distanceTransform(1 - make_crack_mask(1), cv2.DIST_L2, 3)[traced] < 4) > 0.95


def test_dark_line_is_traced_without_model_and_bare_pavement_is_not():
    zero_probabilities = np.zeros((208, 60))
    assert trace_crack_in_box(render_asphalt(1)[:, :60], zero_probabilities) == []
    cracked = cv2.line(render_asphalt(1)[:, :60].copy(), (10, 0), (50, 207), (80, 80, 80), 2)
    x, y = np.vstack(trace_crack_in_box(cracked, zero_probabilities)).T
    assert len(y) > 180
    assert np.abs(x - (10 + 40 * y / 207)).max() < 3


def test_the_shipped_recipe_uses_no_held_out_or_unlicensed_image(real_data_directory):
    recipe = read_recipe(files("pavescout_models") / "recipes" / "cracks.toml", CrackRecipe)
    assert all(source.path.startswith("cracks/") for source in recipe.folders)
    negatives = read_labelled_images(real_data_directory / "cracks/rdd-drone-negatives")
    held_out_groups = select_held_out_groups(negatives)
    allowed = {image.path for image in negatives if image.group not in held_out_groups}
    for flight in ("garfield-carpark", "mirafiori-rtk", "mini3-car-park"):
        allowed |= set((real_data_directory / "flights" / flight / "images").iterdir())
    names = {row.require_text("image") for row in read_table(Path(recipe.swatches), ["image"])}
    assert {real_data_directory / name for name in names if not name.startswith("textures/ambientcg/")} < allowed


def test_training_from_scratch_gives_a_model_with_joint_and_surface_outputs(dataset_directory, tmp_path):
    recipe = CrackRecipe(
        steps=1, surface_steps=1, batch_size=4, replay_count=1, from_scratch=True, pretrained=False, real_share=0.3
    )
    task = CrackTask(dataset_directory, recipe, start=None)
    network = task.build_network(pretrained=False)
    fit_network(network, task.prepare_training(network, tmp_path), recipe, tmp_path / "checkpoint.pt")
    with torch.no_grad():
        lines, surface = CrackProbabilityModel(network)(torch.rand(1, 3, 64, 128))
    assert (lines.shape, surface.shape) == ((1, 3, 32, 64), (1, 4, 8, 16))
    assert (lines[:, 2] <= lines[:, 0] + lines[:, 1] + 1e-6).all()
    assert (surface[:, 1:] <= surface[:, :1]).all()
