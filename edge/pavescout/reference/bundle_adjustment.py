"""Joint bundle adjustment with GNSS, attitude and ground control constraints.

COLMAP's adjuster accepts only GNSS positions. Over a flat, straight runway these leave the roll about the
flight line unconstrained, and control points could only transform the model afterwards.
"""

from dataclasses import dataclass

import numpy as np

from pavescout.arrays import Array
from pavescout.geometry.camera import PosedCamera
from pavescout.geometry.least_squares import ResidualBlock, compute_variances, make_prior, solve_least_squares
from pavescout.geometry.projection import LocalProjection
from pavescout.pose.alignment.camera_parameters import CAMERA_PARAMETER_COUNT
from pavescout.pose.alignment.priors import CameraPrior, GnssAidedBlock
from pavescout.reference.cloud import compute_group_means
from pavescout.reference.ground_control import SurveyedPoint
from pavescout.reference.sift import compute_feature_scale
from pavescout.reference.tracks import FeatureTracks

# For each round: the robust scale schedule, and the outlier threshold in standard deviations.
_ADJUSTMENT_SCHEDULE = (([100.0, 30.0, 10.0, 4.0], 12.0), ([2.0, 1.0, 1.0], 5.0), ([1.0, 1.0], 5.0))


@dataclass(frozen=True)
class BundleAdjustmentParameters:
    feature_sigma_px: float = 0.5
    mark_sigma_px: float = 0.7
    control_horizontal_sigma_m: float = 0.01
    control_vertical_sigma_m: float = 0.02
    datum_shift_sigma_m: float = 3.0  # between the GNSS and ground control datums
    boresight_sigma_deg: tuple[float, ...] = (0.5, 0.5, 5.0)  # the prior is a correctly mounted camera
    min_base_to_height_ratio: float = 0.04  # of the cameras that observe a point
    min_observations_per_camera: int = 15
    min_component_size: int = 6  # a smaller group of cameras has too few GNSS positions
    variance_sample_count: int = 40


_PARAMETERS = BundleAdjustmentParameters()


@dataclass(frozen=True)
class BundleSolution:
    posed_cameras: dict[int, PosedCamera]  # the connected cameras, by photo index
    component_count: int
    reprojection_error_px: float
    gnss_residuals_m: Array  # the 3D residual of each connected camera, after subtracting its flight's offset
    max_gnss_offset_m: float  # the largest horizontal offset between a flight's GNSS positions and the model
    accuracy_m: float  # the predicted horizontal RMS error of the points


def adjust_bundle(
    projection: LocalProjection, cameras: list[CameraPrior], tracks: FeatureTracks, control_points: list[SurveyedPoint]
) -> BundleSolution | None:
    """Return the solution, or None if no cameras connect.

    The vertical datum is that of `control_points` if any has a height, otherwise that of the cameras' altitudes.
    """
    problem = _BundleProblem(projection, cameras, tracks, control_points)
    block, parameters = problem.block, problem.block.initial_parameters
    for robust_scale_schedule, outlier_threshold in _ADJUSTMENT_SCHEDULE:
        if not len((tracks := problem.filter_by_baseline(tracks)).point_indices):
            return None
        feature_residuals = problem.build_feature_residuals(tracks, parameters)
        residual_blocks = [feature_residuals, *problem.build_prior_residuals(parameters)]
        parameters = solve_least_squares(residual_blocks, parameters, robust_scale_schedule, len(problem.point_indices))
        residuals = problem.build_feature_residuals(tracks, parameters).compute_residual_norms(parameters)
        tracks = tracks.select_rows(residuals < outlier_threshold)
        observation_counts = np.bincount(tracks.camera_indices)
        connected_cameras = np.flatnonzero(observation_counts >= _PARAMETERS.min_observations_per_camera)
        block.reweight_priors(parameters, connected_cameras)

    components = tracks.label_camera_components(len(cameras))[connected_cameras]
    is_large = np.bincount(components)[components] >= min(_PARAMETERS.min_component_size, len(cameras) / 2)
    if not len(connected_cameras := connected_cameras[is_large]):
        return None
    connected_tracks = tracks.select_rows(np.isin(tracks.camera_indices, connected_cameras))
    observed_points = np.unique(problem.filter_by_baseline(connected_tracks).point_indices)
    stride = len(observed_points) // _PARAMETERS.variance_sample_count + 1
    sample_indices = problem.point_indices[observed_points[::stride], :2].ravel()
    variances = compute_variances(residual_blocks, parameters, sample_indices, len(problem.point_indices))
    posed_cameras = block.build_cameras(parameters)
    height_offset_m = problem.compute_height_offset_m(parameters, connected_cameras)
    return BundleSolution(
        {index: posed_cameras[index].offset_height(height_offset_m) for index in connected_cameras.tolist()},
        len(set(components[is_large])),
        float(np.median(residuals)) * _PARAMETERS.feature_sigma_px,
        np.linalg.norm(block.compute_gnss_residuals(parameters)[connected_cameras], axis=1),
        float(np.hypot(*parameters[block.offset_indices[:, :2]].T).max()),
        float(np.sqrt(2 * np.median(variances))),
    )


