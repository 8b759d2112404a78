"""Rasters with coordinates in metres from their corner, and rotated windows into them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from pavescout.arrays import Array, Points
from pavescout.geometry.polygons import rasterise_polygon
from pavescout.geometry.polyline import normalise_vectors
from pavescout.geometry.resize import resize_image


@dataclass(frozen=True)
class MetricRaster:
    values: Array
    size_m: Array  # width and height, independent of the resolution

    @cached_property
    def cell_m(self) -> Array:
        return np.asarray(self.size_m / self.values.shape[1::-1])

    def resample_to(self, cell_m: float) -> "MetricRaster":
        width, height = np.rint(self.size_m / cell_m).clip(min=1).astype(int).tolist()
        return MetricRaster(resize_image(self.values, (width, height)), self.size_m)

    def to_metres(self, cells: Points) -> Points:
        return np.asarray((cells + 0.5) * self.cell_m)

    def sample_bilinear(self, grid: Array) -> Array:
        """Interpolate at `grid`, rows x columns of points in metres. Points outside the raster give 0."""
        cells = (grid / self.cell_m - 0.5).astype(np.float32)
        return cv2.remap(self.values, cells[..., 0], cells[..., 1], cv2.INTER_LINEAR)

    def sample_corridor(self, points: Points, offsets_m: Array) -> Array:
        """Interpolate at each lateral offset from each of `points`, as float32. The raster's border is replicated."""
        normals = normalise_vectors(np.gradient(points, axis=0))[:, ::-1] * (-1, 1)
        grid = points[:, None] + offsets_m[:, None] * normals[:, None]
        return self.sample_bilinear(grid.clip(self.cell_m, self.size_m - self.cell_m)).astype(np.float32)

    def sample_nearest(self, points: Points) -> Array:
        last = np.subtract(self.values.shape[1::-1], 1)
        columns, rows = (points / self.cell_m).astype(int).clip(0, last).T
        return np.asarray(self.values[rows, columns])


class OrientedWindow(NamedTuple):
    """A grid over a rectangle at any angle."""

    corner: Array
    axes: Array  # the unit vectors of the window's x and y
    size_m: Array
    cell_m: float

    @classmethod
    def from_points(cls, points: Points, direction: Array, margin_m: float, cell_m: float) -> "OrientedWindow":
        axes = np.array([direction, (-direction[1], direction[0])]) / np.hypot(*direction)
        rotated = points @ axes.T
        corner = (rotated.min(axis=0) - margin_m) @ axes
        return cls(corner, axes, np.ptp(rotated, axis=0) + 2 * margin_m, cell_m)

    @property
    def size(self) -> tuple[int, int]:
        width, height = np.ceil(self.size_m / self.cell_m).astype(int).tolist()
        return width, height

    def to_metres(self, cells: Points) -> Points:
        return np.asarray(self.corner + (cells + 0.5) * self.cell_m @ self.axes)

    def to_cells(self, points: Points) -> Points:
        return np.asarray((points - self.corner) @ self.axes.T / self.cell_m - 0.5)

    def extract_raster(self, raster: MetricRaster, flags: int, border: int = cv2.BORDER_REPLICATE) -> Array:
        origin, *steps = self.to_metres(np.array([(0, 0), (1, 0), (0, 1)])) / raster.cell_m - 0.5
        matrix = np.column_stack([*(steps - origin), origin])
        flags |= cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(raster.values, matrix, self.size, None, flags, border)

    def make_mask(self, area: shapely.Geometry) -> Array:
        return rasterise_polygon(shapely.transform(area, self.to_cells), *self.size)
