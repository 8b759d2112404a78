"""The motion between two photos: measured from their overlap, and predicted from two poses.

A motion is (x, y, rotation): the second photo's optical axis in the first photo's normalised
image coordinates, and the angle in radians between their x axes. NaN means unknown.
"""

from collections import OrderedDict

import numpy as np

from pavescout.arrays import Array
from pavescout.geometry import polyline
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.pose import Pose
from pavescout.geometry.projection import LocalProjection
from pavescout.pose.geotagging.visual_odometry import fit_ray_homography
from pavescout.storage.records.alignment import ImageFeatures
from pavescout.storage.records.images import Image
from pavescout.storage.survey import Survey

UNKNOWN_MOTION = np.full(3, np.nan)

_PROBE_RAYS = np.array([[0, 0], [0.05, 0]])
_QUERY_FEATURE_COUNT = 700
_MIN_SHIFT = 0.02
_MIN_RAY_COMPONENT = 0.1
_CACHE_SIZE = 4096
# Image ids are content hashes, so an entry is valid for every survey.
_motion_cache: OrderedDict[tuple[str, str, CameraIntrinsics, CameraIntrinsics], Array] = OrderedDict()


def measure_motion(survey: Survey, first: Image, second: Image) -> Array:
    """Return the motion from `first` to `second`, or `UNKNOWN_MOTION` without overlap or stored features."""
    if not (first.intrinsics and second.intrinsics):
        return UNKNOWN_MOTION
    key = (first.id, second.id, first.intrinsics, second.intrinsics)
    if key not in _motion_cache:
        train = survey.alignment.load_features(second)
        if not (train and (query := survey.alignment.load_features(first))):
            return UNKNOWN_MOTION
        # Features are stored best first and evenly spread, so a prefix is enough.
        count = _QUERY_FEATURE_COUNT
        query = ImageFeatures(query.points[:count], query.descriptors[:count])
        fit = fit_ray_homography((query, train), (first.intrinsics, second.intrinsics))
        _motion_cache[key] = _convert_homography(fit[0]) if fit else UNKNOWN_MOTION
        if len(_motion_cache) > _CACHE_SIZE:
            _motion_cache.popitem(last=False)
    return _motion_cache[key]


def predict_motions(poses: list[Pose | None]) -> Array:
    """Return the motion from each pose to each other pose, over level ground: [N, N, 3]."""
    valid_indices = [index for index, pose in enumerate(poses) if pose]
    valid_poses = [pose for pose in poses if pose]
    rotations, positions = np.full((len(poses), 3, 3), np.nan), np.full((len(poses), 3), np.nan)
    if valid_poses:
        projection = LocalProjection(valid_poses[0].longitude, valid_poses[0].latitude)
        east, north = projection.to_metres(np.array([(pose.longitude, pose.latitude) for pose in valid_poses])).T
        positions[valid_indices] = np.column_stack([north, east, [-pose.height_m for pose in valid_poses]])
        rotations[valid_indices] = [pose.rotation.as_matrix() for pose in valid_poses]
    # A camera's axes are (optical axis, image right, image down); the world's are north-east-down.
    rays = np.insert(_PROBE_RAYS, 0, 1, axis=1) @ rotations.transpose(0, 2, 1)
    ranges = -positions[:, None, 2:] / rays[..., 2:].clip(min=_MIN_RAY_COMPONENT)
    ground_points = (positions[:, None] + ranges * rays).reshape(-1, 3)
    projected = ((ground_points - positions[:, None]) @ rotations).reshape(len(poses), len(poses), 2, 3)
    return _convert_probes(projected[..., 1:] / projected[..., :1].clip(min=_MIN_RAY_COMPONENT))


def _convert_homography(homography: Array) -> Array:
    """Convert `homography` to a motion. A static pattern, such as a landing leg, has no shift and is ignored."""
    motion = _convert_probes(polyline.transform_points(np.linalg.pinv(homography), _PROBE_RAYS))
    return motion if np.hypot(*motion[:2]) > _MIN_SHIFT else UNKNOWN_MOTION


def _convert_probes(probes: Array) -> Array:
    """Convert the images of `_PROBE_RAYS`, [..., 2, 2], to motions, [..., 3]."""
    x_axis = probes[..., 1, :] - probes[..., 0, :]
    return np.concatenate([probes[..., 0, :], np.arctan2(x_axis[..., 1:], x_axis[..., :1])], -1)
