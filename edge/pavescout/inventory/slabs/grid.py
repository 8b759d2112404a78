"""The grid of joints that divides a concrete section into slabs."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import shapely

from pavescout.arrays import Array, Points

GridSource = Literal["joints", "slab_size", "review"]


@dataclass(frozen=True, eq=False)
class JointFamily:
    """The parallel joints that cross one axis of a grid."""

    offsets_m: Array = field(default_factory=lambda: np.zeros(1))  # along that axis, ascending
    drift_m: Points = field(default_factory=lambda: np.zeros((1, 2)))
    """Rows of (position along the joints, lateral shift). Pose errors bend a long joint by decimetres."""

    def interpolate_drift(self, positions_m: Array) -> Array:
        return np.asarray(np.interp(positions_m, self.drift_m[:, 0], self.drift_m[:, 1]))


@dataclass(frozen=True, eq=False)
class SlabGrid:
    origin: Points  # one slab corner, of shape (2,)
    angle_rad: float  # of the first axis, anticlockwise from east
    size_m: tuple[float, float]  # the typical slab, along the first and the second axis
    source: GridSource
    families: tuple[JointFamily, JointFamily] = field(default_factory=lambda: (JointFamily(), JointFamily()))

    def to_grid(self, points: Points) -> Points:
        """Return the coordinates of the ground `points` along the two axes, in which the joints are straight."""
        rotated = (points - self.origin) @ make_rotation(self.angle_rad).T
        return np.asarray(rotated - self._interpolate_drift(rotated))

    def to_ground(self, coordinates: Points) -> Points:
        rotated = coordinates + self._interpolate_drift(coordinates + self._interpolate_drift(coordinates))
        return np.asarray(rotated @ make_rotation(self.angle_rad) + self.origin)

    def compute_offsets(self, axis: int, coordinates: Points) -> Array:
        """Return the offsets of the joints that enclose `coordinates`, extrapolated at the typical slab size."""
        known_m, size_m = self.families[axis].offsets_m, self.size_m[axis]
        low_m, high_m = coordinates[:, axis].min(), coordinates[:, axis].max()
        before_m = np.arange(known_m[0] - size_m, low_m - 2 * size_m, -size_m)[::-1]
        after_m = np.arange(known_m[-1] + size_m, high_m + 2 * size_m, size_m)
        offsets_m = np.concatenate([before_m, known_m, after_m])
        return offsets_m[np.searchsorted(offsets_m, low_m) - 1 : np.searchsorted(offsets_m, high_m, "right") + 1]

    def move_origin_to_corner(self, point: Points) -> "SlabGrid":
        """Return the same grid, with its origin at the slab corner nearest to `point`."""
        coordinates = self.to_grid(point[None])
        candidates_m = [self.compute_offsets(axis, coordinates) for axis in range(2)]
        corner = np.array(
            [offsets[np.abs(offsets - at).argmin()] for offsets, at in zip(candidates_m, coordinates[0], strict=True)]
        )
        origin = self.to_ground(corner[None])[0]
        shift_m = make_rotation(self.angle_rad) @ (origin - self.origin)
        first, second = (
            JointFamily(
                family.offsets_m - corner[axis], family.drift_m - (shift_m[1 - axis], shift_m[axis] - corner[axis])
            )
            for axis, family in enumerate(self.families)
        )
        return replace(self, origin=origin, families=(first, second))

    def _interpolate_drift(self, rotated: Points) -> Points:
        return np.column_stack([self.families[axis].interpolate_drift(rotated[:, 1 - axis]) for axis in range(2)])


class Slab(NamedTuple):
    name: str
    outline: shapely.Geometry


def make_rotation(angle_rad: float) -> Array:
    """Return the matrix whose rows are the direction at `angle_rad` and its left normal."""
    return np.array([[np.cos(angle_rad), np.sin(angle_rad)], [-np.sin(angle_rad), np.cos(angle_rad)]])
