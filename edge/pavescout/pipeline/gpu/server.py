"""The GPU process. It exits on any failure, since a CUDA error persists for the lifetime of its process."""

import time

import numpy as np
import zmq

from pavescout import serialization
from pavescout.errors import PavescoutError
from pavescout.inference.backend import Backend
from pavescout.inference.gpu.selection import describe_selections, select_backend
from pavescout.inference.model_loading import load_models
from pavescout.pipeline.gpu.protocol import GpuHeartbeat, InferenceRequest, SharedTileBuffer, view_shared_tiles
from pavescout.pipeline.ipc import ParentConnection
from pavescout.pipeline.messages import FailureReply
from pavescout.settings import AnalysisSettings

_HEARTBEAT_INTERVAL_S = 0.5


def serve_inference(
    parent_address: str, bind_address: str, settings: AnalysisSettings, tile_buffers: list[SharedTileBuffer]
) -> None:
    parent: ParentConnection[bool] = ParentConnection(bool, parent_address)
    selections = {}
    try:
        for role, model in load_models(settings).items():
            parent.send_message(None)
            selections[role] = select_backend(model, settings)
    except PavescoutError as error:
        parent.send_message(FailureReply(str(error)))
        while parent.is_alive:  # the coordinator aborts the run and kills this process
            time.sleep(_HEARTBEAT_INTERVAL_S)
        return
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.REP)
    socket.set(zmq.LINGER, 0)
    socket.bind(bind_address)
    fallbacks = [selection for selection in selections.values() if selection.rejection_reasons]
    heartbeat = GpuHeartbeat(
        socket.getsockopt_string(zmq.LAST_ENDPOINT),
        uses_cpu=any(selection.kind == "cpu" for selection in selections.values()),
        fallback_warning=describe_selections(fallbacks),
    )
    while parent.is_alive:
        parent.send_message(heartbeat)
        next_heartbeat_s = time.monotonic() + _HEARTBEAT_INTERVAL_S
        while (remaining_s := next_heartbeat_s - time.monotonic()) > 0 and socket.poll(int(remaining_s * 1000)):
            request = serialization.decode_msgpack(socket.recv(), InferenceRequest)
            frames = _handle_inference_request(request, selections[request.role].backend, tile_buffers)
            socket.send_multipart(frames, copy=False)


def _handle_inference_request(
    request: InferenceRequest, backend: Backend, tile_buffers: list[SharedTileBuffer]
) -> list[bytes | memoryview]:
    results = list(backend.run_tiles(view_shared_tiles(tile_buffers[request.worker_index], request.tile_shapes)))
    header = [[(output.dtype.str, output.shape) for output in outputs] for outputs in results]
    frames = [np.ascontiguousarray(output).data for outputs in results for output in outputs]
    return [serialization.encode_msgpack(header), *frames]
