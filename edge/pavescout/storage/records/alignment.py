"""Persisted features, tie points and adjusted poses."""

from typing import Literal

import msgspec
import numpy as np

from pavescout.arrays import Array, Points
from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.geometry.pose import Pose
from pavescout.geometry.warp import DisplacementGrid


class AdjustedPose(msgspec.Struct, frozen=True, rename={"intrinsics": "lens", "residual_m": "misfit_m"}):
    """A photo's intrinsics, pose and ground plane after adjustment."""

    intrinsics: CameraIntrinsics
    pose: Pose
    slope: tuple[float, float]  # the ground's gradient along the local projection's x and y axes
    quality: Literal["prior", "aligned", "refined"]
    """"prior" has no tie points, "aligned" is tied to neighbours, and "refined" is registered to a reference."""
    residual_m: float | None  # the median tie point residual on the ground
    shifts: DisplacementGrid | None = None  # the displacement from the ground plane to the reference's surface


class ImageFeatures(msgspec.Struct, frozen=True):
    points: Points  # in the pixels of the full photo
    descriptors: Array
    contrast: float | None = None  # the median texture amplitude in grey levels, or None if it was not measured


class TiePoints(msgspec.Struct, frozen=True, tag="Ties"):
    """Corresponding pixels of two photos. The arrays are empty if matching failed."""

    first: Points
    second: Points
    search: Literal["prior", "any_heading", "adjusted"] = "prior"
    """The last search made: around the recorded poses, at any heading, or around adjusted poses."""


NO_FEATURES = ImageFeatures(np.empty((0, 2), np.float32), np.empty((0, 32), np.uint8))
NO_TIE_POINTS = TiePoints(NO_FEATURES.points, NO_FEATURES.points)
