"""Measures the divergence between the outputs of two back ends."""

from collections.abc import Sequence

import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout.inference.backend import Backend
from pavescout.inference.dense import compute_probabilities
from pavescout.inference.tiling import compute_max_tile_size
from pavescout.inference.yolo.decode import decode_instances, parse_candidates, rasterise_instances
from pavescout.storage.records.models import ModelManifest

MAX_DIVERGENCE = {"fp32": 0.01, "fp16": 0.02, "int8": 0.10}
_MIN_AUXILIARY_CELL_FRACTION = 0.03
_MIN_CELL_COUNT = 50


def compute_divergence(
    reference: Backend, candidate: Backend, manifest: ModelManifest, tiles: Sequence[Pixels]
) -> float:
    """Return the relative change in probability, from 0 to 1, of the output that differs most.

    Cells where neither back end detects anything are excluded, since they would hide the loss of every crack. YOLO
    candidates are compared as confidence maps before NMS, where rounding may select another of two similar boxes.
    """
    expected, actual = list(reference.run_tiles(tiles)), list(candidate.run_tiles(tiles))
    if not all(np.isfinite(output).all() for outputs in actual for output in outputs):
        return 1.0
    # A model that detects nothing in these tiles is compared around its peak probability.
    peak_probability = max(_compute_peak_probability(outputs, manifest) for outputs in expected)
    min_probability = min(manifest.threshold, peak_probability) / 2
    sums = []
    for tile_outputs in zip(expected, actual, strict=True):
        maps = [_compute_probability_maps(outputs, manifest, min_probability) for outputs in tile_outputs]
        sums.append([_sum_difference_and_magnitude(a, b, min_probability) for a, b in zip(*maps, strict=True)])
    change, total = np.sum(sums, axis=0).T
    # With only a few active cells, any rounding error would be a large fraction of the total.
    min_cell_counts = np.full(len(total), float(_MIN_CELL_COUNT))
    if manifest.is_dense:  # auxiliary outputs cover large regions: pavement, classes and vehicles
        cell_counts = np.sum([[output.size for output in outputs] for outputs in expected], axis=0)[1 : len(total)]
        min_cell_counts[1:] = np.maximum(min_cell_counts[1:], _MIN_AUXILIARY_CELL_FRACTION * cell_counts)
    return float(np.max(change / np.maximum(total, min_cell_counts * min_probability + 1e-30)))


def _compute_peak_probability(outputs: list[Array], manifest: ModelManifest) -> float:
    if manifest.is_dense:
        return float(compute_probabilities(outputs, manifest)[0].max())
    return float(parse_candidates(outputs[0], manifest)[:, 4].max())


def _compute_probability_maps(outputs: list[Array], manifest: ModelManifest, min_probability: float) -> list[Array]:
    if manifest.is_dense:
        return compute_probabilities(outputs, manifest)
    maps = np.zeros((len(manifest.active_classes), *compute_max_tile_size(manifest.input)[::-1]), np.uint8)
    instances = decode_instances(outputs, manifest, min_probability, apply_nms=False)
    rasterise_instances(maps, instances, manifest.active_classes)
    return [maps / np.float32(255)]


def _sum_difference_and_magnitude(expected: Array, actual: Array, min_probability: float) -> tuple[float, float]:
    magnitude = np.maximum(np.abs(expected), np.abs(actual))
    is_active = magnitude > min_probability
    return float(np.abs(expected[is_active] - actual[is_active]).sum()), float(magnitude[is_active].sum())
