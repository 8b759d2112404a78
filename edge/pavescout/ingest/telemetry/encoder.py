"""Encode a telemetry track as an autopilot's MAVLink messages, for simulation and replay."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from scipy.spatial.transform import Rotation

from pavescout.ingest.telemetry.gimbal import get_heading_rotation
from pavescout.ingest.telemetry.tlog import Packet
from pavescout.ingest.telemetry.track import TelemetryTrack

_UNKNOWN_UINT16 = 65535


def encode_track(track: TelemetryTrack, epoch: float, is_px4: bool = False, system_id: int = 1) -> list[Packet]:
    """Return the packets of `track` in time order. `epoch` is the recorder's clock time at the autopilot's boot."""
    link = mavlink.MAVLink(None, system_id, mavlink.MAV_COMP_ID_AUTOPILOT1)
    messages = [*_generate_state_messages(track, is_px4), *_generate_motion_messages(track)]
    messages += _generate_trigger_messages(track, is_px4)
    packets = []
    for time, message in sorted(messages, key=lambda pair: pair[0]):
        packets.append(Packet(epoch + time, bytes(message.pack(link))))
        link.seq = (link.seq + 1) % 256
    return packets


def _to_milliseconds(time_s: float) -> int:
    return round(time_s * 1000)


def _generate_state_messages(track: TelemetryTrack, is_px4: bool) -> Iterator[tuple[float, Any]]:
    times = track.position.times or track.attitude.times or [0.0]
    autopilot = mavlink.MAV_AUTOPILOT_PX4 if is_px4 else mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA
    for time in np.arange(times[0], times[-1], 1.0).tolist():
        is_flying = any(start <= time < end for start, end, _ in track.get_flight_intervals())
        mode = mavlink.MAV_MODE_FLAG_SAFETY_ARMED if is_flying else 0
        state = mavlink.MAV_STATE_ACTIVE if is_flying else mavlink.MAV_STATE_STANDBY
        yield time, mavlink.MAVLink_heartbeat_message(mavlink.MAV_TYPE_QUADROTOR, autopilot, mode, 0, state, 3)
        if (offset := track.utc_offsets.find_nearest(time)) is not None:
            unix_us = round(offset * 1e6) + _to_milliseconds(time) * 1000
            yield time, mavlink.MAVLink_system_time_message(unix_us, _to_milliseconds(time))
    for time, fix in track.fixes[min(track.fixes)] if track.fixes else ():
        longitude, latitude, altitude, _ = track.position.find_nearest(time) or (0, 0, 0, 0)
        fields = (round(latitude * 1e7), round(longitude * 1e7), round(altitude * 1e3), *[_UNKNOWN_UINT16] * 4, 255)
        message = mavlink.MAVLink_gps_raw_int_message(round(time * 1e6), fix.fix_type, *fields)
        message.h_acc = min(round((fix.accuracy_m or 0) * 1e3), 2**32 - 1)
        yield time, message


def _generate_motion_messages(track: TelemetryTrack) -> Iterator[tuple[float, Any]]:
    for time, (longitude, latitude, altitude, above_home) in track.position:
        coordinates = map(round, (latitude * 1e7, longitude * 1e7, altitude * 1e3, above_home * 1e3))
        fields = (*coordinates, 0, 0, 0, _UNKNOWN_UINT16)
        yield time, mavlink.MAVLink_global_position_int_message(_to_milliseconds(time), *fields)
    if track.attitude:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # at gimbal lock the Euler angles are not unique, but still exact
            angles = Rotation.from_quat(track.attitude.values).as_euler("xyz").tolist()
        for time, roll_pitch_yaw in zip(track.attitude.times, angles, strict=True):
            yield time, mavlink.MAVLink_attitude_message(_to_milliseconds(time), *roll_pitch_yaw, 0, 0, 0)
    orientation = mavlink.MAV_SENSOR_ROTATION_PITCH_270
    for time, range_m in track.range_m:
        reading = (0, _UNKNOWN_UINT16, min(round(range_m * 100), _UNKNOWN_UINT16))
        yield time, mavlink.MAVLink_distance_sensor_message(_to_milliseconds(time), *reading, 0, 0, orientation, 255)
    for time, ((x, y, z, w), is_earth_frame) in track.gimbals[min(track.gimbals)] if track.gimbals else ():
        flags = mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME
        flags = mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME if is_earth_frame else flags
        status_fields = (_to_milliseconds(time), flags, (w, x, y, z), *[math.nan] * 3, 0)
        yield time, mavlink.MAVLink_gimbal_device_attitude_status_message(0, 0, *status_fields)


def _generate_trigger_messages(track: TelemetryTrack, is_px4: bool) -> Iterator[tuple[float, Any]]:
    has_exposure_times = track.has_exposure_times
    for index, time in enumerate(track.trigger_times.tolist(), 1):
        gimbal, aircraft = track.capture_attitudes.find_nearest(time, 1e-3), track.attitude.find_nearest(time)
        if gimbal and aircraft:
            camera = get_heading_rotation(Rotation.from_quat(aircraft)) * Rotation.from_quat(gimbal)
            capture = (*[0] * 6, camera.as_quat(scalar_first=True).tolist(), index, 1, b"")
            yield time, mavlink.MAVLink_camera_image_captured_message(_to_milliseconds(time), *capture)
        # CAMERA_FEEDBACK with a boot time would mean a feedback pin.
        if not has_exposure_times and (is_px4 or not track.utc_offsets):
            yield time, mavlink.MAVLink_camera_trigger_message(round(time * 1e6), index)
            continue
        time_us = round((track.utc_offsets.find_nearest(time) or 0) * 1e6) + round(time * 1e6)
        longitude, latitude, altitude, above_home = track.position.find_nearest(time) or (0, 0, 0, 0)
        coordinates = (round(latitude * 1e7), round(longitude * 1e7), altitude, above_home)
        message = mavlink.MAVLink_camera_feedback_message(time_us, 0, 0, index % 2**16, *coordinates, 0, 0, 0, 0, 0)
        message.completed_captures = index % 2**16 * has_exposure_times
        yield time, message
