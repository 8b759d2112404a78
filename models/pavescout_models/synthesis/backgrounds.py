"""Synthetic surfaces, paint, shadows and camera effects."""

import math
from functools import cache

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels, Points
from pavescout.simulation import drawing
from pavescout.simulation.noise import generate_noise_2d
from pavescout_models.training.sample import CROP_SHAPE, CROP_SIZE_PX, UNKNOWN, TrainingSample, sample_log_uniform

_VEGETATION_COLOURS = np.array([[70, 110, 50], [95, 120, 65], [135, 125, 80], [120, 95, 65]])


@cache
def _build_noise_bank(is_low_frequency: bool) -> list[Array]:
    rng = np.random.default_rng(0)
    if is_low_frequency:
        return [generate_noise_2d(rng, 512, sigma, exponent) for sigma in (0.5, 2, 6) for exponent in (1.0, 1.5, 2.0)]
    return [generate_noise_2d(rng, 512, sigma_px) for sigma_px in (0.05, 0.3, 0.5, 0.7, 1.0, 1.5, 2.2)]


def sample_noise(rng: np.random.Generator, is_low_frequency: bool = False) -> Array:
    bank = _build_noise_bank(is_low_frequency)
    row, column = rng.integers(0, 512 - CROP_SIZE_PX, 2)
    return bank[rng.integers(len(bank))][row : row + CROP_SIZE_PX, column : column + CROP_SIZE_PX]


def sample_smooth_noise(rng: np.random.Generator, sigma_px: float) -> Array:
    """Return unit-variance noise with a feature radius of about `sigma_px`."""
    count = int(CROP_SIZE_PX / (2.5 * sigma_px)) + 2
    knots = rng.standard_normal((count, count), np.float32)
    return cv2.resize(knots, CROP_SHAPE, interpolation=cv2.INTER_CUBIC)


def compute_hillshade(rng: np.random.Generator, heights: Array, sigma_px: float) -> Array:
    """Return the shading of `heights` by a low sun at a random azimuth. A unit step gives about 1."""
    smoothed, angle = cv2.GaussianBlur(heights, (0, 0), sigma_px), rng.uniform(0, 2 * np.pi)
    gradient_x, gradient_y = (cv2.Sobel(smoothed, -1, *order, ksize=1) for order in ((1, 0), (0, 1)))
    return np.asarray((gradient_x * math.cos(angle) + gradient_y * math.sin(angle)) * (1.6 * sigma_px))


def generate_asphalt(rng: np.random.Generator) -> Pixels:
    stones = np.maximum(np.abs(speckle := sample_noise(rng)) - 1.6, 0) * np.sign(speckle)
    texture = 1 + sample_log_uniform(rng, 0.015, 0.14) * sample_noise(rng)
    texture = texture + rng.uniform(0, 0.07) * sample_noise(rng, is_low_frequency=True)
    texture = texture + rng.uniform(0, 0.3) * (rng.random() < 0.5) * stones
    if rng.random() < 0.5:  # a low sun shades each stone
        heights = np.tanh(sample_noise(rng) * rng.uniform(0.5, 2))
        hillshade = compute_hillshade(rng, heights, sample_log_uniform(rng, 0.4, 1.5))
        highlights = np.minimum(hillshade / hillshade.std(), rng.uniform(0.8, 2.5))
        texture = 1 + (texture - 1) * 0.6 + sample_log_uniform(rng, 0.03, 0.17) * highlights
    dust = rng.uniform(0, 0.16) * (rng.random() < 0.4) * np.array([1, 0, -1])
    colour = rng.uniform(55, 190) * rng.normal(1 + dust, 0.02)
    return np.asarray(texture[..., None] * colour, np.float32)


def generate_grass(rng: np.random.Generator) -> Pixels:
    colour = rng.choice(_VEGETATION_COLOURS) * rng.normal(1, 0.07, 3) * rng.uniform(0.7, 1.3)
    texture = 1 + sample_log_uniform(rng, 0.03, 0.3) * sample_noise(rng)
    texture += rng.uniform(0, 0.15) * sample_noise(rng, is_low_frequency=True)
    return np.asarray(texture[..., None] * colour, np.float32)


