"""Pairs each model with the back end that runs it."""

from collections.abc import Mapping
from dataclasses import dataclass

from pavescout.inference.backend import Backend, OnnxRuntimeBackend
from pavescout.inference.dense import DenseBackend
from pavescout.inference.model_loading import OnnxModel, load_models
from pavescout.inference.validation import validate_manifest
from pavescout.settings import AnalysisSettings
from pavescout.storage.records.models import ModelManifest, ModelRole


@dataclass(frozen=True)
class Network:
    manifest: ModelManifest
    backend: Backend
    pavement: "Network | None" = None  # segments the pavement for a crack model that has no pavement output


type Networks = dict[ModelRole, Network]


def load_networks(settings: AnalysisSettings) -> Networks:
    """Load every model on the CPU, in this process."""
    models = {role: model.select_cpu_variant(settings) for role, model in load_models(settings).items()}
    return build_networks({role: (model.manifest, create_cpu_backend(model)) for role, model in models.items()})


def create_cpu_backend(model: OnnxModel) -> Backend:
    backend = OnnxRuntimeBackend(model)
    validate_manifest(backend, model.manifest)
    return backend


def build_networks(backends: Mapping[ModelRole, tuple[ModelManifest, Backend]]) -> Networks:
    def build_network(role: ModelRole) -> Network:
        manifest, backend = backends[role]
        pavement = build_network("pavement") if role == "crack_segmentation" and "pavement" in backends else None
        return Network(manifest, DenseBackend(backend, manifest) if manifest.is_dense else backend, pavement)

    return {role: build_network(role) for role in backends}
