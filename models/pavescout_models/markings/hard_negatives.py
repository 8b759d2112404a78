"""Hard negative mining: crops are sampled more often where the start model finds paint that the labels rule out."""

import cv2
import numpy as np
import torch

from pavescout.arrays import Array
from pavescout_models.markings.dataset import MarkingTrainingDataset
from pavescout_models.markings.example import MarkingExample
from pavescout_models.markings.networks import MarkingDetectorNetwork
from pavescout_models.training.fit import get_training_device, run_network

_MIN_FALSE_PROBABILITY = 0.25
_PAINT_MARGIN_KERNEL = np.ones((7, 7), np.uint8)  # an error at the edge of paint is not a false detection
_NETWORK_STRIDE = 16


def add_hard_negatives(network: MarkingDetectorNetwork, dataset: MarkingTrainingDataset) -> None:
    """Add the false pixels of `network` to the crop centres of each completely labelled image in `dataset`."""
    network.to(get_training_device()).eval()
    for source, examples in zip(dataset.recipe.sources, dataset.sources, strict=True):
        if source.complete or source.labels == "no_paint":
            for example, crop_centres in examples:
                if len(false_pixels := _find_false_pixels(network, example)):
                    crop_centres += [false_pixels] * max(1, len(crop_centres) // 2)


@torch.no_grad()
def _find_false_pixels(network: MarkingDetectorNetwork, example: MarkingExample) -> Array:
    height, width = example.footprint.shape
    padded = np.pad(example.image, ((0, -height % _NETWORK_STRIDE), (0, -width % _NETWORK_STRIDE), (0, 0)), "edge")
    logits = run_network(network, torch.from_numpy(padded[None]).to(get_training_device()))[0]
    probabilities = logits[0, 0, :height, :width].float().sigmoid().cpu().numpy()
    is_unpainted = cv2.erode((example.footprint == 0).view(np.uint8), _PAINT_MARGIN_KERNEL).view(bool)
    return np.flatnonzero(is_unpainted & (probabilities > _MIN_FALSE_PROBABILITY))