def add_paint(rng: np.random.Generator, sample: TrainingSample, gsd_m: float) -> None:
    """Draw worn stripes. The dark gap between a close pair is a hard negative for sealant."""
    width_px = rng.choice([0.1, 0.15, 0.15, 0.3, 0.45, 0.6]) / gsd_m
    stripes = _generate_stripes(rng, width_px, int(rng.choice([1, 1, 2, 4])), pitch_px=width_px * rng.uniform(1.4, 2.5))
    wear: Array = sample_noise(rng, is_low_frequency=True) + rng.uniform(0.2, 1) * sample_noise(rng)
    if rng.random() < 0.6:  # flaking, whose chains of holes resemble cracks
        wear = cv2.GaussianBlur(sample_noise(rng), (0, 0), rng.uniform(1.5, 5))
        wear = wear / wear.std()
    coverage = drawing.fill_polygons(CROP_SHAPE, stripes) * np.clip(5 * (wear + rng.uniform(-0.4, 2.4)), 0, 1)
    colour = np.array([235, 235, 228] if rng.random() < 0.5 else [230, 190, 50])
    drawing.blend_layer(sample.image, colour * rng.uniform(0.8, 1.05), coverage * min(1, rng.uniform(0.6, 1.3)))


def add_weathering(rng: np.random.Generator, sample: TrainingSample) -> None:
    """Add the mottling and faint moss or dust of old pavement."""
    mottle = cv2.GaussianBlur(sample_noise(rng), (0, 0), sample_log_uniform(rng, 1, 6))
    texture = rng.uniform(0, 0.07) * mottle / mottle.std() + rng.uniform(0, 0.12) * sample_noise(rng, True)
    sample.image *= 1 + texture[..., None] * rng.normal(1, 0.15, 3).astype(np.float32)
    sample.image *= 1 + rng.uniform(0, 0.06) * np.array([0, 1, -0.5], np.float32)


def add_stains(rng: np.random.Generator, sample: TrainingSample, gsd_m: float) -> None:
    """Draw tyre marks, oil stains, damp or a darker lane."""
    coverage: Array
    choice = rng.integers(4)
    if choice == 0:
        tyres = _generate_stripes(rng, rng.uniform(0.15, 0.35) / gsd_m, int(rng.integers(1, 3)), pitch_px=0.6 / gsd_m)
        coverage = drawing.fill_polygons(CROP_SHAPE, tyres, rng.uniform(1, 5)) * (0.7 + 0.15 * sample_noise(rng))
    elif choice == 1:
        oil_mask = np.zeros(CROP_SHAPE, np.float32)
        for x, y in rng.integers(0, CROP_SIZE_PX, (rng.integers(1, 8), 2)).tolist():
            radii = np.rint(sample_log_uniform(rng, 1.5, 22) * rng.uniform(0.7, 1.3, 2)).astype(int)
            cv2.ellipse(oil_mask, (x, y), radii.tolist(), rng.uniform(0, 180), 0, 360, (1,), -1)
        coverage = cv2.GaussianBlur(oil_mask, (0, 0), rng.uniform(0.5, 3))
    elif choice == 2:
        coverage = np.clip(sample_noise(rng, is_low_frequency=True) * rng.uniform(0.5, 3) - 0.5, 0, 1)
    else:
        coverage = drawing.fill_polygons(CROP_SHAPE, _generate_stripes(rng, max(rng.uniform(0.5, 2) / gsd_m, 40)))
        sample.patch[coverage > 0] = UNKNOWN  # it may be the patch of a trench
    drawing.apply_shading(sample.image, coverage, np.full(3, rng.uniform(0.45, 0.9)))


def add_verge(rng: np.random.Generator, sample: TrainingSample, verge: Pixels) -> None:
    """Draw the non-pavement image `verge` beyond a straight or ragged edge."""
    angle = rng.uniform(0, 2 * np.pi)
    y, x = np.mgrid[:CROP_SIZE_PX, :CROP_SIZE_PX] - CROP_SIZE_PX / 2
    depth = x * np.cos(angle) + y * np.sin(angle) - rng.uniform(-70, 70)
    depth += rng.choice([0, 0, 2, 8, 20]) * sample_noise(rng, is_low_frequency=True)
    coverage = np.clip(depth, 0, 1).astype(np.float32)
    drawing.blend_layer(sample.image, verge, coverage)
    sample.mark_non_pavement(coverage > 0.5)


