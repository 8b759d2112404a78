"""The daemon as a subprocess, fed by a simulated autopilot and camera, under injected faults."""

import contextlib
import os
import resource
import shutil
import signal
import socket
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from benchmarks import kills
from benchmarks.common import read_camera_positions, read_features, read_total_crack_length, run_pavescout
from benchmarks.daemon_harness import SMALL_FLIGHT, DaemonHarness, wait_until
from pavescout.geometry.views import PhotoView
from pavescout.ingest.telemetry.logs import read_log
from pavescout.ingest.telemetry.tlog import get_message_id
from pavescout.pipeline.worker_count import count_workers
from pavescout.pose.geotagging.interpolation import interpolate_pose
from pavescout.settings import AnalysisSettings, Settings
from pavescout.simulation.render import render_scene


def assert_survey_matches_simulation(harness, simulation):
    positions = read_camera_positions(harness.survey_directory, simulation.scene.projection)
    expected_positions = [shot.view.position[:2] for shot in simulation.shots]
    assert len(positions) == len(expected_positions)
    assert np.abs(np.array(list(positions.values())) - expected_positions).max() < 0.2
    assert read_total_crack_length(harness.survey_directory) == pytest.approx(simulation.true_length_m, rel=0.04)


def install_sitecustomize(directory, source):
    """Return the environment variables that make each Python subprocess run `source` at start-up."""
    (directory / "sitecustomize.py").write_text(source)
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")]))}


def sort_events(events):
    return sorted(events, key=lambda event: event[0])


def wait_for_workers(harness):
    """Return the worker processes, once all have loaded ONNX Runtime."""
    link_process, count = harness.wait_for_link(), count_workers(AnalysisSettings())

    def is_worker(child):
        return child != link_process and any("onnxruntime" in region.path for region in child.memory_maps())

    return wait_until(lambda: len(workers := list(filter(is_worker, harness.list_children()))) == count and workers)


def test_udp_flight_is_measured_while_the_daemon_runs(harness, simulation):
    harness.start_daemon().wait_for_link()
    harness.replay_events(simulation.events)
    wait_until(lambda: harness.count_images("done") == len(simulation.shots))
    run_pavescout("report", harness.survey_directory)  # while the daemon is running
    assert read_total_crack_length(harness.survey_directory) == pytest.approx(simulation.true_length_m, rel=0.08)

    second_daemon = run_pavescout(*harness.arguments, check=False)
    assert second_daemon.returncode == 1
    assert "already writing" in second_daemon.stderr

    workers = wait_for_workers(harness)
    harness.stop_daemon()
    assert not any(worker.is_running() for worker in workers)
    assert_survey_matches_simulation(harness, simulation)
    assert harness.query_database("SELECT landed FROM flights") == [(1,)]


def test_only_commands_are_rate_requests_and_they_repeat_after_a_reboot(harness):
    autopilot, parser = mavlink.MAVLink(None, 42, 1), mavlink.MAVLink(None)
    harness.udp_socket.settimeout(0.05)
    harness.start_daemon().wait_for_link()
    for boot_ms in (500_000, 1000):
        received_messages = []
        for step in range(70):
            harness.send_packet(autopilot.attitude_encode(boot_ms + 50 * step, *[0] * 6).pack(autopilot))
            with contextlib.suppress(TimeoutError):
                while True:
                    received_messages += parser.parse_buffer(harness.udp_socket.recv(999))
        status_types = ("HEARTBEAT", "STATUSTEXT", "NAMED_VALUE_FLOAT")
        commands = [message for message in received_messages if message.get_type() not in status_types]
        assert {(message.get_type(), message.command, message.target_system) for message in commands} == {
            ("COMMAND_LONG", 511, 42)
        }
        assert {30, 33} < {message.param1 for message in commands}
        assert len(commands) < len(received_messages) < 30
        assert {(message.get_srcSystem(), message.get_srcComponent()) for message in received_messages} == {(42, 191)}


