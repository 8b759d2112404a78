"""Paths of synthetic cracks, in crop pixels."""

import numpy as np
from scipy.spatial import Voronoi

from pavescout.arrays import Points
from pavescout.simulation.cracks import generate_crack_path
from pavescout.simulation.scene import make_bearing_rotation
from pavescout_models.synthesis.backgrounds import sample_noise
from pavescout_models.training.sample import CROP_SIZE_PX, sample_log_uniform

_POINTS_PER_EDGE = 40


def sample_heading_deg(rng: np.random.Generator) -> float:
    """Return a random heading, biased towards the image axes because surveys follow the pavement."""
    return float(rng.uniform(0, 360) if rng.random() < 0.7 else rng.normal(0, 2) + 90 * rng.integers(4))


def generate_branching_paths(rng: np.random.Generator, path_count: int, roughness: float, gsd_m: float) -> list[Points]:
    """Return isolated or crossing paths, or short branching ones if `path_count` exceeds 3."""
    paths: list[Points] = []
    for _ in range(path_count):
        direction = make_bearing_rotation(sample_heading_deg(rng))[0]
        start = rng.uniform(0.1, 0.9, 2) * CROP_SIZE_PX
        if paths and rng.random() < (0.8 if path_count > 3 else 0.35):
            start = rng.choice(paths[rng.integers(len(paths))])
        elif rng.random() < 0.7:
            start = start - direction * CROP_SIZE_PX * 0.7
        length_px = rng.uniform(50, 150) if path_count > 3 else rng.uniform(0.5, 2.0) * CROP_SIZE_PX
        end = start + direction * length_px
        paths.append(generate_crack_path(rng, start * gsd_m, end * gsd_m, roughness) / gsd_m)
    return paths


def generate_crossing_paths(rng: np.random.Generator, roughness: tuple[float, float], gsd_m: float) -> list[Points]:
    """Return a longitudinal and a transverse path, which cross at right angles as joints do."""
    centre, directions = rng.uniform(0.25, 0.75, 2) * CROP_SIZE_PX, make_bearing_rotation(sample_heading_deg(rng))
    extent_px = (-CROP_SIZE_PX, CROP_SIZE_PX)
    endpoints = [centre + np.outer(rng.uniform(0.15, 1.0, 2) * extent_px, direction) for direction in directions]
    return [
        generate_crack_path(rng, start * gsd_m, end * gsd_m, path_roughness) / gsd_m
        for (start, end), path_roughness in zip(endpoints, roughness, strict=True)
    ]


def generate_alligator_paths(rng: np.random.Generator) -> list[Points]:
    """Return a random subset of the edges of Voronoi cells that are elongated along the traffic direction."""
    cell_px = sample_log_uniform(rng, 24, 100)
    count = int(np.ceil(1.6 * CROP_SIZE_PX / cell_px)) + 1
    seeds = np.mgrid[:count, :count].reshape(2, -1).T + rng.uniform(-0.5, 0.5, (count**2, 2))
    cells = Voronoi(seeds - count / 2)
    stretch = np.diag([cell_px, cell_px * rng.uniform(1, 2)]) @ make_bearing_rotation(rng.uniform(0, 180))
    ridges = np.array(cells.ridge_vertices)
    edges = (cells.vertices @ stretch + CROP_SIZE_PX / 2)[ridges[ridges.min(axis=1) >= 0]]
    centre, radius_px = rng.uniform(0.2, 0.8, 2) * CROP_SIZE_PX, rng.uniform(0.55, 1.3) * CROP_SIZE_PX
    is_inside = np.linalg.norm(edges - centre, axis=2).max(axis=1) < radius_px
    edges = edges[is_inside & (rng.random(len(edges)) < rng.uniform(0.6, 0.95))]
    points = np.linspace(edges[:, 0], edges[:, 1], _POINTS_PER_EDGE, axis=1)
    # One displacement field warps all edges, so that they still meet at their vertices.
    columns, rows = np.clip(points, 0, CROP_SIZE_PX - 1).astype(int).transpose(2, 0, 1)
    amplitude = rng.uniform(1.5, 4)
    displacements = [amplitude * sample_noise(rng, is_low_frequency=True) + 0.6 * sample_noise(rng) for _ in range(2)]
    return list(points + np.stack([field[rows, columns] for field in displacements], axis=-1))
