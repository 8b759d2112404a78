"""Moves real cracks onto other pavement."""

import cv2
import numpy as np

from pavescout_models.training.sample import UNKNOWN, TrainingSample

_BACKGROUND_WINDOW_PX = (25, 25)


def transplant_cracks(rng: np.random.Generator, sample: TrainingSample, donor: TrainingSample) -> None:
    """Multiply `sample` by the ratio of `donor` to its local background, along the donor's labelled cracks."""
    is_crack = donor.crack > 0.5
    distance = cv2.distanceTransform((~is_crack).view(np.uint8), cv2.DIST_L2, 3)
    # Where a crack is wider than its centreline label, the rest of it is UNKNOWN.
    is_body = is_crack | ((donor.crack == UNKNOWN) & (distance < 8))
    alpha = np.minimum(1.6 * cv2.GaussianBlur(is_body.astype(np.float32), (0, 0), rng.uniform(0.8, 2)), 1)
    weight = 1.001 - alpha
    background = cv2.blur(donor.image * weight[..., None], _BACKGROUND_WINDOW_PX)
    background /= cv2.blur(weight, _BACKGROUND_WINDOW_PX)[..., None]
    log_ratio = cv2.log((donor.image + 6) / (background + 6)).clip(-2.5, 0.7)
    # A crack of less contrast than the recipient's texture would be invisible.
    texture_ratio = _measure_texture(sample) / _measure_texture(donor)
    gain = np.float32(np.clip(texture_ratio, 0.7, 2.2) ** 0.7 * rng.uniform(0.8, 1.3))
    sample.image *= cv2.exp(np.minimum(log_ratio * (gain * alpha)[..., None], 0.7))
    sample.crack[is_body & (sample.crack == 0)] = UNKNOWN
    sample.crack[is_crack] = 1
    sample.sealed[is_body], sample.joint[is_body] = donor.sealed[is_body], donor.joint[is_body]


def _measure_texture(sample: TrainingSample) -> float:
    rows = sample.image[::8, :, 1]
    return float(np.abs(rows[:, 2:] - rows[:, :-2]).mean() / (rows.mean() + 1)) + 0.005
