"""Camera poses interpolated from telemetry."""

import math

import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from pavescout.geometry.projection import LocalProjection
from pavescout.ingest.telemetry.track import make_quaternion
from pavescout.settings import CameraSettings, LinkSettings
from tests.support.fake_autopilot import FakeAutopilot


def get_position_m(pose):
    return LocalProjection(8, 47).to_metres(np.array([[pose.longitude, pose.latitude]]))[0]


def compute_image_heading_deg(pose):
    north, east, _ = pose.rotation.apply([0, 0, -1])
    return np.degrees(np.arctan2(east, north)) % 360


def test_position_is_interpolated_and_never_extrapolated():
    autopilot = FakeAutopilot().advance_flight(2).advance_flight(3, is_silent=True).advance_flight(2)
    assert get_position_m(autopilot.get_pose(101.234)) == pytest.approx([12.34, 0], abs=0.01)
    assert all("no position" in autopilot.get_pose(time_s) for time_s in (99, 103.5, 107.1))


def test_heading_is_interpolated_along_the_shorter_arc():
    autopilot = FakeAutopilot().advance_flight(1, yaw_deg=170).advance_flight(1, yaw_deg=-170)
    assert compute_image_heading_deg(autopilot.get_pose(101.05)) == pytest.approx(180, abs=0.01)


def test_mounting_and_lever_arm_rotate_with_the_aircraft():
    camera = CameraSettings(mount_deg=(90, -90, 0), lever_arm_m=(0.5, 0.2, 0.3))
    pose = FakeAutopilot().advance_flight(2).get_pose(101, camera=camera)
    assert get_position_m(pose) == pytest.approx([10.5, -0.2], abs=0.01)
    assert (pose.height_m, compute_image_heading_deg(pose)) == pytest.approx((13.7, 180))


@pytest.mark.parametrize(("flags", "expected_heading_deg"), [(44, 120), (64, 30), (16, 30), (0, 120), (16 + 32, 120)])
def test_gimbal_attitude_inherits_only_the_aircraft_heading(flags, expected_heading_deg):
    autopilot = FakeAutopilot()
    x, y, z, w = make_quaternion(math.radians(30), math.radians(-90), 0)
    status_fields = (0, 0, 7, flags, (w, x, y, z), 0, 0, 0, 0)  # on the gimbal's own clock
    autopilot.advance_flight(
        2,
        roll_deg=20,
        on_step=lambda: autopilot.send_message("gimbal_device_attitude_status", *status_fields, component=154),
    )
    pose = autopilot.get_pose(101)
    assert (pose.tilt_deg, compute_image_heading_deg(pose)) == pytest.approx((0, expected_heading_deg), abs=0.05)
    assert autopilot.get_pose(101, link=LinkSettings(use_gimbal=False)).tilt_deg == pytest.approx(20, abs=0.01)
    assert "no gimbal" in autopilot.advance_flight(3).get_pose(104)


@pytest.mark.parametrize(
    ("distance_cm", "orientation", "signal_quality", "expected_height_m"),
    [(1700, 25, 0, 17 * math.cos(math.radians(10))), (1700, 0, 0, 14), (5, 25, 0, 14), (1700, 25, 1, 14)],
)
def test_only_a_valid_downward_range_replaces_the_height(distance_cm, orientation, signal_quality, expected_height_m):
    autopilot = FakeAutopilot()

    def send_distance():
        fields = (autopilot.time_ms, 20, 5000, distance_cm, 0, 0, orientation, 0)
        autopilot.send_message("distance_sensor", *fields, signal_quality=signal_quality)

    assert autopilot.advance_flight(2, roll_deg=10, on_step=send_distance).get_pose(101).height_m == pytest.approx(
        expected_height_m
    )


@pytest.mark.parametrize(("fix_type", "h_acc", "expected_accuracy_m"), [(1, 0, None), (3, 0, 1.5), (6, 14, 0.014)])
def test_position_accuracy_follows_the_gps_fix(fix_type, h_acc, expected_accuracy_m):
    autopilot = FakeAutopilot()
    autopilot.advance_flight(
        2, on_step=lambda: autopilot.send_message("gps_raw_int", 0, fix_type, *[0] * 8, h_acc=h_acc)
    )
    assert getattr(autopilot.get_pose(101), "accuracy_m", None) == expected_accuracy_m


def test_other_vehicles_and_ground_stations_are_ignored():
    autopilot = FakeAutopilot()
    autopilot.send_message("heartbeat", mavlink.MAV_TYPE_GCS, 8, 0, 0, 0, system=255)
    autopilot.send_message("heartbeat", mavlink.MAV_TYPE_GIMBAL, 3, 0, 0, 0, component=154)
    autopilot.advance_flight(
        2, on_step=lambda: autopilot.send_message("global_position_int", 5, 10**8, 10**8, *[0] * 6, system=2)
    )
    autopilot.send_message("camera_trigger", 101_000_000, 1, system=2)
    assert (len(autopilot.decoder.tracks), len(autopilot.track.trigger_times)) == (1, 0)
    assert get_position_m(autopilot.get_pose(101)) == pytest.approx([10, 0], abs=0.01)
