"""Separates the joints of a concrete section from its cracks."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from pavescout.arrays import Array, Points
from pavescout.cracks.types import Crack
from pavescout.geometry import polyline
from pavescout.geometry.sampling import PolylineSamples
from pavescout.inventory.findings import to_linestrings
from pavescout.inventory.slabs.grid import SlabGrid


@dataclass(frozen=True)
class _JointParameters:
    crack_tolerance_m: float = 0.15  # between a joint and a line that follows it
    straight_tolerance_m: float = 0.35
    min_run_tolerances: float = 4.0  # a crack that crosses a joint at over 30 degrees is near it for a shorter run
    min_crack_length_m: float = 0.2
    sample_spacing_m: float = 0.05
    max_groove_gap_m: float = 0.25
    min_groove_count: float = 2.5


_PARAMETERS = _JointParameters()


def separate_grid_lines(lines: list[Crack], grid: SlabGrid, shape: shapely.Geometry) -> tuple[list[Crack], list[Crack]]:
    """Split `lines` into cracks, and the parts that follow `grid`, the edge of the section `shape`, or grooves."""
    if not lines:
        return [], []
    samples = PolylineSamples.from_polylines([line.points for line in lines], _PARAMETERS.sample_spacing_m)
    is_straight = np.array([line.is_straight for line in lines])[samples.line_indices]
    tolerances_m = np.where(is_straight, _PARAMETERS.straight_tolerance_m, _PARAMETERS.crack_tolerance_m)
    is_near = _measure_joint_distances(samples.midpoints, grid) < tolerances_m
    is_near |= ~shapely.contains_xy(shape.buffer(-_PARAMETERS.crack_tolerance_m), samples.midpoints)
    boundaries = np.flatnonzero(np.diff(samples.line_indices)) + 1
    cracks: list[Crack] = []
    joints: list[Crack] = []
    for line, is_line_near, line_tolerances_m in zip(
        lines, np.split(is_near, boundaries), np.split(tolerances_m, boundaries), strict=True
    ):
        step_m, start_m = line.length_m / len(is_line_near), 0.0
        runs_m = np.flatnonzero(np.diff(is_line_near, prepend=False, append=False)).reshape(-1, 2) * step_m
        min_run_m = min(_PARAMETERS.min_run_tolerances * line_tolerances_m[0], 0.8 * line.length_m)
        runs_m = runs_m[runs_m[:, 1] - runs_m[:, 0] >= min_run_m]
        if not len(runs_m):
            cracks.append(line)
            continue
        for run_start_m, run_end_m in (*runs_m, (line.length_m, line.length_m)):
            if run_start_m - start_m >= _PARAMETERS.min_crack_length_m:
                cracks.append(_slice_crack(line, start_m, run_start_m))
            if run_end_m > run_start_m:
                joints.append(_slice_crack(line, run_start_m, run_end_m))
            start_m = run_end_m
    grooves = _find_grooves([crack for crack in cracks if crack.is_straight])
    groove_set = set(grooves)
    return [crack for crack in cracks if crack not in groove_set], [*joints, *grooves]


def _slice_crack(crack: Crack, start_m: float, end_m: float) -> Crack:
    return replace(crack, points=polyline.slice_polyline(crack.points, start_m, end_m))


def _measure_joint_distances(points: Points, grid: SlabGrid) -> Array:
    coordinates, distances_m = grid.to_grid(points), np.full(len(points), np.inf)
    for axis, values_m in enumerate(coordinates.T):
        offsets_m = grid.compute_offsets(axis, coordinates)
        indices = np.searchsorted(offsets_m, values_m)
        distances_m = np.minimum.reduce([distances_m, offsets_m[indices] - values_m, values_m - offsets_m[indices - 1]])
    return distances_m


def _find_grooves(straight_lines: list[Crack]) -> list[Crack]:
    """Return the lines that have close parallel neighbours, as grooves and tining do."""
    shapes = to_linestrings(straight_lines)
    bands = shapely.buffer(shapely.simplify(shapes, 0.02), _PARAMETERS.max_groove_gap_m, cap_style="flat")
    band_indices, line_indices = shapely.STRtree(shapes).query(bands, "intersects")
    lengths_m = shapely.length(shapely.intersection(bands[band_indices], shapes[line_indices]))
    line_counts = np.bincount(band_indices, lengths_m, len(shapes)) / shapely.length(shapes)
    grooves = np.unique(line_indices[line_counts[band_indices] >= _PARAMETERS.min_groove_count])
    return [straight_lines[index] for index in grooves]
