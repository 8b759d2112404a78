"""The poses and intrinsics of a block of cameras, as least-squares parameters."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from pavescout.arrays import Array, Points
from pavescout.geometry.camera import PosedCamera
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.least_squares import ResidualBlock, make_prior

# k1, k2, p1, p2, pixel aspect ratio and principal point. The focal length is unobservable in level flight.
_INTRINSIC_SIGMAS = np.array([0.05, 0.03, 0.003, 0.003, 0.005, 0.003, 0.003])
CAMERA_PARAMETER_COUNT = 6 + len(_INTRINSIC_SIGMAS)

type _RayFunction = Callable[[Array, slice], Array]


class CameraBlock:
    """`pose_indices` and `intrinsic_indices` hold the parameter indices of each camera.

    A pose is a position and a rotation vector in the camera frame. Cameras with equal intrinsics share corrections.
    """

    def __init__(self, cameras: list[PosedCamera]) -> None:
        self.initial_parameters: Array = np.empty(0)
        self.positions = np.array([camera.position for camera in cameras])
        self._rotations = np.array([camera.rotation for camera in cameras])
        self._unique_intrinsics = list(dict.fromkeys(camera.intrinsics for camera in cameras))
        self._intrinsics_groups = np.array([self._unique_intrinsics.index(camera.intrinsics) for camera in cameras])
        self.pose_indices = self.add_parameters(np.hstack([self.positions, np.zeros_like(self.positions)]))
        corrections = np.zeros((len(self._unique_intrinsics), len(_INTRINSIC_SIGMAS)))
        self._group_parameter_indices = self.add_parameters(corrections)
        self.intrinsic_indices = self._group_parameter_indices[self._intrinsics_groups]

    def add_parameters(self, initial_values: Array) -> Array:
        """Append parameters with `initial_values`, and return their indices in the same shape."""
        indices = len(self.initial_parameters) + np.arange(initial_values.size, dtype=np.int32)
        self.initial_parameters = np.append(self.initial_parameters, initial_values)
        return indices.reshape(initial_values.shape)

    def make_intrinsics_prior(self) -> ResidualBlock:
        return make_prior(self._group_parameter_indices, 0, _INTRINSIC_SIGMAS)

    def build_cameras(self, parameters: Array) -> list[PosedCamera]:
        corrections = parameters[self._group_parameter_indices]
        intrinsics = list(map(_apply_intrinsic_corrections, self._unique_intrinsics, corrections))
        poses = parameters[self.pose_indices]
        rotations = self._rotations @ Rotation.from_rotvec(poses[:, 3:]).as_matrix()
        return [
            PosedCamera(intrinsics[group], pose[:3], rotation)
            for group, pose, rotation in zip(self._intrinsics_groups, poses, rotations, strict=True)
        ]

    def get_parameter_indices(self, camera_indices: Array) -> Array:
        """Return the parameter indices that the ray and reprojection functions take, one row for each camera index."""
        return np.hstack([self.pose_indices[camera_indices], self.intrinsic_indices[camera_indices]])

    def make_ray_function(self, camera_indices: Array, pixels: Points, parameters: Array) -> _RayFunction:
        """Return a function from camera parameters to the world direction of each of `pixels`."""
        compute_rays = self._linearise_rays(camera_indices, pixels, parameters)

        def compute_directions(values: Array, rows: slice) -> Array:
            camera_rays = np.column_stack([compute_rays(values, rows), np.ones(len(values))])
            rotated_rays = _rotate_vectors(camera_rays, values[:, 3:6])
            return np.asarray(np.einsum("nij,nj->ni", self._rotations[camera_indices[rows]], rotated_rays))

        return compute_directions

    def make_reprojection_function(
        self, camera_indices: Array, pixels: Points, parameters: Array, sigmas_px: Array
    ) -> Callable[[Array, Array, slice], Array]:
        """Return a function from camera parameters and 3D points to reprojection residuals in units of `sigmas_px`."""
        compute_rays = self._linearise_rays(camera_indices, pixels, parameters)
        focal_px = np.array([intrinsics.fx for intrinsics in self._unique_intrinsics])[self._intrinsics_groups]
        weights = (focal_px / sigmas_px)[camera_indices, None]

        def compute_residuals(values: Array, points: Array, rows: slice) -> Array:
            local = np.einsum("nji,nj->ni", self._rotations[camera_indices[rows]], points - values[:, :3])
            local = _rotate_vectors(local, -values[:, 3:6])
            return np.asarray((local[:, :2] / local[:, 2:] - compute_rays(values, rows)) * weights[rows])

        return compute_residuals

    def _linearise_rays(self, camera_indices: Array, pixels: Points, parameters: Array) -> _RayFunction:
        """Return the rays of `pixels` as a linear function of the intrinsic corrections, exact at `parameters`."""
        rays, jacobian = (np.empty((len(pixels), 2)), np.empty((len(pixels), 2, len(_INTRINSIC_SIGMAS)), np.float32))
        for group, intrinsics in enumerate(self._unique_intrinsics):
            corrections = parameters[self._group_parameter_indices[group]]
            is_in_group = self._intrinsics_groups[camera_indices] == group
            group_pixels = pixels[is_in_group]
            rays[is_in_group] = exact = _apply_intrinsic_corrections(intrinsics, corrections).to_rays(group_pixels)
            for term, perturbation in enumerate(np.eye(len(_INTRINSIC_SIGMAS)) * 1e-3):
                perturbed = _apply_intrinsic_corrections(intrinsics, corrections + perturbation).to_rays(group_pixels)
                jacobian[is_in_group, :, term] = (perturbed - exact) * 1e3
            rays[is_in_group] -= jacobian[is_in_group] @ corrections
        return lambda values, rows: rays[rows] + np.einsum("nij,nj->ni", jacobian[rows], values[:, 6:])


def _apply_intrinsic_corrections(intrinsics: CameraIntrinsics, corrections: Array) -> CameraIntrinsics:
    k1, k2, p1, p2, k3 = (np.array(intrinsics.distortion) + np.append(corrections[:4], 0)).tolist()
    aspect, shift_x, shift_y = corrections[4:].tolist()
    fx, fy = intrinsics.fx / (1 + aspect / 2), intrinsics.fy * (1 + aspect / 2)
    cx, cy = intrinsics.cx + shift_x * intrinsics.fx, intrinsics.cy + shift_y * intrinsics.fy
    return CameraIntrinsics(intrinsics.width, intrinsics.height, fx, fy, cx, cy, (k1, k2, p1, p2, k3))


def _rotate_vectors(vectors: Array, rotation_vectors: Array) -> Array:
    """Apply Rodrigues' formula to each row."""
    angle = np.sqrt(np.einsum("ni,ni->n", rotation_vectors, rotation_vectors))[:, None] + 1e-9
    cross_product = np.cross(rotation_vectors, vectors)
    second_order = 2 * (np.sin(angle / 2) / angle) ** 2 * np.cross(rotation_vectors, cross_product)
    return np.asarray(vectors + np.sin(angle) / angle * cross_product + second_order)