def add_shadow(rng: np.random.Generator, sample: TrainingSample, gsd_m: float) -> None:
    """Draw the shadow of a building, a mast, a railing or foliage."""
    choice = rng.integers(4)
    blur_sigma_px = sample_log_uniform(rng, 0.5, 9)
    if choice == 0:
        coverage = drawing.fill_polygons(CROP_SHAPE, _generate_stripes(rng, rng.uniform(60, 300)), blur_sigma_px)
    elif choice == 1:
        mast = _generate_stripes(rng, max(sample_log_uniform(rng, 0.08, 0.5) / gsd_m, 6))
        coverage = drawing.fill_polygons(CROP_SHAPE, mast, blur_sigma_px)
    elif choice == 2:
        width_px = max(sample_log_uniform(rng, 0.04, 0.2) / gsd_m, 4)
        bars = [bar for _ in range(rng.integers(1, 4)) for bar in _generate_stripes(rng, width_px, 2, width_px * 6)]
        coverage = drawing.fill_polygons(CROP_SHAPE, bars, max(blur_sigma_px, width_px / 3))
    else:
        leaves = (sample_noise(rng, is_low_frequency=True) > rng.uniform(-0.5, 0.8)).astype(np.float32)
        coverage = cv2.GaussianBlur(leaves, (0, 0), blur_sigma_px + 1)
    sky_tint = np.array([1, 1, 1]) + rng.uniform(0, 0.38) * np.array([-1, 0, 1])
    drawing.apply_shading(sample.image, coverage, sky_tint * rng.uniform(0.18, 0.72))


def jitter_exposure(rng: np.random.Generator, image: Pixels) -> Pixels:
    """Return `image` as uint8, with a small random change of brightness."""
    return (image * sample_log_uniform(rng, 0.75, 1.25)).clip(0, 255).astype(np.uint8)


def apply_camera_effects(rng: np.random.Generator, image: Pixels) -> Pixels:
    """Return `image` as uint8, with random exposure, white balance, blur, sharpening, noise and JPEG loss."""
    saturation, contrast = rng.uniform(0.5, 1.4), sample_log_uniform(rng, 0.75, 1.45)
    mean = float(image[::4, ::4].mean())
    colour_matrix = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    gains = min(sample_log_uniform(rng, 0.55, 1.35), 215 / (mean + 1)) * rng.normal(1, 0.04, (3, 1))
    colour_transform = gains * np.column_stack([colour_matrix, np.full(3, mean * (1 - contrast))])
    image = cv2.transform(image.astype(np.float32, copy=False), colour_transform)
    if rng.random() < 0.4:
        image = cv2.GaussianBlur(image, (0, 0), sample_log_uniform(rng, 0.4, 1.4))
    if rng.random() < 0.4:
        blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(1, 2.5))
        image = image + rng.uniform(0.3, 1.4) * (image - blurred)
    image = image + rng.uniform(0, 3) * rng.standard_normal((*image.shape[:2], 1), np.float32)
    pixels: Pixels = image.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        _, jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))])
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return pixels


def _generate_stripes(
    rng: np.random.Generator, width_px: float, stripe_count: int = 1, pitch_px: float = 0.0
) -> list[Points]:
    """Return parallel rectangles at a random angle. Some end inside the crop."""
    angle = rng.uniform(0, 2 * np.pi)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    end = rng.uniform(0, 80) if rng.random() < 0.3 else 2 * CROP_SIZE_PX
    strip = np.array([[-2 * CROP_SIZE_PX, 0], [end, 0], [end, width_px], [-2 * CROP_SIZE_PX, width_px]])
    centre = rng.uniform(0.1, 0.9, 2) * CROP_SIZE_PX
    offsets_px = [(index - stripe_count // 2) * pitch_px for index in range(stripe_count)]
    return [(strip + np.array([0, offset_px])) @ rotation + centre for offset_px in offsets_px]
