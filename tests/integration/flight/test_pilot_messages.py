"""Alerts, status values and verdicts that a running daemon sends to the pilot."""

import contextlib
import json
import re
import socket
import struct
import time
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from benchmarks.common import run_pavescout
from benchmarks.daemon_harness import SMALL_FLIGHT, DaemonHarness, load_replay_events, wait_until
from pavescout.flight.mission_files import decode_qgc_plan
from pavescout.ingest.telemetry.tlog import get_message_id
from pavescout.simulation.flight import BOOT_UTC
from pavescout.simulation.output import write_flight
from pavescout.simulation.scene import Scene, SceneSpec

GO_WITHOUT_SITE = "GO: no gaps where flown; no site file"
SHOT_INTERVAL_S = 0.56
MIN_STEP_DURATION_S = 0.25
SO_TIMESTAMP = 29  # Linux's value, which the socket module does not export.


class ReceivedMessage(NamedTuple):
    wall_time_s: float
    daemon_time_s: float
    message: mavlink.MAVLink_message


@pytest.fixture
def harness(tmp_path):
    with DaemonHarness(tmp_path, stepped=True) as harness:
        yield harness


def read_status(survey_directory):
    return json.loads(run_pavescout("status", survey_directory, "--json").stdout)


def receive_messages(harness):
    """Yield the messages queued on the socket, with kernel timestamps, which a late read cannot shift."""
    parser = mavlink.MAVLink(None)
    with contextlib.suppress(BlockingIOError):
        while True:
            datagram, ((_, _, timeval),), *_ = harness.udp_socket.recvmsg(999, 64, socket.MSG_DONTWAIT)
            seconds, microseconds = struct.unpack("ll", timeval)
            wall_time_s = seconds + microseconds / 1e6
            for message in parser.parse_buffer(datagram):
                yield ReceivedMessage(wall_time_s, harness.time_source.convert_wall_time(wall_time_s), message)


def replay_until_verdict(harness, events, max_speed=1):
    """Return the daemon's messages, and each photo's delivery time on the daemon's clock by name."""
    messages, delivery_times, step_end_s = [], {}, 0

    def deliver_photo(photo_path):
        harness.deliver_photo(photo_path)
        delivery_times[photo_path.name] = harness.time_source.get_time_s()

    def finish_step():
        # Workers and the radio's rate limit run in real time, so the stepped clock must not overtake them.
        nonlocal step_end_s
        wait_until(lambda: not harness.query_database("SELECT id FROM images EXCEPT SELECT image FROM conditions"))
        time.sleep(max(0, step_end_s - time.monotonic()))
        step_end_s = time.monotonic() + MIN_STEP_DURATION_S
        messages.extend(receive_messages(harness))

    def has_verdict():
        messages.extend(receive_messages(harness))
        return any(text.startswith(("GO", "RE-FLY")) for _, text in list_status_texts(messages))

    step_times = np.arange(events[0][0], events[-1][0], MIN_STEP_DURATION_S * max_speed).tolist()
    schedule = sorted([*events, *((time_s, finish_step) for time_s in step_times)], key=itemgetter(0))
    harness.udp_socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
    harness.replay_events(schedule, deliver_photo=deliver_photo)
    wait_until(has_verdict)
    return messages, delivery_times


def list_status_texts(messages, max_severity=mavlink.MAV_SEVERITY_NOTICE):
    return [
        (daemon_time_s, message.text)
        for _, daemon_time_s, message in messages
        if message.get_type() == "STATUSTEXT" and message.severity <= max_severity
    ]


