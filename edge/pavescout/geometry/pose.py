"""Camera position and attitude."""

import msgspec
import numpy as np
from scipy.spatial.transform import Rotation

DEFAULT_GNSS_ACCURACY_M = 1.5
"""The horizontal accuracy assumed for a receiver that reports none."""

FLIGHT_YAW_SOURCE = "flight_yaw"
"""The `source` of a pose whose tags have no gimbal angles, and which is assumed to be nadir."""


class Pose(msgspec.Struct, frozen=True):
    longitude: float
    latitude: float
    height_m: float  # above the ground, as estimated by the aircraft
    quaternion: tuple[float, float, float, float]
    """(x, y, z, w). Rotates (lens axis, image right, image down) into (north, east, down)."""
    accuracy_m: float  # horizontal standard deviation
    source: str
    altitude_m: float | None = None  # above sea level or the ellipsoid: only its changes within one survey are used
    above_home_m: float | None = None
    """The height above take-off if `height_m` is from a rangefinder. If None, `height_m` is above take-off."""

    @property
    def has_rangefinder_height(self) -> bool:
        return self.above_home_m is not None

    @property
    def is_tilt_assumed(self) -> bool:
        return self.source == FLIGHT_YAW_SOURCE

    @property
    def rotation(self) -> Rotation:
        return Rotation.from_quat(self.quaternion)

    @property
    def tilt_deg(self) -> float:
        """The angle between the lens axis and straight down."""
        return float(np.degrees(np.arccos(np.clip(self.rotation.apply([1, 0, 0])[2], -1, 1))))


def make_rotation(yaw_deg: float, pitch_deg: float, roll_deg: float) -> Rotation:
    """Return the rotation for aviation angles. Pitch -90 is nadir, with the image top towards `yaw_deg`."""
    return Rotation.from_euler("ZYX", [yaw_deg, pitch_deg, roll_deg], degrees=True)


def to_quaternion(rotation: Rotation) -> tuple[float, float, float, float]:
    x, y, z, w = rotation.as_quat().tolist()
    return x, y, z, w
