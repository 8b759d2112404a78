"""Read and write a reference directory, whose files are described in docs/refinement.md."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np

from pavescout import serialization
from pavescout.arrays import Array
from pavescout.errors import PavescoutError
from pavescout.geometry.camera import PosedCamera
from pavescout.geometry.projection import LocalProjection
from pavescout.reference.cloud import read_ply
from pavescout.reference.surface import TerrainModel
from pavescout.storage.records.alignment import ImageFeatures
from pavescout.storage.records.reference import Provenance

MANIFEST_FILENAME, CLOUD_FILENAME, PLAN_FILENAME = "reference.json", "cloud.ply", "plan.png"
LANDMARKS_DIRECTORY, COLMAP_DIRECTORY = "landmarks", "colmap"
_ENTRY_NAMES = (MANIFEST_FILENAME, LANDMARKS_DIRECTORY, CLOUD_FILENAME, COLMAP_DIRECTORY, PLAN_FILENAME)
REFERENCE_FORMAT_VERSION = 1


class ReferencePhoto(msgspec.Struct, frozen=True):
    id: str
    name: str
    centre: tuple[float, float]  # the centre of the photo's ground footprint


class _FormatHeader(msgspec.Struct, frozen=True, kw_only=True):
    format: int = REFERENCE_FORMAT_VERSION


class ReferenceManifest(
    _FormatHeader, frozen=True, kw_only=True, rename={"feature_gsd_m": "feature_m", "point_count": "points"}
):
    origin: tuple[float, float]  # the longitude and latitude of the origin of the projection that all files use
    crs: str  # that projection as a PROJ string, for other programs
    provenance: Provenance
    feature_gsd_m: float  # the GSD of the downscaled images used for feature extraction
    point_count: int
    left_out: dict[str, str]  # the reason for each photo's exclusion from the model, by photo name
    photos: list[ReferencePhoto]


class Landmarks(msgspec.Struct, frozen=True, rename={"posed_camera": "viewpoint"}):
    """One photo's camera, its triangulated features, and their 3D points."""

    posed_camera: PosedCamera
    features: ImageFeatures
    points: Array


class ReferenceModel:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        if not (directory / MANIFEST_FILENAME).is_file():
            message = f"{directory} holds no {MANIFEST_FILENAME}. Give the --out directory of `pavescout reference`."
            raise PavescoutError(message)
        _check_format_version(directory)
        with self._translate_read_errors():
            self.manifest = msgspec.json.decode((directory / MANIFEST_FILENAME).read_bytes(), type=ReferenceManifest)
            self.surface = TerrainModel(read_ply(directory / CLOUD_FILENAME))
        self.projection = LocalProjection(*self.manifest.origin)
        self.photo_centres = np.array([photo.centre for photo in self.manifest.photos])

    def load_landmarks(self, photo_index: int) -> Landmarks:
        with self._translate_read_errors():
            data = _get_landmarks_path(self.directory, photo_index).read_bytes()
            return serialization.decode_msgpack(data, Landmarks)

    @contextmanager
    def _translate_read_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, msgspec.MsgspecError) as error:
            message = f"The reference in {self.directory} is damaged ({error}). Copy or build it again."
            raise PavescoutError(message) from error


def write_reference(directory: Path, manifest: ReferenceManifest, landmarks: list[Landmarks]) -> None:
    (directory / LANDMARKS_DIRECTORY).mkdir()
    for photo_index, photo_landmarks in enumerate(landmarks):
        _get_landmarks_path(directory, photo_index).write_bytes(serialization.encode_msgpack(photo_landmarks))
    (directory / MANIFEST_FILENAME).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))


@contextmanager
def stage_reference_directory(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory whose files replace the reference in `directory` if the block succeeds."""
    _check_format_version(directory)
    existing_entries = [entry for entry in _ENTRY_NAMES if (directory / entry).exists()]
    if existing_entries and MANIFEST_FILENAME not in existing_entries:
        raise PavescoutError(f"{directory} holds a {existing_entries[0]} of its own. Choose another --out.")
    directory.absolute().parent.mkdir(parents=True, exist_ok=True)
    parent_directory = directory if directory.is_dir() else directory.absolute().parent
    with TemporaryDirectory(prefix=".reference-", dir=parent_directory) as staging_directory:
        yield Path(staging_directory)
        directory.mkdir(exist_ok=True)
        # The manifest is removed first and written last, so a partial replacement is never a valid reference.
        for entry in existing_entries:
            shutil.move(directory / entry, Path(staging_directory, f"old-{entry}"))
        for entry in reversed(_ENTRY_NAMES):
            shutil.move(Path(staging_directory, entry), directory / entry)


def _check_format_version(directory: Path) -> None:
    with suppress(OSError, msgspec.DecodeError):  # a corrupt reference may be rebuilt
        header = msgspec.json.decode((directory / MANIFEST_FILENAME).read_bytes(), type=_FormatHeader)
        if header.format > REFERENCE_FORMAT_VERSION:
            raise PavescoutError(f"The reference in {directory} was built by a newer pavescout. Upgrade to use it.")


def _get_landmarks_path(directory: Path, photo_index: int) -> Path:
    return directory / LANDMARKS_DIRECTORY / f"{photo_index:05}.msgpack"
