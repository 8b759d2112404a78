"""Synthetic hard negatives: thin, dark features that are not cracks."""

import cv2
import numpy as np

from pavescout.arrays import Points
from pavescout.simulation import drawing
from pavescout_models.synthesis.backgrounds import sample_noise, sample_smooth_noise
from pavescout_models.synthesis.lines import compute_distance_map, compute_line_coverage
from pavescout_models.synthesis.paving import PIXEL_GRID, add_joint_gap, generate_concrete, sample_rotated_grid
from pavescout_models.training.sample import CROP_SIZE_PX, TrainingSample, sample_log_uniform


def add_manhole_cover(rng: np.random.Generator, sample: TrainingSample, gsd_m: float) -> None:
    """Draw a round or square manhole cover and its frame."""
    coordinates, radius = sample_rotated_grid(rng), max(rng.uniform(0.15, 0.42) / gsd_m, 14)
    radial_distance = np.linalg.norm(coordinates, axis=2) if rng.random() < 0.7 else np.abs(coordinates).max(axis=2)
    tread = np.prod(np.sin(coordinates / rng.uniform(0.8, 3)), axis=2) * rng.uniform(0, 0.15)
    tone = (rng.uniform(0.6, 1.15) - 1 + tread) * np.clip(radius - radial_distance, 0, 1)
    sample.image *= (1 + tone)[..., None]
    frame_radius = radius * rng.choice([1, 1.12, 1.3])
    distance = np.minimum(np.abs(radial_distance - radius), np.abs(radial_distance - frame_radius))
    add_joint_gap(rng, sample, distance, sample_log_uniform(rng, 0.8, 4))


def add_kerb(rng: np.random.Generator, sample: TrainingSample, gsd_m: float) -> None:
    """Draw a pale strip of jointed stones, with dirt or shadow along one side."""
    across, along = np.moveaxis(sample_rotated_grid(rng), -1, 0)
    half_size_px = rng.uniform(0.06, 0.25) / gsd_m
    stones = np.clip(half_size_px - np.abs(across), 0, 1)
    drawing.blend_layer(sample.image, generate_concrete(rng), stones)
    pitch = rng.uniform(0.4, 1) / gsd_m
    joints = np.abs(along % pitch - pitch / 2) + CROP_SIZE_PX * (1 - stones)
    add_joint_gap(rng, sample, np.minimum(np.abs(np.abs(across) - half_size_px), joints), rng.uniform(0.5, 2.5))
    dirt = compute_line_coverage(np.abs(across - half_size_px), rng.uniform(2, 14) + 1.5 * sample_smooth_noise(rng, 4))
    drawing.apply_shading(sample.image, cv2.blur(dirt, (3, 3)), np.full(3, rng.uniform(0.4, 1)))


def add_streaks(rng: np.random.Generator, sample: TrainingSample, gsd_m: float) -> None:
    """Draw smooth, often parallel arcs: a wire's shadow, tyre tread marks or a scrape."""
    radius = sample_log_uniform(rng, 200, 8000)
    coordinates = sample_rotated_grid(rng)
    across = np.linalg.norm(coordinates - np.array([radius, 0], np.float32), axis=2) - radius
    pitch, count = rng.uniform(5, 40), int(rng.choice([1, 1, 2, 3, 5]))
    distance = np.min([np.abs(across - index * pitch) for index in range(count)], axis=0)
    coverage = compute_line_coverage(distance, sample_log_uniform(rng, 1, min(pitch / 2, 9)))
    streaks = cv2.GaussianBlur(coverage, (0, 0), rng.uniform(0.5, 2))
    streaks *= np.clip(1 + rng.uniform(0, 0.6) * sample_noise(rng, is_low_frequency=True), 0, 1)
    gain = rng.uniform(1.1, 1.5) if rng.random() < 0.3 else rng.uniform(0.6, 0.88)
    drawing.apply_shading(sample.image, streaks, np.full(3, gain))


