"""Builds a strongly typed engine, using only calls common to TensorRT 10.3 to 11 and TensorRT-RTX."""

import math
import signal
from pathlib import Path
from threading import Event
from typing import Any

from rich.progress import Progress, TaskID

from pavescout.atomic_write import write_file_atomically
from pavescout.errors import PavescoutError
from pavescout.inference.gpu import nvidia
from pavescout.inference.tiling import compute_max_tile_size
from pavescout.storage.records.models import ImageInput

_MAX_BATCH_PX, _MAX_BATCH_SIZE = 2_700_000, 8  # enough to fill an Orin's GPU, whose memory is shared


def build_engine(onnx: bytes, spec: ImageInput, memory_mb: int, timing_cache_path: Path, progress: Progress) -> bytes:
    trt = nvidia.load_tensorrt()
    builder = trt.Builder(nvidia.get_logger())
    # The flag's bit differs between versions.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, nvidia.get_logger())
    if not parser.parse(onnx):
        errors = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise PavescoutError(
            f"TensorRT cannot read the model ({errors}). Export the ONNX file without nms=True, or with an older opset."
        )

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, memory_mb << 20)
    stop_event = Event()
    config.progress_monitor = monitor = _create_progress_monitor(progress, stop_event)
    input_tensor = network.get_input(0)
    if -1 in tuple(input_tensor.shape):
        profile = builder.create_optimization_profile()
        min_shape, max_shape = _compute_shape_range(input_tensor.shape[0], spec)
        profile.set_shape(input_tensor.name, min_shape, max_shape, max_shape)
        config.add_optimization_profile(profile)
    cache = None
    if trt.__name__ != nvidia.RTX_MODULE_NAME:  # TensorRT-RTX has no timing cache
        cache = config.create_timing_cache(timing_cache_path.read_bytes() if timing_cache_path.exists() else b"")
        if cache is None or not config.set_timing_cache(cache, False):  # a damaged file
            config.set_timing_cache(cache := config.create_timing_cache(b""), False)

    # An exception cannot propagate through TensorRT, so Ctrl-C cancels the build through the progress monitor.
    previous_handler = signal.signal(signal.SIGINT, lambda *_: stop_event.set())
    try:
        engine = builder.build_serialized_network(network, config)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        del monitor  # held until now, as TensorRT has only a pointer to it
    if stop_event.is_set():
        raise KeyboardInterrupt
    if engine is None:
        raise PavescoutError(
            "TensorRT cannot build the engine, for the reason above. If memory ran out, stop "
            "the pavescout service and the desktop, or change --memory."
        )
    if cache is not None:
        write_file_atomically(timing_cache_path, bytes(cache.serialize()))
    return bytes(engine)


def _compute_shape_range(batch_size: int, spec: ImageInput) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the minimum and maximum input shapes. `batch_size` is -1 if it is dynamic."""
    max_shape = compute_max_tile_size(spec)[::-1]
    min_shape = max_shape if spec.size_px else (spec.multiple_px,) * 2
    max_batch_size = min(max(1, _MAX_BATCH_PX // math.prod(max_shape)), _MAX_BATCH_SIZE)
    return (max(1, batch_size), *min_shape, 3), (batch_size if batch_size > 0 else max_batch_size, *max_shape, 3)


def _create_progress_monitor(progress: Progress, stop_event: Event) -> Any:
    """Return a monitor with one progress bar for each active phase, since a large model takes many minutes."""
    base: Any = nvidia.load_tensorrt().IProgressMonitor

    class Monitor(base):  # type: ignore[misc]
        def __init__(self) -> None:
            base.__init__(self)
            self._tasks: dict[str, TaskID] = {}

        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            self._tasks[phase_name] = progress.add_task(f"  {phase_name}", total=num_steps)

        def step_complete(self, phase_name: str, step: int) -> bool:
            progress.update(self._tasks[phase_name], completed=step + 1)
            return not stop_event.is_set()

        def phase_finish(self, phase_name: str) -> None:
            progress.remove_task(self._tasks.pop(phase_name))

    return Monitor()
