"""The aircraft that `pavescout plan --aircraft` supports."""

from dataclasses import dataclass

from pavescout.errors import PavescoutError
from pavescout.geometry.intrinsics import CameraIntrinsics

DEFAULT_AIRCRAFT = "ardupilot"
MAV_AUTOPILOT_ARDUPILOTMEGA, MAV_AUTOPILOT_PX4 = 3, 12


@dataclass(frozen=True)
class MavlinkAircraft:
    firmware_type: int
    battery_minutes: float = 15.0
    min_interval_s: float = 1.0


@dataclass(frozen=True)
class DjiAircraft:
    drone_type: int
    drone_subtype: int
    payload_type: int
    intrinsics: CameraIntrinsics
    battery_minutes: float
    min_interval_s: float
    lens: str = "wide"


Aircraft = MavlinkAircraft | DjiAircraft


def _make_intrinsics(width_px: int, height_px: int, sensor_width_mm: float, focal_mm: float) -> CameraIntrinsics:
    return CameraIntrinsics.from_focal_length(width_px, height_px, width_px * focal_mm / sensor_width_mm)


_FOUR_THIRDS_CAMERA = _make_intrinsics(5280, 3956, 17.3, 12.29)
_ZENMUSE_P1_35_MM = _make_intrinsics(8192, 5460, 35.9, 35.0)
# The 48 MP sensors are planned for their 12 MP mode, so that either mode gives at least the requested GSD.
_HALF_INCH_CAMERA = _make_intrinsics(4000, 3000, 6.4, 4.4)
_MATRICE_4T_CAMERA = _make_intrinsics(4032, 3024, 9.6, 6.72)

AIRCRAFT: dict[str, Aircraft] = {
    "ardupilot": MavlinkAircraft(MAV_AUTOPILOT_ARDUPILOTMEGA),
    "px4": MavlinkAircraft(MAV_AUTOPILOT_PX4),
    "mavic-3e": DjiAircraft(77, 0, 66, _FOUR_THIRDS_CAMERA, 25, 0.7),
    "mavic-3t": DjiAircraft(77, 1, 67, _HALF_INCH_CAMERA, 25, 2.0),
    "mavic-3m": DjiAircraft(77, 2, 68, _FOUR_THIRDS_CAMERA, 25, 0.7, lens="visible"),
    "matrice-4e": DjiAircraft(99, 0, 88, _FOUR_THIRDS_CAMERA, 25, 0.7),
    "matrice-4t": DjiAircraft(99, 1, 89, _MATRICE_4T_CAMERA, 25, 2.0),
    "matrice-30": DjiAircraft(67, 0, 52, _HALF_INCH_CAMERA, 20, 2.0),
    "matrice-30t": DjiAircraft(67, 1, 53, _HALF_INCH_CAMERA, 20, 2.0),
    "matrice-300": DjiAircraft(60, 0, 50, _ZENMUSE_P1_35_MM, 25, 0.7),
    "matrice-350": DjiAircraft(89, 0, 50, _ZENMUSE_P1_35_MM, 25, 0.7),
}


def get_aircraft(name: str) -> Aircraft:
    if name.lower() not in AIRCRAFT:
        raise PavescoutError(f"The aircraft {name} is unknown. Give one of {', '.join(AIRCRAFT)}.")
    return AIRCRAFT[name.lower()]