class _BundleProblem:
    def __init__(
        self,
        projection: LocalProjection,
        cameras: list[CameraPrior],
        tracks: FeatureTracks,
        control_points: list[SurveyedPoint],
    ) -> None:
        self.block = block = GnssAidedBlock(projection, cameras)
        self._cameras, self._control_points = cameras, control_points
        self._feature_scales = np.array([compute_feature_scale(camera.intrinsics) for camera in cameras])
        self._control_positions = np.reshape([point.position for point in control_points], (-1, 3))
        self._has_height = np.isfinite(self._control_positions[:, 2])
        # Control heights may use any vertical datum, so only their differences constrain the model.
        datum = np.median(self._control_positions[self._has_height, 2]) if self._has_height.any() else 0
        self._datum_indices = block.add_parameters(np.array([datum]))
        self._control_indices = block.add_parameters(np.nan_to_num(self._control_positions) * (1, 1, 0))
        self.point_indices = block.add_parameters(self._initialise_points(tracks))

    def filter_by_baseline(self, tracks: FeatureTracks) -> FeatureTracks:
        """Remove the points whose camera baseline is too short to determine their depth."""
        centres = self.block.positions[tracks.camera_indices, :2]
        mean_centres = compute_group_means(tracks.point_indices, centres)[tracks.point_indices]
        radii = np.linalg.norm(centres - mean_centres, axis=1)
        baselines_m = 2 * compute_group_means(tracks.point_indices, radii[:, None])[tracks.point_indices, 0]
        heights_m = self.block.heights_m[tracks.camera_indices]
        return tracks.select_rows(baselines_m > _PARAMETERS.min_base_to_height_ratio * heights_m)

    def build_feature_residuals(self, tracks: FeatureTracks, parameters: Array) -> ResidualBlock:
        return self._build_reprojections(tracks, self.point_indices, parameters, _PARAMETERS.feature_sigma_px, 2.0)

    def build_prior_residuals(self, parameters: Array) -> list[ResidualBlock]:
        """Return the residual blocks for the camera mounting, the navigation data and the ground control."""
        mounting_prior = make_prior(self.block.mounting_indices, 0, np.radians(_PARAMETERS.boresight_sigma_deg), 2.0)
        if not self._control_points:
            return [mounting_prior, *self.block.make_priors()]
        mark_counts = [len(point.photo_indices) for point in self._control_points]
        marks = FeatureTracks(
            np.concatenate([point.photo_indices for point in self._control_points]),
            np.repeat(np.arange(len(mark_counts)), mark_counts),
            np.vstack([point.pixels for point in self._control_points]),
        )
        indices, positions = self._control_indices, self._control_positions
        heights = positions[self._has_height, 2:]
        height_indices = np.column_stack([indices[self._has_height, 2], self._datum_indices.repeat(len(heights))])

        def compute_height_residuals(values: Array, rows: slice) -> Array:
            return np.asarray((values[:, :1] + values[:, 1:] - heights[rows]) / _PARAMETERS.control_vertical_sigma_m)

        return [
            mounting_prior,
            *self.block.make_priors(min_offset_sigma_m=_PARAMETERS.datum_shift_sigma_m),
            self._build_reprojections(marks, indices, parameters, _PARAMETERS.mark_sigma_px, robust_scale=None),
            make_prior(indices[:, :2], positions[:, :2], _PARAMETERS.control_horizontal_sigma_m),
            ResidualBlock(height_indices, compute_height_residuals),
        ]

    def compute_height_offset_m(self, parameters: Array, connected_cameras: Array) -> float:
        """Return the offset from the adjustment's zero height, near ground level, to the vertical datum."""
        if self._has_height.any():
            return float(parameters[self._datum_indices[0]])
        altitudes = np.array([camera.pose.altitude_m for camera in self._cameras], float)
        offsets_m = (altitudes - parameters[self.block.pose_indices[:, 2]])[connected_cameras]
        return float(np.nanmedian(offsets_m)) if np.isfinite(offsets_m).any() else 0.0

    def _build_reprojections(
        self, tracks: FeatureTracks, points: Array, parameters: Array, sigma_px: float, robust_scale: float | None
    ) -> ResidualBlock:
        """Return the reprojection residuals of `tracks`. `points` holds each point's three parameter indices."""
        cameras, sigmas_px = tracks.camera_indices, self._feature_scales * sigma_px
        reproject = self.block.make_reprojection_function(cameras, tracks.pixels, parameters, sigmas_px)

        def compute_residuals(values: Array, rows: slice) -> Array:
            return reproject(values[:, :CAMERA_PARAMETER_COUNT], values[:, CAMERA_PARAMETER_COUNT:], rows)

        parameter_indices = np.hstack([self.block.get_parameter_indices(cameras), points[tracks.point_indices]])
        return ResidualBlock(parameter_indices, compute_residuals, robust_scale)

    def _initialise_points(self, tracks: FeatureTracks) -> Array:
        block, cameras = self.block, tracks.camera_indices
        compute_rays = block.make_ray_function(cameras, tracks.pixels, block.initial_parameters)
        rays = compute_rays(block.initial_parameters[block.get_parameter_indices(cameras)], slice(None))
        depths_m = block.heights_m[cameras, None] / -rays[:, 2:]
        return compute_group_means(tracks.point_indices, block.positions[cameras] + rays * depths_m)
