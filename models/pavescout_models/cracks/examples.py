"""Real images and their targets, preprocessed once and cached on disk because they can exceed memory."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels, Points
from pavescout.cracks.centrelines import trace_mask_centrelines
from pavescout.inference.class_names import ClassRole
from pavescout_models.cracks.pseudo_labels import TeacherPrediction, generate_pseudo_labels
from pavescout_models.datasets.area_labels import PATCH, POTHOLE, read_area_mask
from pavescout_models.datasets.crack_labels import BACKGROUND, OPEN, SEALED, UNKNOWN_KIND, read_ground_truth
from pavescout_models.datasets.types import IGNORE, LabelledImage, read_mask_values
from pavescout_models.training.masks import dilate_mask, rasterise_lines
from pavescout_models.training.recipe import CrackDataSource, SealantMode

JOINT = 5
"""A value of the crack mask, in addition to those of the labels."""
NOT_PAVEMENT, PAVEMENT, ASPHALT, CONCRETE = range(4)
"""Values of the surface mask. PAVEMENT is of unknown material."""


@dataclass(frozen=True)
class ExampleParameters:
    max_sampled_points: int = 200
    max_uniform_chroma_sigma: float = 1.5
    crack_neighbourhood_px: int = 31
    non_pavement_clearance_px: int = 151


_PARAMETERS = ExampleParameters()


@dataclass(frozen=True)
class CrackExample:
    path: Path
    crack_points: Points  # a subsample of the crack pixels
    area_points: Points  # a subsample of the patch and pothole pixels
    hard_negative_points: Points  # a subsample of the teacher's false positive pixels

    def load_layers(self) -> Array:
        """Return the memory-mapped channels: red, green, blue, crack mask, surface mask and area mask."""
        layers: Array = np.load(self.path, mmap_mode="r")
        return layers


@dataclass(frozen=True)
class ExampleBuilder:
    source: CrackDataSource
    class_roles: dict[str, ClassRole]
    sealant: SealantMode

    def build_example(self, image: LabelledImage, output_path: Path, teacher_maps: Array | None) -> CrackExample | None:
        """Cache the example at `output_path`. Return None if `image` shows sealant and `sealant` is `absent`.

        `teacher_maps` is the result of `predict_probabilities` for the rescaled image.
        """
        pixels = image.read_pixels()
        truth = read_ground_truth(image, pixels, self.class_roles)
        areas = read_area_mask(image, pixels, truth.mask)
        if not self.source.cracks_labelled:
            truth.mask[:] = IGNORE
        pixels, truth = self.rescale_image(pixels), truth._replace(mask=self._skeletonise_labels(truth.mask))
        prediction = TeacherPrediction(*np.zeros((len(TeacherPrediction._fields), *truth.mask.shape), np.float32))
        if teacher_maps is not None:
            prediction = TeacherPrediction(*teacher_maps / np.float32(255))
        mask = generate_pseudo_labels(pixels, truth, prediction) if truth.weak_labels else truth.mask
        if self.sealant != "labelled":
            if self.sealant == "absent" and (mask == SEALED).any():
                return None
            mask[dilate_mask(mask == SEALED, 7) & (mask != OPEN)] = BACKGROUND
        crack_mask = (mask != BACKGROUND) & (mask != IGNORE)
        surface = self._build_surface_mask(image, None if teacher_maps is None else prediction, crack_mask)
        if (is_joint := (prediction.joint > 0.5) & (surface != ASPHALT) & (mask == BACKGROUND)).any():
            mask[dilate_mask(is_joint, 5) & (mask == BACKGROUND)] = IGNORE
            mask[rasterise_lines(trace_mask_centrelines(is_joint), mask) & ~crack_mask] = JOINT
        areas = cv2.resize(areas, mask.shape[::-1], interpolation=cv2.INTER_NEAREST)
        is_area = (areas == PATCH) | (areas == POTHOLE)
        surface[is_area & np.isin(surface, (NOT_PAVEMENT, IGNORE))] = PAVEMENT
        np.save(output_path, np.dstack([pixels, mask, surface, areas]))
        is_near_label = dilate_mask(mask != BACKGROUND, _PARAMETERS.crack_neighbourhood_px)
        hard_negatives = (prediction.open + prediction.sealed > 0.4) & ~is_near_label
        hard_negatives &= ~_find_uniform_chroma(pixels)  # on plain pavement, the label may be wrong instead
        return CrackExample(output_path, *map(_sample_mask_points, (crack_mask, is_area, hard_negatives)))

    def _skeletonise_labels(self, mask: Array) -> Array:
        """Rescale `mask` and reduce unsealed cracks to centrelines, so that the labelled width has no effect."""
        downscaled = np.zeros_like(self.rescale_image(mask))
        for value in (IGNORE, SEALED, UNKNOWN_KIND, OPEN):
            if (value_mask := mask == value).any():
                value_mask = self.rescale_image(value_mask.astype(np.float32)) > 0.25
                downscaled[value_mask] = value if value == SEALED else IGNORE
                if value in (OPEN, UNKNOWN_KIND):
                    downscaled[rasterise_lines(trace_mask_centrelines(value_mask), downscaled)] = value
        return downscaled

    def _build_surface_mask(
        self, image: LabelledImage, prediction: TeacherPrediction | None, crack_mask: Array
    ) -> Array:
        """Return the surface labels, or else the teacher's prediction, which prevents forgetting."""
        surface = np.full(crack_mask.shape, IGNORE, np.uint8)
        mask_path = image.path.parent.parent / "pavement" / f"{image.path.stem}.png"
        if self.source.surface == "other":
            surface[:] = NOT_PAVEMENT
        elif self.source.all_pavement:
            surface[:] = PAVEMENT
        elif mask_path.exists():
            size = crack_mask.shape[::-1]
            surface[:] = cv2.resize(read_mask_values(mask_path), size, interpolation=cv2.INTER_NEAREST)
        elif prediction:
            surface[prediction.pavement > 0.8] = PAVEMENT
            is_near_crack = dilate_mask(crack_mask, _PARAMETERS.non_pavement_clearance_px)
            surface[(prediction.pavement < 0.1) & ~is_near_crack] = NOT_PAVEMENT
        surface[dilate_mask(crack_mask, _PARAMETERS.crack_neighbourhood_px)] = PAVEMENT
        if self.source.surface:
            surface[surface == PAVEMENT] = CONCRETE if self.source.surface == "concrete" else ASPHALT
        return surface

    def rescale_image(self, image: Array) -> Array:
        scale = self.source.scale_factor
        return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _sample_mask_points(mask: Array) -> Points:
    points = np.argwhere(mask)[:, ::-1]
    return points[:: len(points) // _PARAMETERS.max_sampled_points + 1].copy()


def _find_uniform_chroma(pixels: Pixels) -> Array:
    """Return a mask of low local chroma variance, which excludes kerbs and trees."""
    size = [max(1, side // 4) for side in pixels.shape[1::-1]]
    downscaled = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    chroma = cv2.cvtColor(downscaled, cv2.COLOR_RGB2YCrCb)[..., 1:].astype(np.float32)
    variance = cv2.blur(chroma**2, (17, 17)) - cv2.blur(chroma, (17, 17)) ** 2
    return np.asarray(cv2.resize(variance.sum(axis=2), pixels.shape[1::-1]) < _PARAMETERS.max_uniform_chroma_sigma**2)
