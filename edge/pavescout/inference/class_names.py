"""Maps the class names of models and labelled data sets to crack roles and marking categories."""

import re
from typing import Literal

from pavescout.errors import PavescoutError
from pavescout.ingest.tables import to_snake_case
from pavescout.storage.records.findings import MARKING_CATEGORIES
from pavescout.storage.records.models import IGNORED_CLASS, ModelRole

ClassRole = Literal["open", "sealed", "web", "ignore", "background"]
"""`web` is an area of alligator or block cracking, whose cracks are not labelled individually."""

# The first match applies. The D codes are the class names of RDD2022.
_ROLE_PATTERNS: dict[ClassRole, str] = {
    "background": r"back_?ground|^(no|non|not|un)_?crack|joint$|^(road|pavement|asphalt|sound)$",
    "sealed": r"(?<!un)(?<!un_)(?<!non_)(?<!not_)(seal|filled|repaired)|tar_snake",
    "web": r"alligator|crocodile|fatigue|block|^d20$",
    "open": r"crack|longitudinal|transverse|oblique|^(un_?sealed|open|active|d[01][01])$",
}
# A model's class is ambiguous if its name contains any other word.
_UNAMBIGUOUS_CRACK_WORDS = {
    *("crack", "cracks", "cracking", "open", "sealed", "unsealed", "linear"),
    *("longitudinal", "transverse", "transversal", "diagonal", "oblique", "alligator", "block"),
}


def normalise_class_name(name: str) -> str:
    """Return `name` in snake case: `Left Arrow`, `left-arrow` and `LeftArrow` all become `left_arrow`."""
    return to_snake_case(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def infer_crack_role(name: str) -> ClassRole:
    """Return the role of the crack class `name`, or `ignore` if it matches no synonym."""
    name = normalise_class_name(name)
    return next((role for role, pattern in _ROLE_PATTERNS.items() if re.search(pattern, name)), "ignore")


def infer_marking_category(name: str) -> str:
    """Return the built-in category that `name` spells in any word order or case, or else the normalised `name`."""
    name = normalise_class_name(name)
    for category in MARKING_CATEGORIES:
        if set(category.split("_")) == set(name.split("_")) or category == name.replace("_", ""):
            return category
    return name


def map_classes(names: list[str], task: ModelRole, overrides: dict[str, str]) -> list[str]:
    """Map a model's class `names`. `overrides`, keyed by class name or index, must cover every ambiguous class."""
    keys = [(normalise_class_name(name), str(index)) for index, name in enumerate(names)]
    overrides = {normalise_class_name(name): normalise_class_name(target) for name, target in overrides.items()}
    if unknown_keys := set(overrides).difference(*keys):
        raise PavescoutError(f"The model has no class {min(unknown_keys)}, only: {', '.join(names)}.")
    targets = [
        overrides.get(name) or overrides.get(index) or _infer_model_class(name, len(names), task)
        for name, index in keys
    ]
    if ambiguous := [name for name, target in zip(names, targets, strict=True) if not target]:
        choices = "open, sealed" if task == "crack_segmentation" else "marking"
        raise PavescoutError(
            f"These class names are ambiguous: {', '.join(ambiguous)}. Map each to {choices} or "
            f"{IGNORED_CLASS}, as in --class '{ambiguous[0]}={IGNORED_CLASS}'."
        )
    return targets


def _infer_model_class(name: str, class_count: int, task: ModelRole) -> str:
    """Return the target class for the normalised `name`, or an empty string if it is ambiguous."""
    if name == "background":
        return IGNORED_CLASS
    if task == "marking_detection":
        return infer_marking_category(name)
    if name in ("0", "1") and class_count <= 2:  # unnamed channels of a probability map
        foreground = "open" if task == "crack_segmentation" else "marking"
        return foreground if int(name) == class_count - 1 else IGNORED_CLASS
    if set(name.split("_")) <= _UNAMBIGUOUS_CRACK_WORDS:
        return "sealed" if infer_crack_role(name) == "sealed" else "open"
    return ""
