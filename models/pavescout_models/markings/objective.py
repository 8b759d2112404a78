"""The batch generator and loss function of the marking networks."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from pavescout.arrays import Array
from pavescout_models.markings.example import MarkingExample
from pavescout_models.markings.networks import CLASS_STRIDE
from pavescout_models.synthesis import backgrounds
from pavescout_models.training.fit import TrainingObjective, run_network
from pavescout_models.training.losses import compute_masked_cross_entropy
from pavescout_models.training.sample import CROP_SIZE_PX

_CLASS_GRID_SHAPE = (CROP_SIZE_PX // CLASS_STRIDE,) * 2

type _ExampleSampler = Callable[[np.random.Generator], MarkingExample]


def make_objective(
    sample_example: _ExampleSampler, fingerprint: str, batch_size: int = 8, replay_count: int = 0
) -> TrainingObjective:
    make_batch = partial(_make_batch, sample_example, batch_size)
    return TrainingObjective(make_batch, _compute_loss, fingerprint, replay_count, use_workers=True)


def _make_batch(sample_example: _ExampleSampler, batch_size: int, rng: np.random.Generator) -> list[Array]:
    rows = [_to_training_arrays(rng, sample_example(rng)) for _ in range(batch_size)]
    return [np.stack(column) for column in zip(*rows, strict=True)]


def _to_training_arrays(rng: np.random.Generator, example: MarkingExample) -> tuple[Array, ...]:
    # Shade under a clear sky is far bluer than a camera's white balance corrects.
    colour_cast = 1 + rng.normal(0, 0.12) * (rng.random() < 0.3) * np.array([-1, 0, 1], np.float32)
    image = backgrounds.apply_camera_effects(rng, example.image * colour_cast.astype(np.float32))
    class_bits = np.where(example.footprint == 0, 0, example.class_bits)
    blocks = class_bits.reshape(_CLASS_GRID_SHAPE[0], CLASS_STRIDE, _CLASS_GRID_SHAPE[1], CLASS_STRIDE)
    classes = np.bitwise_or.reduce(blocks, axis=(1, 3))
    vehicles = cv2.resize(example.vehicles, _CLASS_GRID_SHAPE, interpolation=cv2.INTER_NEAREST_EXACT)
    return image, example.footprint, classes, vehicles


def _compute_loss(
    network: nn.Module, pixels: Tensor, footprint: Tensor, class_bits: Tensor, vehicles: Tensor
) -> Tensor:
    footprint_logits, *detector_logits = (logits.float() for logits in run_network(network, pixels))
    loss = 2 * compute_masked_cross_entropy(footprint_logits[:, 0], footprint)
    loss += _compute_dice_loss(footprint_logits[:, 0], footprint)
    if detector_logits:
        class_logits, vehicle_logits = detector_logits
        vehicle_loss = compute_masked_cross_entropy(vehicle_logits[:, 0], vehicles)
        loss += _compute_class_loss(class_logits, class_bits) + vehicle_loss
    return loss


def _compute_dice_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Return the squared Dice loss, minimal at a soft `target`. Per image, so that thin lines count equally."""
    predicted, truth = logits.sigmoid() * (target >= 0), target.clamp(min=0)
    error, total = ((predicted - truth) ** 2).sum((1, 2)), (predicted**2 + truth**2).sum((1, 2))
    return (error / (total + 200)).mean()


def _compute_class_loss(logits: Tensor, class_bits: Tensor) -> Tensor:
    """Return the cross-entropy over the set of classes in `class_bits`, weighted towards rare classes."""
    allowed = (class_bits[..., None] >> torch.arange(logits.shape[1], device=class_bits.device) & 1).bool()
    logits, allowed = logits.permute(0, 2, 3, 1)[class_bits > 0], allowed[class_bits > 0]
    pixel_losses = logits.logsumexp(1) - logits.masked_fill(~allowed, -1e4).logsumexp(1)
    weights = (allowed * (allowed.sum(0) + 100) ** -0.25).amax(1)
    return (pixel_losses * weights).sum() / (weights.sum() + 1e-3)
