"""Read, filter, merge and write point clouds."""

from dataclasses import dataclass
from pathlib import Path

import laspy
import numpy as np
import trimesh
from scipy.spatial import KDTree

from pavescout.arrays import Array
from pavescout.errors import PavescoutError
from pavescout.geometry.projection import LocalProjection
from pavescout.reference.surface import TerrainModel

MIN_CLOUD_POINTS = 100
_CHUNK_POINT_COUNT = 2_000_000


@dataclass(frozen=True)
class PointCloudParameters:
    dense_coverage_radius_m: float = 0.5
    max_dense_residual_m: float = 0.15
    neighbour_count: int = 16
    outlier_std_ratio: float = 3.0
    radius_to_spacing_ratio: float = 3.0
    min_points_in_radius: int = 4
    voxel_size_m: float = 0.2


_PARAMETERS = PointCloudParameters()


def compute_inlier_mask(points: Array) -> Array:
    """Return the mask of `points` that pass both radius and statistical outlier removal."""
    if len(points) <= _PARAMETERS.neighbour_count:
        return np.zeros(len(points), bool)
    distances = KDTree(points).query(points, _PARAMETERS.neighbour_count + 1)[0][:, 1:]
    spacing = distances.mean(axis=1)
    radius = _PARAMETERS.radius_to_spacing_ratio * np.median(spacing)
    has_neighbours = distances[:, _PARAMETERS.min_points_in_radius - 1] < radius
    # Isolated points would inflate the standard deviation and mask the other outliers.
    max_spacing = spacing[has_neighbours].mean() + _PARAMETERS.outlier_std_ratio * spacing[has_neighbours].std()
    return np.asarray(has_neighbours & (spacing <= max_spacing))


def compute_group_means(group_indices: Array, rows: Array) -> Array:
    sums = np.column_stack([np.bincount(group_indices, column) for column in rows.T])
    return np.asarray(sums / np.bincount(group_indices).clip(min=1)[:, None])


def read_dense_cloud(path: Path, projection: LocalProjection) -> Array:
    """Read a LAS or LAZ file in any CRS, or a PLY file in `projection`. Downsample it and remove outliers."""
    try:
        points = _downsample_by_voxel(read_ply(path) if path.suffix.lower() == ".ply" else _read_las(path, projection))
    except (laspy.LaspyException, ValueError, LookupError, RuntimeError) as error:
        raise PavescoutError(f"{path} is not a LAS, LAZ or PLY point cloud ({error}). Export it again.") from error
    return points[compute_inlier_mask(points)]


def merge_clouds(dense: Array, sparse: Array) -> Array:
    """Shift `dense` to the vertical datum of `sparse`, and add the sparse points that it does not cover."""
    if len(dense) >= MIN_CLOUD_POINTS:
        surface = TerrainModel(dense)
        is_covered = surface.compute_nearest_distances(sparse[:, :2]) < _PARAMETERS.dense_coverage_radius_m
    if len(dense) < MIN_CLOUD_POINTS or is_covered.sum() < MIN_CLOUD_POINTS:
        raise PavescoutError(
            "The dense cloud does not cover the photos' ground. Check its CRS; a PLY file must be "
            "in the coordinates of the reference's COLMAP model."
        )
    height_errors_m = sparse[is_covered, 2] - surface.interpolate_heights(sparse[is_covered, :2])
    height_offset_m = np.median(height_errors_m)
    if (residual_m := np.median(np.abs(height_errors_m - height_offset_m))) > _PARAMETERS.max_dense_residual_m:
        raise PavescoutError(
            f"The dense cloud's shape differs from the photos' ground by {residual_m:.2f} m. Check "
            "that it shows this site, or build without it."
        )
    return np.vstack([dense + np.array([0, 0, height_offset_m]), sparse[~is_covered]])


def read_ply(path: Path) -> Array:
    cloud = trimesh.load(path, "ply", process=False)
    return np.array(getattr(cloud, "vertices", np.empty((0, 3))))


def write_ply(path: Path, points: Array) -> None:
    trimesh.PointCloud(points).export(path)  # type: ignore[no-untyped-call]


def _read_las(path: Path, projection: LocalProjection) -> Array:
    chunks = []
    with laspy.open(path) as file:
        if (crs := file.header.parse_crs()) is None:
            raise PavescoutError(f"{path} names no CRS. Export it again with one.")
        to_local = projection.make_crs_converter(crs)
        for chunk in file.chunk_iterator(_CHUNK_POINT_COUNT):
            chunks.append(_downsample_by_voxel(to_local(np.column_stack([chunk.x, chunk.y, chunk.z]))))
    return np.vstack(chunks)


def _downsample_by_voxel(points: Array) -> Array:
    points = points[np.isfinite(points).all(axis=1)]
    voxels = ((points - points.min(axis=0)) // _PARAMETERS.voxel_size_m).astype(np.int64)
    keys = np.ravel_multi_index(tuple(voxels.T), voxels.max(axis=0) + 1)
    return compute_group_means(np.unique(keys, return_inverse=True)[1], points)
