"""Loss functions shared by all models."""

from torch import Tensor
from torch.nn import functional


def compute_masked_cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    """Return the mean binary cross-entropy over the pixels whose `target` is not UNKNOWN."""
    weights = (target >= 0).float()
    total = functional.binary_cross_entropy_with_logits(logits, target.clamp(min=0), weights, reduction="sum")
    return total / (weights.sum() + 1)
