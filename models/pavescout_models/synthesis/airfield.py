"""Surfaces and distresses that airfields have and the road images lack."""

import cv2
import numpy as np

from pavescout.arrays import Array, Points
from pavescout.simulation import drawing
from pavescout_models.synthesis import paths
from pavescout_models.synthesis.backgrounds import compute_hillshade, sample_noise, sample_smooth_noise
from pavescout_models.synthesis.distress import MIN_TARGET_WIDTH_PX
from pavescout_models.synthesis.lines import compute_distance_map, compute_line_coverage
from pavescout_models.synthesis.paving import add_joint_gap, apply_cell_tones, draw_grooves, sample_rotated_grid
from pavescout_models.synthesis.terrain import generate_streaks
from pavescout_models.training.sample import CROP_SIZE_PX, UNKNOWN, TrainingSample, sample_log_uniform

_COOL_TINT = np.array([-0.4, -0.3, 1])


def label_lines(sample: TrainingSample, distance: Array, widths_px: Array | float, sealed: float, joint: float) -> None:
    """Label a band of at least `MIN_TARGET_WIDTH_PX` as a line. `sealed` and `joint` are 0, 1 or UNKNOWN."""
    target = compute_line_coverage(distance, np.maximum(widths_px, MIN_TARGET_WIDTH_PX))
    is_line = target > 0
    sample.crack[is_line] = np.maximum(sample.crack[is_line], target[is_line])
    sample.sealed[is_line], sample.joint[is_line] = sealed, joint


def add_seal_coat(rng: np.random.Generator, sample: TrainingSample) -> None:
    """A dark, even coat through which some stones show."""
    relative = sample.image / (np.array(cv2.mean(sample.image)[:3], np.float32) + 1)
    colour = rng.uniform(45, 125) * (1 + rng.uniform(0, 0.16) * _COOL_TINT)
    sample.image = (np.maximum(relative, 0.02) ** np.float32(rng.uniform(0.5, 1)) * colour).astype(np.float32)
    if rng.random() < 0.7:
        add_exposed_stones(rng, sample)


def add_exposed_stones(rng: np.random.Generator, sample: TrainingSample) -> None:
    stones = sample_smooth_noise(rng, rng.uniform(0.4, 1.1)) + rng.uniform(0, 0.5) * sample_noise(
        rng, is_low_frequency=True
    )
    drawing.blend_layer(sample.image, np.array([215, 208, 195]), np.clip(stones - rng.uniform(1.5, 2.9), 0, 1))


def add_crazing(rng: np.random.Generator, sample: TrainingSample) -> None:
    """A faint, fine network in the surface film, which is not structural cracking."""
    ridges = np.abs(sample_smooth_noise(rng, radius_px := rng.uniform(2, 5))) * radius_px
    network = np.clip(1 - ridges / 0.45, 0, 1) * np.clip(0.6 + 0.5 * sample_noise(rng, is_low_frequency=True), 0, 1)
    sample.image *= (1 + rng.uniform(-0.2, 0.16) * network)[..., None]


def add_slab_joints(rng: np.random.Generator, sample: TrainingSample, gsd_m: float) -> None:
    """Sawn joints, open or sealed and often spalled, between slabs that may be grooved."""
    coordinates = sample_rotated_grid(rng)
    coordinates += np.float32(rng.normal(0, 3e-5)) * coordinates[..., ::-1] ** 2  # lens distortion
    if rng.random() < 0.4:
        ungrooved = sample.image.copy()
        draw_grooves(rng, sample, coordinates[..., 0], gsd_m)
        if rng.random() < 0.6:  # worn away in the wheel paths
            drawing.blend_layer(sample.image, ungrooved, np.clip(sample_smooth_noise(rng, rng.uniform(25, 90)), 0, 0.9))
    pitch_px = np.array([1, rng.uniform(1, 1.6)], np.float32) * np.float32(sample_log_uniform(rng, 1.5, 6) / gsd_m)
    # Most of a joint lies far from any other, so a fine crop must often hold only one, or none.
    for axis, probability in zip(rng.permutation(2), (0.75, 0.12), strict=True):
        coordinates[..., axis] += rng.uniform(0, pitch_px[1]) * (rng.random() < probability)
    apply_cell_tones(rng, sample, np.floor(coordinates / pitch_px), rng.uniform(0, 0.07))
    offsets = np.abs(coordinates - np.rint(coordinates / pitch_px) * pitch_px)
    distance = np.minimum(offsets[..., 0], offsets[..., 1])
    width_px = sample_log_uniform(rng, 0.9, max(0.04 / gsd_m, 5))
    if rng.random() < 0.3:
        band_px = (width_px + 1.5) * np.exp(
            rng.uniform(0, 0.25) * sample_smooth_noise(rng, sample_log_uniform(rng, 1.5, 9))
        )
        drawing.blend_layer(
            sample.image, np.full(3, sample_log_uniform(rng, 20, 90)), compute_line_coverage(distance, band_px)
        )
    else:
        add_joint_gap(rng, sample, distance, width_px)
    if rng.random() < 0.35:
        spalls = np.maximum(sample_smooth_noise(rng, sample_log_uniform(rng, 1.5, 7)) - rng.uniform(0.5, 1.5), 0)
        drawing.apply_shading(
            sample.image,
            compute_line_coverage(distance, rng.uniform(4, 14) * spalls),
            np.full(3, rng.uniform(0.3, 0.8)),
        )
    label_lines(sample, distance, width_px, sealed=UNKNOWN, joint=1)


