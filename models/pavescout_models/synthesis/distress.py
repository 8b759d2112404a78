"""Synthetic cracks and sealant, drawn on a sample and on its targets."""

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels
from pavescout.geometry import polyline
from pavescout.simulation import drawing
from pavescout.simulation.cracks import SyntheticCrack, draw_crack, generate_crack_widths
from pavescout_models.synthesis import paths
from pavescout_models.synthesis.backgrounds import compute_hillshade, sample_noise, sample_smooth_noise
from pavescout_models.synthesis.lines import compute_distance_map, compute_line_coverage
from pavescout_models.training.sample import TrainingSample, sample_log_uniform

MIN_TARGET_WIDTH_PX = 4.5
_WHITE_PAINT, _WHITE_MINUS_YELLOW = np.array([230, 225, 220]), np.array([0, 35, 170])


def add_open_cracks(rng: np.random.Generator, sample: TrainingSample, gsd_m: float) -> None:
    """Draw linear or alligator cracks: dark, shaded by a low sun, or filled with dust or grass."""
    if is_alligator := rng.random() < 0.25:
        lines = paths.generate_alligator_paths(rng)
    else:
        count = int(rng.choice([1, 1, 1, 2, 2, 3, 5, 8]))
        lines = paths.generate_branching_paths(rng, count, sample_log_uniform(rng, 0.45, 2.6), gsd_m)
    distance_px = compute_distance_map(lines)
    max_width_px = max(2.0, min(0.028 / gsd_m, 3.5 if is_alligator else 7))
    width = sample_log_uniform(rng, 0.6, max_width_px)
    widths = width * np.exp(rng.uniform(0, 0.45) * sample_smooth_noise(rng, sample_log_uniform(rng, 1.5, 9)))
    if rng.random() < 0.45:  # intermittently closed
        widths *= np.clip(1 + 0.7 * sample_smooth_noise(rng, rng.uniform(1, 4)), 0.1, 1)

    # A crack fainter than the pavement texture would be label noise.
    texture_contrast = _estimate_texture_contrast(sample.image)
    min_darkness = min((0.11 + 1.9 * texture_contrast) / min(width, 2.0), 0.8)
    darkness = min_darkness * (0.9 / min_darkness) ** rng.random() ** 1.8
    appearance = rng.random()
    if appearance < 0.17:
        _fill_with_dust(rng, sample.image, distance_px, texture_contrast)
        darkness *= rng.uniform(0, 0.7)
        widths = np.minimum(widths, 1.5)
    elif appearance < 0.5:
        shading_gain = rng.uniform(0.6, 1.6) * min(darkness, 0.35)
        hillshade = compute_hillshade(rng, compute_line_coverage(distance_px, widths), 0.5 + width / 4)
        sample.image *= (1 + shading_gain * hillshade)[..., None]
        darkness *= rng.uniform(0.4, 1)
    elif appearance < 0.62 and not is_alligator:  # wide open, and as dark as sealant
        widths, darkness = widths * rng.uniform(0.5, 1) * max_width_px / width, rng.uniform(0.6, 0.92)
    if rng.random() < 0.35:  # a damp fringe
        fringe = np.clip(1 - distance_px / (width / 2 + rng.uniform(2, 7)), 0, 1)
        sample.image *= (1 - rng.uniform(0, 0.4) * darkness * fringe)[..., None]
    dirt_tint = rng.uniform(0, 0.15) * np.array([1, 0, -1])
    channel_gains = (1 - darkness) * (1 + dirt_tint * darkness)
    drawing.apply_shading(sample.image, compute_line_coverage(distance_px, widths), channel_gains)
    if appearance > 0.96:
        _fill_with_grass(rng, sample.image, distance_px)
    target_widths = np.maximum(widths, MIN_TARGET_WIDTH_PX)
    _update_targets(sample, compute_line_coverage(distance_px, target_widths), is_sealed=False)


