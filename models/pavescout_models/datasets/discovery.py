"""Finds the images of an exported dataset, and their labels."""

import logging
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from pavescout.errors import PavescoutError
from pavescout.ingest.photos import find_photos
from pavescout.ingest.tables import read_table
from pavescout.text import replace_unprintable
from pavescout.user_files import read_text
from pavescout_models.datasets.coco import read_coco
from pavescout_models.datasets.cvat import read_cvat
from pavescout_models.datasets.labelme import read_labelme
from pavescout_models.datasets.photo_index import PhotoIndex
from pavescout_models.datasets.splits import assign_scene_groups
from pavescout_models.datasets.types import IGNORE, LabelledImage, LabelShape, MaskFile, read_mask_values
from pavescout_models.datasets.voc import read_voc
from pavescout_models.datasets.yolo import read_class_names, read_yolo

log = logging.getLogger(__name__)

_FORMAT_HINT = (
    "Give a YOLO, COCO, CVAT XML, LabelMe or Pascal VOC export with its images, or a PNG mask for each image, "
    "as masks/NAME.png or NAME_mask.png."
)
_MASK_SUFFIX_PATTERN = re.compile(r"[_-]mask$", re.IGNORECASE)


def read_labelled_images(root: Path) -> list[LabelledImage]:
    """Return every labelled image under `root`, without its pixels."""
    image_paths = find_photos(root)
    mask_paths = _select_mask_paths(root, image_paths)
    non_mask_paths = sorted(set(image_paths) - set(mask_paths))
    photo_paths = [path for path in non_mask_paths if "images" in _get_directory_names(root, path)] or non_mask_paths
    if not photo_paths:
        raise PavescoutError(f"{root} holds no images. {_FORMAT_HINT}")

    shapes, is_yolo = _read_shapes(root, photo_paths)
    # If there are shapes, the class list belongs to them and not to the masks.
    names = () if shapes else read_class_names(root) or _read_mask_class_names(mask_paths)
    is_binary = all(np.isin(read_mask_values(path), (0, IGNORE)).all() for path in mask_paths)
    masks = {photo: MaskFile(path, names, is_binary) for photo, path in _match_by_stem(photo_paths, mask_paths).items()}
    if not shapes and not masks:
        raise PavescoutError(f"{root} holds no labels. {_FORMAT_HINT}")
    if not masks and not any(shapes.values()):
        raise PavescoutError(
            f"{root} has no labelled object in any image. CVAT drops polylines from its COCO, YOLO and VOC exports, "
            'so export them as "CVAT for images". For images that show nothing, give empty masks.'
        )
    unlabelled = [photo for photo in photo_paths if photo not in shapes and photo not in masks]
    if unlabelled and not shapes:
        name, stem = unlabelled[0].name, unlabelled[0].stem
        raise PavescoutError(f"{name} needs masks/{stem}.png or {stem}_mask.png. Add or remove one.")
    if unlabelled:
        # YOLO exports omit empty label files. The other formats list every image.
        consequence = "they count as showing nothing" if is_yolo else "they are left out"
        name = replace_unprintable(unlabelled[0].name)
        log.warning("%d images have no labels, such as %s, so %s.", len(unlabelled), name, consequence)
        photo_paths = photo_paths if is_yolo else sorted(set(photo_paths) - set(unlabelled))
    return [
        LabelledImage(photo, scene, tuple(shapes.get(photo, ())), masks.get(photo))
        for photo, scene in zip(photo_paths, assign_scene_groups(root, photo_paths), strict=True)
    ]


def _select_mask_paths(root: Path, image_paths: list[Path]) -> list[Path]:
    """Return the images that are in a masks directory, or are named NAME_mask.png after another image."""
    stems = {path.stem.lower() for path in image_paths}

    def has_mask_suffix(path: Path) -> bool:
        stem, match_count = _MASK_SUFFIX_PATTERN.subn("", path.stem.lower())
        return match_count > 0 and path.suffix.lower() == ".png" and stem in stems

    return [path for path in image_paths if "masks" in _get_directory_names(root, path) or has_mask_suffix(path)]


def _read_mask_class_names(mask_paths: list[Path]) -> tuple[str, ...]:
    """Return the class names by mask value from the _classes.csv files that Roboflow writes beside masks."""
    names: dict[int, str] = {}
    for directory in sorted({path.parent for path in mask_paths}):
        for path in directory.glob("_classes.csv", case_sensitive=False):
            for row in read_table(path, ("pixel_value", "class")):
                value, name = row.parse_number("pixel_value"), row.require_text("class")
                if value not in range(IGNORE + 1):
                    raise row.make_error(f"the pixel value is {value:g}. Give a whole number from 0 to {IGNORE}")
                if names.setdefault(int(value), name) != name:
                    raise row.make_error(f"the pixel value {value:g} has a second class. Give it one")
    if names.keys() - {0} == {IGNORE}:  # A binary mask, in which 255 is read as class 1.
        names[1] = names[IGNORE]
    names.pop(IGNORE, None)
    return tuple(names.get(value, "background") for value in range(max(names, default=-1) + 1))


def _read_shapes(root: Path, photo_paths: list[Path]) -> tuple[dict[Path, list[LabelShape]], bool]:
    """Return the shapes of each photo, and whether any came from YOLO files."""
    paths_by_suffix = defaultdict(list)
    for path in sorted(root.rglob("[!.]*.*")):
        paths_by_suffix[path.suffix.lower()].append(path)
    photos, voc_paths = PhotoIndex(photo_paths), _match_by_stem(photo_paths, paths_by_suffix[".xml"])
    shapes = {photo: read_voc(path) for photo, path in voc_paths.items()}
    for path in sorted(set(paths_by_suffix[".xml"]) - set(voc_paths.values())):
        shapes |= read_cvat(path, photos)
    if yolo_paths := _match_by_stem(photo_paths, paths_by_suffix[".txt"]):
        names = read_class_names(root)
        shapes |= {photo: read_yolo(path, names) for photo, path in yolo_paths.items()}
    for path in paths_by_suffix[".json"]:
        text = read_text(path)
        if '"imagePath"' in text:
            shapes |= read_labelme(path, text, photos)
        elif '"annotations"' in text:
            shapes |= read_coco(path, text, photos)
    return shapes, bool(yolo_paths)


def _match_by_stem(photo_paths: list[Path], label_paths: list[Path]) -> dict[Path, Path]:
    """Map each photo to the label file with the same stem. Among several, choose the closest path."""
    paths_by_stem = defaultdict(list)
    for path in label_paths:
        for stem in {path.stem, _MASK_SUFFIX_PATTERN.sub("", path.stem)}:
            paths_by_stem[stem.lower()].append(path)
    return {
        photo: min(candidates, key=lambda path: len(set(path.parts) ^ set(photo.parts)))
        for photo in photo_paths
        if (candidates := paths_by_stem.get(photo.stem.lower()))
    }


def _get_directory_names(root: Path, path: Path) -> list[str]:
    return [part.lower() for part in path.parent.relative_to(root).parts]
