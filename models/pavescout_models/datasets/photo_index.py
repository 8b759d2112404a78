"""Resolves the image names in a label file to the photos of a dataset."""

from collections import defaultdict
from pathlib import Path, PureWindowsPath
from unicodedata import normalize

from pavescout.errors import PavescoutError


class PhotoIndex:
    def __init__(self, photo_paths: list[Path]) -> None:
        self._paths_by_name: dict[str, list[Path]] = defaultdict(list)
        for path in photo_paths:
            # CVAT lists video frames without a suffix.
            for name in (path.name, path.stem):
                self._paths_by_name[_normalise_name(name)].append(path)

    def resolve_path(self, label_path: Path, *file_names: str) -> Path:
        """Return the photo for the first of `file_names` that exists. Among several, choose the closest path."""
        for listed_path in map(PureWindowsPath, file_names):  # accepts both path separators
            if candidates := self._paths_by_name.get(_normalise_name(listed_path.name)):
                # Roboflow puts the label file beside its images, and CVAT names it after their directory.
                expected_parts = {*listed_path.parts, *label_path.parent.parts, label_path.stem.partition("_")[2]}
                return min(candidates, key=lambda photo: len(expected_parts ^ set(photo.parts)))
        raise PavescoutError(f"{label_path} lists {file_names[-1]}, which is missing. Export the images too.")


def _normalise_name(name: str) -> str:
    return normalize("NFC", name).lower()
