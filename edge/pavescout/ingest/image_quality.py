"""Detection of blur and exposure faults that hide cracks."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pavescout.arrays import Array
from pavescout.ingest.relative_blur import estimate_smear_length_px
from pavescout.storage.records.images import Image, ImageQuality

if TYPE_CHECKING:  # workers start without the database libraries
    from pavescout.storage.survey import Survey

_PATCH_PX, _MAX_LAG_PX, _PATCHES_PER_AXIS = 64, 24, 7
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


@dataclass(frozen=True)
class ImageQualityParameters:
    motion_blur_sharpness: float = 0.16
    defocus_sharpness: float = 0.125
    min_anisotropy_ratio: float = 1.7
    min_patch_variation: float = 1.0
    max_saturated_fraction: float = 0.4
    min_grey_level: int = 22
    max_energy_ratio: float = 0.7
    max_smeared_sharpness: float = 0.4  # A direction below this and `max_energy_ratio` is tested for a cepstral peak.
    min_verified_sharpness: float = 0.3
    onset_detail_ratios: tuple[float, float] = (0.5, 0.75)
    """Blur lowers the detail of both smooth and rough parts. A change of surface lowers one."""
    run_detail_ratios: tuple[float, float] = (0.6, np.inf)
    max_interval_s: float = 30.0  # Photos further apart than this are not compared.


_PARAMETERS = ImageQualityParameters()


def measure_image_quality(grey: Array) -> ImageQuality:
    sample = grey[:: max(1, grey.shape[0] // 200), :: max(1, grey.shape[1] // 200)]
    if np.mean(sample >= 250) > _PARAMETERS.max_saturated_fraction:
        return ImageQuality("overexposed")
    if np.percentile(sample, 80) < _PARAMETERS.min_grey_level:
        return ImageQuality("underexposed")
    if min(grey.shape) < 2 * (_PATCH_PX + 2 * _MAX_LAG_PX):
        return ImageQuality(None)
    patches = _sample_patches(grey)
    sharpness = [_compute_sharpness(patches, direction) for direction in _DIRECTIONS]
    softest = int(np.argmin(sharpness))
    is_anisotropic = max(sharpness) > _PARAMETERS.min_anisotropy_ratio * sharpness[softest]
    if sharpness[softest] < _PARAMETERS.motion_blur_sharpness and is_anisotropic:
        return ImageQuality("motion_blur", _estimate_blur_length_px(patches, _DIRECTIONS[softest]))
    has_soft_direction = _has_soft_direction(patches, sharpness)
    if has_soft_direction and (smear_px := estimate_smear_length_px(patches)):
        return ImageQuality("motion_blur", smear_px)
    if max(sharpness) < _PARAMETERS.defocus_sharpness:
        return ImageQuality("out_of_focus")
    variograms = [_compute_variogram(patches, direction, 2) for direction in _DIRECTIONS]
    variances = np.min([np.percentile(variogram, (15, 85)) for variogram in variograms], 0)
    smooth_contrast, rough_contrast = (np.sqrt(variances) / (sample.mean() + 1)).tolist()
    # `_compute_sharpness` returns 1 where the patches hold only noise, which verifies nothing.
    is_verified_sharp = not has_soft_direction and _PARAMETERS.min_verified_sharpness < min(sharpness) < 1
    return ImageQuality(None, texture_contrast=(smooth_contrast, rough_contrast), is_verified_sharp=is_verified_sharp)


def load_image_qualities(survey: "Survey", images: list[Image]) -> dict[str, ImageQuality]:
    """Return the quality of each measured image of `images` by image ID, with relative blur flagged."""
    return flag_relative_blur(images, survey.load_measured_qualities(images))


def flag_relative_blur(photos: list[Image], qualities: dict[str, ImageQuality]) -> dict[str, ImageQuality]:
    """Return `qualities` with motion blur flagged where texture contrast drops abruptly between consecutive photos.

    In a single photo, heavy blur resembles smooth pavement. Each camera's photos are scanned in both directions,
    since a run of blurred photos may start the flight.
    """
    sequences = defaultdict(list)
    for photo in sorted(photos, key=lambda photo: (photo.sort_time, photo.name)):
        if photo.id in qualities and photo.sort_time:
            sequences[photo.recorder, photo.width, photo.height].append(photo)
    return qualities | {
        photo.id: ImageQuality("motion_blur")
        for sequence in sequences.values()
        for ordered_photos in (sequence, sequence[::-1])
        for photo in _find_blurred_runs(ordered_photos, qualities)
    }


def _find_blurred_runs(photos: list[Image], qualities: dict[str, ImageQuality]) -> Iterator[Image]:
    """Yield each photo from an abrupt loss of detail until its recovery, however long that is."""
    reference: tuple[float, float] | None = None
    max_ratios = _PARAMETERS.onset_detail_ratios
    for index, photo in enumerate(photos):
        if abs(photo.sort_time - photos[max(0, index - 1)].sort_time) > _PARAMETERS.max_interval_s:
            reference = None
        quality = qualities[photo.id]
        if quality.fault:
            continue
        limits = np.multiply(max_ratios, reference or (0, 0))
        if reference and not quality.is_verified_sharp and all(np.less(quality.texture_contrast, limits)):
            max_ratios = _PARAMETERS.run_detail_ratios
            yield photo
        else:
            reference, max_ratios = quality.texture_contrast, _PARAMETERS.onset_detail_ratios


def _has_soft_direction(patches: Array, sharpness: list[float]) -> bool:
    """Return whether one direction is soft, and has less fine detail than its perpendicular."""
    energies = np.array([_compute_variogram(patches, direction, 2) for direction in _DIRECTIONS])
    ratios = np.median(energies / (energies[[1, 0, 3, 2]] + 1e-6), axis=1)
    index = int(np.argmin(ratios))
    is_anisotropic = bool(ratios[index] < _PARAMETERS.max_energy_ratio)
    return is_anisotropic and sharpness[index] < _PARAMETERS.max_smeared_sharpness


def _sample_patches(grey: Array) -> Array:
    side = _PATCH_PX + 2 * _MAX_LAG_PX
    rows, columns = (np.linspace(0, size - side, _PATCHES_PER_AXIS).astype(int) for size in grey.shape)
    return np.array([grey[y : y + side, x : x + side] for y in rows for x in columns], np.float32)


def _compute_variogram(patches: Array, direction: tuple[int, int], lag: int) -> Array:
    """Return each patch's mean squared difference between pixels that are `lag` steps apart along `direction`."""
    y, x = (_MAX_LAG_PX + lag * component for component in direction)
    inner = slice(_MAX_LAG_PX, _MAX_LAG_PX + _PATCH_PX)
    shifted = patches[:, y : y + _PATCH_PX, x : x + _PATCH_PX]
    return np.asarray(np.square(shifted - patches[:, inner, inner]).mean(axis=(1, 2)))


