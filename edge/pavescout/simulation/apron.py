"""A synthetic concrete apron whose slabs and their distresses are known by construction."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
import shapely

from pavescout.arrays import Points
from pavescout.geometry import polyline
from pavescout.settings import Standard
from pavescout.simulation.cracks import SyntheticCrack, generate_crack_path, generate_crack_widths
from pavescout.simulation.scene import Scene, SceneSpec, SurfaceArea, make_bearing_rotation
from pavescout.storage.records.pci import DistressSeverity


class _CrackClass(NamedTuple):
    width_range_m: tuple[float, float] | None  # None if sealed
    severities: dict[Standard, DistressSeverity]


_UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
# The widths are at least 3 mm from the severity limits of both standards.
_CRACK_CLASSES = (
    _CrackClass(None, {"D5340": "low", "D6433": "low"}),
    _CrackClass((0.006, 0.010), {"D5340": "medium", "D6433": "low"}),
    _CrackClass((0.017, 0.021), {"D5340": "medium", "D6433": "medium"}),
)
_DEFECT_PROBABILITIES = {
    "crack": 0.3,
    "straight_crack": 0.1,
    "corner_break": 0.25,
    "four_pieces": 0.15,
    "patching_small": 0.1,
    "patching_large": 0.1,
}


@dataclass(frozen=True)
class ApronSpec:
    slab_counts: tuple[int, int] = (5, 4)  # along and across the bearing
    slab_size_m: tuple[float, float] | None = None  # None draws sides of 3 to 7.5 m from the seed
    distressed_fraction: float = 0.35
    invisible_joint_fraction: float = 0.1  # of the slab sides


@dataclass(frozen=True)
class SimulatedSlab:
    outline: shapely.Geometry
    distresses: dict[Standard, dict[str, DistressSeverity]]  # the severities by chart name


@dataclass(frozen=True)
class Apron:
    scene: Scene
    slab_size_m: tuple[float, float]
    slabs: list[SimulatedSlab]
    joints: list[SyntheticCrack]  # the visible ones; `scene.cracks` includes them, so that they are rendered


def generate_apron(spec: ApronSpec, seed: int) -> Apron:
    """Return an apron at a random bearing, with the markings and shadows of a taxiway."""
    rng = np.random.default_rng([seed, 4])
    side_m = rng.uniform(3, 7.5)
    size_m = np.array(spec.slab_size_m or (side_m, np.clip(side_m * rng.uniform(0.8, 1.25), 3, 7.5)))
    extent_m = size_m * spec.slab_counts
    scene = Scene.from_seed(SceneSpec(*extent_m.tolist()), seed)
    rotation = make_bearing_rotation(scene.bearing_deg)
    concrete_colour = rng.uniform(150, 195) * np.array([1.02, 1, 0.95])
    slabs, cracks, joints, slab_areas, patch_areas = [], [], [], [], []
    for indices in product(*map(range, spec.slab_counts)):
        corners = ((indices + _UNIT_SQUARE) * size_m - extent_m / 2) @ rotation
        slab_areas.append(SurfaceArea(corners, tuple(concrete_colour * rng.normal(1, 0.03)), 0.04))
        for index, end in zip(indices, corners[[3, 1]], strict=True):
            if index and rng.random() >= spec.invisible_joint_fraction:
                points = polyline.resample_polyline(np.array([corners[0], end]), 0.05)
                widths_m = generate_crack_widths(rng, points, rng.uniform(0.01, 0.02), log_sigma=0.08)
                joints.append(SyntheticCrack("open", points, widths_m, rng.uniform(0.45, 0.75)))
        defect = str(rng.choice(list(_DEFECT_PROBABILITIES), p=list(_DEFECT_PROBABILITIES.values())))
        distresses: dict[Standard, dict[str, DistressSeverity]] = {"D5340": {}, "D6433": {}}
        # The defect is laid out from a random corner.
        frame = np.roll(corners, rng.integers(4), axis=0)
        is_distressed = rng.random() < spec.distressed_fraction
        if is_distressed and defect.startswith("patching"):
            patch_areas.append(_generate_patch(rng, defect, frame))
            distresses = {standard: {defect: "low"} for standard in distresses}
        elif is_distressed:
            crack_class = _CRACK_CLASSES[rng.integers(len(_CRACK_CLASSES))]
            cracks += [_generate_crack(rng, path, crack_class) for path in _generate_paths(rng, defect, frame)]
            distresses = {
                standard: {_get_chart_name(defect, standard): severity}
                for standard, severity in crack_class.severities.items()
            }
        slabs.append(SimulatedSlab(shapely.Polygon(corners), distresses))
    scene = replace(
        scene, cracks=[(line, "longitudinal") for line in (*joints, *cracks)], surface_areas=(*slab_areas, *patch_areas)
    )
    return Apron(scene, (float(size_m[0]), float(size_m[1])), slabs, joints)


def _get_chart_name(defect: str, standard: Standard) -> str:
    if defect == "four_pieces":
        return "shattered_slab" if standard == "D5340" else "divided_slab"
    return defect if defect == "corner_break" else "linear_cracking"


def _generate_paths(rng: np.random.Generator, defect: str, corners: Points) -> Iterator[Points]:
    """Yield the cracks of `defect`, each from one side of the slab with `corners` to another."""
    sides = corners[[1, 3]] - corners[0]
    first, second, third, fourth = rng.uniform(0.35, 0.65, 4)
    # End points as fractions of the two sides, and the roughness.
    lines = {
        "crack": [((first, 0), (second, 1), 0.7)],
        "straight_crack": [((first, 0), (first, 1), 0.0)],
        "corner_break": [((first - 0.2, 0), (0, second - 0.2), 0.5)],
        "four_pieces": [((first, 0), (second, 1), 0.7), ((0, third), (1, fourth), 0.7)],
    }[defect]
    for *fractions, roughness in lines:
        offsets_m = np.array(fractions) @ sides
        if defect == "corner_break":  # with sides under 0.6 m, it would be a spall
            offsets_m *= np.maximum(1, 0.9 / np.hypot(*offsets_m.T))[:, None]
        start, end = corners[0] + offsets_m
        path = generate_crack_path(rng, start, end, roughness)
        yield path + np.linspace(0, 1, len(path))[:, None] * (end - path[-1])


def _generate_crack(rng: np.random.Generator, points: Points, crack_class: _CrackClass) -> SyntheticCrack:
    if crack_class.width_range_m is None:
        points = polyline.smooth_polyline(points, 3)
        widths_m = generate_crack_widths(rng, points, rng.uniform(0.04, 0.07), log_sigma=0.08)
        return SyntheticCrack("sealed", points, widths_m, rng.uniform(0.55, 0.8))
    widths_m = generate_crack_widths(rng, points, rng.uniform(*crack_class.width_range_m), log_sigma=0.15)
    return SyntheticCrack("open", points, widths_m, rng.uniform(0.55, 0.8), rng.uniform(0, 0.08))


def _generate_patch(rng: np.random.Generator, defect: str, corners: Points) -> SurfaceArea:
    """Return a rectangular asphalt patch inside the slab with `corners`."""
    size_m = rng.uniform(*((0.45, 0.62) if defect == "patching_small" else (0.9, 1.8)), 2)
    sides = corners[[1, 3]] - corners[0]
    offset_m = rng.uniform(0.2, np.hypot(*sides.T) - size_m - 0.2)
    outline = corners[0] + (offset_m + _UNIT_SQUARE * size_m) @ polyline.normalise_vectors(sides)
    grey = rng.uniform(55, 100)
    return SurfaceArea(outline, (grey, grey, 1.03 * grey), 0.11)
