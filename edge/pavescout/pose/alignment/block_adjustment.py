"""Block adjustment of camera poses, local ground planes and intrinsics from tie points.

Residuals are in image space, because ground residuals would favour shrinking the map. GNSS fixes scale and position.
"""

from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np

from pavescout.arrays import Array, Points
from pavescout.geometry.least_squares import ResidualBlock, make_prior, solve_least_squares
from pavescout.geometry.projection import LocalProjection
from pavescout.pose.alignment.attitude import correct_attitudes
from pavescout.pose.alignment.camera_parameters import CAMERA_PARAMETER_COUNT
from pavescout.pose.alignment.features import FEATURE_WIDTH_PX, Pair
from pavescout.pose.alignment.priors import TAKE_OFF_HEIGHT_SIGMA_M, CameraPrior, GnssAidedBlock
from pavescout.storage.records.alignment import AdjustedPose

_COARSE_SCALE_SCHEDULE, _FINE_SCALE_SCHEDULE = [100.0, 30.0, 8.0, 3.0], [1.5, 1.0, 1.0]
_MOUNTING_SIGMA_RAD = np.radians([2.0, 2.0, 5.0])


@dataclass(frozen=True)
class BlockAdjustmentParameters:
    tie_sigma_px: float = 0.7
    max_pair_residual_px: float = 2.5
    rangefinder_sigma_m: float = 0.15
    slope_sigma: float = 0.08
    slope_change_sigma: float = 0.015
    ground_step_sigma_m: float = 0.08


_PARAMETERS = BlockAdjustmentParameters()


def adjust_block(projection: LocalProjection, cameras: list[CameraPrior], pairs: list[Pair]) -> list[AdjustedPose]:
    """Return each camera's adjusted pose. An untied one has its prior, its flight's bias and its neighbours' ground."""
    corrected = correct_attitudes(projection, cameras, pairs)
    problem = _BlockAdjustmentProblem(projection, corrected.cameras, pairs, corrected.sigmas)
    parameters = problem.block.initial_parameters
    tied = corrected.pairs
    pair_residuals_px = np.empty(0)
    for schedule, tolerance_factor in ((_COARSE_SCALE_SCHEDULE, 2), (_FINE_SCALE_SCHEDULE, 1)):
        if tied:
            residual_blocks = [problem.make_tie_residual_block(tied, parameters), *problem.priors]
            parameters = solve_least_squares(residual_blocks, parameters, schedule)
            pair_residuals_px = problem.compute_pair_residuals_px(tied, parameters)
            # A pair that matched a roof, or the wrong one of two identical markings, is rejected entirely.
            is_inlier = pair_residuals_px < _PARAMETERS.max_pair_residual_px * tolerance_factor
            tied, pair_residuals_px = list(compress(tied, is_inlier)), pair_residuals_px[is_inlier]

    residuals_by_camera: list[list[float]] = [[] for _ in cameras]
    for pair, residual_px in zip(tied, pair_residuals_px.tolist(), strict=True):
        residuals_by_camera[pair.first].append(residual_px)
        residuals_by_camera[pair.second].append(residual_px)
    return problem.build_adjusted_poses(parameters if tied else problem.block.initial_parameters, residuals_by_camera)


