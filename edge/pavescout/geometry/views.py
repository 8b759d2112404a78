"""Mappings between image pixels and ground coordinates."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import cv2
import msgspec
import numpy as np
import shapely
from pyproj import Transformer
from scipy.spatial.transform import Rotation

from pavescout.arrays import Array, Points
from pavescout.geometry import polyline
from pavescout.geometry.box import Box
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.polygons import repair_polygon
from pavescout.geometry.pose import Pose, make_rotation, to_quaternion
from pavescout.geometry.projection import LocalProjection

_NED_TO_ENU = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
_OPTICAL_TO_GIMBAL = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
_GRID_STEP_PX = 16


class Georeference(msgspec.Struct, frozen=True):
    """An orthophoto's CRS, and the affine transform from its top left corner."""

    crs: str
    transform: tuple[float, float, float, float, float, float]

    @property
    def matrix(self) -> Array:
        centre_to_corner = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
        return np.asarray(np.reshape([*self.transform, 0, 0, 1], (3, 3)) @ centre_to_corner)

    def to_degrees(self, x: float, y: float) -> tuple[float, float]:
        transformer = Transformer.from_crs(self.crs, 4326, always_xy=True)
        longitude, latitude = transformer.transform(*(self.matrix @ (x, y, 1))[:2])
        return float(longitude), float(latitude)


class ImageView(ABC):
    """The mapping between one image's pixels and ground coordinates in metres."""

    box: Box

    @abstractmethod
    def to_ground(self, pixels: Points) -> Points: ...

    @abstractmethod
    def to_pixels(self, ground: Points) -> Points: ...

    @cached_property
    def _centre_ground_points(self) -> Points:
        return self.to_ground(self.box.corners.mean(axis=0) + np.array([[0, 0], [1, 0], [0, 1]]))

    @property
    def centre(self) -> Array:
        return np.asarray(self._centre_ground_points[0])

    @cached_property
    def pixel_m(self) -> tuple[float, float]:
        """The width and height of the centre pixel on the ground."""
        width_m, height_m = np.hypot(*(self._centre_ground_points[1:] - self._centre_ground_points[0]).T).tolist()
        return width_m, height_m

    @property
    def gsd_m(self) -> float:
        return max(self.pixel_m)

    @cached_property
    def footprint(self) -> shapely.Polygon:
        return self.project_polygon(shapely.Polygon(self.box.corners))

    def project_lines(self, lines: list[Points]) -> list[Points]:
        return polyline.transform_polylines(lines, self.to_ground)

    def project_polygon(self, shape: shapely.Geometry) -> shapely.Geometry:
        """Project `shape` from pixels to the ground. Long edges are subdivided, since lens distortion curves them."""
        densified = shapely.segmentize(shape, max(self.box.width, self.box.height) / 12)
        return repair_polygon(shapely.transform(densified, self.to_ground))


class AffineView(ImageView):
    """A rectified image, whose pixels map to the ground by an affine transform."""

    def __init__(self, width: int, height: int, matrix: Array) -> None:
        self.box = Box(0, 0, width, height)
        self._matrix, self._inverse = matrix, np.linalg.inv(matrix)

    def to_ground(self, pixels: Points) -> Points:
        return polyline.transform_points(self._matrix, pixels)

    def to_pixels(self, ground: Points) -> Points:
        return polyline.transform_points(self._inverse, ground)


class OrthophotoView(AffineView):
    def __init__(self, width: int, height: int, georeference: Georeference, projection: LocalProjection) -> None:
        super().__init__(width, height, georeference.matrix)
        self._to_local_projection = Transformer.from_crs(georeference.crs, projection.crs, always_xy=True)

    def to_ground(self, pixels: Points) -> Points:
        x, y = super().to_ground(pixels).T
        return np.column_stack(self._to_local_projection.transform(x, y))

    def to_pixels(self, ground: Points) -> Points:
        crs_coordinates = self._to_local_projection.transform(ground[:, 0], ground[:, 1], direction="INVERSE")
        return super().to_pixels(np.column_stack(crs_coordinates))


class PhotoView(ImageView):
    """A perspective camera above a ground plane."""

    def __init__(
        self, intrinsics: CameraIntrinsics, position: Array, rotation: Array, slope: tuple[float, float] = (0, 0)
    ) -> None:
        """`position` is x, y and the height above ground. `slope` is the plane's gradient along x and y.

        `rotation` maps the optical frame (right, down, forward) to east, north and up.
        """
        self.box = Box(0, 0, intrinsics.width, intrinsics.height)
        self.intrinsics, self.position, self.rotation, self.slope = intrinsics, position, rotation, slope
        x, y, height = position
        to_camera = np.array([[1, 0, -x], [0, 1, -y], [*slope, -height - np.dot(slope, (x, y))]])
        self._ground_to_rays = rotation.T @ to_camera
        self._rays_to_ground = np.linalg.inv(self._ground_to_rays)

    @classmethod
    def from_pose(
        cls, intrinsics: CameraIntrinsics, pose: Pose, projection: LocalProjection, slope: tuple[float, float] = (0, 0)
    ) -> "PhotoView":
        x, y = projection.to_metres(np.array([[pose.longitude, pose.latitude]]))[0]
        to_grid = make_rotation(projection.compute_true_north_deg(pose.longitude, pose.latitude), 0, 0)
        rotation = _NED_TO_ENU @ (to_grid * pose.rotation).as_matrix() @ _OPTICAL_TO_GIMBAL
        return cls(intrinsics, np.array([x, y, pose.height_m]), rotation, slope)

    def to_pose(self, projection: LocalProjection, template: Pose) -> Pose:
        """Invert `from_pose`. Fields that a view lacks are copied from `template`."""
        longitude, latitude = projection.to_degrees(self.position[None, :2])[0].tolist()
        to_north = make_rotation(-projection.compute_true_north_deg(longitude, latitude), 0, 0)
        rotation = Rotation.from_matrix(_NED_TO_ENU.T @ self.rotation @ _OPTICAL_TO_GIMBAL.T)
        height_m, quaternion = float(self.position[2]), to_quaternion(to_north * rotation)
        return msgspec.structs.replace(
            template, longitude=longitude, latitude=latitude, height_m=height_m, quaternion=quaternion
        )

    def to_ground(self, pixels: Points) -> Points:
        return polyline.transform_points(self._rays_to_ground, self.intrinsics.to_rays(pixels))

    def to_pixels(self, ground: Points) -> Points:
        return self.intrinsics.to_pixels(polyline.transform_points(self._ground_to_rays, ground))


def build_remap_grid(box: Box, mapping: Callable[[Points], Points]) -> Array:
    """Return a `cv2.remap` map for `box`, by evaluating a smooth `mapping` on a coarse grid and interpolating."""
    step = _GRID_STEP_PX
    x, y = (
        start + (np.arange(-1, -(-size // step) + 1) + 0.5) * step - 0.5
        for start, size in ((box.left, box.width), (box.top, box.height))
    )
    coarse = mapping(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2))
    fine = cv2.resize(coarse.reshape(len(y), len(x), 2).astype(np.float32), None, fx=step, fy=step)
    return fine[step : step + box.height, step : step + box.width]
