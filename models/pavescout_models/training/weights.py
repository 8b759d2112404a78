"""Trainable weights, stored beside the manifest because ONNX export fuses layers."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from pavescout.errors import PavescoutError


def save_weights(network: torch.nn.Module, manifest_path: Path) -> None:
    state = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    manifest_path.with_suffix(".safetensors").write_bytes(save(state))


def load_weights(network: torch.nn.Module, manifest_path: Path, blend_fraction: float = 1.0) -> None:
    """Load the weights beside `manifest_path`, keeping `1 - blend_fraction` of each current value."""
    path = manifest_path.with_suffix(".safetensors")
    previous_state = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    try:
        network.load_state_dict(load_file(path))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise PavescoutError(
            f"Cannot fine-tune {manifest_path}: it needs the {path.name} that `pavescout train` wrote "
            "beside it. Copy that too, or give --from-scratch."
        ) from error
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            tensor.lerp_(previous_state[name], 1 - blend_fraction)
