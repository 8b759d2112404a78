"""GNSS and attitude priors for a block of cameras, and their uncertainties."""

import msgspec
import numpy as np

from pavescout.arrays import Array
from pavescout.geometry.camera import PosedCamera
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.least_squares import ResidualBlock, make_prior
from pavescout.geometry.pose import Pose
from pavescout.geometry.projection import LocalProjection
from pavescout.geometry.views import PhotoView
from pavescout.pose.alignment.camera_parameters import CameraBlock
from pavescout.storage.records.images import Image

TAKE_OFF_HEIGHT_SIGMA_M = 3.0
"""The standard deviation of the take-off point's height above the pavement."""

# GNSS errors drift slowly, so within a flight positions agree better than their stated accuracy.
WITHIN_FLIGHT_M = (0.04, 0.5)
_ATTITUDE_SIGMA_RAD = np.radians(1.0)
_MIN_POSE_SIGMAS = np.array([0.015, 0.015, 0.02, *np.radians([0.2, 0.2, 0.2])])
_MIN_REWEIGHT_CAMERA_COUNT = 8
_MIN_FLIGHT_GAP_S = 120


class CameraPrior(msgspec.Struct, frozen=True, rename={"intrinsics": "lens"}):
    intrinsics: CameraIntrinsics
    pose: Pose
    flight: int  # A zero-based index. Cameras of one flight share its GNSS and mounting errors.


def build_camera_priors(photos: list[Image]) -> list[CameraPrior]:
    """Return the priors of the located `photos`. Photos with no flight ID are grouped by gaps in camera time."""
    times = np.array([photo.camera_time.seconds if photo.camera_time else 0 for photo in photos])
    sorted_times = np.sort(times)
    flight_starts = sorted_times[1:][np.diff(sorted_times) > _MIN_FLIGHT_GAP_S]
    inferred_flights = np.searchsorted(flight_starts, times, side="right").tolist()
    keys = [photo.flight or -flight for photo, flight in zip(photos, inferred_flights, strict=True)]
    flight_indices = {key: index for index, key in enumerate(dict.fromkeys(keys))}
    return [
        CameraPrior(photo.intrinsics, photo.pose, flight_indices[key])
        for photo, key in zip(photos, keys, strict=True)
        if photo.intrinsics and photo.pose
    ]


