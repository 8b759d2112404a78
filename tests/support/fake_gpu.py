"""Fakes of pycuda and the TensorRT runtime, for testing the backend's buffers and stream synchronisation.

Queued operations run as late as CUDA allows, so that a missing wait gives a wrong result. An engine is an ONNX graph
executed by ONNX Runtime.
"""

from collections import deque
from types import SimpleNamespace

import numpy as np
import onnxruntime


class Stream:
    def __init__(self):
        self.handle, self.queue = self, deque()

    def run_until(self, is_finished):
        while self.queue and not is_finished():
            self.queue.popleft()()

    def synchronize(self):
        self.run_until(lambda: False)

    def wait_for_event(self, event):
        stream, completions = event.stream, event.completions
        self.queue.append(lambda: stream.run_until(lambda: completions))


class Event:
    def record(self, stream):
        self.stream, self.completions = stream, (completions := [])
        stream.queue.append(lambda: completions.append(True))
        return self


class FakeCuda:
    Stream, Event, pagelocked_empty = Stream, Event, staticmethod(np.zeros)

    def __init__(self):
        self.allocations = []

    def mem_alloc(self, size):
        self.allocations.append(np.zeros(size, np.uint8))
        return len(self.allocations) - 1

    def get_array_view(self, address, shape, dtype):
        return np.ndarray(shape, dtype, self.allocations[address])

    def memcpy_htod_async(self, destination, host, stream):
        stream.queue.append(lambda: np.copyto(self.get_array_view(destination, host.shape, host.dtype), host))

    def memcpy_dtoh_async(self, host, source, stream):
        stream.queue.append(lambda: np.copyto(host, self.get_array_view(source, host.shape, host.dtype)))


class FakeEngine:
    """Implements both the engine and its execution context."""

    def __init__(self, onnx_model, cuda, max_shape):
        self._session, self._cuda, self._max_shape = onnxruntime.InferenceSession(onnx_model), cuda, max_shape
        self._names = ["pixels", *(output.name for output in self._session.get_outputs())]
        declared_shape = self._session.get_inputs()[0].shape
        self._shapes = {"pixels": [size if isinstance(size, int) else -1 for size in declared_shape]}
        self._addresses, self.batch_sizes = {}, []
        self.num_io_tensors = len(self._names)
        self.get_tensor_name = self._names[::-1].__getitem__  # TensorRT does not guarantee the tensor order

    def create_execution_context(self):
        return self

    def get_tensor_dtype(self, name):
        return np.uint8 if name == "pixels" else np.float32

    def get_tensor_shape(self, name):
        return self._shapes[name]

    def get_tensor_profile_shape(self, name, profile):
        return [None, None, self._max_shape]

    def set_input_shape(self, name, shape):
        outputs = self._session.run(None, {name: np.zeros(shape, np.uint8)})
        self._shapes = dict(zip(self._names, [shape, *map(np.shape, outputs)], strict=True))
        return bool(np.less_equal(shape, self._max_shape).all())

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        addresses = dict(self._addresses)

        def execute():
            pixels, *output_buffers = (
                self._cuda.get_array_view(addresses[name], self._shapes[name], self.get_tensor_dtype(name))
                for name in self._names
            )
            for output_buffer, output in zip(output_buffers, self._session.run(None, {"pixels": pixels}), strict=True):
                output_buffer[...] = output

        self.batch_sizes.append(self._shapes["pixels"][0])
        stream.queue.append(execute)
        return True


def make_fake_tensorrt(engine):
    return SimpleNamespace(
        __version__="0",
        Runtime=lambda logger: SimpleNamespace(deserialize_cuda_engine=lambda _: engine),
        nptype=lambda dtype: dtype,
    )
