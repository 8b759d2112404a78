"""Export of a trained network to ONNX, with its manifest."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import onnx
import torch

from pavescout.arrays import Pixels
from pavescout.inference.backend import OnnxRuntimeBackend
from pavescout.inference.backend_divergence import MAX_DIVERGENCE, compute_divergence
from pavescout.inference.model_loading import OnnxModel, compute_graph_sha256, write_manifest
from pavescout.storage.records.models import Int8Graph, ModelManifest
from pavescout_export.cpu import quantise_for_cpu
from pavescout_export.graph import prepend_preprocessing, strip_metadata


class ModelExport(NamedTuple):
    network: torch.nn.Module
    output_names: list[str]
    draft_manifest: ModelManifest
    calibration_tiles: Sequence[Pixels] = ()
    """Representative inputs. If there are any, an INT8 graph is calibrated on them."""


def publish_model(export: ModelExport, output_directory: Path) -> Path:
    """Write the ONNX graphs, and the draft manifest with their file names and hashes. Return its path."""
    manifest = msgspec.structs.replace(export.draft_manifest, file=f"{export.draft_manifest.name}.onnx")
    model = OnnxModel.from_graph(manifest, _export_onnx(export.network, export.output_names))
    (output_directory / manifest.file).write_bytes(model.onnx)
    int8 = write_int8_graph(model, export.calibration_tiles, output_directory) if export.calibration_tiles else None
    path = output_directory / f"{manifest.name}.json"
    write_manifest(msgspec.structs.replace(model.manifest, int8=int8), path)
    return path


def write_int8_graph(model: OnnxModel, calibration_tiles: Sequence[Pixels], output_directory: Path) -> Int8Graph | None:
    """Write the quantised graph. Return None if it diverges from the float graph, which the CPU then runs."""
    manifest = model.manifest
    graph = quantise_for_cpu(onnx.load_from_string(model.onnx), calibration_tiles).SerializeToString()
    backends = OnnxRuntimeBackend(model), OnnxRuntimeBackend(OnnxModel(manifest, graph))
    if compute_divergence(*backends, manifest, calibration_tiles) > MAX_DIVERGENCE["int8"]:
        return None
    (output_directory / (file_name := f"{manifest.name}.int8.onnx")).write_bytes(graph)
    return Int8Graph(file_name, compute_graph_sha256(graph), made_from=manifest.sha256)


def _export_onnx(network: torch.nn.Module, output_names: list[str]) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # users cannot act on the exporter's deprecation warnings
        program = torch.onnx.export(
            network.eval(),
            (torch.zeros(2, 3, 128, 192),),
            input_names=["image"],
            output_names=output_names,
            dynamic_shapes=({0: "batch", 2: "height", 3: "width"},),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    prepend_preprocessing(model)
    strip_metadata(model)
    return bytes(model.SerializeToString())
