"""The crack network's loss, and the augmentation that runs on the training device."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from pavescout_models.training.fit import run_network
from pavescout_models.training.losses import compute_masked_cross_entropy


def compute_crack_loss(network: nn.Module, pixels: Tensor, line_targets: Tensor, pavement: Tensor) -> Tensor:
    """`line_targets` has the channels line, sealed and straight. Targets are from 0 to 1, or negative if unknown."""
    line_logits, pavement_logits = (logits.float() for logits in run_network(network, pixels))
    line, sealed, straight = line_targets.float().unbind(dim=1)
    line_logit, sealed_logit, *straight_logit = line_logits.unbind(dim=1)
    loss = 0.5 * compute_masked_cross_entropy(pavement_logits, pavement.float())
    if straight_logit:
        loss = loss + 1.5 * compute_masked_cross_entropy(straight_logit[0] - line_logit, straight)
        line_logit = torch.logaddexp(line_logit, straight_logit[0])
    else:  # without an output for it, a joint is background
        line = torch.where(straight > 0.5, 0, line)
    loss = loss + 3 * compute_masked_cross_entropy(line_logit, line) + _compute_overlap_loss(line_logit, line, sealed)
    return loss + 0.7 * compute_masked_cross_entropy(sealed_logit, sealed)


def compute_surface_loss(network: nn.Module, pixels: Tensor, targets: Tensor) -> Tensor:
    """The coarse branch's loss. `targets` has the channels of `SURFACE_CLASSES`."""
    channels = list(zip(run_network(network, pixels).float().unbind(dim=1), targets.float().unbind(dim=1), strict=True))
    terms = [
        weight * compute_masked_cross_entropy(*pair) for weight, pair in zip((1, 0.6, 2, 3), channels, strict=True)
    ]
    terms += [weight * _compute_dice_loss(*pair) for weight, pair in zip((0.5, 0.15), channels[2:], strict=True)]
    return torch.stack(terms).sum()


def compute_augmented_loss(
    compute_loss: Callable[..., Tensor], network: nn.Module, pixels: Tensor, *targets: Tensor
) -> Tensor:
    """Call `compute_loss` after a random flip, colour change and mosaic, so that a replayed batch differs each time."""
    tensors = [_jitter_colour(pixels).permute(0, 3, 1, 2), *targets]
    flip_rows, flip_columns, transpose, use_mosaic = (torch.rand(4) < torch.tensor([0.5, 0.5, 0.5, 0.3])).tolist()
    axes = [axis for axis, is_flipped in ((2, flip_rows), (3, flip_columns)) if is_flipped]
    tensors = [(tensor.transpose(2, 3) if transpose else tensor).flip(axes) for tensor in tensors]
    # Every cell of a single crop is within reach of the zero padding, as most cells of a photo are not.
    if use_mosaic:
        tensors = [_tile_mosaic(tensor) for tensor in tensors]
    return compute_loss(network, tensors[0].permute(0, 2, 3, 1).contiguous(), *tensors[1:])


def _jitter_colour(pixels: Tensor) -> Tensor:
    def sample_factor(channels: int, sigma: float) -> Tensor:
        return (sigma * torch.randn(len(pixels), 1, 1, channels, device=pixels.device)).exp()

    return (pixels * (sample_factor(1, 0.1) * sample_factor(3, 0.015))).clamp(max=255)


def _tile_mosaic(batch: Tensor) -> Tensor:
    """Join each four NCHW samples into one of 2 x 2."""
    first, second, third, fourth = batch.chunk(4)
    return torch.cat([torch.cat([first, second], dim=3), torch.cat([third, fourth], dim=3)], dim=2)


def _compute_overlap_loss(logits: Tensor, target: Tensor, sealed: Tensor) -> Tensor:
    """Half Dice, and half a length F1 with a tolerance of one cell."""
    # Sealant is several times wider than a crack, and would otherwise outweigh it for each metre.
    weight = (target >= 0) * torch.where(sealed > 0.5, 0.3, 1.0)
    predicted, truth = logits.sigmoid(), target.clamp(min=0)

    def compute_matched_fraction(lines: Tensor, reference: Tensor) -> Tensor:
        return ((weight * lines * reference).sum() + 1) / ((weight * lines).sum() + 1)

    exact = compute_matched_fraction(predicted, truth), compute_matched_fraction(truth, predicted)
    tolerant = compute_matched_fraction(predicted, _dilate(truth)), compute_matched_fraction(truth, _dilate(predicted))
    return 1 - torch.stack([precision * recall / (precision + recall) for precision, recall in (exact, tolerant)]).sum()


def _compute_dice_loss(logits: Tensor, target: Tensor) -> Tensor:
    predicted, truth = logits.sigmoid() * (target >= 0), target.clamp(min=0)
    return 1 - (2 * (predicted * truth).sum() + 1) / ((predicted + truth).sum() + 1)


def _dilate(cells: Tensor) -> Tensor:
    return functional.max_pool2d(cells, 3, stride=1, padding=1)
