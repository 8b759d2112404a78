"""Geotagging from telemetry and onboard logs, through `process` and `replay`."""

import shutil
import struct
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.common import read_camera_positions, read_features, read_total_crack_length, run_pavescout
from benchmarks.daemon_harness import SMALL_FLIGHT
from pavescout.geometry.projection import WGS84, LocalProjection
from pavescout.ingest.telemetry.encoder import encode_track
from pavescout.ingest.telemetry.logs import read_log
from pavescout.pose.geotagging.interpolation import interpolate_pose
from pavescout.settings import Settings
from pavescout.simulation.flight import BOOT_UTC, simulate_flight
from pavescout.simulation.output import get_photo_name, write_flight
from pavescout.simulation.scene import Scene, SceneSpec

# Each real log's boot count and approximate position: None without a GPS fix, and `...` for an unspecified position.
REAL_LOGS = {
    "logs-ardupilot/copter_mission.tlog": (1, (-47.9, -15.8)),
    "logs-ardupilot/copter_reboots.tlog": (3, (-47.9, -15.8)),
    "logs-ardupilot/copter41_no_cam.bin": (1, (-47.9, -15.8)),
    "logs-ardupilot/bench_gimbal_v2.tlog": (1, None),
    "logs-ardupilot/bench_mount_orientation.tlog": (1, None),
    "logs-ardupilot/ground_distance_sensor.tlog": (1, ...),
    "logs-px4/sitl_fixedwing.tlog": (1, (8.5, 47.4)),
    "logs-px4/v19_rangefinder.ulg": (1, ...),
    "cuav-log-with-photos/flight.tlog": (1, (149.2, -35.4)),
}


def compute_max_position_error_m(survey_directory, scene, shots):
    positions = read_camera_positions(survey_directory, scene.projection)
    assert len(positions) == len(shots)
    return max(np.hypot(*(positions[get_photo_name(shot)] - shot.view.position[:2])) for shot in shots)


@pytest.mark.parametrize("name", REAL_LOGS)
def test_real_log_gives_poses_only_with_a_gps_fix(real_data_directory, name):
    boot_count, expected_position = REAL_LOGS[name]
    tracks = read_log(real_data_directory / "flights" / name)
    assert len(tracks) == boot_count
    poses = [
        interpolate_pose(track, time_s, Settings(), "test")
        for track in tracks
        for time_s in np.linspace(track.attitude.times[0] - 5, track.attitude.times[-1] + 5, 60)
    ]
    poses = [pose for pose in poses if not isinstance(pose, str)]
    assert bool(poses) == (expected_position is not None)
    for pose in poses:
        reference_position = (poses[0].longitude, poses[0].latitude) if expected_position is ... else expected_position
        assert WGS84.inv(*reference_position, pose.longitude, pose.latitude)[2] < (
            300 if expected_position is ... else 30_000
        )
        assert -10 < pose.height_m < 150
        assert pose.has_rangefinder_height <= name.endswith(".ulg")


@pytest.mark.parametrize("name", REAL_LOGS)
def test_real_log_replays_through_the_daemon(real_data_directory, tmp_path, name):
    result = run_pavescout("replay", real_data_directory / "flights" / name, "--out", tmp_path, "--speed", 300)
    assert "Traceback" not in result.stderr
    recorded_tracks = [track for path in (tmp_path / "telemetry").iterdir() for track in read_log(path)]
    original_tracks = read_log(real_data_directory / "flights" / name)
    assert sum(len(track.position) for track in recorded_tracks) == sum(
        len(track.position) for track in original_tracks
    )


def test_real_photos_without_exif_are_geotagged_from_their_file_names(real_data_directory, tmp_path):
    flight_directory = real_data_directory / "flights/cuav-log-with-photos"
    result = run_pavescout(
        "process", flight_directory / "images", "--log", flight_directory / "flight.tlog", "--out", tmp_path
    )
    assert "field_of_view_deg" in result.stderr
    positions = read_camera_positions(tmp_path, projection := LocalProjection(149.2, -35.4))
    assert len(positions) == 18
    times_s = [int(name[12:16]) / 100 for name in positions]
    speeds = np.hypot(*np.diff(list(positions.values()), axis=0).T) / np.diff(times_s)
    assert 6.5 < speeds.min() < speeds.max() < 11  # the logged ground speed during these photos, in m/s

    run_pavescout(
        "replay",
        flight_directory / "flight.tlog",
        "--photos",
        flight_directory / "images",
        "--out",
        tmp_path / "live",
        "--speed",
        10,
    )
    for name, position in read_camera_positions(tmp_path / "live", projection).items():
        assert np.hypot(*(position - positions[name])) < 8