def test_tcp_link_reconnects_and_the_log_geotags_photos_from_the_outage(tmp_path, simulation):
    events = simulation.events
    outage_time_s = [time_s for time_s, payload in events if isinstance(payload, Path)][5]
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        with DaemonHarness(tmp_path, url=f"tcp:127.0.0.1:{server.getsockname()[1]}", stepped=True) as harness:
            harness.start_daemon()
            connections = [server.accept()[0]]
            outage_events = [
                (outage_time_s - 0.4, lambda: connections.pop().close()),
                (outage_time_s + 0.2, lambda: connections.append(server.accept()[0])),
            ]
            events = sort_events([*events, *outage_events])
            harness.replay_events(events, send_packet=lambda packet: connections and connections[0].sendall(packet))
            with connections[0]:
                harness.stop_daemon()
    assert harness.query_database("SELECT name FROM images WHERE pose IS NULL") == [("SIM_0006.jpg",)]
    run_pavescout("report", harness.survey_directory, "--log", simulation.log_path)
    assert_survey_matches_simulation(harness, simulation)


def test_serial_port_created_after_start_up_is_opened(tmp_path, simulation):
    master_fd, slave_fd = os.openpty()
    with DaemonHarness(tmp_path, url=f"{tmp_path / 'ttyFC'},57600", stepped=True) as harness:
        harness.start_daemon()
        wait_until(lambda: "No telemetry" in harness.log_path.read_text())
        (tmp_path / "ttyFC").symlink_to(os.ttyname(slave_fd))
        os.read(master_fd, 1)  # blocks until the daemon sends its heartbeat
        harness.replay_events(simulation.events, send_packet=lambda packet: os.write(master_fd, b"noise" + packet))
        harness.stop_daemon()
    os.close(master_fd)
    os.close(slave_fd)
    assert_survey_matches_simulation(harness, simulation)


def test_accurate_camera_clock_geotags_photos_without_triggers(harness, simulation):
    trigger_message_id = mavlink.MAVLINK_MSG_ID_CAMERA_FEEDBACK
    harness.start_daemon().wait_for_link()
    harness.replay_events(
        [
            event
            for event in simulation.events
            if isinstance(event[1], Path) or get_message_id(event[1]) != trigger_message_id
        ]
    )
    harness.stop_daemon()
    assert_survey_matches_simulation(harness, simulation)


def test_partial_writes_to_a_reused_file_name_lose_no_photo(harness, simulation):
    harness.start_daemon().wait_for_link()
    harness.replay_events([event for event in simulation.events if not isinstance(event[1], Path)])
    for photo_count, photo in enumerate(sorted(simulation.photo_directory.iterdir()), 1):
        with (harness.photo_directory / "capture.jpg").open("wb", buffering=0) as file:
            file.write(photo.read_bytes()[:40_000])
            time.sleep(0.3)
            file.write(photo.read_bytes()[40_000:])
        wait_until(lambda photo_count=photo_count: harness.count_images() == photo_count)
    wait_until(lambda: harness.count_images("done") == len(simulation.shots))
    harness.stop_daemon()
    stored_photos = {path.read_bytes() for path in (harness.survey_directory / "photos").iterdir()}
    assert stored_photos == {path.read_bytes() for path in simulation.photo_directory.iterdir()}
    assert harness.count_images("done") == harness.count_images() == len(simulation.shots)
    triggers = [trigger for (trigger,) in harness.query_database("SELECT trigger FROM images ORDER BY arrived")]
    assert triggers == pytest.approx([shot.time for shot in simulation.shots], abs=0.01)


def test_file_completed_after_a_long_stall_is_one_photo(harness, geotagged_simulation):
    photo_bytes = next(geotagged_simulation.photo_directory.iterdir()).read_bytes()
    harness.start_daemon()
    (harness.photo_directory / "a.jpg").write_bytes(photo_bytes[:40_000])
    wait_until(lambda: harness.count_images("unreadable"))
    (harness.photo_directory / "a.jpg").write_bytes(photo_bytes)
    wait_until(lambda: harness.count_images("done"))
    assert harness.count_images() == 1


