"""The messages of the GPU process. Tiles are stored contiguously in shared memory."""

import ctypes
import math
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from pavescout.arrays import Pixels
from pavescout.pipeline.messages import FailureReply
from pavescout.storage.records.models import ModelRole

type SharedTileBuffer = ctypes.Array[ctypes.c_ubyte]
TILE_BUFFER_BYTES = 1 << 24  # holds the largest tile that a manifest may specify


class GpuEndpoint(NamedTuple):
    """What a worker needs to send requests to the GPU process."""

    address: str
    worker_index: int
    tile_buffer: SharedTileBuffer


class GpuHeartbeat(msgspec.Struct, frozen=True, tag=True):
    """Sent to the coordinator once the models are loaded, and periodically afterwards."""

    address: str
    uses_cpu: bool  # whether any model runs on the CPU
    fallback_warning: str  # which models are not on the best back end, and why


type GpuStatusMessage = GpuHeartbeat | FailureReply | None
"""None is a keep-alive between models, since a large model is slow to validate against the CPU."""


class InferenceRequest(msgspec.Struct, frozen=True):
    """Sent by a worker. The reply is an `InferenceReplyHeader`, then one frame for each output of each tile."""

    role: ModelRole
    worker_index: int
    tile_shapes: list[tuple[int, ...]]


InferenceReplyHeader = list[list[tuple[str, tuple[int, ...]]]]
"""The type and shape of each output of each tile."""


def view_shared_tiles(tile_buffer: SharedTileBuffer, tile_shapes: list[tuple[int, ...]]) -> Iterator[Pixels]:
    offset = 0
    for shape in tile_shapes:
        yield np.frombuffer(memoryview(tile_buffer), np.uint8, math.prod(shape), offset).reshape(shape)
        offset += math.prod(shape)