def _compute_sharpness(patches: Array, direction: tuple[int, int]) -> float:
    """Return the variogram at lag 2 as a fraction of that at lag 8, after subtracting lag 1 to cancel sensor noise."""
    lag_1, lag_2, lag_8 = (_compute_variogram(patches, direction, lag) for lag in (1, 2, 8))
    fraction = np.where(lag_8 > 1.3 * lag_1 + 0.3, (lag_2 - lag_1) / (lag_8 - lag_1 + 1e-6), 1)
    fraction = fraction[lag_8 > _PARAMETERS.min_patch_variation]
    # A patch that holds only a shadow's edge looks soft too, so most patches must agree.
    return float(np.percentile(fraction, 65)) if len(fraction) > _PATCHES_PER_AXIS else 1.0


def _estimate_blur_length_px(patches: Array, direction: tuple[int, int]) -> float:
    """Return the lag of the variogram's knee, beyond which two pixels no longer share a blur kernel."""
    variances = np.array([_compute_variogram(patches, direction, lag) for lag in range(1, _MAX_LAG_PX + 1)])
    curve = np.median(variances / (variances[-1] + 1e-6), axis=1)
    knee = int(np.argmax(curve - np.linspace(curve[0], curve[-1], _MAX_LAG_PX))) + 1
    return float(knee * np.hypot(*direction))
