"""Infers the manifest of a third-party ONNX file."""

import ast
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np

from pavescout.arrays import Array
from pavescout.errors import PavescoutError
from pavescout.inference.backend import OnnxRuntimeBackend, open_session
from pavescout.inference.class_names import map_classes
from pavescout.inference.model_loading import OnnxModel, compute_graph_sha256
from pavescout.inference.validation import run_probe_tile, validate_manifest
from pavescout.storage.records.models import ModelManifest, ModelOutput, ModelRole, OutputKind

_INPUT_SCALINGS = {
    "unit": {},
    "levels": {"std": (1 / 255,) * 3},
    "signed": {"mean": (0.5,) * 3, "std": (0.5,) * 3},
    "imagenet": {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
}
_YOLO_THRESHOLD = 0.25
_TILE_OVERLAP_FRACTION = 0.2
_UNET_MULTIPLE_PX = 32


@dataclass(frozen=True)
class ManifestHints:
    """Properties of a model that its ONNX file does not record."""

    task: ModelRole
    resolution_mm: tuple[float, float]
    class_overrides: dict[str, str]  # from the model's class name or index to pavescout's class
    scaling: str | None = None
    is_bgr: bool = False


def infer_manifest(path: Path, hints: ManifestHints) -> tuple[ModelManifest, list[str]]:
    """Return the manifest, validated against the model, and the model's original class names."""
    if path.suffix.lower() in (".pt", ".pth", ".engine"):
        raise PavescoutError(f"{path} is not ONNX. Export it: yolo export model=FILE format=onnx")
    onnx = path.read_bytes()
    session = open_session(onnx, path.name)
    metadata = session.get_modelmeta().custom_metadata_map
    is_yolo = "names" in metadata and "stride" in metadata
    fields = {
        "name": path.stem,
        "task": "marking_detection",
        "file": path.name,
        "sha256": compute_graph_sha256(onnx),
        "classes": ["unknown"],
        "input": _infer_input_spec(session.get_inputs(), metadata if is_yolo else None, hints),
        "resolution_mm": hints.resolution_mm,
        "threshold": _YOLO_THRESHOLD if is_yolo else 0.5,
        "licence": metadata.get("license", "not stated"),
        "trained_on": [],
    }
    draft = _build_manifest(fields, path)
    backend = OnnxRuntimeBackend(OnnxModel(draft, onnx))
    outputs = run_probe_tile(backend, draft)
    output, names = _infer_yolo_output(metadata, outputs) if is_yolo else _infer_dense_output(outputs, hints.task)
    classes = map_classes(names, hints.task, hints.class_overrides)
    manifest = _build_manifest(fields | {"task": hints.task, "classes": classes, "output": output}, path)
    validate_manifest(backend, manifest)
    return manifest, names


def _build_manifest(fields: dict[str, Any], path: Path) -> ModelManifest:
    try:
        return msgspec.convert(msgspec.to_builtins(fields), ModelManifest)
    except msgspec.ValidationError as error:
        raise PavescoutError(f"Cannot use {path}: {error}.") from error


def _infer_input_spec(inputs: list[Any], yolo_metadata: dict[str, str] | None, hints: ManifestHints) -> dict[str, Any]:
    shape, dtype = inputs[0].shape, inputs[0].type
    if len(inputs) > 1 or len(shape) != 4 or 3 not in (shape[1], shape[3]):
        raise PavescoutError(f"The model takes {shape}, but must take one batch of colour images.")
    if dtype not in ("tensor(float)", "tensor(uint8)"):
        raise PavescoutError(f"The model takes {dtype}. Export it in FP32: `pavescout export` reduces it later.")
    is_float, is_planar = dtype == "tensor(float)", shape[1] == 3
    height, width = shape[2:] if is_planar else shape[1:3]
    spec: dict[str, Any] = {
        "layout": "NCHW" if is_planar else "NHWC",
        "dtype": "float32" if is_float else "uint8",
        "colour": "BGR" if hints.is_bgr else "RGB",
        "multiple_px": _UNET_MULTIPLE_PX,
    }
    if yolo_metadata:
        if hints.is_bgr or hints.scaling not in (None, "unit"):
            raise PavescoutError("YOLO takes RGB from 0 to 1. Leave out --bgr and --scaling.")
        height, width = ast.literal_eval(yolo_metadata.get("imgsz", "None")) or (height, width)
    elif is_float and not hints.scaling:
        raise PavescoutError(
            "An ONNX file does not record how its input was scaled in training. "
            f"Give --scaling, as one of: {', '.join(_INPUT_SCALINGS)}."
        )
    if is_float:
        spec |= _INPUT_SCALINGS[hints.scaling or "unit"]
    if isinstance(width, int) and isinstance(height, int):
        fit = "stretch" if hints.task == "marking_segmentation" else "tile"
        context_px = round(min(width, height) * _TILE_OVERLAP_FRACTION / 2)
        spec |= {"size_px": (width, height), "fit": fit, "context_px": context_px, "multiple_px": 8}
    return spec


def _infer_yolo_output(metadata: dict[str, str], outputs: list[Array]) -> tuple[ModelOutput, list[str]]:
    task = metadata.get("task", "segment" if len(outputs) == 2 else "detect")
    is_detr = "detr" in (metadata.get("head", "") + metadata.get("description", "")).lower()
    if is_detr or task not in ("detect", "segment", "obb"):
        raise PavescoutError(
            f"This is a {'RT-DETR' if is_detr else task} model. Use a YOLO detect, segment or obb model."
        )
    names = [str(name) for _, name in sorted(ast.literal_eval(metadata["names"]).items())]
    extra_field_count = len(outputs[1]) if task == "segment" else int(task == "obb")
    # Old exports do not record this, but a raw output has far more candidates than an end-to-end row has fields.
    end_to_end = outputs[0].shape[1] == 6 + extra_field_count
    return ModelOutput(cast(OutputKind, task), end_to_end), names


def _infer_dense_output(outputs: list[Array], task: ModelRole) -> tuple[ModelOutput, list[str]]:
    primary = outputs[0]
    if task == "marking_detection":
        raise PavescoutError(
            "A detector must be an ONNX export by Ultralytics, with its metadata, or come from `pavescout train`."
        )
    is_channels_last = primary.ndim == 3 and primary.shape[2] < primary.shape[0]
    channel_count = 1 if primary.ndim == 2 else min(primary.shape[0], primary.shape[-1])
    has_logits = np.abs(primary - 0.5).max() > 0.501  # an approximated sigmoid may slightly exceed [0, 1]
    output = ModelOutput(
        layout="NHWC" if is_channels_last else "NCHW",
        activation=("sigmoid" if channel_count == 1 else "softmax") if has_logits else None,
        pavement=False,
    )
    return output, [str(index) for index in range(channel_count)]
