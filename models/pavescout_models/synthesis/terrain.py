"""Generated ground that is not pavement, of the kinds for which there are few real images."""

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout_models.synthesis.backgrounds import compute_hillshade, sample_noise, sample_smooth_noise
from pavescout_models.synthesis.paving import sample_rotated_grid
from pavescout_models.training.sample import CROP_SIZE_PX, sample_log_uniform

_WATER_COLOURS = np.array(
    [
        [40, 70, 75],
        [60, 85, 70],
        [45, 70, 105],
        [95, 100, 70],
        [110, 95, 70],
        [28, 38, 40],
        [85, 120, 135],
        [75, 88, 92],
    ]
)
_ROOF_COLOURS = np.array(
    [[200, 205, 215], [120, 128, 142], [150, 150, 152], [140, 80, 60], [70, 100, 140], [70, 72, 78]]
)
_WARM_TINT = np.array([1, 0, -1], np.float32)


def generate_streaks(rng: np.random.Generator, coordinates: Array, width_px: float, length_px: float) -> Array:
    """Return noise of about unit variance, elongated along the second of the pixels' `coordinates`."""
    knots = rng.standard_normal((128, 128), np.float32)
    positions = coordinates / np.array([width_px, length_px], np.float32) + 64
    return cv2.remap(knots, positions[..., 0], positions[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)


def generate_water(rng: np.random.Generator) -> Pixels:
    """Ripples that reflect the sky, over a bed that may show, with sun glints or foam."""
    wavelength_px = sample_log_uniform(rng, 2.5, 30)
    coordinates = (
        sample_rotated_grid(rng)
        + np.float32(0.5 * wavelength_px) * sample_smooth_noise(rng, 2 * wavelength_px)[..., None]
    )
    ripples = sum(
        generate_streaks(rng, coordinates, wavelength_px * scale, wavelength_px * scale * rng.uniform(1.5, 5))
        * scale**0.5
        for scale in (0.45, 1, 2.5)
    ) / np.float32(2)
    colour = (rng.choice(_WATER_COLOURS) * rng.normal(1, 0.06, 3) * rng.uniform(0.7, 1.5)).astype(np.float32)
    bed = 1 + rng.uniform(0, 0.12) * sample_smooth_noise(rng, sample_log_uniform(rng, 6, 70))
    reflection = sample_log_uniform(rng, 1, 18) * (ripples + rng.uniform(0, 0.5) * np.square(ripples))
    if rng.random() < 0.3:
        reflection += 200 * np.clip(ripples + 0.5 * sample_noise(rng) - rng.uniform(1.8, 3), 0, 1)
    return np.asarray(bed[..., None] * colour + reflection[..., None] * (1 - 0.1 * _WARM_TINT), np.float32)


def generate_stones(rng: np.random.Generator) -> Pixels:
    """Loose gravel or rocks: rounded Voronoi cells, each of its own tone, with shadow between them."""
    diameter_px = sample_log_uniform(rng, 5, 60)
    is_seed = (
        rng.random((CROP_SIZE_PX, CROP_SIZE_PX))
        < np.exp(0.6 * sample_smooth_noise(rng, 2 * diameter_px)) / diameter_px**2
    )
    is_seed[CROP_SIZE_PX // 2, CROP_SIZE_PX // 2] = True
    distance, labels = cv2.distanceTransformWithLabels((~is_seed).view(np.uint8), cv2.DIST_L2, 5)
    stone_count = labels.max() + 1
    tones = rng.lognormal(0, rng.uniform(0.1, 0.3), (stone_count, 1))
    tones = tones * (1 + rng.normal(rng.uniform(0, 0.14), rng.uniform(0.01, 0.07), (stone_count, 1)) * _WARM_TINT)
    radii_px = (diameter_px * rng.uniform(0.45, 0.9, stone_count)).astype(np.float32)[labels]
    heights = np.sqrt(np.clip(1 - (distance / radii_px + 0.06 * sample_noise(rng)) ** 2, 0, 1))
    light = 1 + rng.uniform(0.3, 0.8) * (heights - 0.8 + compute_hillshade(rng, heights, 0.5 + diameter_px / 12))
    light *= rng.uniform(90, 190) * (1 + rng.uniform(0.02, 0.08) * sample_noise(rng))
    return np.asarray(cv2.blur(tones.astype(np.float32)[labels], (2, 2)) * light.clip(5)[..., None], np.float32)


def generate_roof(rng: np.random.Generator) -> Pixels:
    """Ribbed or corrugated sheets, streaked by run-off, and with no aggregate."""
    coordinates, pitch_px = sample_rotated_grid(rng), sample_log_uniform(rng, 5, 130)
    phase = coordinates[..., 0] / pitch_px % 1
    ribs = np.sin(2 * np.pi * phase) if pitch_px < 16 else np.sin(2 * np.pi * np.minimum(phase * rng.uniform(2, 10), 1))
    streaks = generate_streaks(rng, coordinates, sample_log_uniform(rng, 1.5, 10), sample_log_uniform(rng, 25, 200))
    stains = np.maximum(
        streaks + 0.6 * sample_noise(rng, is_low_frequency=True) + 0.4 * sample_noise(rng) - rng.uniform(0.8, 2.5), 0
    )
    sheet_indices = np.floor(coordinates / (pitch_px * rng.integers(2, 9), rng.uniform(120, 700))).astype(int)
    light = 1 + sample_log_uniform(rng, 0.04, 0.35) * ribs + rng.uniform(0.01, 0.06) * streaks
    light *= rng.normal(1, rng.uniform(0, 0.12), 64)[sheet_indices @ (11, 3) % 64]
    colour = rng.choice(_ROOF_COLOURS) * rng.normal(1, 0.03, 3) * rng.uniform(0.75, 1.2)
    rust = np.exp(-stains[..., None] * np.float32(rng.uniform(0.1, 0.5)) * (1 - rng.uniform(0, 0.7) * _WARM_TINT))
    return np.asarray(light[..., None] * colour * rust, np.float32)


def generate_rooftops(rng: np.random.Generator) -> Pixels:
    """Adjoining roofs of different heights and colours, with their shadows, and often out of focus."""
    coordinates, image = sample_rotated_grid(rng), generate_roof(rng)
    for _ in range(rng.integers(2, 6)):
        centre = coordinates[tuple(rng.integers(0, CROP_SIZE_PX, 2))]
        offsets = np.abs(coordinates - centre) - rng.uniform(15, 110, 2).astype(np.float32)
        is_roof = np.maximum(offsets[..., 0], offsets[..., 1]) < 0
        image[np.roll(is_roof, rng.integers(-14, 15, 2), (0, 1))] *= rng.uniform(0.15, 0.7)
        image[is_roof] = (generate_roof(rng) * np.exp(rng.normal(0, rng.uniform(0, 0.35), 3)))[is_roof]
    return cv2.GaussianBlur(image, (0, 0), sample_log_uniform(rng, 0.5, 4))