def test_photo_that_overwrites_a_truncated_file_gets_its_own_arrival_time(harness, geotagged_simulation):
    first_photo, second_photo, *_ = geotagged_simulation.photo_directory.iterdir()
    (harness.photo_directory / "a.jpg").write_bytes(first_photo.read_bytes()[:40_000])
    harness.start_daemon()
    wait_until(lambda: harness.count_images("unreadable"))
    shutil.copyfile(second_photo, harness.photo_directory / "a.jpg")
    wait_until(lambda: harness.count_images("done"))
    (first_arrival_s,), (second_arrival_s,) = harness.query_database("SELECT arrived FROM images ORDER BY rowid")
    assert second_arrival_s - first_arrival_s > 4


@pytest.fixture(scope="module")
def baseline_result(simulation, tmp_path_factory):
    return kills.run_flight_with_kills(simulation.directory, tmp_path_factory.mktemp("undisturbed"), None)


@pytest.mark.usefixtures("uncached_workers")
@pytest.mark.parametrize("seed", range(4))
def test_random_sigkills_do_not_change_the_inventory(simulation, baseline_result, tmp_path, seed):
    expected_inventory, expected_poses, _ = baseline_result
    inventory, poses, _ = kills.run_flight_with_kills(simulation.directory, tmp_path, seed)
    assert poses.items() <= expected_poses.items()
    assert inventory == expected_inventory
    assert len(inventory["cracks"]) > 3


def test_burst_of_photos_is_processed_after_hung_workers_time_out(tmp_path, geotagged_simulation):
    (settings_path := tmp_path / "settings.toml").write_text("[analysis]\ntimeout_s = 3\n")
    with DaemonHarness(tmp_path, "--settings", settings_path) as harness:  # the worker timeout runs on the real clock
        first_photo, *other_photos = sorted(geotagged_simulation.photo_directory.iterdir())
        harness.deliver_photo(first_photo)
        harness.start_daemon()
        wait_until(lambda: harness.count_images("done"))
        for worker in wait_for_workers(harness):
            worker.send_signal(signal.SIGSTOP)
        for photo in other_photos:
            harness.deliver_photo(photo)
        wait_until(lambda: harness.count_images("done") == len(geotagged_simulation.shots))
        harness.stop_daemon()
    assert_survey_matches_simulation(harness, geotagged_simulation)


def test_photo_that_always_crashes_its_worker_is_marked_failed(harness, geotagged_simulation, tmp_path):
    crashing_photo_size = (geotagged_simulation.photo_directory / "SIM_0004.jpg").stat().st_size
    environment = install_sitecustomize(
        tmp_path,
        "import os, simplejpeg\n"
        "decode = simplejpeg.decode_jpeg_header\n"
        "simplejpeg.decode_jpeg_header = "
        f"lambda data: os._exit(9) if len(data) == {crashing_photo_size} else decode(data)\n",
    )
    shutil.copytree(geotagged_simulation.photo_directory, harness.photo_directory, dirs_exist_ok=True)
    harness.start_daemon(env=environment)
    wait_until(
        lambda: (
            (harness.count_images("failed"), harness.count_images("done")) == (1, len(geotagged_simulation.shots) - 1)
        )
    )
    harness.stop_daemon()
    assert "exit code 9" in harness.query_database("SELECT reason FROM images WHERE name = 'SIM_0004.jpg'")[0][0]
    assert read_total_crack_length(harness.survey_directory) == pytest.approx(
        geotagged_simulation.true_length_m, rel=0.04
    )


