"""Synthetic concrete and block paving, whose joints and grooves are hard negatives."""

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout.simulation import drawing
from pavescout.simulation.scene import make_bearing_rotation
from pavescout_models.synthesis.backgrounds import (
    compute_hillshade,
    generate_asphalt,
    sample_noise,
    sample_smooth_noise,
)
from pavescout_models.synthesis.lines import compute_line_coverage
from pavescout_models.synthesis.paths import sample_heading_deg
from pavescout_models.training.sample import CROP_SHAPE, CROP_SIZE_PX, TrainingSample, sample_log_uniform

PIXEL_GRID = np.moveaxis(np.mgrid[:CROP_SIZE_PX, :CROP_SIZE_PX].astype(np.float32), 0, -1)
_WARM_TINT = np.array([1, 0, -1])
_RED_TINT = np.array([0.6, -0.6, -1], np.float32)
_MOSS_COLOUR = np.array([105, 110, 55])
_RANDOM_TABLE_SIZE = 64


def generate_concrete(rng: np.random.Generator) -> Pixels:
    """Return concrete that is broom-finished, or else pale and warm, so that it always differs from asphalt."""
    texture = sample_log_uniform(rng, 0.008, 0.08) * sample_noise(rng) + rng.uniform(0, 0.06) * sample_noise(rng, True)
    texture += rng.uniform(0, 0.3) * np.maximum(sample_noise(rng) - 1.8, 0)  # exposed aggregate
    grey, warmth = rng.uniform(150, 220), rng.uniform(0.01, 0.1)
    if rng.random() < 0.55:
        streaks = cv2.blur(sample_noise(rng), (int(sample_log_uniform(rng, 9, 120)), 1))
        rotation = cv2.getRotationMatrix2D((CROP_SIZE_PX / 2, CROP_SIZE_PX / 2), sample_heading_deg(rng), 1)
        streaks = cv2.warpAffine(streaks, rotation, CROP_SHAPE, borderMode=cv2.BORDER_REFLECT)
        wear = np.clip(1 + rng.uniform(0, 0.6) * sample_smooth_noise(rng, rng.uniform(8, 40)), 0, 2)
        depth = texture.std() * rng.uniform(0.3, 1.3) + 0.005
        texture += depth * wear * streaks / streaks.std()
        grey, warmth = rng.uniform(100, 215), max(0, rng.uniform(-0.04, 0.09))
    return np.asarray((1 + texture)[..., None] * grey * (1 + warmth * _WARM_TINT), np.float32)


def generate_block_paving_sample(rng: np.random.Generator, gsd_m: float) -> TrainingSample:
    """Return bricks, interlocking blocks or setts, which differ from alligator cracking only in regularity."""
    surface = generate_concrete(rng) if rng.random() < 0.3 else generate_asphalt(rng)
    sample = TrainingSample.from_background(surface, pavement=1)
    if rng.random() < 0.25:  # clay, or dyed
        sample.image *= 1 + np.float32(rng.uniform(0.1, 0.35)) * _RED_TINT
    pitch = sample_log_uniform(rng, 0.1, 0.35) / gsd_m + 4
    coordinates, style = sample_rotated_grid(rng) / np.float32(pitch), rng.random()
    if style < 0.55:  # interlocking
        waves = np.sin(coordinates[..., ::-1] * (np.pi * rng.choice([1, 2, 4], 2)).astype(np.float32))
        amplitudes = rng.uniform(0.04, 0.13) * np.array([1, rng.choice([0, 1, 1])])
        coordinates += np.clip(waves * rng.uniform(1, 3), -1, 1) * amplitudes.astype(np.float32)
    elif style < 0.85:  # rough-cut
        displacements = [sample_smooth_noise(rng, pitch * rng.uniform(0.15, 0.5)) for _ in range(2)]
        coordinates += np.float32(rng.uniform(0.015, 0.05)) * np.dstack(displacements)
    block_indices, edge_distances = _generate_bond_pattern(rng, coordinates)
    apply_cell_tones(rng, sample, block_indices, sample_log_uniform(rng, 0.015, 0.15))
    edge_distances += (rng.uniform(0, 0.5) / pitch * sample_smooth_noise(rng, 1.5))[..., None]  # chipped
    corner_radius = rng.uniform(0, 0.3) * (rng.random() < 0.3)
    distance = pitch * np.maximum(corner_radius - np.hypot(*np.maximum(corner_radius - edge_distances, 0).T).T, 0)
    distance += pitch * np.maximum(edge_distances.min(axis=2) - corner_radius, 0)
    width = sample_log_uniform(rng, 0.8, 1 + pitch / 10)
    add_joint_gap(rng, sample, distance, width)
    if rng.random() < 0.25:
        moss = compute_line_coverage(distance + sample_noise(rng), width * (1 + sample_smooth_noise(rng, 8)).clip(0))
        drawing.blend_layer(sample.image, _MOSS_COLOUR * rng.uniform(0.5, 1.4), moss)
    return sample


