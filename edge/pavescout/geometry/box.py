"""An axis-aligned rectangle in integer pixel coordinates."""

from typing import NamedTuple

import numpy as np

from pavescout.arrays import Points


class Box(NamedTuple):
    """The right and bottom edges are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def from_points(cls, points: Points) -> "Box":
        left, top = np.floor(points.min(axis=0) + 0.5).astype(int).tolist()
        right, bottom = np.ceil(points.max(axis=0) + 0.5).astype(int).tolist()
        return cls(left, top, right, bottom)

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def corners(self) -> Points:
        left, top, right, bottom = self
        return np.subtract([[left, top], [right, top], [right, bottom], [left, bottom]], 0.5)

    def add_margin(self, margin_px: int) -> "Box":
        return Box(self.left - margin_px, self.top - margin_px, self.right + margin_px, self.bottom + margin_px)

    def clip_to_bounds(self, bounds: "Box") -> "Box":
        return Box(*map(max, self[:2], bounds[:2]), *map(min, self[2:], bounds[2:]))

    def compute_union(self, other: "Box") -> "Box":
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def to_relative(self, outer: "Box") -> "Box":
        """Return this box with coordinates relative to the top left corner of `outer`."""
        left, top = self.left - outer.left, self.top - outer.top
        return Box(left, top, left + self.width, top + self.height)

    def contains_box(self, other: "Box") -> bool:
        return self.compute_union(other) == self

    def split_into_grid(self, max_size_px: int, multiple_px: int = 1) -> list["Box"]:
        """Split into near-equal boxes whose offsets from the top left corner are multiples of `multiple_px`."""

        def split_interval(start: int, end: int) -> list[tuple[int, int]]:
            part_count = -(-(end - start) // max_size_px)
            step = -(-(end - start) // (part_count * multiple_px)) * multiple_px
            return [(offset, min(offset + step, end)) for offset in range(start, end, step)]

        return [
            Box(left, top, right, bottom)
            for top, bottom in split_interval(self.top, self.bottom)
            for left, right in split_interval(self.left, self.right)
        ]
