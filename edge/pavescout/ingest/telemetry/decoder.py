"""Decode MAVLink frames into telemetry tracks."""

import math
from collections.abc import Callable
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from pavescout.ingest.telemetry.gimbal import add_capture_attitude, add_servo_attitude
from pavescout.ingest.telemetry.parameters import AutopilotConfiguration
from pavescout.ingest.telemetry.tlog import Packet, get_message_id
from pavescout.ingest.telemetry.track import (
    GimbalAttitude,
    GlobalPosition,
    GnssFix,
    Quaternion,
    TelemetryTrack,
    TriggerKind,
    is_plausible_utc,
    is_unit_quaternion,
    make_quaternion,
)
from pavescout.ingest.telemetry.vehicle import VehicleTracker

_MICROSECOND_WRAP_S = 2**32 / 1e6
_MAX_REPORT_DELAY_S = 10.0
_MAX_LANDED_HEIGHT_M, _MIN_AIRBORNE_HEIGHT_M = 1.0, 4.0
_EARTH_FRAME_FLAGS = mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME | mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK
_MOUNT_ORIENTATION_KEY, _MOUNT_STATUS_KEY = 1000, 1001  # above the range of gimbal device ids


class TelemetryDecoder:
    """Dispatches each message to the method `_handle_<message type>`, if one exists."""

    def __init__(self, system_id: int | None = None) -> None:
        self.tracks: list[TelemetryTrack] = []
        self.vehicle = VehicleTracker(system_id)
        self.configuration = AutopilotConfiguration()
        self._parser = mavlink.MAVLink(None)
        self._boot_count = 0
        self._is_on_ground = self._is_from_autopilot = False
        self._is_armed: bool | None = None
        self._handlers: dict[int, Callable[[TelemetryTrack, Any, float], None]] = {
            message_id: handler
            for message_id, message_class in mavlink.mavlink_map.items()
            if (handler := getattr(self, f"_handle_{message_class.msgname.lower()}", None))
        }

    def decode_packet(self, packet: Packet) -> None:
        handler = self._handlers.get(get_message_id(packet.frame))
        if handler is None:
            return
        try:
            message = self._parser.decode(bytearray(packet.frame))
        except mavlink.MAVError:
            return
        boot_timestamp = self.vehicle.handle_message(message, packet.receive_time)
        now, address = self.vehicle.estimate_boot_time(packet.receive_time), self.vehicle.address
        if now is None or address is None or message.get_srcSystem() != address[0]:
            return
        if self.vehicle.boot_count != self._boot_count:
            self._boot_count, self._is_armed, self._is_on_ground = self.vehicle.boot_count, None, False
            self.tracks.append(TelemetryTrack())
        if boot_timestamp is not None:
            self.tracks[-1].add_receive_time(boot_timestamp, packet.receive_time)
        self._is_from_autopilot = message.get_srcComponent() == address[1]
        handler(self.tracks[-1], message, now)

    def _handle_global_position_int(self, track: TelemetryTrack, message: Any, now: float) -> None:
        if self._is_from_autopilot:
            longitude, latitude = message.lon / 1e7, message.lat / 1e7
            position = GlobalPosition(longitude, latitude, message.alt / 1e3, message.relative_alt / 1e3)
            track.add_position(message.time_boot_ms / 1e3, position)
            # Until the autopilot reports that it is armed, infer the flight state from the height.
            if self._is_armed is None and not _MAX_LANDED_HEIGHT_M < position.above_home_m < _MIN_AIRBORNE_HEIGHT_M:
                track.set_flying(now, position.above_home_m >= _MIN_AIRBORNE_HEIGHT_M and bool(track.position))

    def _handle_attitude(self, track: TelemetryTrack, message: Any, now: float) -> None:
        if self._is_from_autopilot:
            track.add_attitude(message.time_boot_ms / 1e3, make_quaternion(message.yaw, message.pitch, message.roll))

    def _handle_attitude_quaternion(self, track: TelemetryTrack, message: Any, now: float) -> None:
        if self._is_from_autopilot:
            track.add_attitude(message.time_boot_ms / 1e3, (message.q2, message.q3, message.q4, message.q1))

    def _handle_system_time(self, track: TelemetryTrack, message: Any, now: float) -> None:
        if self._is_from_autopilot:
            track.add_utc_time(message.time_boot_ms / 1e3, message.time_unix_usec / 1e6)

    def _handle_param_value(self, track: TelemetryTrack, message: Any, now: float) -> None:
        if self._is_from_autopilot:
            self.configuration.add_parameter_message(message, self.vehicle.is_px4)

    def _handle_autopilot_version(self, track: TelemetryTrack, message: Any, now: float) -> None:
        if self._is_from_autopilot:
            self.configuration.firmware_version = divmod(message.flight_sw_version >> 16, 256)

    def _handle_gps_raw_int(self, track: TelemetryTrack, message: Any, now: float) -> None:
        accuracy_m = getattr(message, "h_acc", 0) / 1e3
        fix = GnssFix(message.fix_type, accuracy_m if 0 < accuracy_m < 1000 else None)
        track.fixes[message.get_msgId()].add_sample(now, fix)

    _handle_gps2_raw = _handle_gps_raw_int

    def _handle_heartbeat(self, track: TelemetryTrack, message: Any, now: float) -> None:
        is_armed = bool(message.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
        if self._is_from_autopilot and (is_armed or self._is_armed is not None):
            self._is_armed = is_armed
            track.set_flying(now, self._is_armed and not self._is_on_ground)

    def _handle_extended_sys_state(self, track: TelemetryTrack, message: Any, now: float) -> None:
        if self._is_from_autopilot:
            self._is_on_ground = message.landed_state == mavlink.MAV_LANDED_STATE_ON_GROUND
            if self._is_armed is not None:
                track.set_flying(now, self._is_armed and not self._is_on_ground)

    def _handle_distance_sensor(self, track: TelemetryTrack, message: Any, now: float) -> None:
        is_downward = message.orientation == mavlink.MAV_SENSOR_ROTATION_PITCH_270
        is_in_range = message.min_distance < message.current_distance < message.max_distance
        if is_downward and is_in_range and message.signal_quality != 1:
            track.range_m.add_sample(self._get_timestamp(message, now), message.current_distance / 100)

    def _handle_gimbal_device_attitude_status(self, track: TelemetryTrack, message: Any, now: float) -> None:
        is_vehicle_frame = message.flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME
        is_earth_frame = message.flags & _EARTH_FRAME_FLAGS
        w, x, y, z = message.q
        key = message.gimbal_device_id or message.get_srcComponent()
        time = self._get_timestamp(message, now)
        if self._is_from_autopilot and self.configuration.reports_servo_angles(key):
            add_servo_attitude(track, key, time, (x, y, z, w))
        else:
            _add_gimbal_attitude(track, key, time, (x, y, z, w), is_earth_frame and not is_vehicle_frame)

    def _handle_mount_orientation(self, track: TelemetryTrack, message: Any, now: float) -> None:
        is_earth_frame = math.isnan(message.yaw)
        yaw_deg = message.yaw_absolute if is_earth_frame else message.yaw
        quaternion = make_quaternion(*map(math.radians, (yaw_deg, message.pitch, message.roll)))
        time = self._get_timestamp(message, now)
        _add_gimbal_attitude(track, _MOUNT_ORIENTATION_KEY, time, quaternion, is_earth_frame)

    def _handle_mount_status(self, track: TelemetryTrack, message: Any, now: float) -> None:
        angles = (math.radians(angle / 100) for angle in (message.pointing_c, message.pointing_a, message.pointing_b))
        _add_gimbal_attitude(track, _MOUNT_STATUS_KEY, now, make_quaternion(*angles), False)

    def _handle_camera_feedback(self, track: TelemetryTrack, message: Any, now: float) -> None:
        if message.flags != mavlink.CAMERA_FEEDBACK_VIDEO and track.select_camera(message.cam_idx):
            # ArduPilot counts a feedback pin's pulses, and gives them 32-bit boot time instead of UTC.
            track.has_feedback_pin |= message.completed_captures > 0 or 0 < message.time_usec < 2**32
            time = _resolve_event_time(track, message.time_usec / 1e6, now)
            track.add_trigger(time, TriggerKind.CAPTURE, message.img_idx)

    def _handle_camera_trigger(self, track: TelemetryTrack, message: Any, now: float) -> None:
        track.add_trigger(_resolve_event_time(track, message.time_usec / 1e6, now), TriggerKind.COMMAND, message.seq)

    def _handle_camera_image_captured(self, track: TelemetryTrack, message: Any, now: float) -> None:
        if not message.capture_result:
            return
        if self._is_from_autopilot and message.time_boot_ms:
            timestamp, kind = message.time_boot_ms / 1e3, TriggerKind.CAPTURE
        else:
            timestamp, kind = message.time_utc / 1e6, TriggerKind.CAMERA_REPORT
        time = _resolve_event_time(track, timestamp, now)
        track.add_trigger(time, kind, message.image_index)
        if kind is TriggerKind.CAPTURE:
            w, x, y, z = message.q
            add_capture_attitude(track, time, (x, y, z, w))

    def _get_timestamp(self, message: Any, now: float) -> float:
        timestamp: float = message.time_boot_ms / 1e3
        return timestamp if self._is_from_autopilot and abs(timestamp - now) < _MAX_REPORT_DELAY_S else now


def _add_gimbal_attitude(
    track: TelemetryTrack, key: int, time: float, quaternion: Quaternion, is_earth_frame: object
) -> None:
    if is_unit_quaternion(quaternion):
        track.gimbals[key].add_sample(time, GimbalAttitude(quaternion, bool(is_earth_frame)))


def _resolve_event_time(track: TelemetryTrack, timestamp: float, now: float) -> float:
    """Convert `timestamp` (UTC, or boot time that may wrap at 32 bits) to boot time; `now` if it is implausible."""
    if is_plausible_utc(timestamp):
        time = timestamp - (track.utc_offsets.find_nearest(now) or 0)
    else:
        time = timestamp + round((now - timestamp) / _MICROSECOND_WRAP_S) * _MICROSECOND_WRAP_S
    return time if timestamp and -1 < now - time < _MAX_REPORT_DELAY_S else now
