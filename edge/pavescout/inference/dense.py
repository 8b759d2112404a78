"""Converts the outputs of a dense model to channels-first probabilities."""

from collections.abc import Iterable, Iterator

import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout.inference.backend import Backend
from pavescout.storage.records.models import ModelManifest


class DenseBackend:
    """Wraps a back end so that it yields probabilities, with one channel for each active class."""

    def __init__(self, backend: Backend, manifest: ModelManifest) -> None:
        self.name = backend.name
        self._backend, self._manifest = backend, manifest

    def run_tiles(self, tiles: Iterable[Pixels]) -> Iterator[list[Array]]:
        return (compute_probabilities(outputs, self._manifest) for outputs in self._backend.run_tiles(tiles))


def compute_probabilities(outputs: list[Array], manifest: ModelManifest) -> list[Array]:
    primary, *auxiliary = (to_channels_first(output, manifest) for output in outputs)
    if manifest.output.activation == "sigmoid":
        primary = 0.5 + 0.5 * np.tanh(0.5 * primary)  # unlike exp, tanh cannot overflow
    elif manifest.output.activation == "softmax":
        primary = np.exp(primary - primary.max(axis=0))
        primary /= primary.sum(axis=0)
    if len(active_classes := manifest.active_classes) < len(manifest.classes):
        classes = np.array(manifest.classes)
        primary = np.stack([primary[classes == name].sum(axis=0).clip(max=1) for name in active_classes])
    return [primary, *auxiliary]


def to_channels_first(output: Array, manifest: ModelManifest) -> Array:
    if output.ndim == 2:
        return output[None]
    return np.moveaxis(output, -1, 0) if manifest.output.layout == "NHWC" else output
