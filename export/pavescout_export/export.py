"""`pavescout export`: converts a model, checks its divergence from the original, and builds its engine."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace
from rich.progress import Progress

from pavescout.arrays import Pixels
from pavescout.atomic_write import write_file_atomically
from pavescout.errors import PavescoutError
from pavescout.inference.backend import OnnxRuntimeBackend
from pavescout.inference.backend_divergence import MAX_DIVERGENCE, compute_divergence
from pavescout.inference.gpu.engines import EngineKey, EngineMetadata, get_metadata_path
from pavescout.inference.model_loading import OnnxModel, write_manifest
from pavescout.inference.networks import create_cpu_backend
from pavescout.storage.records.models import ImageInput
from pavescout_export.engine import build_engine
from pavescout_export.precision import to_fp16, to_int8
from pavescout_export.prepare import prepare_graph
from pavescout_export.rounding import emulate_fp16_rounding
from pavescout_export.samples import collect_sample_tiles

_STEPS = ("reading samples", "converting", "comparing with FP32", "building")


@dataclass(frozen=True)
class ExportOptions:
    precision: str
    output_directory: Path
    photo_directory: Path | None
    gsd_mm: float
    memory_mb: int


def export_engine(model: OnnxModel, options: ExportOptions, progress: Progress) -> tuple[Path, float]:
    """Return the engine's path, and the divergence of its graph from `model`."""
    manifest, precision = model.manifest, options.precision
    key = EngineKey.from_manifest(manifest, precision)
    task = progress.add_task("", total=len(_STEPS))

    def begin_step(step: int) -> None:
        progress.update(task, description=f"{manifest.name}: {_STEPS[step]}", completed=step)

    begin_step(0)
    reference = create_cpu_backend(model)
    samples = collect_sample_tiles(manifest, options.photo_directory, options.gsd_mm)

    begin_step(1)
    path = key.get_engine_path(options.output_directory, manifest.name)
    converted = convert_model(model, precision, samples.calibration_tiles, path.with_suffix(".onnx").name)

    begin_step(2)
    candidate = OnnxRuntimeBackend(emulate_fp16_rounding(converted))
    divergence = compute_divergence(reference, candidate, manifest, samples.validation_tiles)
    output_names = candidate.output_names
    if divergence > (limit := MAX_DIVERGENCE[precision]):
        remedies = {"int8": "Use --precision fp16", "fp16": "Use --precision fp32"}
        raise PavescoutError(
            f"In {precision.upper()}, {manifest.name} drifts {divergence:.1%} from the original, and "
            f"the limit is {limit:.0%}, so no engine was built. "
            f"{remedies.get(precision, 'Export the ONNX file again')}."
        )
    del reference, candidate  # the builder needs the memory

    begin_step(3)
    device_digest = hashlib.sha256(f"{key.tensorrt} {key.device}".encode()).hexdigest()[:12]
    timing_cache_path = options.output_directory / f"timings-{device_digest}.cache"
    engine = build_engine(converted.onnx, manifest.input, options.memory_mb, timing_cache_path, progress)
    write_file_atomically(path, engine)
    write_file_atomically(path.with_suffix(".onnx"), converted.onnx)
    write_manifest(converted.manifest, path.with_suffix(".json"))
    metadata = EngineMetadata(key, hashlib.sha256(engine).hexdigest(), divergence, output_names)
    write_file_atomically(get_metadata_path(path), msgspec.json.format(msgspec.json.encode(metadata)))
    progress.update(task, description=manifest.name, completed=len(_STEPS))
    return path, divergence


def convert_model(original: OnnxModel, precision: str, calibration_tiles: list[Pixels], file_name: str) -> OnnxModel:
    """Return the graph that the engine is built from, as a standalone model that any command can use."""
    graph = prepare_graph(original)
    if precision != "fp32":
        graph = to_fp16(graph) if precision == "fp16" else to_int8(graph, calibration_tiles)
    onnx = graph.SerializeToString()
    spec, default_spec = original.manifest.input, ImageInput()
    defaults = {name: getattr(default_spec, name) for name in ("layout", "dtype", "colour", "mean", "std")}
    return OnnxModel.from_graph(replace(original.manifest, file=file_name, input=replace(spec, **defaults)), onnx)
