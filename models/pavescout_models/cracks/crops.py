"""Random training crops of real crack images."""

import cv2
import numpy as np

from pavescout.geometry.box import Box
from pavescout_models.cracks.examples import ASPHALT, CONCRETE, JOINT, NOT_PAVEMENT, CrackExample
from pavescout_models.datasets.area_labels import PATCH, POTHOLE
from pavescout_models.datasets.crack_labels import OPEN, SEALED, UNKNOWN_KIND
from pavescout_models.datasets.types import IGNORE
from pavescout_models.training.masks import dilate_mask
from pavescout_models.training.sample import (
    CROP_SIZE_PX,
    DEFAULT_SCALE_RANGE,
    UNKNOWN,
    TrainingSample,
    make_crop_transform,
    sample_crop_transform,
    warp_crop,
)

_ANTIALIASING_SCALE = 0.75
_CROP_CORNERS_PX = np.array([[(0, 0), (CROP_SIZE_PX, 0), (0, CROP_SIZE_PX), (CROP_SIZE_PX, CROP_SIZE_PX)]], float)


def crop_example(
    rng: np.random.Generator,
    example: CrackExample,
    is_augmented: bool,
    scale_range: tuple[float, float] = DEFAULT_SCALE_RANGE,
) -> TrainingSample:
    """Return a crop, usually around a crack or a hard negative. If `is_augmented`, rotate, scale and flip it."""
    layers = example.load_layers()
    centre = rng.uniform(0.1, 0.9, 2) * layers.shape[1::-1]
    for points, probability in (
        (example.crack_points, 0.7),
        (example.area_points, 0.6),
        (example.hard_negative_points, 0.3),
    ):
        if len(points) and rng.random() < probability:
            centre = rng.choice(points) + rng.uniform(-0.25, 0.25, 2) * CROP_SIZE_PX
    image_box = Box(0, 0, *layers.shape[1::-1])
    centre = np.clip(centre, 0, np.subtract(image_box[2:], 1))
    transform = sample_crop_transform(rng, centre, scale_range) if is_augmented else make_crop_transform(centre, 0, 1)
    corners = cv2.transform(_CROP_CORNERS_PX, cv2.invertAffineTransform(transform))[0]
    window = Box.from_points(corners).add_margin(2).clip_to_bounds(image_box)
    transform[:, 2] += transform[:, :2] @ window[:2]
    *colours, mask, surface, areas = cv2.split(layers[window.slices])
    image = cv2.merge(colours)
    if (scale := np.hypot(*transform[0, :2])) < _ANTIALIASING_SCALE:
        image = cv2.GaussianBlur(image, (0, 0), 0.3 / scale)
    mask, surface, areas = (warp_crop(layer, transform, cv2.INTER_NEAREST) for layer in (mask, surface, areas))
    sample = TrainingSample.from_background(warp_crop(image, transform, cv2.INTER_LINEAR), UNKNOWN)

    is_sealed, is_open, is_joint = mask == SEALED, dilate_mask(mask == OPEN, 3), dilate_mask(mask == JOINT, 3)
    is_crack = is_sealed | is_open | dilate_mask(mask == UNKNOWN_KIND, 3)
    sample.crack[mask == IGNORE] = UNKNOWN
    sample.crack[is_crack | is_joint] = 1
    sample.joint[is_joint], sample.joint[is_crack] = 1, 0
    # Beside its centreline, the body of a wide open crack is IGNORE.
    sample.sealed[is_open | (dilate_mask(is_open, 9) & (mask == IGNORE))], sample.sealed[is_sealed] = 0, 1
    sample.pavement[surface != IGNORE] = surface[surface != IGNORE] != NOT_PAVEMENT
    sample.concrete[surface == ASPHALT], sample.concrete[surface == CONCRETE] = 0, 1
    sample.patch[areas == PATCH] = sample.pothole[areas == POTHOLE] = 1
    sample.patch[areas == IGNORE] = sample.pothole[areas == IGNORE] = UNKNOWN
    return sample