class GnssAidedBlock(CameraBlock):
    """A camera block initialised from the recorded poses.

    `offset_indices` and `mounting_indices` index each flight's position bias and attitude bias.
    """

    def __init__(
        self, projection: LocalProjection, cameras: list[CameraPrior], attitude_sigmas: Array | float = 0.0
    ) -> None:
        """`attitude_sigmas` widens each camera's attitude prior, in radians about each axis."""
        views = [PhotoView.from_pose(camera.intrinsics, camera.pose, projection) for camera in cameras]
        elevations_m = _compute_camera_elevations(cameras)
        positions = np.column_stack([[view.position[:2] for view in views], elevations_m])
        super().__init__([PosedCamera(view.intrinsics, positions[i], view.rotation) for i, view in enumerate(views)])
        self.heights_m = np.array([camera.pose.height_m for camera in cameras])
        self.flight_indices = np.array([camera.flight for camera in cameras])
        self._accuracies_m = np.array([camera.pose.accuracy_m for camera in cameras])
        position_sigmas = self._accuracies_m.clip(*WITHIN_FLIGHT_M)[:, None] * (1, 1, 1.5)
        attitude_sigmas = np.full_like(position_sigmas, _ATTITUDE_SIGMA_RAD) + attitude_sigmas
        self._sigmas = np.hstack([position_sigmas, attitude_sigmas])
        flight_count = self.flight_indices.max() + 1
        self.offset_indices, self.mounting_indices = self.add_parameters(np.zeros((2, flight_count, 3)))

    def make_priors(self, min_offset_sigma_m: float = 0.01) -> list[ResidualBlock]:
        """Return all priors except the mounting's, which depends on the other constraints on the block's tilt."""
        position_sigmas, attitude_sigmas = np.hsplit(self._sigmas, 2)
        flights = range(len(self.offset_indices))
        accuracies_m = np.array([np.median(self._accuracies_m[self.flight_indices == flight]) for flight in flights])

        def compute_position_residuals(values: Array, rows: slice) -> Array:
            return np.asarray((values[:, :3] - values[:, 3:] - self.positions[rows]) / position_sigmas[rows])

        def compute_attitude_residuals(values: Array, rows: slice) -> Array:
            return np.asarray((values[:, :3] - values[:, 3:]) / attitude_sigmas[rows])

        position_indices = np.hstack([self.pose_indices[:, :3], self.offset_indices[self.flight_indices]])
        attitude_indices = np.hstack([self.pose_indices[:, 3:], self.mounting_indices[self.flight_indices]])
        return [
            ResidualBlock(position_indices, compute_position_residuals, robust_scale=3.0),
            ResidualBlock(attitude_indices, compute_attitude_residuals, robust_scale=3.0),
            make_prior(self.offset_indices[:, :2], 0, accuracies_m.clip(min=min_offset_sigma_m)[:, None]),
            make_prior(self.offset_indices[:, 2], 0, TAKE_OFF_HEIGHT_SIGMA_M),
            self.make_intrinsics_prior(),
        ]

    def reweight_priors(self, parameters: Array, tied_indices: Array) -> None:
        """Tighten the GNSS and attitude priors where the residuals at `parameters` are small.

        `tied_indices` are the cameras that tie points constrain, in capture order.
        """
        mountings = parameters[self.mounting_indices[self.flight_indices]]
        attitude_residuals = parameters[self.pose_indices[:, 3:]] - mountings
        residuals = np.hstack([self.compute_gnss_residuals(parameters), attitude_residuals])
        for flight in range(len(self.offset_indices)):
            camera_indices = tied_indices[self.flight_indices[tied_indices] == flight]
            if len(camera_indices) >= _MIN_REWEIGHT_CAMERA_COUNT:
                scatter = np.mean(np.abs(residuals[camera_indices]), axis=0) * np.sqrt(np.pi / 2)
                step_scatter = np.mean(np.abs(np.diff(residuals[camera_indices], axis=0)), axis=0) * np.sqrt(np.pi / 2)
                # A drifting error is correlated between photos, so it has less weight.
                inflation = np.sqrt(np.clip((2 * scatter / (step_scatter + 1e-9)) ** 2 - 1, 1, len(camera_indices)))
                # Sigmas never increase: a doming error would otherwise weaken the priors that correct it.
                max_sigmas = (scatter * inflation).clip(_MIN_POSE_SIGMAS)
                self._sigmas[camera_indices] = self._sigmas[camera_indices].clip(max=max_sigmas)

    def compute_gnss_residuals(self, parameters: Array) -> Array:
        """Return each camera's position minus its GNSS position and its flight's offset."""
        displacements = parameters[self.pose_indices[:, :3]] - self.positions
        return np.asarray(displacements - parameters[self.offset_indices[self.flight_indices]])


def _compute_camera_elevations(cameras: list[CameraPrior]) -> Array:
    """Return each camera's height above a horizontal reference plane for its flight."""
    heights = np.array([camera.pose.height_m for camera in cameras])
    altitudes = np.array([camera.pose.altitude_m for camera in cameras], float)
    flights = np.array([camera.flight for camera in cameras])
    for flight in np.unique(flights):
        is_in_flight = flights == flight
        ground_elevations = altitudes[is_in_flight] - heights[is_in_flight]
        has_rangefinder = any(cameras[index].pose.has_rangefinder_height for index in np.flatnonzero(is_in_flight))
        # Without a rangefinder, a varying difference means that the altitude or the height is wrong.
        if np.isfinite(ground_elevations).all() and (has_rangefinder or np.ptp(ground_elevations) < 2):
            heights[is_in_flight] = altitudes[is_in_flight] - np.median(ground_elevations)
    return heights