class _BlockAdjustmentProblem:
    def __init__(
        self, projection: LocalProjection, cameras: list[CameraPrior], pairs: list[Pair], attitude_sigmas: Array
    ) -> None:
        self._projection, self._cameras = projection, cameras
        self.block = block = GnssAidedBlock(projection, cameras, attitude_sigmas)
        self._feature_scales = np.array([max(1, camera.intrinsics.width / FEATURE_WIDTH_PX) for camera in cameras])
        # The ground plane below each camera's initial position: elevation, slope along x, slope along y.
        self._plane_indices = block.add_parameters(np.outer(block.positions[:, 2] - block.heights_m, (1, 0, 0)))
        mounting = make_prior(block.mounting_indices, 0, _MOUNTING_SIGMA_RAD)
        self.priors = [*block.make_priors(), mounting, *self._make_ground_priors(pairs)]

    def make_tie_residual_block(self, pairs: list[Pair], parameters: Array) -> ResidualBlock:
        """Project each tie point from its source photo onto that photo's ground plane, then into the target photo."""
        block = self.block
        source, target, source_px, target_px = _make_directed_ties(pairs)
        compute_rays = block.make_ray_function(source, source_px, parameters)
        sigmas_px = self._feature_scales * _PARAMETERS.tie_sigma_px
        reproject = block.make_reprojection_function(target, target_px, parameters, sigmas_px)

        def compute_residuals(values: Array, rows: slice) -> Array:
            source_values, target_values, plane = np.split(values, np.array([1, 2]) * CAMERA_PARAMETER_COUNT, axis=1)
            origins, rays = source_values[:, :3], compute_rays(source_values, rows)
            heights_m = origins[:, 2] - _evaluate_planes(plane, origins[:, :2] - block.positions[source[rows], :2])
            depths = heights_m / (np.einsum("ni,ni->n", plane[:, 1:], rays[:, :2]) - rays[:, 2])
            return reproject(target_values, origins + rays * depths[:, None], rows)

        camera_indices = [block.get_parameter_indices(source), block.get_parameter_indices(target)]
        parameter_indices = np.hstack([*camera_indices, self._plane_indices[source]])
        return ResidualBlock(parameter_indices, compute_residuals, robust_scale=2.0)

    def compute_pair_residuals_px(self, pairs: list[Pair], parameters: Array) -> Array:
        """Return each pair's median residual, in pixels at the feature detection resolution."""
        norms = self.make_tie_residual_block(pairs, parameters).compute_residual_norms(parameters)
        split_indices = np.cumsum([len(pair.ties.first) for pair in pairs])[:-1]
        return np.array([np.median(part) for part in np.split(norms * _PARAMETERS.tie_sigma_px, split_indices)])

    def build_adjusted_poses(self, parameters: Array, residuals_by_camera: list[list[float]]) -> list[AdjustedPose]:
        planes, block = parameters[self._plane_indices], self.block
        elevations_m = _evaluate_planes(planes, parameters[block.pose_indices[:, :2]] - block.positions[:, :2])
        adjusted_poses = []
        for index, camera in enumerate(block.build_cameras(parameters)):
            view = camera.to_view(elevations_m[index], (float(planes[index, 1]), float(planes[index, 2])))
            residuals_px, scale = residuals_by_camera[index], self._feature_scales[index]
            residual_m = float(np.median(residuals_px) * scale * view.gsd_m) if residuals_px else None
            pose = view.to_pose(self._projection, self._cameras[index].pose)
            quality: Literal["aligned", "prior"] = "aligned" if residuals_px else "prior"
            adjusted_poses.append(AdjustedPose(view.intrinsics, pose, view.slope, quality, residual_m))
        return adjusted_poses

    def _make_ground_priors(self, pairs: list[Pair]) -> list[ResidualBlock]:
        block = self.block
        has_rangefinder = np.array([camera.pose.has_rangefinder_height for camera in self._cameras])
        height_sigmas_m = np.where(has_rangefinder, _PARAMETERS.rangefinder_sigma_m, TAKE_OFF_HEIGHT_SIGMA_M)
        # All photos of a flight repeat one take-off measurement, so their weights sum to that of one.
        height_sigmas_m *= np.sqrt(np.bincount(block.flight_indices))[block.flight_indices]
        pair_indices = np.array([(pair.first, pair.second) for pair in pairs], int).reshape(-1, 2)
        half_baselines = (block.positions[pair_indices[:, 1], :2] - block.positions[pair_indices[:, 0], :2]) / 2

        def compute_height_residuals(values: Array, rows: slice) -> Array:
            heights_m = values[:, :1] - values[:, 1:]
            return np.asarray((heights_m - block.heights_m[rows, None]) / height_sigmas_m[rows, None])

        def compute_continuity_residuals(values: Array, rows: slice) -> Array:
            first, second = values[:, :3], values[:, 3:]
            step_m = _evaluate_planes(first, half_baselines[rows]) - _evaluate_planes(second, -half_baselines[rows])
            slope_residuals = (first[:, 1:] - second[:, 1:]) / _PARAMETERS.slope_change_sigma
            return np.column_stack([step_m / _PARAMETERS.ground_step_sigma_m, slope_residuals])

        height_indices = np.column_stack([block.pose_indices[:, 2], self._plane_indices[:, 0]])
        continuity_indices = self._plane_indices[pair_indices].reshape(-1, 6)
        return [
            ResidualBlock(height_indices, compute_height_residuals),
            ResidualBlock(continuity_indices, compute_continuity_residuals, robust_scale=3.0),
            make_prior(self._plane_indices[:, 1:], 0, _PARAMETERS.slope_sigma),
        ]


def _make_directed_ties(pairs: list[Pair]) -> tuple[Array, Array, Points, Points]:
    """Return the source and target camera indices and pixels. The direction alternates between tie points."""
    cameras = np.vstack([np.tile((pair.first, pair.second), (len(pair.ties.first), 1)) for pair in pairs])
    pixels = np.vstack([np.stack([pair.ties.first, pair.ties.second], axis=1) for pair in pairs]).astype(float)
    cameras[::2], pixels[::2] = cameras[::2, ::-1].copy(), pixels[::2, ::-1].copy()
    return cameras[:, 0], cameras[:, 1], pixels[:, 0], pixels[:, 1]


def _evaluate_planes(planes: Array, offsets: Points) -> Array:
    return np.asarray(planes[:, 0] + planes[:, 1] * offsets[:, 0] + planes[:, 2] * offsets[:, 1])
