"""A posed 3D camera, independent of any ground plane."""

import msgspec
import numpy as np

from pavescout.arrays import Array, Points
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.views import PhotoView


class PosedCamera(msgspec.Struct, frozen=True, rename={"intrinsics": "lens"}):
    intrinsics: CameraIntrinsics
    position: Array  # x, y and the height above a datum common to all cameras
    rotation: Array  # from the optical frame (right, down, forward) to east, north and up

    def compute_ray_directions(self, pixels: Points) -> Array:
        """Return the direction (east, north, up) of the ray through each of `pixels`."""
        camera_rays = np.column_stack([self.intrinsics.to_rays(pixels), np.ones(len(pixels))])
        return np.asarray(camera_rays @ self.rotation.T)

    def to_pixels(self, points: Array) -> Points:
        camera_points = (points - self.position) @ self.rotation
        return self.intrinsics.to_pixels(camera_points[:, :2] / camera_points[:, 2:])

    def to_view(self, ground_level_m: float, slope: tuple[float, float] = (0, 0)) -> PhotoView:
        """Return the camera's view of a plane whose height directly below the camera is `ground_level_m`."""
        return PhotoView(self.intrinsics, self.position - (0, 0, ground_level_m), self.rotation, slope)

    def offset_height(self, offset_m: float) -> "PosedCamera":
        return PosedCamera(self.intrinsics, self.position + np.array([0, 0, offset_m]), self.rotation)
