"""The on-disk cache of TensorRT engines, keyed by everything that an engine depends on."""

import contextlib
import hashlib
import re
from pathlib import Path

import msgspec

from pavescout.errors import PavescoutError
from pavescout.inference.gpu import nvidia
from pavescout.inference.tiling import compute_max_tile_size
from pavescout.storage.records.models import ImageInput, ModelManifest


class EngineKey(msgspec.Struct, frozen=True):
    model: str  # SHA-256 of the ONNX file
    precision: str
    input: ImageInput  # its preprocessing is compiled into the engine
    largest_tile: tuple[int, int]
    tensorrt: str
    device: str

    @classmethod
    def from_manifest(cls, manifest: ModelManifest, precision: str) -> "EngineKey":
        """Return the key for this machine's TensorRT version and GPU."""
        trt, spec = nvidia.load_tensorrt(), manifest.input
        version, device = f"{trt.__name__} {trt.__version__}", nvidia.describe_target_device()
        return cls(manifest.sha256, precision, spec, compute_max_tile_size(spec), version, device)

    def get_engine_path(self, directory: Path, model_name: str) -> Path:
        digest = hashlib.sha256(msgspec.json.encode(self)).hexdigest()
        return directory / f"{_sanitise_file_stem(model_name)}-{self.precision}-{digest[:12]}.engine"


class EngineMetadata(msgspec.Struct, frozen=True, rename={"divergence": "drift"}):
    """The sidecar file of an engine, written after the engine."""

    key: EngineKey
    sha256: str
    divergence: float
    outputs: list[str]  # in the graph's order, which an engine need not preserve


def get_metadata_path(engine_path: Path) -> Path:
    return engine_path.with_suffix(".label")


def get_engine_directory(configured_path: str | Path | None) -> Path:
    return Path(configured_path) if configured_path else Path.home() / ".local/share/pavescout/engines"


def read_engine(directory: Path, model_name: str, key: EngineKey) -> tuple[bytes, EngineMetadata]:
    """Return the engine and metadata that match `key` exactly. Never build one, since that takes minutes."""
    path = key.get_engine_path(directory, model_name)
    remedy = f"Run `pavescout export --precision {key.precision}` as this user, with these settings."
    if (metadata := _read_metadata(path)) is None or metadata.key != key or not path.is_file():
        raise PavescoutError(f"{_describe_missing_engine(directory, model_name, key)}. {remedy}")
    engine = path.read_bytes()
    if hashlib.sha256(engine).hexdigest() != metadata.sha256:
        raise PavescoutError(f"{path} is damaged. {remedy}")
    return engine, metadata


def _sanitise_file_stem(model_name: str) -> str:
    """Replace the characters of the untrusted `model_name` that could act as a path or a glob pattern."""
    return re.sub(r"[^\w-]+", "_", model_name)[:50]


def _read_metadata(engine_path: Path) -> EngineMetadata | None:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(get_metadata_path(engine_path).read_bytes(), type=EngineMetadata)
    return None


def _describe_missing_engine(directory: Path, model_name: str, key: EngineKey) -> str:
    differences = [
        [field for field in key.__struct_fields__ if getattr(metadata.key, field) != getattr(key, field)]
        for engine in directory.glob(f"{_sanitise_file_stem(model_name)}-*.engine")
        if (metadata := _read_metadata(engine))
    ]
    if closest_difference := min(differences, key=len, default=None):
        field_names = " and ".join(closest_difference).replace("_", " ")
        return f"The engine of {model_name} in {directory} was built for another {field_names}"
    return f"{directory} holds no engine of {model_name}"
