"""Bright objects on and beside a road that are not paint: kerbs, verges and vehicles."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from pavescout.arrays import Array, Pixels, Points
from pavescout.simulation import drawing
from pavescout.simulation.scene import make_bearing_rotation
from pavescout_models.markings.example import MarkingExample
from pavescout_models.synthesis.backgrounds import generate_asphalt, generate_grass, sample_noise
from pavescout_models.training.sample import CROP_SHAPE, CROP_SIZE_PX, crop_swatch

_SQUARE_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


class ClutterCrops(NamedTuple):
    """Crops of real images."""

    verges: list[Pixels]
    vehicles: list[Pixels]


def add_road_edges(
    rng: np.random.Generator,
    example: MarkingExample,
    to_crop_pixels: Callable[[Points], Points],
    half_width_m: float,
    clutter_crops: ClutterCrops,
) -> None:
    """Draw verges and kerbs. `to_crop_pixels` maps metres along and across the road to pixels."""

    def mask_beyond(offset_m: float) -> Array:
        strip = _SQUARE_CORNERS * (40, 10) + (0, offset_m + 10)
        return drawing.fill_polygons(CROP_SHAPE, [to_crop_pixels(strip), to_crop_pixels(-strip)])

    edge_m = half_width_m + rng.choice([rng.uniform(-0.3, 0.1), rng.uniform(0.1, 1.5)], p=[0.65, 0.35])
    if rng.random() < 0.2 or not (verge_mask := mask_beyond(edge_m)).any():
        return
    verges, choice = clutter_crops.verges, rng.random()
    if verges and choice < 0.45:
        verge = crop_swatch(rng, verges[rng.integers(len(verges))])
    else:
        verge = generate_grass(rng) if choice < 0.75 else generate_asphalt(rng) * np.float32(1.2)
    if rng.random() < 0.15:
        verge = _generate_banded_paving(rng, to_crop_pixels)
    elif rng.random() < 0.12:  # a footway, with tactile paving
        verge = generate_asphalt(rng) * np.array([1.25, 0.85, 0.8], np.float32)
        path = np.cumsum(rng.uniform(-70, 70, (5, 2)), axis=0) + CROP_SIZE_PX / 2
        strip = np.zeros(CROP_SHAPE, np.float32)
        width_px = round(rng.uniform(0.3, 0.6) * np.hypot(*np.diff(to_crop_pixels(np.eye(2)), axis=0)[0]) / 1.4)
        cv2.polylines(strip, [path.astype(np.int32)], False, (rng.uniform(0.6, 1),), width_px)
        drawing.blend_layer(verge, np.array([235, 185, 90]), strip)
    if rng.random() < 0.4:
        drawing.apply_shading(example.image, mask_beyond(edge_m - 0.05), np.full(3, rng.uniform(0.45, 1)))
        kerb = rng.uniform(130, 205) * (1 + 0.04 * sample_noise(rng))
        drawing.blend_layer(example.image, cv2.merge([kerb.astype(np.float32)] * 3), verge_mask)
        drawing.blend_layer(example.image, verge, mask_beyond(edge_m + rng.uniform(0.15, 0.35)))
    else:
        drawing.blend_layer(example.image, verge, verge_mask)
    example.footprint *= 1 - verge_mask


def _generate_banded_paving(rng: np.random.Generator, to_crop_pixels: Callable[[Points], Points]) -> Pixels:
    """Return blocks laid in lighter and darker bands, which are as wide and as straight as painted bars."""
    origin, *steps = to_crop_pixels(np.array([(0, 0), (1, 0), (0, 1)]))
    pixels = np.moveaxis(np.indices(CROP_SHAPE)[::-1], 0, -1)
    metres = ((pixels - origin) @ np.linalg.inv(steps - origin))[..., rng.permutation(2)]
    courses = np.floor(metres[..., 0] / rng.uniform(0.1, 0.3)).astype(int)
    blocks = np.floor(metres[..., 1] / rng.uniform(0.2, 0.8) + courses / 2).astype(int)
    band_tones = rng.choice([-1, 0, 1], 64) * rng.uniform(0.04, 0.16)
    block_tones = rng.normal(0, rng.uniform(0.015, 0.06), (64, 64))
    tones = 1 + band_tones[courses // rng.integers(1, 6) % 64] + block_tones[courses % 64, blocks % 64]
    colour = rng.uniform(110, 210) * (1 + rng.uniform(-0.04, 0.12) * np.array([1, 0, -1]))
    return cv2.GaussianBlur((tones[..., None] * colour).astype(np.float32), (0, 0), 0.6)


def add_vehicle(rng: np.random.Generator, example: MarkingExample, gsd_m: float, clutter_crops: ClutterCrops) -> None:
    size_px = np.array([rng.uniform(4, 5.2), rng.uniform(1.7, 2)]) / gsd_m
    rotation, centre = make_bearing_rotation(rng.uniform(0, 360)), rng.uniform(0, CROP_SIZE_PX, 2)
    vehicle_crops = clutter_crops.vehicles
    is_real = len(vehicle_crops) and rng.random() < 0.65
    vehicle = vehicle_crops[rng.integers(len(vehicle_crops))] if is_real else _generate_car(rng)
    size_px[0] = size_px[1] * vehicle.shape[1] / vehicle.shape[0]
    chamfer_px = 0.3 / gsd_m
    chamfers = ((chamfer_px, 0), (0, chamfer_px))
    corners = [(size_px / 2 - chamfer) * signs for signs in _SQUARE_CORNERS for chamfer in chamfers]
    body = cv2.convexHull((corners @ rotation + centre).astype(np.float32))[:, 0]
    shadow = drawing.fill_polygons(CROP_SHAPE, [body + rng.normal(0, 0.5 / gsd_m, 2)], 1)
    drawing.apply_shading(example.image, shadow, np.full(3, rng.uniform(0.35, 0.8)))

    linear = (np.diag(size_px / vehicle.shape[1::-1]) @ rotation).T
    transform = np.column_stack([linear, centre - size_px / 2 @ rotation])
    warped = cv2.warpAffine(vehicle, transform, CROP_SHAPE, borderMode=cv2.BORDER_REPLICATE)
    coverage = drawing.fill_polygons(CROP_SHAPE, [body])
    drawing.blend_layer(example.image, warped.astype(np.float32), coverage)
    example.footprint *= 1 - coverage
    example.vehicles = np.maximum(example.vehicles, coverage)


def _generate_car(rng: np.random.Generator) -> Pixels:
    is_white = rng.random() < 0.5
    colour = np.full(3, rng.uniform(205, 250)) if is_white else rng.uniform(20, 220, 3)
    sheen = 1 - rng.uniform(0, 0.25) * np.linspace(-1, 1, 48)[:, None, None] ** 4
    car = np.tile(colour * sheen, (1, int(rng.integers(105, 130)), 1)).astype(np.float32)
    glass, front, rear = rng.uniform(20, 70), rng.integers(20, 36), rng.integers(80, 95)
    car[5:-5, front : front + rng.integers(10, 20)] = glass
    car[7:-7, rear : rear + rng.integers(0, 14)] = glass
    car[[3, 4, -5, -4], front + 8 : rear] = glass * rng.uniform(1, 3)
    return cv2.GaussianBlur(car, (0, 0), 1)
