"""Converts an image's labels to crack ground truth, for both training and evaluation."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pavescout.arrays import Array, Pixels, Points
from pavescout.cracks.centrelines import trace_mask_centrelines
from pavescout.errors import PavescoutError
from pavescout.inference.class_names import ClassRole, infer_crack_role, normalise_class_name
from pavescout_models.datasets.types import IGNORE, LabelledImage, LabelShape

BACKGROUND, OPEN, SEALED, UNKNOWN_KIND = 0, 1, 2, 4
"""Mask values, unless the dataset lists its classes. The value 3 is a patch."""

_MASK_VALUES = {"open": OPEN, "sealed": SEALED, "background": BACKGROUND}


class WeakLabel(NamedTuple):
    """A region that contains cracks whose exact position is not labelled."""

    role: ClassRole
    shape: LabelShape


class CrackGroundTruth(NamedTuple):
    mask: Array
    weak_labels: list[WeakLabel]  # these regions are IGNORE in `mask`

    def extract_centrelines(self, mask_value: int) -> list[Points]:
        return trace_mask_centrelines(self.mask == mask_value)


def map_label_classes(images: list[LabelledImage], role_overrides: Mapping[str, ClassRole]) -> dict[str, ClassRole]:
    """Return the role of each class name in `images`. A non-crack class, such as a patch, is ignored."""
    names = {shape.name for image in images for shape in image.shapes}
    names |= {name for image in images if image.mask for name in image.mask.classes}
    overrides = {normalise_class_name(name): role for name, role in role_overrides.items()}
    name_list = ", ".join(sorted(names)) or "unnamed"
    if unknown := set(overrides) - set(map(normalise_class_name, names)):
        raise PavescoutError(f"No class is called {min(unknown)}. The classes are {name_list}.")
    class_roles = {name: overrides.get(normalise_class_name(name)) or infer_crack_role(name) for name in sorted(names)}
    if names and not overrides and set(class_roles.values()) <= {"ignore", "background"}:
        raise PavescoutError(f"None of the classes ({name_list}) reads as a crack. Say which is, as --class NAME=open.")
    return class_roles


def read_ground_truth(image: LabelledImage, pixels: Pixels, class_roles: Mapping[str, ClassRole]) -> CrackGroundTruth:
    if image.mask:
        values = image.mask.read_values(pixels)
        return CrackGroundTruth(_remap_mask_values(image, values, image.mask.classes, class_roles), [])
    mask = np.zeros(pixels.shape[:2], np.uint8)
    weak_labels = []
    shapes = [(class_roles[shape.name], shape) for shape in image.shapes]
    mask_values = [IGNORE if shape.is_box else _MASK_VALUES.get(role, IGNORE) for role, shape in shapes]
    # Draw in descending order of value, so that a crack overwrites an ignored area.
    for value, (role, shape) in sorted(zip(mask_values, shapes, strict=True), key=lambda entry: -entry[0]):
        if role != "background":
            shape.fill_mask(mask, value)
        if value == IGNORE and role in ("open", "sealed", "web"):
            weak_labels.append(WeakLabel(role, shape))
    return CrackGroundTruth(mask, weak_labels)


def _remap_mask_values(
    image: LabelledImage, values: Array, classes: tuple[str, ...], class_roles: Mapping[str, ClassRole]
) -> Array:
    lookup_table = [BACKGROUND, OPEN, SEALED, BACKGROUND, UNKNOWN_KIND]
    if classes:
        lookup_table = [_MASK_VALUES.get(class_roles[name], IGNORE) for name in classes]
        if lookup_table[0] not in (BACKGROUND, IGNORE):  # the class list omits the background
            lookup_table.insert(0, BACKGROUND)
        lookup_table[0] = BACKGROUND
    if (unknown := values[(values >= len(lookup_table)) & (values != IGNORE)]).size:
        raise PavescoutError(
            f"The mask of {image.path.name} holds the value {unknown[0]}, which is no class. Save "
            "masks as PNG with no smoothing: 0 background, 1 open, 2 sealed and 255 ignore."
        )
    return np.asarray(np.array(lookup_table + [IGNORE] * (256 - len(lookup_table)), np.uint8)[values])
