"""Ground control and check points, and their residuals against the model."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from pavescout.arrays import Array, Points
from pavescout.geometry.camera import PosedCamera
from pavescout.storage.records.reference import ControlPointResidual

_GROUND_PRIOR_WEIGHT = 1e-4  # significant only for the depth of a point marked in a single photo


@dataclass(frozen=True)
class SurveyedPoint:
    name: str
    role: Literal["control", "check"]  # Control points constrain the adjustment. Check points only measure its error.
    position: Array  # In the reference's projection. The height is NaN if none was surveyed.
    photo_indices: Array
    pixels: Points


@dataclass(frozen=True)
class GroundControl:
    crs_name: str = ""
    points: list[SurveyedPoint] = field(default_factory=list)
    missing_photos: frozenset[str] = frozenset()  # the names of marked photos that are not among the input photos

    @property
    def control_points(self) -> list[SurveyedPoint]:
        return [point for point in self.points if point.role == "control"]

    def merge_points(self, other: "GroundControl") -> "GroundControl":
        """Return the union. `other` wins for a duplicate point, since a check point used as control checks nothing."""
        points = {tuple(point.position[:2].round(2)): point for point in self.points + other.points}
        missing_photos = self.missing_photos | other.missing_photos
        return GroundControl(self.crs_name or other.crs_name, list(points.values()), missing_photos)


def compute_horizontal_errors(residuals: list[ControlPointResidual]) -> Array:
    return np.array([np.hypot(point.east, point.north) for point in residuals])


def compute_point_residual(
    point: SurveyedPoint, posed_cameras: dict[int, PosedCamera], ground_height_m: float
) -> ControlPointResidual | None:
    """Return the triangulated minus the surveyed position, or None if `point` has no mark in `posed_cameras`."""
    all_marks = zip(point.photo_indices.tolist(), point.pixels, strict=True)
    marks = [(posed_cameras[photo_index], pixel) for photo_index, pixel in all_marks if photo_index in posed_cameras]
    if not marks:
        return None
    # Least-squares intersection of the rays.
    normal_matrix = np.diag([0, 0, _GROUND_PRIOR_WEIGHT])
    right_hand_side = normal_matrix @ (0, 0, ground_height_m)
    for posed_camera, pixel in marks:
        (ray,) = posed_camera.compute_ray_directions(pixel[None])
        projector = np.eye(3) - np.outer(ray, ray) / (ray @ ray)
        normal_matrix, right_hand_side = normal_matrix + projector, right_hand_side + projector @ posed_camera.position
    east, north, up = (np.linalg.solve(normal_matrix, right_hand_side) - point.position).round(4).tolist()
    return ControlPointResidual(point.name, point.role, east, north, up if np.isfinite(up) else None)