@pytest.fixture(scope="module", params=[False, True], ids=["ardupilot", "px4"])
def fast_flight(request, tmp_path_factory):
    directory, is_px4 = tmp_path_factory.mktemp("fast"), request.param
    scene = Scene.from_seed(SceneSpec(length_m=60, width_m=8), seed=5 + is_px4)
    flight = replace(
        SMALL_FLIGHT, photo_px=(500, 350), gsd_mm=16, speed_m_s=10, overlap=0.5, shutter_lag_s=0.2,
        missing_fraction=0.05, camera_clock_error_s=-4321.7, gnss_noise_m=0, attitude_noise_deg=0,
    )  # fmt: skip
    return directory, scene, write_flight(scene, flight, directory, px4=is_px4)


@pytest.mark.parametrize("command", ["process", "replay"])
def test_fast_flight_is_geotagged_despite_shutter_lag_missing_photos_and_clock_error(fast_flight, tmp_path, command):
    directory, scene, shots = fast_flight
    assert shots[-1].number > len(shots)
    (settings_path := tmp_path / "settings.toml").write_text("[camera]\nshutter_lag_s = 0.2\n")
    photo_directory, log_path = directory / "photos", directory / "flight.tlog"
    inputs = (
        [photo_directory, "--log", log_path]
        if command == "process"
        else [log_path, "--photos", photo_directory, "--speed", 4]
    )
    run_pavescout(command, *inputs, "--out", tmp_path / "out", "--settings", settings_path)
    assert compute_max_position_error_m(tmp_path / "out", scene, shots) < 0.1


def encode_dataflash(track):
    """Encode `track` as an ArduPilot DataFlash log with only the message types that pavescout reads."""
    layouts = {
        "FMT": ("BBnNZ", "BB4s16s64s", "Type,Length,Name,Format,Columns"),
        "POS": ("QLLff", "Qiiff", "TimeUS,Lat,Lng,Alt,RelHomeAlt"),
        "ATT": ("Qfff", "Qfff", "TimeUS,Roll,Pitch,Yaw"),
        "CAM": ("QB", "QB", "TimeUS,I"),
    }

    def encode_row(name, *values):
        return bytes([0xA3, 0x95, 128 + list(layouts).index(name)]) + struct.pack("<" + layouts[name][1], *values)

    rows = [
        encode_row(
            "FMT",
            128 + index,
            3 + struct.calcsize("<" + struct_format),
            name.encode(),
            dataflash_format.encode(),
            columns.encode(),
        )
        for index, (name, (dataflash_format, struct_format, columns)) in enumerate(layouts.items())
    ]
    for time_s, (longitude, latitude, *heights) in track.position:
        rows.append(encode_row("POS", round(time_s * 1e6), round(latitude * 1e7), round(longitude * 1e7), *heights))
    for time_s, quaternion in track.attitude:
        rows.append(
            encode_row("ATT", round(time_s * 1e6), *Rotation.from_quat(quaternion).as_euler("xyz", degrees=True))
        )
    return b"".join(rows + [encode_row("CAM", round(time_s * 1e6), 0) for time_s in track.trigger_times])


def encode_ulog(track):
    topics = {
        "home_position": ("float alt;", "f", [(0, (430,))]),
        "vehicle_global_position": (
            "double lon;double lat;float alt;",
            "ddf",
            [(time_s, position[:3]) for time_s, position in track.position],
        ),
        "vehicle_attitude": (
            "float[4] q;",
            "4f",
            [(time_s, (quaternion[3], *quaternion[:3])) for time_s, quaternion in track.attitude],
        ),
        "camera_trigger": ("uint32_t seq;", "I", [(time_s, (0,)) for time_s in track.trigger_times]),
    }

    def encode_message(message_type, body):
        return struct.pack("<Hc", len(body), message_type) + body

    parts = [b"ULog\x01\x12\x35\x01" + bytes(8)]
    parts += [
        encode_message(b"F", f"{name}:uint64_t timestamp;{fields}".encode()) for name, (fields, *_) in topics.items()
    ]
    for index, (name, (_, struct_format, rows)) in enumerate(topics.items()):
        parts.append(encode_message(b"A", struct.pack("<BH", 0, index) + name.encode()))
        parts += [
            encode_message(b"D", struct.pack("<HQ" + struct_format, index, round(time_s * 1e6), *row))
            for time_s, row in rows
        ]
    return b"".join(parts)


