"""Each autopilot's reports of the camera's attitude and exposure time, in messages and in onboard logs."""

import math
import struct

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pavescout.geometry.pose import make_rotation
from pavescout.ingest.telemetry.encoder import encode_track
from pavescout.ingest.telemetry.logs import decode_packets, read_log
from pavescout.pose.geotagging.geotag import estimate_times_from_log, find_exposures
from pavescout.pose.geotagging.image_motion import UNKNOWN_MOTION
from pavescout.pose.geotagging.interpolation import interpolate_pose
from pavescout.settings import CameraSettings, Settings
from pavescout.storage.records.images import CameraTime, Image, ImageStatus
from tests.support.fake_autopilot import FakeAutopilot

TIMES_S = np.arange(100, 104, 0.1).tolist()
BOOT_UTC_S = 1_781_517_600
NADIR_EAST = make_rotation(90, -90, 0)


def to_wxyz(rotation):
    return rotation.as_quat(scalar_first=True).tolist()


def compute_error_deg(track, expected_rotation, time_s=102.0, **settings):
    pose = interpolate_pose(track, time_s, Settings(**settings), "test")
    return math.degrees((pose.rotation.inv() * expected_rotation).magnitude())


def replay_track(track):
    return decode_packets(encode_track(track, epoch=0), None)[0]


def read_dataflash_rows(tmp_path, aircraft_deg, extra_rows):
    """Write and read a DataFlash log with a constant attitude. Each extra row is (type, time in s, *values)."""
    layouts = {
        "FMT": ("BBnNZ", "BB4s16s64s", "Type,Length,Name,Format,Columns"),
        "POS": ("QLLff", "Qiiff", "TimeUS,Lat,Lng,Alt,RelHomeAlt"),
        "ATT": ("Qfff", "Qfff", "TimeUS,Yaw,Pitch,Roll"),
        "MNT": ("QBffffff", "QBffffff", "TimeUS,I,Roll,Pitch,DYawB,YawB,DYawE,YawE"),
        "PARM": ("QNf", "Q16sf", "TimeUS,Name,Value"),
        "VER": ("QBB", "QBB", "TimeUS,Maj,Min"),
        "CAM": ("QB", "QB", "TimeUS,I"),
        "TRIG": ("QB", "QB", "TimeUS,I"),
    }
    rows = [
        ("FMT", 128 + index, 3 + struct.calcsize(f"<{packing}"), name.encode(), types.encode(), columns.encode())
        for index, (name, (types, packing, columns)) in enumerate(layouts.items())
    ]
    timed_rows = [("POS", time_s, 470_000_000, 80_000_000, 420, 20) for time_s in TIMES_S]
    timed_rows += [("ATT", time_s, *aircraft_deg) for time_s in TIMES_S]
    rows += [(name, round(time_s * 1e6), *values) for name, time_s, *values in timed_rows + extra_rows]
    (path := tmp_path / "flight.bin").write_bytes(
        b"".join(
            bytes([0xA3, 0x95, 128 + list(layouts).index(name)]) + struct.pack(f"<{layouts[name][1]}", *values)
            for name, *values in rows
        )
    )
    return read_log(path)[0]


def read_ulog_topics(tmp_path, aircraft, extra_topics, nested_format=""):
    """Write and read a ULog with a constant attitude. Each topic is (fields, struct format, rows)."""
    topics = {
        "home_position": ("float alt;", "f", [(0, 400)]),
        "vehicle_global_position": ("double lon;double lat;float alt;", "ddf", [(t, 8, 47, 420) for t in TIMES_S]),
        "vehicle_attitude": ("float[4] q;", "4f", [(time_s, *to_wxyz(aircraft)) for time_s in TIMES_S]),
    } | extra_topics
    messages = [(b"F", nested_format.encode())] if nested_format else []
    messages += [(b"F", f"{name}:uint64_t timestamp;{fields}".encode()) for name, (fields, *_) in topics.items()]
    for index, (name, (_, packing, rows)) in enumerate(topics.items()):
        messages.append((b"A", struct.pack("<BH", 0, index) + name.encode()))
        messages += [(b"D", struct.pack(f"<HQ{packing}", index, round(time_s * 1e6), *row)) for time_s, *row in rows]
    body = b"".join(struct.pack("<Hc", len(payload), kind) + payload for kind, payload in messages)
    (path := tmp_path / "flight.ulg").write_bytes(b"ULog\x01\x12\x35\x01" + bytes(8) + body)
    return read_log(path)[0]


