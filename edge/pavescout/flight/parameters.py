"""Derive the flight height, speed and footprint from the camera intrinsics and the target GSD."""

from pavescout.errors import PavescoutError
from pavescout.flight.mission import MAX_FLIGHT_HEIGHT_M, MIN_FLIGHT_HEIGHT_M, MIN_FLIGHT_SPEED_M_S, FlightPattern
from pavescout.geometry.intrinsics import CameraIntrinsics

_MAX_MOTION_BLUR_PX = 1.0
_MAX_SPEED_M_S = 12.0


def compute_footprint_size_m(intrinsics: CameraIntrinsics, gsd_m: float, mount_yaw_deg: float) -> tuple[float, float]:
    """Return the size of a photo's footprint: (across track, along track)."""
    is_sideways = 45 < mount_yaw_deg % 180 < 135
    width_m, height_m = intrinsics.width * gsd_m, intrinsics.height * gsd_m
    return (height_m, width_m) if is_sideways else (width_m, height_m)


def compute_flight_height_m(intrinsics: CameraIntrinsics, gsd_m: float) -> float:
    height_m = gsd_m * intrinsics.fx
    if not MIN_FLIGHT_HEIGHT_M <= height_m <= MAX_FLIGHT_HEIGHT_M:
        min_gsd_mm, max_gsd_mm = MIN_FLIGHT_HEIGHT_M / intrinsics.fx * 1000, MAX_FLIGHT_HEIGHT_M / intrinsics.fx * 1000
        raise PavescoutError(
            f"This camera gives {gsd_m * 1000:g} mm a pixel from {height_m:.1f} m. To fly between "
            f"{MIN_FLIGHT_HEIGHT_M:.0f} and {MAX_FLIGHT_HEIGHT_M:.0f} m, "
            f"ask for {min_gsd_mm:.1f} to {max_gsd_mm:.1f} mm."
        )
    return height_m


def compute_max_speed(pattern: FlightPattern, gsd_m: float, shutter_s: float, interval_s: float) -> tuple[float, str]:
    """Return the maximum speed in m/s and a description of the limiting factor."""
    speed_m_s, limiting_factor = min(
        (_MAX_MOTION_BLUR_PX * gsd_m / shutter_s, "motion blur"),
        (pattern.trigger_distance_m / interval_s, "the camera's shot rate"),
        (_MAX_SPEED_M_S, "the cap for a survey"),
    )
    if speed_m_s < MIN_FLIGHT_SPEED_M_S:
        raise PavescoutError(
            f"The speed would be {speed_m_s:.2f} m/s, limited by {limiting_factor}. Ask for a coarser --gsd, "
            "less --overlap, or a faster --shutter or --interval."
        )
    return speed_m_s, limiting_factor
