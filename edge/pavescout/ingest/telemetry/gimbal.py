"""Conversion of the camera attitudes that autopilots report in other frames than MAVLink's gimbal frame."""

import math

from scipy.spatial.transform import Rotation

from pavescout.geometry.pose import to_quaternion
from pavescout.ingest.telemetry.track import GimbalAttitude, Quaternion, TelemetryTrack, is_unit_quaternion

SINGULAR_PITCH_DEG = 89.95
"""Beyond this pitch, single-precision Euler angles do not separate yaw from roll."""

_MAX_ATTITUDE_AGE_S = 1.0
_MIN_GIMBAL_PITCH_OFFSET_RAD = math.radians(30)
_MAX_ZERO_ANGLE_RAD = 1e-4


def get_heading_rotation(aircraft: Rotation) -> Rotation:
    north, east, _ = aircraft.apply([1, 0, 0])
    return Rotation.from_rotvec([0, 0, math.atan2(east, north)])


def add_capture_attitude(track: TelemetryTrack, time: float, quaternion: Quaternion) -> None:
    """Store PX4's attitude of a capture if it is a gimbal's. With no gimbal, PX4 substitutes the aircraft's."""
    aircraft = track.attitude.find_nearest(time, _MAX_ATTITUDE_AGE_S)
    if aircraft is None or not is_unit_quaternion(quaternion):
        return
    if abs(_compute_pitch_rad(quaternion) - _compute_pitch_rad(aircraft)) > _MIN_GIMBAL_PITCH_OFFSET_RAD:
        heading = get_heading_rotation(Rotation.from_quat(aircraft))
        track.capture_attitudes.add_sample(time, to_quaternion(heading.inv() * Rotation.from_quat(quaternion)))


def add_servo_attitude(
    track: TelemetryTrack, key: int, time: float, quaternion: Quaternion, is_roll_unknown: bool = False
) -> None:
    """Store the earth-frame attitude of an ArduPilot servo gimbal, whose servo angles `quaternion` encodes.

    ArduPilot encodes them in yaw-pitch-roll order, but drives a gimbal whose axes are in yaw-roll-pitch order.
    With `is_roll_unknown`, the roll servo is assumed to level the camera.
    """
    attitude = track.attitude.find_nearest(time, _MAX_ATTITUDE_AGE_S)
    if attitude is None or not is_unit_quaternion(quaternion):
        return
    aircraft, matrix = Rotation.from_quat(attitude), Rotation.from_quat(quaternion).as_matrix()
    pitch = _compute_pitch_rad(quaternion)
    if pitch < -math.radians(SINGULAR_PITCH_DEG):
        # Only the sum of yaw and roll is known. It is exactly 0 if the gimbal has a pitch servo alone.
        yaw, roll = math.atan2(-matrix[0, 1], matrix[1, 1]), 0.0
        if is_roll_unknown or abs(yaw) > _MAX_ZERO_ANGLE_RAD:
            roll = _compute_levelling_roll_rad(aircraft, yaw)
            if not is_roll_unknown:
                roll = _compute_levelling_roll_rad(aircraft, yaw - roll)
                yaw -= roll
    else:
        yaw, roll = math.atan2(matrix[1, 0], matrix[0, 0]), math.atan2(matrix[2, 1], matrix[2, 2])
        if abs(roll) > math.pi / 2:  # the pitch servo is beyond -90 degrees
            yaw, pitch, roll = yaw + math.pi, -math.pi - pitch, roll + math.pi
    camera = aircraft * Rotation.from_euler("ZXY", [yaw, roll, pitch])
    track.gimbals[key].add_sample(time, GimbalAttitude(to_quaternion(camera), is_earth_frame=True))


def _compute_levelling_roll_rad(aircraft: Rotation, gimbal_yaw_rad: float) -> float:
    _, right, down = (aircraft * Rotation.from_rotvec([0, 0, gimbal_yaw_rad])).inv().apply([0, 0, 1])
    return -math.atan2(right, down)


def _compute_pitch_rad(quaternion: Quaternion) -> float:
    north, east, down = Rotation.from_quat(quaternion).apply([1, 0, 0])
    return math.atan2(-down, math.hypot(north, east))