@pytest.mark.parametrize("has_gimbal", [True, False])
def test_ulog_capture_gives_the_attitude_only_of_a_gimbal(tmp_path, has_gimbal):
    aircraft = make_rotation(90, -10, 0)
    rows = [(time_s, *to_wxyz(NADIR_EAST if has_gimbal else aircraft)) for time_s in (101, 103)]
    track = read_ulog_topics(tmp_path, aircraft, {"camera_capture": ("float[4] q;", "4f", rows)})
    expected = NADIR_EAST if has_gimbal else aircraft * make_rotation(0, -90, 0)
    for candidate in (track, replay_track(track)):
        assert candidate.trigger_times == pytest.approx([101, 103])
        assert compute_error_deg(candidate, expected, time_s=103.2) < 0.01
        assert not candidate.has_exposure_times


def test_ulog_vehicle_gnss_gives_utc_and_accuracy(tmp_path):
    receiver = "sensor_gnss:uint64_t timestamp;uint64_t time_utc_usec;float eph;uint8_t fix_type;"
    rows = [(102, 102 * 10**6, (BOOT_UTC_S + 102) * 10**6, 0.02, 6)]
    topics = {"vehicle_gnss": ("sensor_gnss receiver;", "QQfB", rows)}
    track = read_ulog_topics(tmp_path, Rotation.identity(), topics, receiver)
    assert track.get_epoch(102) == pytest.approx(BOOT_UTC_S, abs=1e-3)
    assert interpolate_pose(track, 102, Settings(), "test").accuracy_m == pytest.approx(0.02)


@pytest.mark.parametrize(
    ("demanded_body_deg", "demanded_earth_deg"), [(30, math.nan), (math.nan, 120), (math.nan,) * 2]
)
def test_dataflash_yaw_at_the_nadir_is_not_read_from_the_singular_angles(
    tmp_path, demanded_body_deg, demanded_earth_deg
):
    rows = [("MNT", 99, 0, 0, -89, math.nan, 30, math.nan, 120)] if math.isnan(demanded_body_deg) else []
    rows += [("MNT", time_s, 0, 180, -90, demanded_body_deg, -63, demanded_earth_deg, 27) for time_s in TIMES_S]
    assert compute_error_deg(read_dataflash_rows(tmp_path, (90, 0, 0), rows), make_rotation(120, -90, 0)) < 0.01


@pytest.mark.parametrize(("minor_version", "roll_deg", "pitch_deg"), [(4, -6, -80), (5, 0, -90), (6, -6, -80)])
def test_dataflash_servo_angles_are_from_the_airframe_except_in_version_4_5(
    tmp_path, minor_version, roll_deg, pitch_deg
):
    rows = [("PARM", 1, b"MNT1_TYPE", 1), ("VER", 1, 4, minor_version)]
    rows += [("MNT", time_s, 0, roll_deg, pitch_deg, 0, 0, math.nan, 90) for time_s in TIMES_S]
    assert compute_error_deg(read_dataflash_rows(tmp_path, (90, -10, 6), rows), NADIR_EAST) < 0.01