def add_smooth_cracks(
    rng: np.random.Generator, sample: TrainingSample, gsd_m: float, min_roughness: float, may_be_sealed: bool
) -> None:
    """Draw cracks with edges as smooth as a joint's, so that only their path and the surface identify them."""
    roughness = min_roughness + rng.uniform(0, 0.4), rng.uniform(0.4, 1.3)
    lines = paths.generate_crossing_paths(rng, roughness, gsd_m)[: rng.choice([1, 2, 2])]
    if rng.random() < 0.5:  # the seam between paving lanes opens along the painted line
        endpoints = lines[0][[0, -1]] + rng.normal(0, 0.1 / gsd_m, 2)
        stripe = compute_line_coverage(compute_distance_map([endpoints]), rng.uniform(0.1, 0.3) / gsd_m)
        stripe *= sample_smooth_noise(rng, rng.uniform(1.5, 6)) < rng.uniform(0, 3)
        drawing.blend_layer(sample.image, _WHITE_PAINT - rng.choice([0, 1]) * _WHITE_MINUS_YELLOW, stripe)
    for line, line_roughness in zip(lines, roughness, strict=False):
        # A straighter band would resemble a mast's shadow.
        if is_sealed := may_be_sealed and line_roughness > 0.25 and rng.random() < 0.55:
            line = polyline.smooth_polyline(line, 3)
        width_m = rng.uniform(0.045, 0.1) if is_sealed else sample_log_uniform(rng, 0.7 * gsd_m, 0.024)
        log_sigma = rng.uniform(0, 0.1 if is_sealed else 0.28)
        if not is_sealed and line_roughness > 0.6 and rng.random() < 0.12:  # as wide as sealant, but uneven
            width_m, log_sigma = sample_log_uniform(rng, 0.024, 0.09), rng.uniform(0.2, 0.35)
        widths = generate_crack_widths(rng, line * gsd_m, width_m / gsd_m, log_sigma)
        darkness, stain = rng.uniform(0.45, 0.88 if is_sealed else 0.92), rng.uniform(0, 0.08)
        crack = SyntheticCrack("sealed" if is_sealed else "open", line, widths, darkness, stain)
        stroke, target = draw_crack(sample.image, crack), np.zeros_like(sample.crack)
        target[stroke.pixel_indices] = stroke.compute_coverage(max(0, MIN_TARGET_WIDTH_PX - width_m / gsd_m))
        _update_targets(sample, target, is_sealed)


def add_sealant(rng: np.random.Generator, sample: TrainingSample, gsd_m: float, is_labelled: bool) -> None:
    count, roughness = int(rng.choice([1, 1, 1, 2, 3, 5])), sample_log_uniform(rng, 0.3, 1.5)
    crack_paths = paths.generate_branching_paths(rng, count, roughness, gsd_m)
    lines = [polyline.smooth_polyline(line, rng.uniform(0.5, 4)) for line in crack_paths]
    width = max(sample_log_uniform(rng, 0.025, 0.13) / gsd_m, 5.0)
    widths = width * np.exp(rng.uniform(0, 0.25) * sample_smooth_noise(rng, sample_log_uniform(rng, 1.5, 9)))
    band = compute_line_coverage(compute_distance_map(lines), widths)
    # Sealant hides the aggregate and any paint, until traffic wears it thin.
    transparency = rng.uniform(0.05, 0.5)
    median_colour = np.median(sample.image[::8, ::8], axis=(0, 1))
    sealant = (median_colour + transparency * (sample.image - median_colour)) * np.float32(rng.uniform(0.15, 0.82))
    drawing.blend_layer(sample.image, sealant, band)
    if is_labelled:
        _update_targets(sample, band, is_sealed=True)


def _fill_with_dust(rng: np.random.Generator, image: Pixels, distance_px: Array, texture_contrast: float) -> None:
    width = sample_log_uniform(rng, 1.5, 6)
    widths = width * np.exp(0.4 * sample_smooth_noise(rng, rng.uniform(1, 5)))
    brightening = (0.08 + 1.7 * texture_contrast) / min(width / 1.5, 2) * rng.uniform(1, 2.2)
    tint = 1 + brightening * (1 + rng.uniform(0, 0.4) * np.array([1, 0, -1], np.float32))
    dust = cv2.blur(image, (5, 5)) * tint.astype(np.float32)
    drawing.blend_layer(image, dust, cv2.blur(compute_line_coverage(distance_px, widths), (2, 2)))


def _fill_with_grass(rng: np.random.Generator, image: Pixels, distance_px: Array) -> None:
    tufts = compute_line_coverage(distance_px + 1.2 * sample_noise(rng), 3 + 3 * sample_smooth_noise(rng, 4))
    colour = np.array([rng.uniform(60, 130), rng.uniform(90, 125), rng.uniform(35, 70)], np.float32)
    drawing.blend_layer(image, colour * (1 + 0.25 * sample_noise(rng))[..., None], tufts)


def _estimate_texture_contrast(image: Pixels) -> float:
    """Return the relative contrast of the texture at about the scale of a crack's width."""
    rows = image[::8, :, 1]
    return float(0.8 * np.abs(rows[:, 2:] - rows[:, :-2]).mean() / (rows.mean() + 1))


def _update_targets(sample: TrainingSample, target: Array, is_sealed: bool) -> None:
    mask = target > 0
    sample.crack[mask] = np.maximum(sample.crack[mask], target[mask])
    sample.sealed[mask] = np.maximum(sample.sealed[mask], float(is_sealed))
    sample.joint[mask] = 0
