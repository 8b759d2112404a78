"""Validates a manifest by running its model on a probe tile."""

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout.errors import PavescoutError
from pavescout.inference.backend import Backend
from pavescout.inference.dense import to_channels_first
from pavescout.inference.tiling import compute_tile_size
from pavescout.storage.records.models import ImageInput, ModelManifest

_PROBE_TILE_PX = 192


def make_probe_tile(spec: ImageInput) -> Pixels:
    """Return a synthetic tile of noisy asphalt with a painted stripe, a crack and a band of sealant."""
    width, height = compute_tile_size(spec, _PROBE_TILE_PX)
    rng = np.random.default_rng(0)
    grey = np.full((height, width), 120, np.uint8)
    grey[:, width // 8 : width // 4] = 225
    for fraction, thickness in ((0.3, 2), (0.7, 12)):
        rows = fraction * height + rng.normal(0, 2.5, width // 4).cumsum()
        path = np.column_stack([np.arange(len(rows)) * 4, rows]).astype(np.int32)
        cv2.polylines(grey, [path], False, 40, thickness, cv2.LINE_AA)
    noisy = (grey + rng.normal(0, 6, grey.shape)).clip(0, 255).astype(np.uint8)
    return np.dstack([noisy] * 3)


def run_probe_tile(backend: Backend, manifest: ModelManifest) -> list[Array]:
    try:
        (outputs,) = backend.run_tiles([make_probe_tile(manifest.input)])
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise _make_mismatch_error(manifest, f"it refuses the `input` ({error})") from error
    return outputs


def validate_manifest(backend: Backend, manifest: ModelManifest) -> None:
    """Raise if `manifest` does not describe the model, so that a survey fails at start-up and not on each photo."""
    outputs = run_probe_tile(backend, manifest)
    if manifest.is_dense:
        _validate_dense_outputs(outputs, manifest)
    if not (_matches_dense_spec if manifest.is_dense else _matches_yolo_spec)(outputs, manifest):
        shapes = " and ".join(" x ".join(map(str, output.shape)) for output in outputs)
        raise _make_mismatch_error(manifest, f"it gives {shapes}, which `output` and `classes` do not describe")


def _validate_dense_outputs(outputs: list[Array], manifest: ModelManifest) -> None:
    """Raise for defects of the model itself, which no manifest can correct."""
    if any(output.dtype != np.float32 or output.ndim not in (2, 3) for output in outputs):
        raise PavescoutError(
            f"{manifest.file} must give only maps of float32 logits or probabilities. Export it "
            "in FP32, with no argmax, threshold or classification head."
        )
    width, height = compute_tile_size(manifest.input, _PROBE_TILE_PX)
    rows, columns = to_channels_first(outputs[0], manifest).shape[1:]
    stride = 2 ** round(np.log2(width / columns))
    if stride < 1 or (columns * stride, rows * stride) != (width, height):
        raise PavescoutError(
            f"{manifest.file} gives a map of {columns} x {rows} for a tile of {width} x {height}. "
            "It must cover the whole tile, at a stride of 1, 2, 4...: pad the convolutions."
        )


def _matches_dense_spec(outputs: list[Array], manifest: ModelManifest) -> bool:
    if manifest.task == "crack_segmentation" and manifest.output.pavement and len(outputs) < 2:
        return False
    channel_count = len(to_channels_first(outputs[0], manifest))
    return manifest.task == "marking_detection" or channel_count == len(manifest.classes)


def _matches_yolo_spec(outputs: list[Array], manifest: ModelManifest) -> bool:
    kind = manifest.output.kind
    if [output.ndim for output in outputs] != ([2, 3] if kind == "segment" else [2]):
        return False
    extra_field_count = len(outputs[1]) if kind == "segment" else int(kind == "obb")
    if manifest.output.end_to_end:
        return bool(outputs[0].shape[1] == 6 + extra_field_count)
    return len(outputs[0]) == 4 + len(manifest.classes) + extra_field_count


def _make_mismatch_error(manifest: ModelManifest, reason: str) -> PavescoutError:
    return PavescoutError(
        f"The manifest of {manifest.name} does not fit {manifest.file}: {reason}. "
        "`pavescout manifest` writes one that does."
    )
