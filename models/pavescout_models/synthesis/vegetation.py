"""Grass and weeds that grow in cracks and joints, or stand alone."""

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout.simulation import drawing
from pavescout_models.synthesis.backgrounds import sample_noise, sample_smooth_noise
from pavescout_models.synthesis.lines import compute_line_coverage
from pavescout_models.training.sample import CROP_SIZE_PX, UNKNOWN, TrainingSample, sample_log_uniform

_LEAF_COLOURS = np.array([[85, 115, 55], [125, 140, 65], [155, 150, 80], [60, 85, 50], [170, 150, 115], [125, 100, 75]])
_DUST_COLOUR = np.array([185, 178, 165])


def generate_foliage(rng: np.random.Generator, texture: Pixels | None) -> Pixels:
    """Return the real `texture` with its hue shifted, or else green and dry leaves in noise."""
    first, second = rng.choice(_LEAF_COLOURS, 2) * rng.uniform(0.7, 1.25)
    if texture is not None:
        return np.asarray(texture * (first / (np.array(cv2.mean(texture)[:3]) + 1)) ** rng.uniform(0.4, 1), np.float32)
    mixture = np.clip(0.5 + 0.5 * sample_smooth_noise(rng, sample_log_uniform(rng, 1, 10)), 0, 1)[..., None]
    light = np.exp(rng.uniform(0.15, 0.45) * sample_noise(rng))[..., None]
    return np.asarray((first + (second - first) * mixture) * light, np.float32)


def add_vegetation(rng: np.random.Generator, sample: TrainingSample, distance: Array, foliage: Pixels) -> None:
    """Grow `foliage` along the lines that `distance` measures from. The lines keep their labels."""
    width_px = sample_log_uniform(rng, 3, 34)
    density = sample_smooth_noise(rng, sample_log_uniform(rng, 0.5, 3) * width_px + 2)
    widths_px = width_px * np.clip(rng.uniform(0.3, 1.1) + rng.uniform(0.15, 0.6) * density, 0, 1.7)
    if rng.random() < 0.3:
        halo = np.clip(1.3 - distance / (0.5 * widths_px + rng.uniform(2, 8)), 0, 1) * rng.uniform(0.1, 0.6)
        drawing.blend_layer(sample.image, _DUST_COLOUR * rng.choice([1, 1, 0.25]), halo)
    leaf_noise = sample_smooth_noise(rng, rng.uniform(0.5, 0.7 + width_px / 14))
    alpha = compute_line_coverage(distance + rng.uniform(0.08, 0.25) * widths_px * leaf_noise, widths_px)
    alpha *= np.clip(sample_noise(rng) + rng.uniform(0.6, 2.5), 0, 1)
    if width_px > 7 and rng.random() < 0.6:
        alpha = np.maximum(alpha, _draw_blades(rng, distance < 0.3 * widths_px, rng.uniform(0.2, 0.55) * width_px))
    offset_px = np.rint(rng.normal(0, 0.5 + width_px / 12, 2)).astype(int)
    drawing.apply_shading(
        sample.image, cv2.blur(np.roll(alpha, offset_px, (0, 1)), (2, 2)), np.full(3, rng.uniform(0.3, 0.95))
    )
    drawing.blend_layer(sample.image, foliage, alpha)
    # The line is hidden, so its position is known only to a fraction of the tuft's width.
    sample.crack[(distance < 0.25 * widths_px) & (sample.crack == 0)] = UNKNOWN


def add_litter(rng: np.random.Generator, sample: TrainingSample, foliage: Pixels) -> None:
    """Isolated tufts, leaves or clippings, which mark no crack."""
    blobs = sample_smooth_noise(rng, sample_log_uniform(rng, 0.8, 7)) + 0.35 * sample_noise(rng)
    drawing.blend_layer(sample.image, foliage, np.clip(3 * (blobs - rng.uniform(1.8, 2.8)), 0, 1))


def _draw_blades(rng: np.random.Generator, is_root: Array, length_px: float) -> Array:
    roots = np.argwhere(is_root & (rng.random(is_root.shape) < rng.uniform(0.02, 0.12)))[:, ::-1]
    tips = roots + rng.normal(0, length_px, roots.shape)
    canvas = np.zeros((CROP_SIZE_PX, CROP_SIZE_PX), np.uint8)
    cv2.polylines(canvas, list(np.stack([roots, tips], axis=1).astype(np.int32)), False, (255,), 1, cv2.LINE_AA)
    return canvas / np.float32(255)
