"""Groups images into scenes, and selects the scenes held out for evaluation."""

import re
import zlib
from pathlib import Path, PureWindowsPath

from pavescout.errors import PavescoutError
from pavescout.ingest.photos import PHOTO_SUFFIXES
from pavescout.ingest.tables import read_table
from pavescout.text import normalise_text
from pavescout_models.datasets.types import LabelledImage

_HOLD_OUT_MODULUS = 8
_MIN_SCENE_COUNT = 4
_ROBOFLOW_SUFFIX_PATTERN = re.compile(r"(_(jpe?g|png|tiff?))?\.rf\.\w+$", re.IGNORECASE)


def assign_scene_groups(root: Path, photo_paths: list[Path]) -> list[str]:
    """Return each photo's scene: from split.csv, or else by runs of names, since consecutive photos overlap."""
    stems = [_get_source_stem(photo.name) for photo in photo_paths]
    split_path = next(root.glob("[Ss][Pp][Ll][Ii][Tt].[Cc][Ss][Vv]"), None)
    if split_path is None:
        names = sorted(set(stems), key=_make_natural_sort_key)
        run_length = max(1, len(names) // _HOLD_OUT_MODULUS)
        groups = {name: f"from {names[index - index % run_length]}" for index, name in enumerate(names)}
    else:
        groups = _read_groups(split_path)
        if unlisted := set(stems) - set(groups):
            raise PavescoutError(f"{split_path} gives no group for {min(unlisted)}. Add its row.")
    return [groups[stem] for stem in stems]


def _read_groups(split_path: Path) -> dict[str, str]:
    groups: dict[str, str] = {}
    spellings: dict[str, str] = {}
    synonyms = dict.fromkeys(("image", "file", "filename", "file_name"), "name")
    for row in read_table(split_path, ("name", "group"), synonyms=synonyms | {"scene": "group"}):
        group = spellings.setdefault(row.require_text("group").casefold(), row.require_text("group"))
        if groups.setdefault(_get_source_stem(row.require_text("name")), group) != group:
            raise row.make_error(f"{row.require_text('name')} has a second group. Give it one")
    return groups


def split_by_scene(images: list[LabelledImage]) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """Return the training images and the held-out images."""
    held_out_groups = select_held_out_groups(images)
    training_images = [image for image in images if image.group not in held_out_groups]
    return training_images, [image for image in images if image.group in held_out_groups]


def select_held_out_groups(images: list[LabelledImage]) -> set[str]:
    """Select about one scene in eight, by a hash of its name so that datasets that share a scene agree."""
    checksums = {image.group: zlib.crc32(image.group.encode()) for image in images}
    if len(checksums) < _MIN_SCENE_COUNT:
        return set()
    selected = {group for group, checksum in checksums.items() if checksum % _HOLD_OUT_MODULUS == 0}
    if 0 < len(selected) <= len(checksums) / 4:
        return selected
    return {min(selected or checksums, key=checksums.__getitem__)}


def _get_source_stem(file_name: str) -> str:
    """Return the lower-case stem, without the hash suffix that Roboflow adds to augmented copies."""
    path = PureWindowsPath(normalise_text(file_name))  # accepts both path separators
    stem = path.stem if path.suffix.lower() in PHOTO_SUFFIXES else path.name
    return _ROBOFLOW_SUFFIX_PATTERN.sub("", stem).lower()


def _make_natural_sort_key(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)
