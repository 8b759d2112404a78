"""A worker's proxies for the networks that run in the GPU process."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import zmq

from pavescout import serialization
from pavescout.arrays import Array, Pixels
from pavescout.inference.model_loading import load_models
from pavescout.inference.networks import Networks, build_networks
from pavescout.pipeline.gpu.protocol import (
    TILE_BUFFER_BYTES,
    GpuEndpoint,
    InferenceReplyHeader,
    InferenceRequest,
    view_shared_tiles,
)
from pavescout.pipeline.ipc import ParentConnection
from pavescout.settings import AnalysisSettings
from pavescout.storage.records.models import ModelRole


def connect_remote_networks(
    settings: AnalysisSettings, endpoint: GpuEndpoint, parent: ParentConnection[Any]
) -> Networks:
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.REQ)
    socket.set(zmq.LINGER, 0)
    socket.connect(endpoint.address)
    models = load_models(settings)
    return build_networks(
        {role: (model.manifest, _RemoteBackend(role, endpoint, socket, parent)) for role, model in models.items()}
    )


class _RemoteBackend:
    name = "the GPU process"

    def __init__(
        self, role: ModelRole, endpoint: GpuEndpoint, socket: zmq.Socket[bytes], parent: ParentConnection[Any]
    ) -> None:
        self._role, self._endpoint, self._socket, self._parent = role, endpoint, socket, parent

    def run_tiles(self, tiles: Iterable[Pixels]) -> Iterator[list[Array]]:
        batch: list[Pixels] = []
        for tile in tiles:
            if batch and sum(batched.nbytes for batched in batch) + tile.nbytes > TILE_BUFFER_BYTES:
                yield from self._run_batch(batch)
                batch = []
            batch.append(tile)
        yield from self._run_batch(batch)

    def _run_batch(self, tiles: list[Pixels]) -> list[list[Array]]:
        shapes = [tile.shape for tile in tiles]
        for tile, shared_tile in zip(tiles, view_shared_tiles(self._endpoint.tile_buffer, shapes), strict=True):
            shared_tile[...] = tile
        request = InferenceRequest(self._role, self._endpoint.worker_index, shapes)
        self._socket.send(serialization.encode_msgpack(request))
        while not self._socket.poll(500):
            if not self._parent.is_alive:
                sys.exit()
        header, *output_frames = self._socket.recv_multipart(copy=False)
        frames = iter(output_frames)
        return [
            [np.frombuffer(next(frames).buffer, dtype).reshape(shape) for dtype, shape in outputs]
            for outputs in serialization.decode_msgpack(header.bytes, InferenceReplyHeader)
        ]
