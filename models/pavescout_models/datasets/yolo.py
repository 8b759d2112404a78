"""Reader of YOLO text files of boxes or polygons."""

from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import yaml

from pavescout.errors import PavescoutError
from pavescout.text import normalise_text
from pavescout_models.datasets.types import LabelShape

_CLASS_FILE_PATTERNS = ("*.yaml", "*.yml", "classes.txt", "*.names", "labels/classes.txt")
_MAX_OVERHANG_FRACTION = 0.5


def read_class_names(root: Path) -> tuple[str, ...]:
    """Return the class names by index, or an empty tuple if no file under `root` lists them."""
    files = sorted([*root.glob("*.*"), *root.glob("labels/[Cc]lasses.*")])
    relative_paths = {path: path.relative_to(root).as_posix().lower() for path in files}
    for path in (file for pattern in _CLASS_FILE_PATTERNS for file in files if fnmatch(relative_paths[file], pattern)):
        text = path.read_text("utf-8-sig", errors="replace")
        if path.suffix.lower() not in (".yaml", ".yml"):
            return tuple(filter(None, map(normalise_text, text.splitlines())))
        try:
            names = yaml.safe_load(text)["names"]
            if isinstance(names, dict):
                names_by_index = {int(index): name for index, name in names.items()}
                names = [names_by_index[index] for index in range(len(names_by_index))]
            return tuple(normalise_text(str(name)) for name in names)
        except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
            raise PavescoutError(f"{path} must list the classes under `names`, numbered from 0: {error}.") from error
    return ()


def read_yolo(path: Path, class_names: tuple[str, ...]) -> list[LabelShape]:
    shapes = []
    for line_number, row in enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), 1):
        if row.strip():
            try:
                shapes.append(_parse_row(row, class_names))
            except ValueError as error:
                raise PavescoutError(f"Line {line_number} of {path} {error}.") from error
    return shapes


def _parse_row(row: str, class_names: tuple[str, ...]) -> LabelShape:
    try:
        index, *numbers = map(float, row.split())
    except ValueError:
        raise ValueError("must hold only numbers, with spaces between them") from None
    if index not in range(len(class_names)):
        raise ValueError(f"has the class {index:g}. Name it in data.yaml or classes.txt")
    if len(numbers) < 4 or len(numbers) % 2:
        raise ValueError("must be a class, and then a box's 4 numbers or a polygon's corners")
    points = np.reshape(numbers, (-1, 2))
    if not (np.abs(points - 0.5) <= 0.5 + _MAX_OVERHANG_FRACTION).all():
        raise ValueError("must give coordinates as fractions of the image size, from 0 to 1")
    if len(points) > 2:
        return LabelShape(class_names[int(index)], (points,))
    centre, size = points
    return LabelShape.from_box(class_names[int(index)], *(centre - size / 2), *(centre + size / 2))