@pytest.mark.parametrize(
    ("aircraft_deg", "servo_deg", "expected_deg"),
    [
        ((90, -10, 6), (0, -80, -6), (90, -90, 0)),
        ((90, 10, 6), (0, -100, -6), (90, -90, 0)),
        ((90, 5, 10), (0, -90, -10), (90, -85, 0)),  # at the pitch limit, where yaw and roll are singular
        ((0, -10, 0), (90, -90, 10), (90, -90, 0)),
    ],
)
def test_servo_angles_in_messages_are_from_the_airframe(aircraft_deg, servo_deg, expected_deg):
    autopilot = FakeAutopilot().advance_flight(1)
    autopilot.send_message("param_value", b"MNT1_TYPE", 1, 2, 1, 0)
    autopilot.send_message("autopilot_version", 0, 0x040603FF, 0, 0, 0, *[bytes(8)] * 3, 0, 0, 0)

    def send_attitudes():
        autopilot.send_message("attitude", autopilot.time_ms + 1, *np.radians(aircraft_deg[::-1]), 0, 0, 0)
        fields = (0, 0, autopilot.time_ms + 1, 44, to_wxyz(make_rotation(*servo_deg)), 0, 0, 0, 0)
        autopilot.send_message("gimbal_device_attitude_status", *fields)

    autopilot.advance_flight(2, on_step=send_attitudes)
    assert compute_error_deg(autopilot.track, make_rotation(*expected_deg)) < 0.2


def test_stabilised_camera_takes_only_the_heading():
    track = FakeAutopilot().advance_flight(3, roll_deg=10).track
    assert compute_error_deg(track, NADIR_EAST, camera=CameraSettings(stabilised=True)) < 0.01


@pytest.mark.parametrize("camera_indices", [(0, 1), (1, 0), (1,)])
def test_second_camera_adds_no_trigger(camera_indices):
    autopilot = FakeAutopilot()
    for image_index in range(1, 4):
        for camera_index in camera_indices:
            autopilot.advance_flight(0.2).send_message("camera_feedback", 0, 0, camera_index, image_index, *[0] * 9)
    assert len(autopilot.track.trigger_times) == 3


@pytest.mark.parametrize("has_pin", [True, False])
def test_dataflash_feedback_pin_is_recognised_and_survives_replay(tmp_path, has_pin):
    rows = [("CAM", 101.2, 0), ("CAM", 102.2, 0)] + [("TRIG", 101, 0), ("TRIG", 102, 0)] * has_pin
    track = read_dataflash_rows(tmp_path, (0, 0, 0), rows)
    assert track.has_exposure_times == replay_track(track).has_exposure_times == has_pin


@pytest.mark.parametrize("has_pin", [True, False])
@pytest.mark.parametrize("is_px4", [True, False])
def test_shutter_lag_is_added_only_without_a_feedback_pin(is_px4, has_pin):
    autopilot, photos, expected_times_s = FakeAutopilot().advance_flight(2), [], {}
    autopilot.send_message("system_time", (BOOT_UTC_S + 102) * 10**6, autopilot.time_ms)
    for number, interval_s in enumerate([1.0, 1.7, 1.2, 2.4, 1.4, 2.0], 1):
        command_us = autopilot.advance_flight(interval_s).time_ms * 1000 + 700
        report_us, exposure_s = command_us + 200_000 * has_pin, command_us / 1e6 + 0.2
        autopilot.advance_flight(0.3)
        if is_px4:
            autopilot.send_message("camera_trigger", command_us, number)
            capture = (*[0] * 6, (1, 0, 0, 0), number, 1, b"")
            autopilot.send_message("camera_image_captured", report_us // 1000, *capture)
        else:
            time_us = report_us if has_pin else report_us + BOOT_UTC_S * 10**6
            autopilot.send_message("camera_feedback", time_us, 0, 0, number, *[0] * 9, number * has_pin)
        photo = Image(id=str(number), name=f"{number}.jpg", path="", width=4, height=3, status=ImageStatus.UNLOCATED)
        camera_time = CameraTime(BOOT_UTC_S + exposure_s, True, True)
        photos.append(photo.replace_fields(camera_time=camera_time, arrival_time=autopilot.received_time_s))
        expected_times_s[photo.id] = exposure_s
    track, camera = autopilot.advance_flight(12).track, CameraSettings(shutter_lag_s=0.2)

    log_times_s, _ = estimate_times_from_log(photos, dict.fromkeys(expected_times_s, 0.0), track, camera)
    exposures, _ = find_exposures(photos, [track], Settings(camera=camera), math.inf, lambda *_: UNKNOWN_MOTION)
    assert log_times_s == pytest.approx(expected_times_s, abs=0.002)
    assert {key: exposure.time for key, exposure in exposures.items()} == pytest.approx(expected_times_s, abs=0.002)
