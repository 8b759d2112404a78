"""A synthetic pavement with known cracks, markings and shadows.

Coordinates are metres east and north of its centre.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import shapely

from pavescout.arrays import Array, Pixels, Points
from pavescout.cracks.types import Crack
from pavescout.geometry import polyline
from pavescout.geometry.projection import LocalProjection
from pavescout.geometry.views import AffineView
from pavescout.settings import Surface
from pavescout.simulation import roadway, runway_end
from pavescout.simulation.cracks import SyntheticCrack, generate_crack_path, generate_crack_widths
from pavescout.storage.records.findings import CrackKind, Orientation

VERGE_WIDTH_M = 2.0
_LAYOUT_GENERATORS = {
    "taxiway": roadway.generate_taxiway_layout,
    "road": roadway.generate_road_layout,
    "runway": runway_end.generate_scaled_runway_layout,
    "runway-end": runway_end.generate_runway_end_layout,
}
_STRIATED_CATEGORIES = ("threshold_bar", "aiming_point", "touchdown_zone")

Layout = Literal["taxiway", "road", "runway", "runway-end"]


@dataclass(frozen=True)
class SceneSpec:
    length_m: float = 30.0
    width_m: float = 15.0
    bearing_deg: float | None = None  # None draws a bearing from the seed
    longitude: float = 8.55
    latitude: float = 47.46
    layout: Layout = "taxiway"
    max_wear: float = 0.5
    surface: Surface = "asphalt"
    has_black_borders: bool = False
    is_striated: bool = False
    rubber_opacity: float = 0.0  # at the centre of the touchdown area
    flake_scale: float = 1.0  # multiplies the size of the worn patches, which is about 70 mm


@dataclass(frozen=True)
class SimulatedMarking:
    category: str
    colour: str
    outline: shapely.Geometry
    wear: float
    striations: shapely.Geometry | None = None  # the painted part of `outline`, if it is not solid


class SurfaceArea(NamedTuple):
    """A slab or a patch, which has its own tone and texture."""

    outline: Points
    colour: tuple[float, float, float]
    aggregate_contrast: float


@dataclass(frozen=True)
class Scene:
    spec: SceneSpec
    seed: int
    bearing_deg: float
    cracks: list[tuple[SyntheticCrack, Orientation]]
    markings: list[SimulatedMarking]
    shadows: list[Points]
    asphalt_grey: float
    shadow_gain: float
    texture: tuple[Pixels, float] | None = None  # a square photo that tiles the pavement, and its GSD in metres
    surface_areas: tuple[SurfaceArea, ...] = ()

    @classmethod
    def from_seed(cls, spec: SceneSpec, seed: int) -> "Scene":
        rng = np.random.default_rng([seed, 0])
        random_bearing = rng.uniform(0, 180)
        bearing = random_bearing if spec.bearing_deg is None else spec.bearing_deg
        rotation = make_bearing_rotation(bearing)
        paths = _generate_crack_paths(rng, spec)
        cracks = [(_generate_crack(rng, kind, path @ rotation), orientation) for kind, orientation, path in paths]
        markings = []
        for category, colour, shape in _LAYOUT_GENERATORS[spec.layout](rng, spec.length_m, spec.width_m):
            is_striated = spec.is_striated and category in _STRIATED_CATEGORIES
            stripes = runway_end.striate_bar(shape, 0.15) if is_striated else None
            outline, stripes = shapely.transform([shape, stripes], lambda points: points @ rotation)
            markings.append(SimulatedMarking(category, colour, outline, rng.uniform(0, spec.max_wear), stripes))
        shadows = [corners @ rotation for corners in _generate_shadows(rng, spec)]
        grey, shadow_gain = rng.uniform(95, 150), rng.uniform(0.42, 0.62)
        grey = 130 + 0.35 * grey if spec.surface == "concrete" else grey
        return cls(spec, seed, bearing, cracks, markings, shadows, grey, shadow_gain)

    @property
    def projection(self) -> LocalProjection:
        return LocalProjection(self.spec.longitude, self.spec.latitude)

    @property
    def true_cracks(self) -> list[Crack]:
        return [_to_true_crack(crack, orientation) for crack, orientation in self.cracks]

    def get_outline(self, margin_m: float = 0.0) -> Points:
        """Return the corners of the pavement, expanded by `margin_m`."""
        half_length, half_width = self.spec.length_m / 2 + margin_m, self.spec.width_m / 2 + margin_m
        corners = _make_rectangle(-half_length, -half_width, half_length, half_width)
        return np.asarray(corners @ make_bearing_rotation(self.bearing_deg))


def make_bearing_rotation(bearing_deg: float) -> Array:
    """Return the matrix that maps row vectors (along, left) to (east, north) by right multiplication."""
    sin, cos = np.sin(np.radians(bearing_deg)), np.cos(np.radians(bearing_deg))
    return np.array([[sin, cos], [-cos, sin]])


def make_orthophoto_view(scene: Scene, gsd_m: float) -> AffineView:
    """Return a north-up view of the pavement and its verges."""
    west, south, east, north = shapely.Polygon(scene.get_outline(VERGE_WIDTH_M)).bounds
    matrix = np.array([[gsd_m, 0, west], [0, -gsd_m, north], [0, 0, 1]])
    return AffineView(round((east - west) / gsd_m), round((north - south) / gsd_m), matrix)


def _generate_crack_paths(rng: np.random.Generator, spec: SceneSpec) -> Iterator[tuple[CrackKind, Orientation, Points]]:
    """Yield each path in a separate lane or bay, so that cracks can cross but never coincide."""
    half_length, half_width = spec.length_m / 2 - 0.3, spec.width_m / 2 - 0.3

    def sample_positions(half_extent: float, pitch: float) -> Iterator[tuple[CrackKind, float]]:
        count = max(2, round(2 * half_extent / pitch))
        positions = (np.arange(count) + rng.uniform(0.35, 0.65, count)) / count * 2 * half_extent - half_extent
        for position, rank in zip(positions.tolist(), rng.permutation(count), strict=True):
            yield "sealed" if rank % 3 == 1 else "open", position

    def generate_path(kind: CrackKind, start: tuple[float, float], end: tuple[float, float]) -> Points:
        roughness = rng.uniform(0.5, 0.9) if kind == "sealed" else rng.uniform(0.7, 1.3)
        points = generate_crack_path(rng, np.array(start), np.array(end), roughness)
        is_inside = np.cumprod((np.abs(points) < (half_length + 0.25, half_width + 0.25)).all(axis=1), dtype=bool)
        return polyline.smooth_polyline(points[is_inside], 3) if kind == "sealed" else points[is_inside]

    for kind, lane in sample_positions(half_width - 0.5, pitch=2.8):
        start = rng.uniform(-half_length, -0.4 * half_length if half_length < 12 else 7 - half_length)
        while start < half_length - 1.5:
            end = min(start + rng.uniform(4, 14), half_length)
            yield kind, "longitudinal", generate_path(kind, (start, lane), (end, lane + rng.normal(0, 0.15)))
            start = end + rng.uniform(1.5, 8)
    for kind, bay in sample_positions(half_length - 0.5, pitch=4):
        start, end = half_width * rng.uniform(0.1, 1.3, 2).clip(max=1) * (-1, 1)
        drift = 0.04 * (end - start) * rng.uniform(-1, 1)
        yield kind, "transverse", generate_path(kind, (bay, start), (bay + drift, end))


def _to_true_crack(synthetic_crack: SyntheticCrack, orientation: Orientation) -> Crack:
    crack = Crack(synthetic_crack.kind, orientation, synthetic_crack.points)
    if synthetic_crack.kind == "sealed":  # the sealant's width is not the crack's width
        return crack
    width_m = float(synthetic_crack.widths.mean())
    return replace(crack, width_m=width_m, width_range_m=(width_m, width_m), estimated_width_m=width_m)


def _generate_crack(rng: np.random.Generator, kind: CrackKind, points: Points) -> SyntheticCrack:
    if kind == "sealed":
        widths = generate_crack_widths(rng, points, rng.uniform(0.05, 0.09), log_sigma=0.08)
        return SyntheticCrack(kind, points, widths, darkness=rng.uniform(0.5, 0.75))
    widths = generate_crack_widths(rng, points, rng.uniform(0.006, 0.016), log_sigma=0.22)
    return SyntheticCrack(kind, points, widths, rng.uniform(0.55, 0.8), fringe_darkness=rng.uniform(0, 0.08))


def _generate_shadows(rng: np.random.Generator, spec: SceneSpec) -> Iterator[Points]:
    """Yield the shadow polygons of lighting masts and of a hangar's corner."""
    sun_rotation = make_bearing_rotation(rng.uniform(-50, 50))
    edge = -spec.width_m / 2 - 1
    mast_spacing_m = 70 if spec.layout == "runway-end" else 15
    for start in np.arange(-spec.length_m / 2, spec.length_m / 2, mast_spacing_m):
        base = np.array([start + rng.uniform(0, min(mast_spacing_m, spec.length_m)), edge])
        shadow_length, half_width = rng.uniform(0.4, 0.8) * spec.width_m, rng.uniform(0.1, 0.2)
        yield _make_rectangle(0, -half_width, shadow_length, half_width) @ sun_rotation + base
        yield _make_rectangle(shadow_length, -0.8, shadow_length + 0.6, 0.8) @ sun_rotation + base
    corner = np.array([rng.uniform(-0.4, 0.4) * spec.length_m, rng.uniform(0.1, 0.35) * spec.width_m])
    yield _make_rectangle(0, 0, 12, rng.uniform(4, 8)) @ sun_rotation + corner


def _make_rectangle(x0: float, y0: float, x1: float, y1: float) -> Points:
    return np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]])
