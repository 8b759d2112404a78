"""Interoperability with MAVSDK, which shares no code with pymavlink."""

import json
import time

import numpy as np
import pytest
from mavsdk import ComponentType, Configuration, Mavsdk
from mavsdk.plugins.mavlink_direct import MavlinkDirect
from mavsdk.plugins.mavlink_direct_server import MavlinkDirectServer, MavlinkMessage

from benchmarks.common import read_camera_positions
from benchmarks.daemon_harness import DaemonHarness, wait_until
from pavescout.ingest.telemetry.logs import read_log
from pavescout.simulation.output import get_photo_name


@pytest.fixture
def harness(tmp_path):
    """Use the real clock: MAVSDK sends from its own thread, which the harness cannot step."""
    with DaemonHarness(tmp_path) as harness:
        yield harness


def test_daemon_exchanges_messages_with_a_mavsdk_autopilot(harness, simulation):
    (track,) = read_log(simulation.log_path)
    harness.start_daemon().wait_for_link()
    autopilot = Mavsdk(Configuration.create_with_component_type(ComponentType.AUTOPILOT))
    try:
        autopilot.add_any_connection(f"udpout://127.0.0.1:{harness.port}")
        server = MavlinkDirectServer(autopilot.server_component())
        (companion,) = wait_until(autopilot.get_systems)
        received_messages = []
        listener = MavlinkDirect(companion)
        listener.subscribe_message("", lambda message, _: received_messages.append(message))

        def make_event(time_s, name, **fields):
            fields = json.dumps({"time_boot_ms": round(time_s * 1000), **fields})
            return time_s, lambda: server.send_message(MavlinkMessage(name, fields_json=fields))

        events = [
            make_event(
                time_s,
                "GLOBAL_POSITION_INT",
                lon=round(longitude * 1e7),
                lat=round(latitude * 1e7),
                relative_alt=round(height_m * 1e3),
            )
            for time_s, (longitude, latitude, _, height_m) in track.position
        ]
        events += [
            make_event(time_s, "ATTITUDE_QUATERNION", q1=w, q2=x, q3=y, q4=z) for time_s, (x, y, z, w) in track.attitude
        ]
        for index, shot in enumerate(simulation.shots):
            events.append(make_event(shot.time, "CAMERA_IMAGE_CAPTURED", image_index=index, capture_result=1))
            events.append((shot.time + 0.2, simulation.photo_directory / get_photo_name(shot)))
        harness.replay_events(sorted(events, key=lambda event: event[0]), speed=4)
        make_event(1.0, "ATTITUDE")[1]()  # simulates a reboot, after which the daemon requests its rates again
        wait_until(lambda: {"HEARTBEAT", "COMMAND_LONG"} <= {message.message_name for message in received_messages})
        time.sleep(0.2)
    finally:
        autopilot.destroy()
    harness.stop_daemon()

    assert {message.component_id for message in received_messages} == {191}
    commands = [
        json.loads(message.fields_json) for message in received_messages if message.message_name == "COMMAND_LONG"
    ]
    assert {command["command"] for command in commands} == {511}
    positions = np.array(list(read_camera_positions(harness.survey_directory, simulation.scene.projection).values()))
    assert np.abs(positions - [shot.view.position[:2] for shot in simulation.shots]).max() < 0.2
