"""Interpolation of the camera pose from a telemetry track."""

from enum import Enum, auto

import numpy as np
from scipy.spatial.transform import Rotation

from pavescout.geometry.pose import DEFAULT_GNSS_ACCURACY_M, Pose, make_rotation, to_quaternion
from pavescout.geometry.projection import offset_coordinates
from pavescout.ingest.telemetry.gimbal import get_heading_rotation
from pavescout.ingest.telemetry.track import GnssFix, Quaternion, TelemetryTrack
from pavescout.settings import Settings

_ACCURACY_BY_FIX_TYPE_M = {5: 0.3, 6: 0.03}
_MAX_FIX_AGE_S = 5.0
_MAX_CAPTURE_ATTITUDE_AGE_S = 2.5


class AttitudeSource(Enum):
    STABILISED = auto()  # `mount_deg`, from the heading and the horizon
    GIMBAL = auto()
    CAPTURE = auto()  # the gimbal's attitude in PX4's capture messages
    AIRFRAME = auto()  # `mount_deg`, from the airframe


def select_attitude_source(track: TelemetryTrack, settings: Settings) -> AttitudeSource:
    if settings.camera.stabilised:
        return AttitudeSource.STABILISED
    if settings.link.use_gimbal and track.gimbals:
        return AttitudeSource.GIMBAL
    if settings.link.use_gimbal and track.capture_attitudes:
        return AttitudeSource.CAPTURE
    return AttitudeSource.AIRFRAME


def interpolate_pose(track: TelemetryTrack, time: float, settings: Settings, source: str) -> Pose | str:
    """Return the pose at boot time `time`, or the reason that there is none. Never extrapolate."""
    position, attitude = track.position.find_bracket(time), track.attitude.find_bracket(time)
    if position is None or attitude is None:
        return f"the telemetry has no {'attitude' if position else 'position'} for that moment"
    fix = find_best_fix(track, time)
    if fix.fix_type < 3:
        return "the aircraft had no 3D fix"
    aircraft = _interpolate_rotation(*attitude)
    camera = _interpolate_camera_rotation(track, time, aircraft, settings)
    if camera is None:
        return "the telemetry has no gimbal attitude for that moment"

    before, after, fraction = position
    delta = np.subtract(after, before)
    delta[0] = (delta[0] + 180) % 360 - 180
    longitude, latitude, altitude_m, height_m = (np.array(before) + fraction * delta).tolist()
    above_home_m = height_m
    ranges = track.range_m.find_bracket(time) if settings.link.use_rangefinder else None
    if ranges:
        slant_range_m = ranges[0] + (ranges[1] - ranges[0]) * ranges[2]
        height_m = slant_range_m * float(aircraft.apply([0, 0, 1])[2])
    north, east, down = aircraft.apply(settings.camera.lever_arm_m).tolist()
    return Pose(
        *offset_coordinates(longitude, latitude, north, east),
        height_m=height_m - down,
        quaternion=to_quaternion(camera),
        accuracy_m=fix.accuracy_m or _ACCURACY_BY_FIX_TYPE_M.get(fix.fix_type, DEFAULT_GNSS_ACCURACY_M),
        source=source,
        altitude_m=altitude_m - down,
        above_home_m=above_home_m - down if ranges else None,
    )


def find_best_fix(track: TelemetryTrack, time: float) -> GnssFix:
    """Return the best fix of any receiver at `time`. If no receiver reports, assume a 3D fix."""
    if not track.fixes:
        return GnssFix(3, None)
    fixes = [series.find_nearest(time, _MAX_FIX_AGE_S) for series in track.fixes.values()]
    return max(filter(None, fixes), key=lambda fix: fix.fix_type, default=GnssFix(0, None))


def _interpolate_camera_rotation(
    track: TelemetryTrack, time: float, aircraft_rotation: Rotation, settings: Settings
) -> Rotation | None:
    source = select_attitude_source(track, settings)
    if source is AttitudeSource.AIRFRAME:
        return aircraft_rotation * make_rotation(*settings.camera.mount_deg)
    # A gimbal's roll and pitch are from the horizon, so only the aircraft's heading is added.
    heading = get_heading_rotation(aircraft_rotation)
    if source is AttitudeSource.STABILISED:
        return heading * make_rotation(*settings.camera.mount_deg)
    if source is AttitudeSource.CAPTURE:
        quaternion = track.capture_attitudes.find_nearest(time, _MAX_CAPTURE_ATTITUDE_AGE_S)
        return None if quaternion is None else heading * Rotation.from_quat(quaternion)
    samples = track.gimbals[min(track.gimbals)].find_bracket(time)
    if samples is None:
        return None
    before, after = (
        gimbal.quaternion if gimbal.is_earth_frame else to_quaternion(heading * Rotation.from_quat(gimbal.quaternion))
        for gimbal in samples[:2]
    )
    return _interpolate_rotation(before, after, samples[2])


def _interpolate_rotation(before: Quaternion, after: Quaternion, fraction: float) -> Rotation:
    start = Rotation.from_quat(before)
    step = (start.inv() * Rotation.from_quat(after)).as_rotvec()
    return start * Rotation.from_rotvec(step * fraction)
