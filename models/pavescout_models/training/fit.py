"""The training loop, with checkpoints."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel
from torch.utils.data import DataLoader, Dataset

from pavescout.arrays import Array, Pixels
from pavescout.errors import PavescoutError
from pavescout.inference.backend import count_available_cores
from pavescout.progress import make_progress_bar
from pavescout_models.training.recipe import TrainingConfig

_WARM_UP_STEPS = 100
_CHECKPOINT_INTERVAL_STEPS = 250
# On a GPU, a checkpoint or an update of the average takes longer than a step.
_CUDA_CHECKPOINT_INTERVAL_STEPS, _CUDA_AVERAGING_INTERVAL_STEPS = 2500, 10
_CALIBRATION_BATCH_COUNT = 8
_REPLAY_BUFFER_BATCHES = 400


@dataclass(frozen=True)
class TrainingObjective:
    """The batch generator and loss function of a training run."""

    make_batch: Callable[[np.random.Generator], list[Array]]
    compute_loss: Callable[..., Tensor]  # called with the network, followed by the batch's arrays as tensors
    fingerprint: str = ""  # Hash of the data and settings. A checkpoint with a different fingerprint is rejected.
    replay_count: int = 0  # the number of earlier batches that are appended to each new one
    use_workers: bool = False  # Whether worker processes make a GPU's batches. `make_batch` must then be picklable.

    def make_calibration_images(self) -> list[Pixels]:
        rng = np.random.default_rng(0)
        return [image for _ in range(_CALIBRATION_BATCH_COUNT) for image in self.make_batch(rng)[0]]


@dataclass(frozen=True)
class _BatchDataset(Dataset[list[Array]]):
    make_batch: Callable[[np.random.Generator], list[Array]]
    seed: int

    def __getitem__(self, index: int) -> list[Array]:
        return self.make_batch(np.random.default_rng([self.seed, index]))


def get_training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def count_workers() -> int:
    """Return the number of processes that prepare data. It is 0 on a CPU, whose cores the network needs."""
    return count_available_cores() - 1 if torch.cuda.is_available() else 0


def limit_threads(worker_index: int = 0) -> None:
    cv2.setNumThreads(1)


def _load_batches(objective: TrainingObjective, seed: int, first_step: int) -> Generator[list[Tensor], None, None]:
    """Yield each step's tensors on the training device: a new batch, followed by the replayed ones."""
    device = get_training_device()
    loader = DataLoader(
        _BatchDataset(objective.make_batch, seed),
        batch_size=None,
        sampler=range(first_step, 2**31),
        num_workers=count_workers() if objective.use_workers else 0,
        worker_init_fn=limit_threads,
        pin_memory=device.type == "cuda",
    )
    buffer: deque[list[Tensor]] = deque(maxlen=_REPLAY_BUFFER_BATCHES if objective.replay_count else 1)
    for host_batch in loader:
        buffer.append([tensor.to(device, non_blocking=True) for tensor in host_batch])
        indices = [-1, *torch.randint(len(buffer), (objective.replay_count,)).tolist()]
        yield [torch.cat(tensors) for tensors in zip(*(buffer[index] for index in indices), strict=True)]


