"""The TensorRT back end. Use it from one thread of one process."""

import math
from collections.abc import Iterable, Iterator
from itertools import cycle
from typing import Any

import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout.errors import PavescoutError
from pavescout.inference.backend import batch_tiles
from pavescout.inference.gpu import nvidia

TensorShape = tuple[int, ...]


class _BatchBuffers:
    """The pinned host buffers, device buffers and CUDA stream of one batch."""

    def __init__(self, tensors: dict[str, tuple[TensorShape, Any]]) -> None:
        cuda = nvidia.load_cuda()
        self._host_arrays = {
            name: cuda.pagelocked_empty(math.prod(shape), dtype) for name, (shape, dtype) in tensors.items()
        }
        self.device_memory = {name: cuda.mem_alloc(array.nbytes) for name, array in self._host_arrays.items()}
        self.stream = cuda.Stream()
        self.upload_event, self.compute_event = cuda.Event(), cuda.Event()

    def get_host_view(self, name: str, shape: TensorShape) -> Array:
        view: Array = self._host_arrays[name][: math.prod(shape)].reshape(shape)
        return view


class TensorRtBackend:
    """Runs an engine with double buffering, so that one batch is copied while the other is computed."""

    def __init__(self, serialised_engine: bytes, output_names: list[str], precision: str) -> None:
        trt, cuda = nvidia.load_tensorrt(), nvidia.load_cuda()
        self.name = f"TensorRT {trt.__version__} in {precision.upper()}"
        self._runtime = trt.Runtime(nvidia.get_logger())  # must outlive the engine
        self._engine = engine = self._runtime.deserialize_cuda_engine(serialised_engine)
        _check_success(engine is not None, "load the engine")
        self._context = engine.create_execution_context()
        _check_success(self._context is not None, "find the memory for the engine")
        self._compute_stream = cuda.Stream()

        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        self._output_names = output_names
        (self._input_name,) = set(names) - set(output_names)
        declared_shape = max_shape = tuple(engine.get_tensor_shape(self._input_name))
        if -1 in declared_shape:
            max_shape = tuple(engine.get_tensor_profile_shape(self._input_name, 0)[-1])
        self._batch_size, self._is_batch_size_fixed = max_shape[0], declared_shape[0] != -1
        self._shapes: dict[str, TensorShape] = {}
        self._set_input_shape(max_shape)
        _check_success(min(map(min, self._shapes.values())) > 0, "tell the size of the model's output")
        dtypes = {name: trt.nptype(engine.get_tensor_dtype(name)) for name in names}
        tensors = {name: (self._shapes[name], dtypes[name]) for name in names}
        self._buffer_sets = [_BatchBuffers(tensors), _BatchBuffers(tensors)]

    def run_tiles(self, tiles: Iterable[Pixels]) -> Iterator[list[Array]]:
        for buffers in self._buffer_sets:
            buffers.stream.synchronize()  # in case an earlier caller did not consume all its results
        previous: Iterable[list[Array]] = ()
        for buffers, batch in zip(cycle(self._buffer_sets), batch_tiles(tiles, self._batch_size)):
            self._enqueue_batch(buffers, batch)
            yield from previous
            previous = self._collect_results(buffers, self._shapes, len(batch))
        yield from previous

    def _enqueue_batch(self, buffers: _BatchBuffers, batch: list[Pixels]) -> None:
        cuda = nvidia.load_cuda()
        shape = (self._batch_size if self._is_batch_size_fixed else len(batch), *batch[0].shape)
        pixels = buffers.get_host_view(self._input_name, shape)
        np.stack(batch, out=pixels[: len(batch)])
        cuda.memcpy_htod_async(buffers.device_memory[self._input_name], pixels, buffers.stream)
        self._compute_stream.wait_for_event(buffers.upload_event.record(buffers.stream))

        self._set_input_shape(shape)
        for name, memory in buffers.device_memory.items():
            _check_success(self._context.set_tensor_address(name, int(memory)), f"bind {name}")
        _check_success(self._context.execute_async_v3(self._compute_stream.handle), "run the engine")

        buffers.stream.wait_for_event(buffers.compute_event.record(self._compute_stream))
        for name in self._output_names:
            host = buffers.get_host_view(name, self._shapes[name])
            cuda.memcpy_dtoh_async(host, buffers.device_memory[name], buffers.stream)

    def _collect_results(
        self, buffers: _BatchBuffers, shapes: dict[str, TensorShape], tile_count: int
    ) -> Iterator[list[Array]]:
        buffers.stream.synchronize()
        for index in range(tile_count):
            yield [buffers.get_host_view(name, shapes[name])[index].copy() for name in self._output_names]

    def _set_input_shape(self, shape: TensorShape) -> None:
        if shape != self._shapes.get(self._input_name):
            self._compute_stream.synchronize()  # the context must not change under a running batch
            _check_success(self._context.set_input_shape(self._input_name, shape), f"take tiles of {shape}")
            outputs = {name: tuple(self._context.get_tensor_shape(name)) for name in self._output_names}
            self._shapes = {self._input_name: shape, **outputs}


def _check_success(succeeded: bool, action: str) -> None:
    """Raise unless `succeeded`. TensorRT reports failure by returning None or False, and logs the cause."""
    if not succeeded:
        raise PavescoutError(f"TensorRT cannot {action}. Run `pavescout export` on this machine.")
