"""Loads models: each is an ONNX file with a JSON manifest, whose fields docs/own-models.md describes."""

import hashlib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import msgspec

from pavescout.errors import PavescoutError
from pavescout.settings import AnalysisSettings, Settings
from pavescout.storage.records.models import AnalysisConfig, Int8Graph, ModelManifest, ModelRole

SETTING_BY_ROLE: dict[ModelRole, str] = {
    "crack_segmentation": "model",
    "marking_detection": "marking_detector",
    "marking_segmentation": "marking_segmenter",
}


@dataclass(frozen=True)
class OnnxModel:
    manifest: ModelManifest
    onnx: bytes
    int8: bytes | None = None

    @classmethod
    def from_graph(cls, manifest: ModelManifest, onnx: bytes) -> "OnnxModel":
        """Return a model of the graph `onnx`, with the hash in `manifest` updated and no INT8 variant."""
        return cls(msgspec.structs.replace(manifest, sha256=compute_graph_sha256(onnx), int8=None), onnx)

    def select_cpu_variant(self, settings: AnalysisSettings) -> "OnnxModel":
        if self.int8 is None or settings.precision == "fp32":
            return self
        return OnnxModel(self.manifest, self.int8)


def list_default_manifests() -> list[Path]:
    return sorted((Path(str(files("pavescout_models"))) / "weights").glob("*.json"))


def load_models(settings: AnalysisSettings) -> dict[ModelRole, OnnxModel]:
    """Load the model of each role: the one named in `settings`, or else the bundled default."""
    defaults = {model.manifest.task: model for model in map(load_model, list_default_manifests())}
    models = dict(defaults)
    for role, setting in SETTING_BY_ROLE.items():
        if path := settings.manifest_paths.get(setting):
            models[role] = load_model(Path(path))
            if (task := models[role].manifest.task) != role:
                raise PavescoutError(
                    f"{path} is a model for {task}, so it cannot be `{setting}`. "
                    f"Name it as `{SETTING_BY_ROLE.get(task, setting)}` under [analysis]."
                )
    crack_manifest = models["crack_segmentation"].manifest
    if not (crack_manifest.is_dense and crack_manifest.output.pavement):
        # Otherwise grass would count as sound pavement, and its shadows as cracks.
        models["pavement"] = defaults["crack_segmentation"]
    return models


def load_model(path: Path) -> OnnxModel:
    if path.suffix.lower() in (".onnx", ".pt", ".engine"):
        raise PavescoutError(f"{path} is not a manifest. `pavescout manifest` writes one for an ONNX file.")
    try:
        manifest = msgspec.json.decode(path.read_text("utf-8-sig"), type=ModelManifest)
        onnx, int8 = _read_graph(path, manifest), manifest.int8
        if int8 and int8.made_from == manifest.sha256:
            return OnnxModel(manifest, onnx, _read_graph(path, int8))
        return OnnxModel(manifest, onnx)
    except (OSError, UnicodeError, msgspec.DecodeError) as error:
        raise PavescoutError(
            f"Cannot load the model {path}: {error}. Give the .json manifest that `pavescout "
            "train` or `pavescout manifest` wrote, in UTF-8, with its .onnx files beside it."
        ) from error


def compute_graph_sha256(onnx: bytes) -> str:
    return hashlib.sha256(onnx).hexdigest()


def _read_graph(manifest_path: Path, graph: ModelManifest | Int8Graph) -> bytes:
    onnx = (manifest_path.parent / graph.file).read_bytes()
    if compute_graph_sha256(onnx) != graph.sha256.lower():
        raise PavescoutError(f"{graph.file} does not match the SHA-256 in {manifest_path}. Copy both files again.")
    return onnx


def write_manifest(manifest: ModelManifest, path: Path) -> None:
    path.write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def build_analysis_config(settings: Settings) -> AnalysisConfig:
    return AnalysisConfig([model.manifest for model in load_models(settings.analysis).values()], settings.wear)