def fit_network(network: nn.Module, objective: TrainingObjective, config: TrainingConfig, checkpoint_path: Path) -> int:
    """Train `network` in place, resuming from `checkpoint_path` if it exists. Return the total step count."""
    torch.manual_seed(config.seed)
    device = get_training_device()
    checkpoint_interval = _CUDA_CHECKPOINT_INTERVAL_STEPS if device.type == "cuda" else _CHECKPOINT_INTERVAL_STEPS
    averaging_interval = _CUDA_AVERAGING_INTERVAL_STEPS if device.type == "cuda" else 1
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
    average = AveragedModel(network, multi_avg_fn=_update_moving_average, use_buffers=True)
    components: dict[str, Any] = {"network": network, "optimiser": optimiser, "average": average}
    step, elapsed_s = 0, 0.0
    if checkpoint_path.exists():
        checkpoint = torch.load(checkpoint_path, map_location=device)
        if checkpoint["identity"] != objective.fingerprint:
            raise PavescoutError(f"{checkpoint_path} is from other images or settings. Delete it or change --out.")
        step, elapsed_s = checkpoint["step"], checkpoint["seconds"]
        for name, component in components.items():
            component.load_state_dict(checkpoint[name])

    network.train(not config.fixed_norms)
    start_time_s = time.monotonic() - elapsed_s
    batches = _load_batches(objective, config.seed, step + 1)
    with make_progress_bar() as bar, closing(batches), torch.backends.cudnn.flags(enabled=True, benchmark=True):
        task = bar.add_task("Training", total=100)
        while (progress_fraction := _compute_progress(config, step, elapsed_s)) < 1:
            step += 1
            for group in optimiser.param_groups:
                group["lr"] = config.learning_rate * _compute_learning_rate_factor(step, progress_fraction)
            loss = objective.compute_loss(network, *next(batches))
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            elapsed_s = time.monotonic() - start_time_s
            progress_fraction = _compute_progress(config, step, elapsed_s)
            if step % averaging_interval == 0 or progress_fraction >= 1:
                average.update_parameters(network)
                description = f"Training, step {step}, loss {loss.item():.3f}"
                bar.update(task, completed=100 * min(progress_fraction, 1), description=description)
            if step % checkpoint_interval == 0 or progress_fraction >= 1:
                state = {name: component.state_dict() for name, component in components.items()}
                metadata = {"step": step, "seconds": elapsed_s, "identity": objective.fingerprint}
                torch.save(metadata | state, partial_path := checkpoint_path.with_suffix(".part"))
                partial_path.replace(checkpoint_path)
    network.load_state_dict(average.module.state_dict())
    network.cpu().eval()
    return step


def _compute_progress(config: TrainingConfig, step: int, elapsed_s: float) -> float:
    return elapsed_s / (60 * config.minutes) if config.minutes else step / config.steps


def _compute_learning_rate_factor(step: int, progress_fraction: float) -> float:
    return min(1, step / _WARM_UP_STEPS) * (0.51 + 0.5 * math.cos(math.pi * progress_fraction))


def _update_moving_average(
    averages: Sequence[Tensor], current_values: Sequence[Tensor], update_count: Tensor | int
) -> None:
    """Update `averages` in place, with a window of about the last 5 % of the steps taken so far."""
    weight = min(1, 20 / (int(update_count) + 1))
    for average, current in zip(averages, current_values, strict=True):
        if average.is_floating_point():
            average.lerp_(current, weight)


def run_network(network: nn.Module, pixels: Tensor) -> Any:
    """Return the output of `network` for a uint8 NHWC batch, in mixed precision where that is faster."""
    # bfloat16 doubles the speed with hardware support, and is very slow without it.
    has_fast_bf16 = pixels.is_cuda or torch.cpu._is_avx512_bf16_supported()
    with ExitStack() as stack:
        stack.enter_context(torch.autocast(pixels.device.type, torch.bfloat16, enabled=has_fast_bf16))
        if has_fast_bf16 and not pixels.is_cuda:
            # The bfloat16 gradient of a 5 x 5 depthwise layer is ten times slower than the float32 one.
            for layer in network.modules():
                if isinstance(layer, nn.Conv2d) and layer.groups > 1 and layer.kernel_size[0] > 3:
                    stack.enter_context(layer.register_forward_pre_hook(_disable_autocast))
                    stack.enter_context(layer.register_forward_hook(_enable_autocast))
        return network(pixels.permute(0, 3, 1, 2) / 255)


def _disable_autocast(layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    torch.set_autocast_enabled("cpu", False)
    return inputs[0].float()


def _enable_autocast(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    torch.set_autocast_enabled("cpu", True)
    return output.bfloat16()
