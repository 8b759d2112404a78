"""Read PX4's onboard ULog (.ulg) logs."""

from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyulog import ULog

from pavescout.ingest.telemetry.gimbal import add_capture_attitude
from pavescout.ingest.telemetry.time_series import TimeSeries
from pavescout.ingest.telemetry.track import (
    GimbalAttitude,
    GlobalPosition,
    GnssFix,
    TelemetryTrack,
    TriggerKind,
    is_unit_quaternion,
)

_TRIGGER_TOPICS = {"camera_capture": TriggerKind.CAPTURE, "camera_trigger": TriggerKind.COMMAND}
_ORIENTATION_DOWN = 25
_YAW_LOCK, _YAW_IN_VEHICLE_FRAME, _YAW_IN_EARTH_FRAME = 16, 32, 64

UlogRow = dict[str, Any]


def read_ulog(path: Path) -> TelemetryTrack:
    log = ULog(str(path))
    track = TelemetryTrack()
    _add_positions(track, log)
    for time, row in _read_topic(log, "vehicle_attitude"):
        track.add_attitude(time, _get_quaternion(row))
    for time, row in _read_gnss_rows(log):
        track.fixes[0].add_sample(time, GnssFix(row["fix_type"], row["eph"] or None))
        track.add_utc_time(time + row.get("timestamp_time_relative", 0) / 1e6, row["time_utc_usec"] / 1e6)
    for time, row in _read_topic(log, "distance_sensor"):
        is_in_range = row["min_distance"] < row["current_distance"] < row["max_distance"]
        # Unlike MAVLink, PX4 marks an invalid reading with quality 0.
        if row["orientation"] == _ORIENTATION_DOWN and is_in_range and row.get("signal_quality") != 0:
            track.range_m.add_sample(time, row["current_distance"])
    for time, row in _read_topic(log, "gimbal_device_attitude_status"):
        flags = row["device_flags"]
        is_earth_frame = bool(flags & (_YAW_LOCK | _YAW_IN_EARTH_FRAME) and not flags & _YAW_IN_VEHICLE_FRAME)
        if is_unit_quaternion(_get_quaternion(row)):
            track.gimbals[0].add_sample(time, GimbalAttitude(_get_quaternion(row), is_earth_frame))
    for topic, kind in _TRIGGER_TOPICS.items():
        for time, row in _read_topic(log, topic):
            track.add_trigger(time, TriggerKind.CAPTURE if row.get("feedback") else kind)
            track.has_feedback_pin |= bool(row.get("feedback"))
            if "q[0]" in row:
                add_capture_attitude(track, time, _get_quaternion(row))
    if TriggerKind.CAPTURE in track.triggers:
        track.has_feedback_pin |= bool(log.initial_parameters.get("CAM_CAP_FBACK"))
    for time, row in _read_topic(log, "vehicle_land_detected"):
        track.set_flying(time, not row["landed"])
    return track


def _add_positions(track: TelemetryTrack, log: ULog) -> None:
    home_altitudes: TimeSeries[float] = TimeSeries()
    for time, row in _read_topic(log, "home_position"):
        home_altitudes.add_sample(time, row["alt"])
    # If no home position is logged, use the local frame's origin, which is the start position.
    for time, row in () if home_altitudes else _read_topic(log, "vehicle_local_position"):
        home_altitudes.add_sample(time, row["ref_alt"])
    for time, row in _read_topic(log, "vehicle_global_position"):
        if home_altitudes and row.get("lat_lon_valid", True):
            home_m = home_altitudes.values[max(0, bisect_right(home_altitudes.times, time) - 1)]
            track.add_position(time, GlobalPosition(row["lon"], row["lat"], row["alt"], row["alt"] - home_m))


def _read_gnss_rows(log: ULog) -> Iterator[tuple[float, UlogRow]]:
    yield from _read_topic(log, "vehicle_gps_position")
    for _, row in _read_topic(log, "vehicle_gnss"):  # its successor, which nests the receiver's report
        receiver = {name.removeprefix("receiver."): row[name] for name in row if name.startswith("receiver.")}
        yield (receiver.get("timestamp") or row["timestamp"]) / 1e6, receiver


def _read_topic(log: ULog, topic: str) -> Iterator[tuple[float, UlogRow]]:
    for dataset in log.data_list:
        if dataset.name == topic:
            for values in zip(*(column.tolist() for column in dataset.data.values()), strict=True):
                row = dict(zip(dataset.data, values, strict=True))
                yield row["timestamp"] / 1e6, row


def _get_quaternion(row: UlogRow) -> tuple[float, float, float, float]:
    return row["q[1]"], row["q[2]"], row["q[3]"], row["q[0]"]