def add_straight_crack(rng: np.random.Generator, sample: TrainingSample, gsd_m: float, can_be_sealed: bool) -> None:
    """A paving-lane or reflection crack in asphalt. Only the surface distinguishes it from a joint."""
    roughness = rng.choice([0, 0, 0.05, 0.15, 0.3])
    lines: list[Points] = paths.generate_crossing_paths(rng, (roughness, roughness), gsd_m)[: rng.choice([1, 1, 1, 2])]
    if rng.random() < 0.6:
        lines = [(line - line.mean(axis=0)) * 3 + line.mean(axis=0) for line in lines]
    distance = compute_distance_map(lines)
    is_sealed = can_be_sealed and rng.random() < 0.3
    width_px = sample_log_uniform(rng, 6, 22) if is_sealed else sample_log_uniform(rng, 0.9, 7)
    variation = rng.uniform(0.05, 0.2) if is_sealed else rng.choice([0, 0.1, 0.25, 0.4])
    widths_px = width_px * np.exp(variation * sample_smooth_noise(rng, sample_log_uniform(rng, 1.5, 9)))
    light = rng.uniform(0.25, 0.6) if is_sealed else rng.uniform(0.1, 0.62)
    if is_sealed or rng.random() < 0.4:
        drawing.blend_layer(
            sample.image, light * np.array(cv2.mean(sample.image)[:3]), compute_line_coverage(distance, widths_px)
        )
    else:
        drawing.apply_shading(sample.image, compute_line_coverage(distance, widths_px), np.full(3, light))
    label_lines(sample, distance, widths_px, sealed=float(is_sealed), joint=UNKNOWN if roughness else 1)


def add_wide_crack(rng: np.random.Generator, sample: TrainingSample, gsd_m: float) -> None:
    """As wide as a band of sealant, but with broken edges, a lit wall, debris or a black interior."""
    distance = compute_distance_map(
        paths.generate_branching_paths(rng, int(rng.choice([1, 1, 2])), sample_log_uniform(rng, 0.4, 2), gsd_m)
    )
    width_px = min(sample_log_uniform(rng, 0.025, 0.1) / gsd_m, CROP_SIZE_PX / 8)
    if is_black := rng.random() < 0.3:
        variation, raggedness_px, light = rng.uniform(0.15, 0.3), rng.choice([0, 0.6, 1]), rng.uniform(0.04, 0.2)
    else:
        variation, raggedness_px = rng.uniform(0.12, 0.4), rng.uniform(0.03, 0.12) * width_px
        light = rng.uniform(0.1, 0.5)
    widths_px = width_px * np.exp(variation * sample_smooth_noise(rng, sample_log_uniform(rng, 2, 12)))
    gap = compute_line_coverage(distance + raggedness_px * sample_smooth_noise(rng, rng.uniform(0.7, 2.5)), widths_px)
    if not is_black and rng.random() < 0.6:
        wall_light = rng.uniform(0.3, 1.1) * compute_hillshade(rng, gap, 0.5 + width_px / 6)
        debris = rng.uniform(0, 0.45) * sample_smooth_noise(rng, rng.uniform(0.6, 2))
        sample.image *= np.exp(wall_light * (0.25 + gap) + debris * gap)[..., None]
    if is_black and rng.random() < 0.5:
        drawing.blend_layer(sample.image, light * np.array(cv2.mean(sample.image)[:3]), gap)
    else:
        drawing.apply_shading(sample.image, gap, light * (1 + rng.uniform(0, 0.2) * np.array([1, 0, -1])))
    label_lines(sample, distance, widths_px, sealed=0, joint=0)


def add_sealant_gloss(rng: np.random.Generator, sample: TrainingSample) -> None:
    """The highlights and dusty rim of a raised bead of sealant."""
    band = np.maximum(sample.sealed, 0) * np.maximum(sample.crack, 0)
    highlight = np.maximum(
        compute_hillshade(rng, band + 0.15 * band * sample_smooth_noise(rng, 2), rng.uniform(0.8, 2)), 0
    )
    sample.image += (rng.uniform(10, 70) * highlight * band)[..., None]


def add_wide_paint(rng: np.random.Generator, sample: TrainingSample, gsd_m: float) -> None:
    """Threshold bars or an aiming point, which may be striated or have a black border."""
    offsets_m = sample_rotated_grid(rng) * np.float32(gsd_m)
    width_m = sample_log_uniform(rng, 0.9, 9)
    depth_m = np.minimum(width_m / 2 - np.abs(offsets_m[..., 0] % (2 * width_m) - width_m / 2), offsets_m[..., 1] + 2)
    if rng.random() < 0.25:
        drawing.apply_shading(sample.image, np.clip((depth_m + 0.15) / gsd_m, 0, 1), np.full(3, rng.uniform(0.2, 0.5)))
    coverage = np.clip(depth_m / gsd_m, 0, 1)
    if rng.random() < 0.2:
        coverage *= offsets_m[..., 0] % 0.3 < 0.15
    wear = sample_noise(rng, is_low_frequency=True) + rng.uniform(0.3, 1) * sample_noise(rng)
    coverage *= np.clip(4 * (wear + rng.uniform(0.3, 3.5)), 0, rng.uniform(0.7, 0.97))
    colour = np.array([235, 235, 228] if rng.random() < 0.8 else [230, 190, 50]) * rng.uniform(0.8, 1.05)
    drawing.blend_layer(sample.image, colour, coverage)


def add_rubber(rng: np.random.Generator, sample: TrainingSample, gsd_m: float) -> None:
    """The tyre deposits of a touchdown zone."""
    streaks = generate_streaks(rng, sample_rotated_grid(rng), rng.uniform(0.1, 0.5) / gsd_m, rng.uniform(4, 15) / gsd_m)
    coverage = np.clip(rng.uniform(0, 0.8) + 0.35 * streaks, 0, 1)
    drawing.apply_shading(sample.image, coverage, np.full(3, rng.uniform(0.25, 0.7)))