def add_branches(rng: np.random.Generator, sample: TrainingSample, gsd_m: float) -> None:
    """Draw the soft shadow of a bare tree, or a fallen branch and its shadow."""
    root_point = rng.uniform(0, 1, 2) * CROP_SIZE_PX
    branches, root_distance = _generate_branches(rng, root_point), np.linalg.norm(PIXEL_GRID - root_point[::-1], axis=2)
    thickness = sample_log_uniform(rng, 2.5, 12)
    tapers = [thickness * 0.55**index * np.clip(1.3 - root_distance / CROP_SIZE_PX, 0.35, 1) for index in range(3)]
    layers = [compute_line_coverage(compute_distance_map(branches[index]), tapers[index]) for index in range(3)]
    coverage = np.max(layers, axis=0)
    sky_tint = rng.uniform(0.3, 0.7) * (1 + rng.uniform(0, 0.25) * np.array([-1, 0, 1]))
    if rng.random() < 0.45:
        drawing.apply_shading(sample.image, cv2.GaussianBlur(coverage, (0, 0), rng.uniform(1.3, 4)), sky_tint)
        return
    shadow = np.roll(coverage, rng.integers(-5, 6, 2), axis=(0, 1))
    drawing.apply_shading(sample.image, cv2.blur(shadow, (3, 3)) * rng.uniform(0, 1), sky_tint)
    bark = rng.uniform(65, 180) * (1 + rng.uniform(0.06, 0.25) * np.array([1, 0, -1]))
    drawing.blend_layer(sample.image, bark, coverage)


def add_structure(rng: np.random.Generator, sample: TrainingSample, gsd_m: float) -> None:
    """Draw part of a vehicle or a roof: smooth panels with seams, windows or ribs."""
    coordinates = sample_rotated_grid(rng)
    half_size_px = rng.uniform(0.5, 1.3, 2) / gsd_m
    corner_radius_px = rng.uniform(0, 0.25) / gsd_m
    offsets = np.abs(coordinates - (0.6 * half_size_px[0], 0))
    outside_distance = np.linalg.norm(np.maximum(offsets - half_size_px, 0), axis=2)
    body = np.clip(corner_radius_px + 1 - outside_distance, 0, 1).astype(np.float32)
    colour = rng.uniform(15, 240) * rng.normal(1, 0.02, 3)
    if rng.random() < 0.55:
        colour = rng.uniform(15, 220, 3)
    sheen = 1 + rng.uniform(0.02, 0.2) * sample_smooth_noise(rng, rng.uniform(12, 30))
    across = coordinates[..., 0] + rng.uniform(0, 0.002) * coordinates[..., 1] ** 2
    if rng.random() < 0.5:
        pitch = max(rng.uniform(0.1, 0.4) / gsd_m, 14)
        sheen *= 1 + rng.uniform(0.15, 0.5) * ((across / pitch % 1) ** rng.uniform(1, 5) - 0.5)
    else:
        window = (np.abs(across - rng.uniform(0, 80)) < rng.uniform(15, 50)) & (outside_distance == 0)
        sheen *= np.where(window, 40 / colour.mean(), 1)
        seams = np.abs(coordinates % rng.uniform(60, 200) - 20).min(axis=2)
        sheen *= 1 - rng.uniform(0.3, 0.8) * compute_line_coverage(seams, rng.uniform(0.7, 3))
    shadow = np.roll(body, rng.integers(-14, 15, 2), axis=(0, 1))
    drawing.apply_shading(sample.image, cv2.blur(shadow, (5, 5)), np.full(3, rng.uniform(0.3, 0.9)))
    drawing.blend_layer(sample.image, (sheen[..., None] * colour).astype(np.float32), body)
    sample.mark_non_pavement(body > 0.5)


def _generate_branches(rng: np.random.Generator, root_point: Points) -> list[list[Points]]:
    """Return three levels of branch polylines, each leaving its parent at an acute angle."""

    def generate_branch(start: Points, angle: float, length: float) -> tuple[Points, float]:
        headings = angle + np.cumsum(rng.normal(0, 0.15, 8))
        steps = np.column_stack([np.cos(headings), np.sin(headings)]) * length / 8
        return np.vstack([start, start + np.cumsum(steps, axis=0)]), angle

    heading = float(np.arctan2(*(CROP_SIZE_PX / 2 - root_point)[::-1]))
    trunk_count = rng.integers(1, 3)
    levels = [[generate_branch(root_point, heading + rng.normal(0, 0.5), CROP_SIZE_PX) for _ in range(trunk_count)]]
    for length in (0.5 * CROP_SIZE_PX, 0.25 * CROP_SIZE_PX):
        children = [
            generate_branch(rng.choice(parent), angle + rng.choice([-1, 1]) * rng.uniform(0.3, 0.9), length)
            for parent, angle in levels[-1]
            for _ in range(rng.integers(1, 4))
        ]
        levels.append(children)
    return [[line for line, _ in level] for level in levels]
