"""The geometry and rendering of synthetic cracks, shared by the simulator and by training."""

from dataclasses import dataclass

import numpy as np

from pavescout.arrays import Array, Pixels, Points
from pavescout.geometry import polyline
from pavescout.simulation import drawing
from pavescout.simulation.noise import generate_noise_1d
from pavescout.storage.records.findings import CrackKind

_STEP_M = 0.01
# (wavelength in metres, lateral amplitude as a fraction of the wavelength)
_PATH_OCTAVES = ((2.0, 0.06), (0.5, 0.08), (0.14, 0.09), (0.045, 0.08))


@dataclass(frozen=True)
class SyntheticCrack:
    kind: CrackKind
    points: Points
    widths: Array
    darkness: float  # fraction of the pavement's brightness lost where the crack fills a pixel
    fringe_darkness: float = 0.0  # the same fraction for the damp, dirty fringe beside an open crack


def generate_crack_path(rng: np.random.Generator, start: Points, end: Points, roughness: float) -> Points:
    """Return a random polyline in metres, from `start` towards `end`."""
    length_m = float(np.hypot(*(end - start)))
    direction = (end - start) / length_m
    distances_m = np.linspace(0, length_m, int(length_m / _STEP_M) + 2)
    octaves = [generate_noise_1d(rng, distances_m, period_m) * period_m * gain for period_m, gain in _PATH_OCTAVES]
    offsets_m = np.sum(octaves, axis=0)
    lateral_offsets = np.outer((offsets_m - offsets_m[0]) * roughness, [-direction[1], direction[0]])
    return np.asarray(start + np.outer(distances_m, direction) + lateral_offsets)


def generate_crack_widths(rng: np.random.Generator, points: Points, median_width: float, log_sigma: float) -> Array:
    distances_m = polyline.compute_arc_lengths(points)
    noise = generate_noise_1d(rng, distances_m, 0.4) + 0.7 * generate_noise_1d(rng, distances_m, 0.05)
    return np.asarray(median_width * np.exp(log_sigma * noise.clip(-2, 2)))


def draw_crack(canvas: Pixels, crack: SyntheticCrack) -> drawing.RasterStroke:
    """Draw `crack`, whose points and widths are in `canvas` pixels. Return its stroke."""
    stroke = drawing.rasterise_stroke(canvas.shape, crack.points, crack.widths)
    if not len(stroke.distance_px):
        return stroke
    background = canvas[stroke.pixel_indices]
    coverage = stroke.compute_coverage()[:, None]
    if crack.kind == "sealed":
        # Sealant is opaque: it hides the aggregate, and any paint, beneath it.
        sealant = (0.85 * np.median(background, axis=0) + 0.15 * background) * (1 - crack.darkness)
        canvas[stroke.pixel_indices] = background + (sealant - background) * coverage
    else:
        fringe = np.clip(1 - stroke.distance_px / (stroke.width_px / 2 + 3), 0, 1)[:, None]
        shaded = background * (1 - crack.darkness * coverage)
        canvas[stroke.pixel_indices] = shaded * (1 - crack.fringe_darkness * fringe)
    return stroke