@pytest.mark.parametrize("encode_log", [encode_dataflash, encode_ulog])
@pytest.mark.parametrize("command", ["process", "replay"])
def test_onboard_logs_geotag_by_their_triggers(simulation, tmp_path, encode_log, command):
    (log_path := tmp_path / "00000042.BIN").write_bytes(encode_log(simulate_flight(simulation.scene, SMALL_FLIGHT)[0]))
    photo_directory = simulation.photo_directory
    inputs = (
        [photo_directory, "--log", log_path]
        if command == "process"
        else [log_path, "--photos", photo_directory, "--speed", 5]
    )
    run_pavescout(command, *inputs, "--out", tmp_path)
    assert compute_max_position_error_m(tmp_path, simulation.scene, simulation.shots) < 0.2


def test_logs_of_two_boots_give_one_survey_with_two_flights(simulation, tmp_path):
    """The second flight repeats the first's file names, boot clock and trigger numbers."""
    second_flight = replace(SMALL_FLIGHT, speed_m_s=2.4, camera_clock_error_s=1000)
    shots = write_flight(simulation.scene, second_flight, tmp_path / "cards/second")
    shutil.copytree(simulation.photo_directory, tmp_path / "cards/first")
    second_track = simulate_flight(simulation.scene, second_flight)[0]
    second_track.utc_offsets.values[0] += 1000
    (log_path := tmp_path / "second.tlog").write_bytes(
        b"".join(packet.to_record() for packet in encode_track(second_track, BOOT_UTC + 1000))
    )
    run_pavescout("process", tmp_path / "cards", "--log", simulation.log_path, "--log", log_path, "--out", tmp_path)
    flights = [photo["properties"]["flight"] for photo in read_features(tmp_path / "photos.geojson")]
    assert flights == [1] * len(simulation.shots) + [2] * len(shots)
    assert read_total_crack_length(tmp_path) == pytest.approx(simulation.true_length_m, rel=0.04)


@pytest.mark.parametrize("content", [b"", b"time,lat,lon\n" * 50, b"\xa3\x95\x80junk", b"ULog\x01"])
def test_invalid_log_file_gives_a_clear_error(simulation, tmp_path, content):
    (log_path := tmp_path / "flight.log").write_bytes(content)
    result = run_pavescout("process", simulation.photo_directory, "--log", log_path, "--out", tmp_path, check=False)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert f"Error: {log_path}" in result.stderr


def test_later_log_does_not_move_photos_of_another_flight(simulation, tmp_path):
    run_pavescout("process", simulation.photo_directory, "--log", simulation.log_path, "--out", tmp_path)
    initial_features = read_features(tmp_path / "photos.geojson")
    track = simulate_flight(simulation.scene, replace(SMALL_FLIGHT, gnss_noise_m=3, boot_utc=BOOT_UTC + 2000))[0]
    (log_path := tmp_path / "later.tlog").write_bytes(
        b"".join(packet.to_record() for packet in encode_track(track, BOOT_UTC + 2000))
    )
    run_pavescout("report", tmp_path, "--log", log_path)
    assert read_features(tmp_path / "photos.geojson") == initial_features


def test_exif_pose_takes_precedence_over_a_log(geotagged_simulation, tmp_path):
    run_pavescout(
        "process", geotagged_simulation.photo_directory, "--log", geotagged_simulation.log_path, "--out", tmp_path
    )
    assert {photo["properties"]["placed_by"] for photo in read_features(tmp_path / "photos.geojson")} == {"exif"}


def test_new_settings_retime_a_recorded_survey_and_persist(simulation, tmp_path):
    run_pavescout(
        "replay", simulation.log_path, "--photos", simulation.photo_directory, "--out", tmp_path, "--speed", 6
    )
    (settings_path := tmp_path / "settings.toml").write_text("[camera]\nshutter_lag_s = 0.2\n")
    for options in (["--settings", settings_path], []):
        run_pavescout("report", tmp_path, *options)
        assert compute_max_position_error_m(tmp_path, simulation.scene, simulation.shots) == pytest.approx(
            0.65, abs=0.15
        )
