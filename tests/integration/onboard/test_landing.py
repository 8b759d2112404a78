"""The daemon gives a verdict only after a landing, and survives exceptions in its alert and status stages."""

import logging
from pathlib import Path

import msgspec
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from benchmarks.daemon_harness import wait_until
from pavescout import api
from pavescout.flight.status.snapshot import StatusSnapshot, read_status
from pavescout.flight.status.terminal import format_status_lines
from pavescout.geometry.pose import Pose, make_rotation, to_quaternion
from pavescout.ingest.telemetry.track import TelemetryTrack
from pavescout.onboard.alert_monitor import AlertMonitor
from pavescout.onboard.alerts import FlightState, generate_flight_alerts
from pavescout.onboard.radio_status import RadioStatusEncoder
from pavescout.onboard.replay import replay_flight
from pavescout.onboard.status_publisher import StatusPublisher
from pavescout.onboard.verdict_monitor import VerdictMonitor
from pavescout.settings import Settings
from pavescout.storage.records.images import Image, ImageQuality, ImageStatus

GO_SNAPSHOT = StatusSnapshot(running=True, link=True, done=11, coverage_percent=100, verdict="GO: 100% covered")


def wait_for_status(harness, predicate):
    wait_until((harness.survey_directory / "status.json").exists)
    return wait_until(lambda: predicate(status := read_status(harness.survey_directory)) and status, 120)


def assert_no_verdict(survey_directory):
    status = read_status(survey_directory)
    assert (status.running, status.flying, status.verdict) == (False, True, None)
    assert status.warnings == ["No verdict: no landing was recorded"]
    assert not any("green" in style for _, style in format_status_lines(status))


def test_sigterm_in_flight_gives_no_verdict(harness, simulation):
    events = simulation.events
    photo_indices = [index for index, (_, payload) in enumerate(events) if isinstance(payload, Path)]
    harness.start_daemon().wait_for_link()
    harness.replay_events(events[: photo_indices[7]])
    wait_for_status(harness, lambda status: status.flying)
    harness.stop_daemon()
    assert "GO" not in harness.log_path.read_text()
    assert_no_verdict(harness.survey_directory)
    assert api.report(harness.survey_directory).summary.verdict is None
    assert_no_verdict(harness.survey_directory)


def test_take_off_clears_a_go_verdict_even_without_a_position(harness, simulation):
    harness.start_daemon().wait_for_link()
    harness.replay_events(simulation.events)
    status = wait_for_status(harness, lambda status: (status.verdict or "").startswith("GO"))
    assert (status.done, status.waiting) == (len(simulation.shots), 0)
    assert status.coverage_percent is None
    later_status = wait_for_status(harness, lambda later_status: later_status.verdict_age_s > status.verdict_age_s + 2)
    assert later_status.verdict_time == status.verdict_time

    protocol = mavlink.MAVLink(None, 1, 1)
    armed_mode = mavlink.MAV_MODE_FLAG_SAFETY_ARMED
    post_reboot_message = protocol.attitude_encode(1000, *[0] * 6)
    for message in (post_reboot_message, protocol.heartbeat_encode(2, 3, armed_mode, 0, 4)):
        harness.send_packet(message.pack(protocol))
    assert wait_for_status(harness, lambda status: status.flying).verdict is None
    harness.stop_daemon()
    assert_no_verdict(harness.survey_directory)


def test_blurred_geotagged_photo_raises_an_alert_without_a_telemetry_position():
    track = TelemetryTrack()
    track.add_receive_time(1, 100)
    pose = Pose(8, 47, 10, to_quaternion(make_rotation(0, -90, 0)), 1, "exif")
    photo = Image(id="1", name="", path="", status=ImageStatus.WAITING, pose=pose, arrival_time=100)
    flight_state = FlightState(101, track, [photo], {photo.id: ImageQuality("motion_blur", 11)})
    assert list(generate_flight_alerts(flight_state, Settings())) == [("blur", "Blur: slow down")]


def test_faults_in_alerts_and_status_do_not_stop_the_survey(simulation, tmp_path, monkeypatch, caplog):
    def raise_fault(*_):
        raise IndexError("injected fault")

    stages = [
        (AlertMonitor, "update_alerts"),
        (VerdictMonitor, "is_verdict_due"),
        (StatusPublisher, "update_totals"),
        (RadioStatusEncoder, "generate_messages"),
        (StatusPublisher, "publish_status"),
    ]
    for owner, method_name in stages:
        monkeypatch.setattr(owner, method_name, raise_fault)
    outcome = replay_flight(simulation.log_path, simulation.photo_directory, tmp_path, Settings(), None, speed_factor=2)
    assert outcome.summary.done == len(simulation.shots)
    error_records = [record for record in caplog.records if record.levelno == logging.ERROR]
    assert [record.exc_info[0] for record in error_records] == [IndexError] * len(stages)


@pytest.mark.parametrize("changes", [{"link": False}, {"running": False}, {"stale": True}])
def test_terminal_shows_a_go_verdict_in_green_only_while_live(changes):
    live_snapshot = msgspec.structs.replace(GO_SNAPSHOT, verdict_age_s=300)
    assert format_status_lines(live_snapshot)[-1] == ("GO: 100% covered (5 min ago)", "bold green")
    lines = format_status_lines(msgspec.structs.replace(live_snapshot, **changes))
    assert not any("green" in style for _, style in lines)
