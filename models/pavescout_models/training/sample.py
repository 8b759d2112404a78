"""The training sample type, and random crop transforms."""

from dataclasses import dataclass

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels

CROP_SIZE_PX = 256
CROP_SHAPE = (CROP_SIZE_PX, CROP_SIZE_PX)
UNKNOWN = -1.0
DEFAULT_SCALE_RANGE = (0.6, 2.0)


@dataclass
class TrainingSample:
    """A float32 image and its target maps, whose values are in [0, 1] or UNKNOWN."""

    image: Pixels
    crack: Array
    sealed: Array
    pavement: Array
    joint: Array
    concrete: Array
    patch: Array
    pothole: Array

    @classmethod
    def from_background(cls, image: Pixels, pavement: float) -> "TrainingSample":
        values = (0, UNKNOWN, pavement, UNKNOWN, UNKNOWN, 0, 0)
        return cls(image.astype(np.float32), *(np.full(CROP_SHAPE, value, np.float32) for value in values))

    def mark_non_pavement(self, mask: Array) -> None:
        self.crack[mask], self.sealed[mask], self.pavement[mask] = 0, UNKNOWN, 0
        self.joint[mask] = self.concrete[mask] = UNKNOWN
        self.patch[mask] = self.pothole[mask] = 0


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def crop_swatch(rng: np.random.Generator, swatch: Pixels) -> Pixels:
    centre = rng.uniform(0.2, 0.8, 2) * swatch.shape[1::-1]
    return warp_crop(swatch, sample_crop_transform(rng, centre), cv2.INTER_LINEAR).astype(np.float32)


def sample_crop_transform(
    rng: np.random.Generator, centre: Array, scale_range: tuple[float, float] = DEFAULT_SCALE_RANGE
) -> Array:
    # Right angles at unit scale preserve pixel-level sensor noise, which interpolation would blur.
    is_pixel_aligned = rng.random() < 0.3 and scale_range[0] <= 1 <= scale_range[1]
    angle_deg = 90.0 * rng.integers(4) if is_pixel_aligned else rng.uniform(0, 360)
    scale = 1 if is_pixel_aligned else sample_log_uniform(rng, *scale_range)
    transform = make_crop_transform(centre, angle_deg, scale)
    if rng.random() < 0.5:  # horizontal flip
        transform[0] = (0, 0, CROP_SIZE_PX - 1) - transform[0]
    return transform


def make_crop_transform(centre: Array, angle_deg: float, scale: float) -> Array:
    x, y = np.rint(centre)
    transform = cv2.getRotationMatrix2D((x, y), angle_deg, scale)
    transform[:, 2] += CROP_SIZE_PX // 2 - np.array([x, y])
    return transform


def warp_crop(image: Array, transform: Array, interpolation: int) -> Array:
    return cv2.warpAffine(image, transform, CROP_SHAPE, flags=interpolation, borderMode=cv2.BORDER_REFLECT)
