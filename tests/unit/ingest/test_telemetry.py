"""Decoding and recording of MAVLink telemetry."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from pavescout.ingest.telemetry.decoder import TelemetryDecoder
from pavescout.ingest.telemetry.recorder import (
    RecorderClock,
    TelemetryRecorder,
    read_last_timestamp,
    read_recorded_packets,
)
from pavescout.ingest.telemetry.tlog import read_packets
from tests.support.fake_autopilot import FakeAutopilot

BOOT_UTC_S = 1_781_517_600


@pytest.mark.parametrize("boot_time_s", [100.0, 4400.0], ids=["early", "after 32 bits wrap"])
@pytest.mark.parametrize("message_variant", ["feedback utc", "feedback pin", "trigger", "captured", "camera"])
def test_each_trigger_message_gives_the_boot_time(message_variant, boot_time_s):
    autopilot = FakeAutopilot(boot_time_s=boot_time_s).advance_flight(1)
    autopilot.send_message("system_time", (BOOT_UTC_S + round(autopilot.time_s)) * 10**6, autopilot.time_ms)
    autopilot.advance_flight(1)
    trigger_time_us = round((boot_time_s + 1.8) * 1e6)
    capture_fields = (0, 0, 0, 0, 0, (1, 0, 0, 0), 1, 1, b"")
    message_name, fields, component = {
        "feedback utc": ("camera_feedback", (BOOT_UTC_S * 10**6 + trigger_time_us, *[0] * 12), 1),
        "feedback pin": ("camera_feedback", (trigger_time_us % 2**32, *[0] * 12), 1),
        "trigger": ("camera_trigger", (trigger_time_us, 1), 1),
        "captured": ("camera_image_captured", (trigger_time_us // 1000, 0, *capture_fields), 1),
        "camera": ("camera_image_captured", (55, BOOT_UTC_S * 10**6 + trigger_time_us, *capture_fields), 100),
    }[message_variant]
    for _ in range(2):  # a router may repeat it
        autopilot.send_message(message_name, *fields, component=component)
    assert autopilot.track.trigger_times == pytest.approx([boot_time_s + 1.8], abs=1e-3)


def test_reboot_starts_a_new_track_but_a_link_outage_does_not():
    autopilot = FakeAutopilot().advance_flight(1).advance_flight(30, is_silent=True).advance_flight(1)
    assert len(autopilot.decoder.tracks) == 1
    autopilot.time_s = 3.0
    autopilot.advance_flight(1)
    autopilot.time_s, autopilot.received_time_s = 50.0, autopilot.received_time_s + 600
    assert len(autopilot.advance_flight(1).decoder.tracks) == 3


def test_arming_and_landing_delimit_flights():
    autopilot = FakeAutopilot().advance_flight(1)
    for base_mode in (128, 0, 128):
        autopilot.send_message("heartbeat", 2, 3, base_mode, 0, 4)
        autopilot.advance_flight(2)
    autopilot.send_message("extended_sys_state", 0, mavlink.MAV_LANDED_STATE_ON_GROUND)
    assert np.round(autopilot.track.get_flight_intervals(), 3).tolist() == [[100.1, 103, 1], [105, 107, 1]]


def test_recorded_telemetry_is_a_tlog_that_pymavlink_reads(simulation, tmp_path):
    packets = list(read_packets(simulation.log_path))
    TelemetryRecorder(tmp_path).write_packets(packets)
    (path,) = tmp_path.iterdir()
    log = mavutil.mavlink_connection(str(path), dialect="ardupilotmega")
    assert [bytes(message.get_msgbuf()) for message in iter(log.recv_match, None)] == [
        packet.frame for packet in packets
    ]
    log.close()
    assert list(read_recorded_packets(tmp_path, 0, 2e9)) == packets
    assert read_last_timestamp(tmp_path) == packets[-1].receive_time


@given(offset=st.integers(0, 5000), inserted_bytes=st.binary(max_size=200))
def test_corrupted_log_loses_only_the_corrupted_packets(simulation, offset, inserted_bytes):
    log_bytes = simulation.log_path.read_bytes()[:8000]
    (path := simulation.directory / "torn.tlog").write_bytes(log_bytes)
    intact_packets = set(read_packets(path))
    path.write_bytes(log_bytes[:offset] + inserted_bytes + log_bytes[offset:])
    decoder = TelemetryDecoder()
    for packet in (packets := list(read_packets(path))):
        decoder.decode_packet(packet)
    assert len(intact_packets - set(packets)) <= 2
    assert all(abs(position.latitude - 47.46) < 0.01 for _, position in decoder.tracks[0].position)


def test_recorder_clock_ignores_an_unset_or_jumping_wall_clock(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 12.0)
    clock = RecorderClock.from_last_timestamp(last_timestamp=BOOT_UTC_S)
    initial_time = clock.get_time()
    monkeypatch.setattr("time.time", lambda: 2e9)
    assert BOOT_UTC_S < initial_time <= clock.get_time() < initial_time + 1