def test_degraded_flight_raises_prompt_alerts_and_its_refly_plan_completes_coverage(tmp_path):
    """No site file is given; test_field_guide.py covers a flight with one."""
    scene = Scene.from_seed(SceneSpec(length_m=60, width_m=5), seed=41)
    flight = replace(SMALL_FLIGHT, speed_m_s=4, overlap=0.6, blurred_shots=range(7, 13))
    write_flight(scene, flight, tmp_path / "first")
    events = load_replay_events(tmp_path / "first")
    dropped_events = [event for event in events if isinstance(event[1], Path)][17:23]

    with DaemonHarness(tmp_path, stepped=True) as harness:
        harness.start_daemon().wait_for_link()
        messages, delivery_times = replay_until_verdict(
            harness, [event for event in events if event not in dropped_events]
        )
        (blur_alert_time_s, blur_alert), (camera_alert_time_s, camera_alert), (_, verdict) = list_status_texts(messages)
        assert blur_alert == "Blur: slow to 1 m/s"
        assert blur_alert_time_s - delivery_times["SIM_0007.jpg"] < 3
        assert camera_alert.startswith("No photos")
        assert camera_alert_time_s - (delivery_times["SIM_0017.jpg"] + SHOT_INTERVAL_S) < 3
        assert verdict.startswith("RE-FLY")
        wait_until(lambda: (read_status(harness.survey_directory)["verdict"] or "").startswith("RE-FLY"))
        assert read_status(harness.survey_directory)["coverage_percent"] is None
        assert 100 < float(re.fullmatch(r"RE-FLY: (\d+) m2 to do", verdict)[1]) < 210

        sizes = [(wall_time_s, len(message.get_msgbuf())) for wall_time_s, _, message in messages]
        for start_s, _ in sizes:
            assert sum(size for wall_time_s, size in sizes if 0 <= wall_time_s - start_s < 1) < 200
        named_values = {
            message.name: message.value for _, _, message in messages if message.get_type() == "NAMED_VALUE_FLOAT"
        }
        assert named_values.keys() == {"PS_DONE", "PS_WAIT", "PS_CRACK_M", "PS_DISK_GB"}
        assert min(named_values["PS_DONE"], named_values["PS_CRACK_M"]) > 5
        assert all(
            len(text) < 50 and "%" not in text
            for _, text in list_status_texts(messages, max_severity=mavlink.MAV_SEVERITY_DEBUG)
        )

        mission = decode_qgc_plan((harness.survey_directory / "refly.plan").read_bytes(), scene.projection)
        assert len(mission.legs) == 4
        assert sum(np.hypot(*(end - start)) for start, end in mission.legs) < 13 * len(mission.legs)
        assert (mission.height_m, mission.speed_m_s) == pytest.approx((8, 1), abs=0.3)
        second_flight = replace(SMALL_FLIGHT, boot_utc=BOOT_UTC + 3600)
        write_flight(scene, second_flight, tmp_path / "second", mission=mission)
        messages, _ = replay_until_verdict(harness, load_replay_events(tmp_path / "second"), max_speed=4)
        assert list_status_texts(messages)[-1][1].startswith("GO")
        harness.stop_daemon()
    assert read_status(harness.survey_directory)["verdict"] == GO_WITHOUT_SITE
    assert not (harness.survey_directory / "refly.plan").exists()
    assert harness.query_database("SELECT count(*) FROM flights") == [(2,)]


def test_good_flight_raises_no_alert(harness, simulation):
    harness.start_daemon().wait_for_link()
    messages, _ = replay_until_verdict(harness, simulation.events, max_speed=2)
    assert [text for _, text in list_status_texts(messages)] == [GO_WITHOUT_SITE]
    live_status = wait_until(
        lambda: (snapshot := read_status(harness.survey_directory))["done"] == len(simulation.shots) and snapshot
    )
    assert (live_status["running"], live_status["stale"]) == (True, False)
    assert live_status["open_m"] + live_status["sealed_m"] == pytest.approx(simulation.true_length_m, rel=0.15)
    harness.kill_process_group()
    wait_until(lambda: "STALE" in run_pavescout("status", harness.survey_directory).stdout, 15)


def test_photos_without_timestamps_are_geotagged_in_flight_and_a_missed_shot_is_reported(harness, simulation, tmp_path):
    """Telemetry starts just before the first trigger and has no heartbeat, so the armed state is unknown."""
    events = simulation.events
    first_delivery_s = next(time_s for time_s, payload in events if isinstance(payload, Path))
    stripped_events = []
    for time_s, payload in events:
        if isinstance(payload, Path):
            cv2.imwrite(
                str(payload := tmp_path / payload.name), cv2.imread(str(simulation.photo_directory / payload.name))
            )
            stripped_events += [] if payload.name == "SIM_0006.jpg" else [(time_s, payload)]
        elif time_s > first_delivery_s - 0.4 and get_message_id(payload) != mavlink.MAVLINK_MSG_ID_HEARTBEAT:
            stripped_events.append((time_s, payload))
    (settings_path := tmp_path / "settings.toml").write_text("[camera]\nfield_of_view_deg = 53.13\n")
    harness.arguments += ["--settings", settings_path]
    harness.start_daemon().wait_for_link()
    messages, delivery_times = replay_until_verdict(harness, stripped_events)
    (camera_alert_time_s, camera_alert), (_, verdict) = list_status_texts(messages)
    assert (camera_alert[:9], verdict) == ("No photos", GO_WITHOUT_SITE)
    assert camera_alert_time_s - (delivery_times["SIM_0005.jpg"] + SHOT_INTERVAL_S) < 3

    wait_until(lambda: read_status(harness.survey_directory)["verdict"])
    harness.kill_process_group()
    harness.start_daemon().wait_for_link()
    assert (
        wait_until(lambda: not (snapshot := read_status(harness.survey_directory))["link"] and snapshot)["verdict"]
        == verdict
    )
