"""A photo's view of non-planar ground."""

import numpy as np
from scipy.ndimage import map_coordinates

from pavescout.arrays import Points
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.views import PhotoView

type DisplacementGrid = list[list[tuple[float, float]]]
"""Displacements (x, y) in metres, by row and column of a regular grid that spans the image."""


def make_pixel_grid(intrinsics: CameraIntrinsics, column_count: int) -> Points:
    """Return the pixel coordinates of a `DisplacementGrid`'s nodes, as rows x columns x 2."""
    width, height = intrinsics.width, intrinsics.height
    row_count = max(2, round(column_count * height / width))
    return np.dstack(np.meshgrid(np.linspace(0, width, column_count), np.linspace(0, height, row_count))) - 0.5


class WarpedView(PhotoView):
    """A planar view plus an interpolated ground displacement for each pixel."""

    def __init__(self, planar_view: PhotoView, displacements: DisplacementGrid) -> None:
        super().__init__(planar_view.intrinsics, planar_view.position, planar_view.rotation, planar_view.slope)
        self._displacements = np.array(displacements).T
        self._cells_per_px = np.subtract(self._displacements.shape[1:], 1) / self.box[2:]
        # A uniform displacement keeps the planar view's GSD, whatever the gradient at the centre pixel.
        centre_displacement = self._interpolate_displacement(self.box.corners.mean(axis=0, keepdims=True))
        self._centre_ground_points = planar_view._centre_ground_points + centre_displacement

    def to_ground(self, pixels: Points) -> Points:
        return np.asarray(super().to_ground(pixels) + self._interpolate_displacement(pixels))

    def to_pixels(self, ground: Points) -> Points:
        pixels = super().to_pixels(ground)
        for _ in range(4):
            pixels = super().to_pixels(ground - self._interpolate_displacement(pixels))
        return pixels

    def _interpolate_displacement(self, pixels: Points) -> Points:
        cells = ((pixels + 0.5) * self._cells_per_px).T
        return np.column_stack([map_coordinates(axis, cells, order=1, mode="nearest") for axis in self._displacements])
