"""The autopilot checks of `pavescout doctor`, against a mock autopilot on a loopback socket."""

import time
from contextlib import closing

import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from pavescout.ingest.telemetry import outbound
from pavescout.ingest.telemetry.link import MavlinkConnection
from pavescout.onboard.doctor import run_link_checks
from pavescout.onboard.link_checks import LinkChecks
from pavescout.settings import CameraSettings, LinkSettings, Settings
from tests.support.loopback_autopilot import LoopbackAutopilot

ARDUPILOT_PARAMETERS = {"CAM1_TYPE": 2, "CAM2_TYPE": 0, "CAM1_FEEDBAK_PIN": 54, "MNT1_TYPE": 0, "RTL_ALT": 1500}
PX4_PARAMETERS = {
    "TRIG_MODE": 4,
    "TRIG_INTERFACE": 1,
    "CAM_CAP_FBACK": 0,
    "MNT_MODE_IN": -1,
    "MAV_0_FORWARD": 1,
    "MAV_1_CONFIG": 102,
    "MAV_1_FORWARD": 1,
    "RTL_RETURN_ALT": 30.0,
}
GIMBAL_MESSAGE = mavlink.MAVLink_gimbal_device_attitude_status_message(0, 0, 0, 44, (0.707, 0, -0.707, 0), 0, 0, 0, 0)
FEEDBACK_PIN_MESSAGE = mavlink.MAVLink_camera_feedback_message(60_100_000, 0, 0, 1, *[0] * 9, completed_captures=1)


@pytest.fixture
def unlimited_send_rate(monkeypatch):
    monkeypatch.setattr(outbound, "_MAX_BYTES_PER_S", 10_000)


def run_checks(autopilot, settings=None, requires_trigger=True, trigger_timeout_s=None):
    with autopilot, closing(LinkChecks(autopilot.url, settings or Settings(), sample_duration_s=0.6)) as link:
        results = {result.check_name: result for result in run_link_checks(link, requires_trigger, trigger_timeout_s)}
    assert_only_data_is_requested(autopilot.received_messages)
    return results


def assert_only_data_is_requested(messages):
    sent_types = {(message.get_type(), getattr(message, "command", None)) for message in messages}
    commands = {
        ("COMMAND_LONG", mavlink.MAV_CMD_SET_MESSAGE_INTERVAL),
        ("COMMAND_LONG", mavlink.MAV_CMD_REQUEST_MESSAGE),
    }
    assert sent_types <= {("HEARTBEAT", None), ("PARAM_REQUEST_READ", None), *commands}


def test_px4_integer_parameters_are_read_at_the_real_send_rate():
    autopilot = LoopbackAutopilot(PX4_PARAMETERS, is_px4=True)
    autopilot.extra_messages.append(mavlink.MAVLink_camera_trigger_message(60_100_000, 1))
    results = run_checks(autopilot, Settings(camera=CameraSettings(shutter_lag_s=0.2)))
    assert [result.passed for result in results.values()] == [True] * 5
    for expected_text in ("TRIG_MODE 4", "MAV_1_CONFIG 102", "MNT_MODE_IN -1", "return height 30 m"):
        assert expected_text in results["autopilot"].message
    assert "shutter_lag_s = 0.2" in results["trigger"].message
    assert "fixed to the airframe" in results["attitude"].message


@pytest.mark.usefixtures("unlimited_send_rate")
class TestLinkChecks:
    def test_ardupilot_with_a_feedback_pin_and_a_servo_gimbal_passes_despite_lost_requests(self):
        autopilot = LoopbackAutopilot(ARDUPILOT_PARAMETERS | {"MNT1_TYPE": 1}, lost_request_count=4)
        autopilot.extra_messages += [FEEDBACK_PIN_MESSAGE, GIMBAL_MESSAGE]
        results = run_checks(autopilot, trigger_timeout_s=5)
        assert [result.passed for result in results.values()] == [True] * 5
        assert "CAM1_TYPE 2" in results["autopilot"].message and "return height 15 m" in results["autopilot"].message
        assert "feedback pin" in results["trigger"].message
        assert "servo angles" in results["attitude"].message

    def test_each_wrong_px4_parameter_is_named(self):
        wrong_values = {"TRIG_MODE": 0, "MAV_1_FORWARD": 0, "MNT_MODE_IN": 4}
        results = run_checks(LoopbackAutopilot(PX4_PARAMETERS | wrong_values, is_px4=True), trigger_timeout_s=0.2)
        assert [results[name].passed for name in ("autopilot", "trigger", "attitude")] == [False] * 3
        assert "TRIG_MODE is 0" in results["autopilot"].message and "MAV_1_FORWARD is 0" in results["autopilot"].message
        assert "MNT_MODE_IN is 4" in results["attitude"].message

    @pytest.mark.parametrize("requires_trigger", [True, False], ids=["photos", "video"])
    def test_disabled_ardupilot_camera_fails_only_for_photos(self, requires_trigger):
        autopilot = LoopbackAutopilot(ARDUPILOT_PARAMETERS | {"CAM1_TYPE": 0, "MNT1_TYPE": 7, "RTL_ALT_M": 15.0})
        results = run_checks(autopilot, Settings(camera=CameraSettings(stabilised=True)), requires_trigger)
        assert results["autopilot"].passed is not requires_trigger
        assert results["trigger"].passed is None
        assert results["attitude"].passed and "stabilised" in results["attitude"].message

    def test_unanswered_parameters_are_reported_as_not_checked(self):
        result = run_checks(LoopbackAutopilot({}))["autopilot"]
        assert result.passed is None and "did not report CAM1_TYPE" in result.message

    @pytest.mark.parametrize(("is_px4", "expected_names"), [(False, ["MNT1_TYPE"]), (True, [])])
    def test_daemon_link_reads_only_the_type_of_an_ardupilot_mount(self, is_px4, expected_names):
        autopilot = LoopbackAutopilot({}, is_px4)
        autopilot.extra_messages.append(GIMBAL_MESSAGE)
        with autopilot, closing(MavlinkConnection(autopilot.url, LinkSettings())) as link:
            deadline = time.monotonic() + 30
            while time.monotonic() < deadline and sum(m.get_msgId() == 0 for m in autopilot.received_messages) < 2:
                link.read_frames(0.05)
        messages = autopilot.received_messages
        assert [message.param_id for message in messages if hasattr(message, "param_id")] == expected_names
        assert_only_data_is_requested(messages)
