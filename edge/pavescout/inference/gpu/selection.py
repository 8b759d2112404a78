"""Selects the fastest back end that starts and agrees with the CPU."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from pavescout.errors import PavescoutError
from pavescout.inference.backend import Backend, OnnxRuntimeBackend
from pavescout.inference.backend_divergence import MAX_DIVERGENCE, compute_divergence
from pavescout.inference.gpu.engines import EngineKey, get_engine_directory, read_engine
from pavescout.inference.gpu.nvidia import should_use_gpu
from pavescout.inference.gpu.tensorrt_backend import TensorRtBackend
from pavescout.inference.model_loading import OnnxModel
from pavescout.inference.networks import create_cpu_backend
from pavescout.inference.validation import make_probe_tile
from pavescout.settings import AnalysisSettings
from pavescout.storage.records.models import ModelManifest


class BackendSelection(NamedTuple):
    manifest: ModelManifest
    backend: Backend
    kind: str  # a value of the `backend` setting
    rejection_reasons: list[str]  # one for each preferred back end that is not used


def describe_selections(selections: Iterable[BackendSelection]) -> str:
    """Return sentences that name each model's back end, followed by the distinct rejection reasons."""
    models_by_backend: dict[str, list[str]] = {}
    reasons: dict[str, None] = {}
    for selection in selections:
        models_by_backend.setdefault(selection.backend.name, []).append(selection.manifest.name)
        reasons |= dict.fromkeys(selection.rejection_reasons)
    sentences = [f"{backend} runs {', '.join(models)}." for backend, models in models_by_backend.items()]
    return " ".join([*sentences, *reasons])


def select_backend(model: OnnxModel, settings: AnalysisSettings) -> BackendSelection:
    cpu_backend, tile = create_cpu_backend(model), make_probe_tile(model.manifest.input)
    rejection_reasons: list[str] = []
    for kind, create_backend in _get_backend_factories(settings).items():
        try:
            backend = create_backend(model, settings)
            divergence = compute_divergence(cpu_backend, backend, model.manifest, [tile])
            max_divergence = MAX_DIVERGENCE[settings.precision if kind == "tensorrt" else "fp32"]
            if divergence <= max_divergence:
                return BackendSelection(model.manifest, backend, kind, rejection_reasons)
            rejection_reasons.append(
                f"{backend.name} differs from the CPU by {divergence:.1%}, and its limit is {max_divergence:.0%}."
            )
        except PavescoutError as error:
            rejection_reasons.append(str(error))
        except Exception as error:  # the GPU libraries' errors share no base class
            rejection_reasons.append(f"{kind} raised {error!r}.")
    if (cpu_model := model.select_cpu_variant(settings)) is not model:
        cpu_backend = create_cpu_backend(cpu_model)
    return BackendSelection(model.manifest, cpu_backend, "cpu", rejection_reasons)


def _get_backend_factories(settings: AnalysisSettings) -> dict[str, Callable[[OnnxModel, AnalysisSettings], Backend]]:
    if not should_use_gpu(settings):
        return {}
    if settings.backend == "cuda":
        return {"cuda": _create_cuda_backend}
    return {"tensorrt": _create_tensorrt_backend, "cuda": _create_cuda_backend}


def _create_tensorrt_backend(model: OnnxModel, settings: AnalysisSettings) -> Backend:
    key = EngineKey.from_manifest(model.manifest, settings.precision)
    engine, metadata = read_engine(get_engine_directory(settings.engines), model.manifest.name, key)
    return TensorRtBackend(engine, metadata.outputs, settings.precision)


def _create_cuda_backend(model: OnnxModel, _: AnalysisSettings) -> Backend:
    return OnnxRuntimeBackend(model, use_cuda=True)
