"""Compute a registered photo's refined pose and displacement grid, by PnP or IDW."""

import msgspec
import numpy as np
from scipy.spatial import KDTree

from pavescout.arrays import Array, Points
from pavescout.geometry.pose import Pose
from pavescout.geometry.warp import WarpedView, make_pixel_grid
from pavescout.reference.files import ReferenceModel
from pavescout.reference.registration import PhotoRegistration
from pavescout.storage.records.alignment import AdjustedPose
from pavescout.storage.records.reference import RefinementMethod

_IDW_NEIGHBOUR_COUNT = 5
_GRID_COLUMNS_BY_METHOD = {"pnp": 21, "idw": 41}


def compute_refined_pose(
    reference: ReferenceModel, registration: PhotoRegistration, method: RefinementMethod, template_pose: Pose
) -> AdjustedPose:
    """Return the refined pose. Both methods are sampled on a grid, whose interpolation keeps cracks continuous."""
    grid = make_pixel_grid(registration.posed_camera.intrinsics, _GRID_COLUMNS_BY_METHOD[method])
    nodes, ground_points = grid.reshape(-1, 2), registration.points[:, :2]
    view, displacements = reference.surface.intersect_rays(registration.posed_camera, nodes)
    if method == "idw":
        displacements = interpolate_idw(registration.pixels, ground_points, nodes) - view.to_ground(nodes)
    displacement_grid = [list(map(tuple, row)) for row in displacements.reshape(grid.shape).round(3).tolist()]

    if method == "idw":
        predicted = interpolate_idw(registration.pixels, ground_points, registration.pixels, skip_count=1)
    else:
        predicted = WarpedView(view, displacement_grid).to_ground(registration.pixels)
    residual_m = float(np.median(np.hypot(*(predicted - ground_points).T)))
    accuracy_m = float(np.hypot(reference.manifest.provenance.accuracy_m, residual_m) / np.sqrt(2))
    pose = msgspec.structs.replace(view.to_pose(reference.projection, template_pose), accuracy_m=accuracy_m)
    return AdjustedPose(view.intrinsics, pose, view.slope, "refined", residual_m, displacement_grid)


def interpolate_idw(matched_pixels: Points, points: Array, query_pixels: Points, skip_count: int = 0) -> Array:
    """Return the inverse-distance-weighted mean of the `points` of each query pixel's nearest matches.

    The nearest `skip_count` matches are ignored, so 1 gives a leave-one-out estimate at `matched_pixels`.
    """
    ranks = np.arange(_IDW_NEIGHBOUR_COUNT) + 1 + skip_count
    distances, neighbour_indices = KDTree(matched_pixels).query(query_pixels, ranks)
    weights = 1 / np.maximum(distances, 1e-9)
    return np.asarray(np.einsum("nk,nkd->nd", weights, points[neighbour_indices]) / weights.sum(1)[:, None])
