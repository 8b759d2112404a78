"""A terrain model interpolated from a point cloud, and its intersection with camera rays."""

import numpy as np
from scipy.spatial import KDTree

from pavescout.arrays import Array, Points
from pavescout.geometry.camera import PosedCamera
from pavescout.geometry.views import PhotoView

_NEIGHBOUR_COUNT = 24
_MAX_RELIEF_M = 0.35  # from a photo's ground plane; excludes vehicles, trees and roofs
_ROBUST_SCALE_SCHEDULE_M = (0.6, 0.3, 0.15, 0.1, 0.1)


class TerrainModel:
    def __init__(self, points: Array) -> None:
        self._points, self._tree = points, KDTree(points[:, :2])

    def interpolate_heights(self, ground_points: Points) -> Array:
        return np.asarray(np.median(self._query_neighbours(ground_points)[..., 2], axis=1))

    def interpolate_height(self, position: Array) -> float:
        return float(self.interpolate_heights(position[None, :2])[0])

    def compute_nearest_distances(self, ground_points: Points) -> Array:
        """Return the horizontal distance from each of `ground_points` to the nearest point of the cloud."""
        return np.asarray(self._tree.query(ground_points)[0])

    def intersect_rays(self, posed_camera: PosedCamera, pixels: Points) -> tuple[PhotoView, Points]:
        """Return the camera's view of the best-fit ground plane, and a displacement for each of `pixels`.

        A displacement leads from a ray's intersection with the plane to its intersection with the terrain.
        """
        nadir = posed_camera.position[:2]
        level_view = posed_camera.to_view(self.interpolate_height(nadir))
        terrain_points = self._query_neighbours(level_view.to_ground(pixels)).reshape(-1, 3)
        level, *slope = _fit_robust_plane(terrain_points, nadir).tolist()
        view = posed_camera.to_view(level, (slope[0], slope[1]))

        neighbours = self._query_neighbours(view.to_ground(pixels))
        heights = neighbours[..., 2] - level - (neighbours[..., :2] - nadir) @ slope
        ground_heights = np.where(np.abs(heights) < _MAX_RELIEF_M, heights, np.nan)
        # One extra sample on the plane defines the median where no neighbour is a ground point.
        relief = np.nanmedian(np.column_stack([ground_heights, np.zeros(len(pixels))]), axis=1)
        rays = posed_camera.compute_ray_directions(pixels)
        return view, rays[:, :2] * (relief / (rays[:, 2] - rays[:, :2] @ slope))[:, None]

    def _query_neighbours(self, ground_points: Points) -> Array:
        return np.asarray(self._points[self._tree.query(ground_points, _NEIGHBOUR_COUNT)[1]])


def _fit_robust_plane(points: Array, origin: Array) -> Array:
    """Fit a plane by iteratively reweighted least squares. Return its height at `origin`, and its x and y slopes."""
    heights = np.sort(points[:, 2])
    quarter = len(heights) // 4
    modal_height = heights[np.argmin(heights[quarter:] - heights[:-quarter]) + quarter // 2]
    design_matrix = np.column_stack([np.ones(len(points)), points[:, :2] - origin])
    plane = np.array([modal_height, 0, 0])
    for scale in _ROBUST_SCALE_SCHEDULE_M:
        weights = 1 / (1 + ((points[:, 2] - design_matrix @ plane) / scale) ** 2)
        plane = np.linalg.lstsq(design_matrix * weights[:, None], points[:, 2] * weights, rcond=None)[0]
    return plane
