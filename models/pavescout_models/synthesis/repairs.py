"""Generated patches and potholes, and the shadows that resemble them."""

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout.simulation import drawing
from pavescout_models.synthesis.backgrounds import compute_hillshade, sample_noise, sample_smooth_noise
from pavescout_models.synthesis.lines import compute_line_coverage
from pavescout_models.synthesis.paving import sample_rotated_grid
from pavescout_models.training.sample import CROP_SIZE_PX, UNKNOWN, TrainingSample, sample_log_uniform


def add_patch(rng: np.random.Generator, sample: TrainingSample, material: Pixels, gsd_m: float) -> None:
    """Draw a sawn or hand-laid patch with the texture of `material`, whose edge may be open or sealed."""
    half_size_px = np.array([sample_log_uniform(rng, 0.25, limit_m) / gsd_m for limit_m in (1.2, 3)])
    is_sawn = rng.random() < 0.7
    depth_px = _compute_depth_map(rng, half_size_px.clip(12, (90, 200)), 0 if is_sawn else rng.uniform(0.4, 1))
    depth_px += (rng.uniform(0, 0.6) if is_sawn else rng.uniform(1, 4)) * sample_smooth_noise(rng, rng.uniform(2, 9))
    tone = rng.uniform(0.4, 0.88) if rng.random() < 0.85 else rng.uniform(1.12, 1.5)
    colour = np.array(cv2.mean(sample.image)[:3]) * tone * (1 + rng.normal(-0.01, 0.03) * np.array([1, 0, -1]))
    texture = (np.maximum(material, 1) / np.array(cv2.mean(material)[:3], np.float32)) ** np.float32(
        rng.uniform(0.3, 1)
    )
    drawing.blend_layer(sample.image, texture * colour.astype(np.float32), np.clip(depth_px + 0.5, 0, 1))
    is_inside = depth_px > 0
    sample.crack[is_inside] = sample.pothole[is_inside] = 0
    sample.sealed[is_inside] = sample.joint[is_inside] = UNKNOWN
    sample.patch[is_inside] = 1
    if rng.random() < 0.35:
        edge_width_px = max(sample_log_uniform(rng, 0.005, 0.08) / gsd_m, 0.7)
        drawing.apply_shading(
            sample.image, compute_line_coverage(np.abs(depth_px), edge_width_px), np.full(3, rng.uniform(0.3, 0.7))
        )
        sample.crack[np.abs(depth_px) < edge_width_px / 2 + 3] = UNKNOWN


def add_pothole(rng: np.random.Generator, sample: TrainingSample, gsd_m: float) -> None:
    """Draw a bowl with a broken rim, one wall in shadow and loose stones on its floor."""
    radius_px = float(np.clip(sample_log_uniform(rng, 0.08, 0.45) / gsd_m, 6, 70))
    depth_px = _compute_depth_map(rng, radius_px * rng.uniform(0.7, 1.3, 2), 1)
    depth_px += 0.13 * radius_px * sample_smooth_noise(rng, 0.25 * radius_px) + 0.8 * sample_noise(rng)
    coverage = np.clip(depth_px, 0, 1)
    stones = rng.uniform(0.1, 0.3) * sample_smooth_noise(rng, rng.uniform(0.5, 0.8 + radius_px / 25))
    walls = rng.uniform(0.5, 1.3) * compute_hillshade(rng, coverage, 0.6 + radius_px / 12).clip(max=0.2)
    rim = rng.uniform(0.2, 0.8) * np.clip(1 - depth_px / (0.2 * radius_px + 1), 0, 1)
    light = (rng.uniform(-0.6, 0.15) + stones + walls - rim) * coverage
    sample.image *= np.exp(light[..., None] + coverage[..., None] * rng.uniform(0, 0.1) * np.array([1, 0, -1]))
    sample.crack[depth_px > -3] = sample.sealed[depth_px > -3] = sample.joint[depth_px > -3] = UNKNOWN
    sample.pothole[depth_px > 0], sample.patch[depth_px > 0] = 1, 0


def add_object_shadow(rng: np.random.Generator, sample: TrainingSample, gsd_m: float) -> None:
    """Draw the shadow of a vehicle or a sign. Unlike a patch, it has a penumbra and keeps the texture and the paint."""
    depth_px = _compute_depth_map(rng, rng.uniform(0.3, 2, 2) / gsd_m, rng.uniform(0, 0.5))
    sky_tint = 1 + rng.uniform(0.1, 0.35) * np.array([-1, 0, 1])
    drawing.apply_shading(sample.image, np.clip(depth_px / rng.uniform(2, 7), 0, 1), sky_tint * rng.uniform(0.2, 0.6))


def _compute_depth_map(rng: np.random.Generator, half_size_px: Array, roundness: float) -> Array:
    """Return the signed distance into a random rectangle, whose corner radius is `roundness` of its shorter half."""
    coordinates, radius_px = sample_rotated_grid(rng), roundness * half_size_px.min()
    centre = coordinates[tuple(rng.integers(CROP_SIZE_PX // 8, 7 * CROP_SIZE_PX // 8, 2))]
    x, y = np.moveaxis(np.abs(coordinates - centre) - (half_size_px - radius_px).astype(np.float32), 2, 0)
    return np.asarray(radius_px - np.hypot(x.clip(0), y.clip(0)) - np.maximum(x, y).clip(max=0), np.float32)