def add_grooves(rng: np.random.Generator, sample: TrainingSample, gsd_m: float) -> None:
    draw_grooves(rng, sample, sample_rotated_grid(rng)[..., 0], gsd_m)


def add_joint_gap(rng: np.random.Generator, sample: TrainingSample, distance_px: Array, width_px: float) -> None:
    """Draw a joint of varying width and fill, centred on the zero level of `distance_px`."""
    widths = width_px * np.exp(rng.uniform(0, 0.4) * sample_smooth_noise(rng, sample_log_uniform(rng, 1, 8)))
    gap = compute_line_coverage(distance_px, widths) * np.clip(1 + rng.uniform(0, 0.5) * sample_noise(rng, True), 0, 1)
    stain = np.clip(1 - distance_px / rng.uniform(3, 12), 0, 1) * rng.uniform(-0.08, 0.15)
    edge_shading = rng.uniform(0, 0.2) * compute_hillshade(rng, gap, 0.5 + width_px / 4)
    sample.image *= ((1 - rng.uniform(0.2, 0.85) * gap) * (1 - stain + edge_shading))[..., None]


def sample_rotated_grid(rng: np.random.Generator) -> Array:
    """Return each pixel's coordinates in a system with a random origin and rotation."""
    origin = (rng.uniform(0.15, 0.85, 2) * CROP_SIZE_PX).astype(np.float32)
    return np.asarray((PIXEL_GRID - origin) @ make_bearing_rotation(sample_heading_deg(rng)).astype(np.float32))


def draw_grooves(rng: np.random.Generator, sample: TrainingSample, offsets_px: Array, gsd_m: float) -> None:
    """Draw runway grooves (38 mm apart) or road tining, with a random depth for each groove."""
    pitch = max(rng.uniform(0.015, 0.06) / gsd_m, 2.5)
    depths = sample_log_uniform(rng, 0.06, 0.4) * rng.lognormal(0, rng.uniform(0, 0.7), _RANDOM_TABLE_SIZE)
    depth = depths.astype(np.float32)[(offsets_px // pitch).astype(int) % _RANDOM_TABLE_SIZE]
    depth *= 1 + 0.4 * sample_noise(rng, is_low_frequency=True) + rng.uniform(0, 0.5) * sample_noise(rng)
    groove = compute_line_coverage(np.abs(offsets_px % pitch - pitch / 2), max(pitch / 5, 1))
    sample.image *= (1 - depth.clip(0, 0.7) * groove)[..., None]


def _generate_bond_pattern(rng: np.random.Generator, coordinates: Array) -> tuple[Array, Array]:
    """Return each pixel's block index, and its distance from that block's edges along each axis."""
    pattern = rng.choice(["setts", "running", "herringbone"])
    if pattern == "setts":
        row_indices = np.floor(coordinates[..., 0]).astype(int) % _RANDOM_TABLE_SIZE
        shifts = rng.random(_RANDOM_TABLE_SIZE, np.float32)[row_indices]
        coordinates = np.dstack([coordinates[..., 0], coordinates[..., 1] / rng.uniform(1, 1.6) + shifts])
    cells = np.floor(coordinates)
    lower_distances, upper_distances = coordinates - cells, cells + 1 - coordinates
    # A brick is two cells. The phase of a cell selects the neighbour that it joins.
    phases = (cells[..., 0] - cells[..., 1]) % (4 if pattern == "herringbone" else 2)
    for axis, (first, second) in enumerate([(0, 1), (3, 2)] if pattern != "setts" else []):
        upper_distances[..., axis] += phases == first
        lower_distances[..., axis] += phases == second
        cells[..., axis] -= phases == second
    return cells, np.minimum(lower_distances, upper_distances)


def apply_cell_tones(rng: np.random.Generator, sample: TrainingSample, cells: Array, sigma: float) -> None:
    tones = rng.normal(1, sigma, (_RANDOM_TABLE_SIZE, 1)) * rng.normal(1, sigma / 5, (_RANDOM_TABLE_SIZE, 3))
    sample.image *= tones.astype(np.float32)[cells.astype(int) @ (11, 3) % _RANDOM_TABLE_SIZE]
