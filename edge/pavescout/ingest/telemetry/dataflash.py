"""Read ArduPilot's onboard DataFlash (.bin) logs."""

import math
from contextlib import closing
from pathlib import Path
from typing import Any

from pymavlink import DFReader

from pavescout.ingest.telemetry.gimbal import SINGULAR_PITCH_DEG, add_servo_attitude
from pavescout.ingest.telemetry.parameters import AutopilotConfiguration
from pavescout.ingest.telemetry.track import (
    GimbalAttitude,
    GlobalPosition,
    GnssFix,
    TelemetryTrack,
    TriggerKind,
    make_quaternion,
)

_MESSAGE_TYPES = {"POS", "ATT", "GPS", "GPA", "CAM", "TRIG", "RFND", "MNT", "EV", "PARM", "VER"}
_GPS_EPOCH_UNIX_S = 315_964_800 - 18  # minus the leap seconds since 1980
_WEEK_S = 604_800
_ORIENTATION_DOWN, _RANGEFINDER_STATUS_GOOD = 25, 4
# Armed, disarmed, landed, and no longer landed.
_FLYING_AFTER_EVENT = {10: True, 11: False, 18: False, 28: True}


def read_dataflash(path: Path) -> TelemetryTrack:
    track, configuration = TelemetryTrack(), AutopilotConfiguration()
    mount_rows = []
    with closing(DFReader.DFReader_binary(str(path))) as log:
        while message := log.recv_match(type=_MESSAGE_TYPES):
            message_type, fields = message.get_type(), message.to_dict()
            if message_type == "PARM":
                configuration.parameters[fields["Name"]] = fields["Value"]
            elif message_type == "VER":
                configuration.firmware_version = fields["Maj"], fields["Min"]
            elif message_type == "MNT":
                mount_rows.append(fields)
            else:
                _add_message(track, message_type, fields, message.TimeUS / 1e6)
    _add_gimbal_attitudes(track, mount_rows, configuration)
    if track.position and True not in track.flying.values[:1]:
        # By default logging starts on arming, so the event itself may be missing.
        track.flying.add_sample(track.position.times[0], True)
    return track


def _add_message(track: TelemetryTrack, message_type: str, fields: dict[str, Any], time: float) -> None:
    instance = fields.get("I", fields.get("Instance", 0))
    if message_type == "POS":
        track.add_position(time, GlobalPosition(fields["Lng"], fields["Lat"], fields["Alt"], fields["RelHomeAlt"]))
    elif message_type == "ATT":
        track.add_attitude(time, _to_quaternion(fields["Yaw"], fields["Pitch"], fields["Roll"]))
    elif message_type == "GPS":
        track.fixes[instance].add_sample(time, GnssFix(fields["Status"], None))
        if fields["Status"] >= 3:
            track.add_utc_time(time, _GPS_EPOCH_UNIX_S + fields["GWk"] * _WEEK_S + fields["GMS"] / 1e3)
    elif message_type == "GPA" and (fixes := track.fixes.get(instance)):
        fixes.values[-1] = fixes.values[-1]._replace(accuracy_m=fields["HAcc"] or None)
    elif message_type in ("CAM", "TRIG") and track.select_camera(instance):
        track.add_trigger(time, TriggerKind.CAPTURE if message_type == "CAM" else TriggerKind.COMMAND)
    elif message_type == "RFND":
        if fields.get("Orient") == _ORIENTATION_DOWN and fields.get("Stat") == _RANGEFINDER_STATUS_GOOD:
            track.range_m.add_sample(time, fields["Dist"])
    elif message_type == "EV" and fields["Id"] in _FLYING_AFTER_EVENT:
        track.set_flying(time, _FLYING_AFTER_EVENT[fields["Id"]])


def _add_gimbal_attitudes(
    track: TelemetryTrack, rows: list[dict[str, Any]], configuration: AutopilotConfiguration
) -> None:
    last_yaws_deg: dict[int, float] = {}
    for row in rows:
        time, instance = row["TimeUS"] / 1e6, row.get("I", 0)
        yaw_deg, pitch_deg, roll_deg = row["YawB"], row["Pitch"], row["Roll"]
        heading_deg = row["YawE"] - yaw_deg
        if math.isnan(yaw_deg):
            yaw_deg, heading_deg = row["YawE"], 0.0
        if is_singular := abs(pitch_deg) > SINGULAR_PITCH_DEG:
            # The logged yaw and roll are rounding noise. Use the demanded yaw, or else the last valid one.
            demanded_yaws_deg = row.get("DYawB", math.nan), row.get("DYawE", math.nan) - heading_deg
            yaw_deg, roll_deg = next(filter(math.isfinite, demanded_yaws_deg), last_yaws_deg.get(instance, 0.0)), 0.0
        elif math.isfinite(yaw_deg + roll_deg):
            # Near the nadir, the logged roll turns the image as the yaw does.
            last_yaws_deg[instance] = yaw_deg + roll_deg * (pitch_deg < -45)
        if configuration.reports_servo_angles(instance + 1):
            add_servo_attitude(track, instance, time, _to_quaternion(yaw_deg, pitch_deg, roll_deg), is_singular)
            continue
        if is_earth_frame := math.isfinite(heading_deg):
            yaw_deg += heading_deg
        if math.isfinite(yaw_deg + pitch_deg + roll_deg):
            gimbal = GimbalAttitude(_to_quaternion(yaw_deg, pitch_deg, roll_deg), is_earth_frame)
            track.gimbals[instance].add_sample(time, gimbal)


def _to_quaternion(*angles_deg: float) -> tuple[float, float, float, float]:
    return make_quaternion(*map(math.radians, angles_deg))