def test_temporary_write_failures_lose_no_data(harness, simulation):
    """A file size limit fails every write as a full disk does, and needs no mount."""

    def set_file_size_limit(size):
        for process in (psutil.Process(harness.process.pid), link_process):
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    events = simulation.events
    link_process = harness.start_daemon().wait_for_link()
    disk_full_time_s = [time_s for time_s, payload in events if isinstance(payload, Path)][3]
    harness.replay_events(sort_events([*events, (disk_full_time_s, lambda: set_file_size_limit(4096))]))
    wait_until(lambda: "Cannot write" in harness.log_path.read_text())
    assert harness.count_images() < len(simulation.shots)
    set_file_size_limit(resource.RLIM_INFINITY)
    wait_until(lambda: harness.count_images("done") == len(simulation.shots))
    harness.stop_daemon()
    assert_survey_matches_simulation(harness, simulation)
    (recording,) = (harness.survey_directory / "telemetry").iterdir()
    assert len(read_log(recording)[0].position) == len(read_log(simulation.log_path)[0].position)


def test_systemd_receives_ready_watchdog_and_stopping_notifications(harness, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.bind(f"\0pavescout-test-{os.getpid()}")
        notify_socket.settimeout(60)
        harness.start_daemon(env={"NOTIFY_SOCKET": f"@pavescout-test-{os.getpid()}"})
        assert notify_socket.recv(999) == b"READY=1"
        assert notify_socket.recv(999).startswith(b"WATCHDOG=1\nSTATUS=")
        harness.stop_daemon()
        assert b"STOPPING=1" in iter(lambda: notify_socket.recv(999), None)


def test_video_is_sampled_by_distance_flown(simulation, tmp_path):
    (track,) = read_log(simulation.log_path)
    intrinsics, start_time_s = SMALL_FLIGHT.intrinsics, track.position.times[0]
    video = cv2.VideoWriter(str(path := tmp_path / "flight.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (800, 560))
    for time_s in np.arange(start_time_s, track.position.times[-1] - 3, 0.1):
        pose = interpolate_pose(track, time_s, Settings(), "test")
        is_airborne = pose.height_m > 1.5
        view = PhotoView.from_pose(intrinsics, pose, simulation.scene.projection) if is_airborne else None
        video.write(render_scene(simulation.scene, view)[..., ::-1] if view else np.zeros((560, 800, 3), np.uint8))
    video.release()
    field_of_view = np.degrees(2 * np.arctan(400 / intrinsics.fx))
    (settings_path := tmp_path / "settings.toml").write_text(
        f"[camera]\nfield_of_view_deg = {field_of_view}\nframe_spacing_m = 2\n"
    )
    run_pavescout(
        "replay", simulation.log_path, "--camera", path, "--out", tmp_path / "out", "--settings", settings_path
    )
    positions = np.array(list(read_camera_positions(tmp_path / "out", simulation.scene.projection).values()))
    assert np.median(np.hypot(*np.diff(positions, axis=0).T)) == pytest.approx(2.15, abs=0.3)
    assert read_total_crack_length(tmp_path / "out") == pytest.approx(simulation.true_length_m, rel=0.05)
    assert {feature["properties"]["placed_by"] for feature in read_features(tmp_path / "out/photos.geojson")} == {
        "frame"
    }


def test_wall_clock_step_from_1970_does_not_affect_geotags(harness, simulation, tmp_path):
    """Only the daemon's wall clock is faked, so file timestamps also disagree with it."""
    environment = install_sitecustomize(
        tmp_path,
        "import os, time\n"
        "get_wall_time, boot_time = time.time, time.time()\n"
        f"time.time = lambda: get_wall_time() - (0 if os.path.exists('{tmp_path}/ntp') else boot_time - 20)\n",
    )
    events = simulation.events
    clock_step_event = (events[-1][0] / 2, (tmp_path / "ntp").touch)
    harness.start_daemon(env=environment).wait_for_link()
    harness.replay_events(sort_events([*events, clock_step_event]))
    harness.stop_daemon()
    assert harness.query_database("SELECT max(arrived) FROM images")[0][0] < 1000
    assert_survey_matches_simulation(harness, simulation)
