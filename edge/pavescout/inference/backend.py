"""The back end protocol, and its ONNX Runtime implementation for the CPU and CUDA."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, groupby, islice
from typing import Any, Protocol

import cv2
import numpy as np
import onnxruntime

from pavescout.arrays import Array, Pixels
from pavescout.errors import PavescoutError
from pavescout.inference.model_loading import OnnxModel
from pavescout.storage.records.models import ImageInput

_MAX_CONCURRENT_TILES = 3
_CUDA_PROVIDER = "CUDAExecutionProvider"
_WEIGHTS_DIRECTORY_KEY = "session.model_external_initializers_file_folder_path"


class Backend(Protocol):
    name: str

    def run_tiles(self, tiles: Iterable[Pixels]) -> Iterator[list[Array]]:
        """Yield the model's outputs for each uint8 RGB tile, in input order."""


class OnnxRuntimeBackend:
    """Runs a model on the CPU or, with `use_cuda` and onnxruntime-gpu, on the GPU."""

    def __init__(self, model: OnnxModel, use_cuda: bool = False) -> None:
        self.name = f"ONNX Runtime on {'CUDA' if use_cuda else 'the CPU'}"
        self._spec = model.manifest.input
        # Concurrent tiles use the cores better than more threads per tile, but need more memory.
        worker_count = 1 if use_cuda else min(count_available_cores(), _MAX_CONCURRENT_TILES)
        self._executor = ThreadPoolExecutor(worker_count)
        thread_count = -(-count_available_cores() // worker_count)
        self._session = open_session(model.onnx, model.manifest.file, thread_count, use_cuda)
        self._input = self._session.get_inputs()[0]
        self.output_names: list[str] = [output.name for output in self._session.get_outputs()]
        self._batch_size: int = self._input.shape[0] if isinstance(self._input.shape[0], int) else 1

    def run_tiles(self, tiles: Iterable[Pixels]) -> Iterator[list[Array]]:
        tile_batches = list(batch_tiles(tiles, self._batch_size))
        # Dispatching a single small batch to a thread would take about as long as running it.
        map_batches = self._executor.map if len(tile_batches) > 1 else map
        return chain.from_iterable(map_batches(self._run_batch, tile_batches))

    def _run_batch(self, tiles: list[Pixels]) -> list[list[Array]]:
        if self._input.shape[-1] == 4:  # an INT8 graph runs faster with an unused fourth channel
            tiles = [cv2.cvtColor(tile, cv2.COLOR_RGB2RGBA) for tile in tiles]
        padded_batch = np.stack(tiles + tiles[-1:] * (self._batch_size - len(tiles)))
        outputs = self._session.run(None, {self._input.name: preprocess_batch(padded_batch, self._spec)})
        return [[output[index] for output in outputs] for index in range(len(tiles))]


def open_session(onnx: bytes, file_name: str, thread_count: int = 0, use_cuda: bool = False) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures are raised, so they need not be logged too
    options.intra_op_num_threads = thread_count
    # Workers share the cores, so a waiting thread must sleep rather than spin.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Tiles come in many shapes, and a memory plan for each would never be freed.
    options.enable_mem_pattern = False
    _register_shared_arena()
    options.add_session_config_entry("session.use_env_allocators", "1")
    # Otherwise external weights would load from the working directory, bypassing the model's hash.
    options.add_session_config_entry(_WEIGHTS_DIRECTORY_KEY, os.devnull)
    providers: list[object] = ["CPUExecutionProvider"]
    if use_cuda:
        if _CUDA_PROVIDER not in onnxruntime.get_available_providers():
            raise PavescoutError("The installed ONNX Runtime has no CUDA provider.")
        # The default search would time every convolution again for each new shape of tile.
        cuda_options = {"cudnn_conv_algo_search": "HEURISTIC", "arena_extend_strategy": "kSameAsRequested"}
        providers.insert(0, (_CUDA_PROVIDER, cuda_options))
    try:
        session = onnxruntime.InferenceSession(onnx, options, providers=providers)
    except Exception as error:  # ONNX Runtime's errors share no base class
        if os.devnull in str(error):
            raise PavescoutError(
                f"{file_name} keeps its weights in another file. Export it as one: give "
                "torch.onnx.export `external_data=False`."
            ) from error
        raise PavescoutError(
            f"ONNX Runtime cannot load {file_name}: {error}. Export it again, or upgrade onnxruntime."
        ) from error
    # By default the session silently falls back to the CPU, both on loading and after a failed run.
    session.disable_fallback()
    if use_cuda and _CUDA_PROVIDER not in session.get_providers():
        raise PavescoutError("ONNX Runtime cannot start CUDA. Check its CUDA and cuDNN versions.")
    return session


@cache
def _register_shared_arena() -> None:
    """Create one CPU memory arena for all sessions. They run in turn, and an arena never shrinks."""
    allocator_type, memory_type = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    memory_info = onnxruntime.OrtMemoryInfo("Cpu", allocator_type, 0, memory_type)
    onnxruntime.create_and_register_allocator(memory_info, onnxruntime.OrtArenaCfg({}))


def preprocess_batch(batch: Array, spec: ImageInput) -> Array:
    """Convert a `batch` of uint8 RGB tiles to the layout, type and scaling of `spec`."""
    if spec.dtype == "uint8":
        return batch
    planes = (batch[..., ::-1] if spec.colour == "BGR" else batch).transpose(0, 3, 1, 2)
    floats = planes.astype(np.float32, order="C")
    floats -= np.reshape(spec.mean, (3, 1, 1)).astype(np.float32) * 255
    floats /= np.reshape(spec.std, (3, 1, 1)).astype(np.float32) * 255
    return floats if spec.layout == "NCHW" else np.ascontiguousarray(floats.transpose(0, 2, 3, 1))


def batch_tiles(tiles: Iterable[Pixels], max_batch_size: int) -> Iterator[list[Pixels]]:
    """Yield batches of up to `max_batch_size` consecutive tiles of equal shape."""
    for _, same_shape_tiles in groupby(tiles, np.shape):
        while batch := list(islice(same_shape_tiles, max_batch_size)):
            yield batch


def count_available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
