"""Flight and system alerts, and their rate limit."""

import pytest

from pavescout.geometry.intrinsics import CameraIntrinsics
from pavescout.onboard.alerts import AlertRateLimiter, FlightState, generate_flight_alerts, generate_system_alerts
from pavescout.settings import PilotSettings, Settings
from pavescout.storage.records.images import Image, ImageQuality, ImageStatus
from tests.support.fake_autopilot import FakeAutopilot


def make_airborne_autopilot():
    autopilot = FakeAutopilot().advance_flight(1)
    autopilot.send_message("heartbeat", 2, 3, 128, 0, 4)
    return autopilot.advance_flight(5)


def make_photo(arrival_time):
    intrinsics = CameraIntrinsics.from_focal_length(4000, 3000, 2000)
    return Image(
        id=str(arrival_time),
        name="",
        path="",
        status=ImageStatus.UNLOCATED,
        intrinsics=intrinsics,
        arrival_time=arrival_time,
    )


def list_alert_texts(autopilot, photos=(), quality=None, settings=None):
    state = FlightState(
        autopilot.received_time_s, autopilot.track, list(photos), {photo.id: quality for photo in photos}
    )
    return list(dict(generate_flight_alerts(state, settings or Settings())).values())


@pytest.mark.parametrize(
    ("quality", "expected"),
    [
        (ImageQuality(None), []),
        (ImageQuality("motion_blur", 5), ["Blur: slow to 4 m/s"]),
        (ImageQuality("out_of_focus"), ["Blur: land and check the focus"]),
        (ImageQuality("overexposed"), ["Too bright: shorten the exposure"]),
        (ImageQuality("underexposed"), ["Too dark: raise the ISO or wait for light"]),
    ],
)
def test_degraded_photo_alert_states_the_corrective_action(quality, expected):
    autopilot = make_airborne_autopilot()
    assert list_alert_texts(autopilot, [make_photo(autopilot.received_time_s - 1)], quality) == expected


def test_coarse_photo_alert_states_the_required_descent():
    autopilot, settings = make_airborne_autopilot(), Settings(pilot=PilotSettings(coarsest_mm=5))
    alert_texts = list_alert_texts(autopilot, [make_photo(autopilot.received_time_s)], settings=settings)
    assert alert_texts == ["Too coarse, 7 mm/px: descend by 6 m"]


def test_lost_gps_fix_raises_an_alert():
    autopilot = make_airborne_autopilot()
    autopilot.send_message("gps_raw_int", 0, 1, *[0] * 8)
    assert list_alert_texts(autopilot) == ["No GPS fix: pause, photos cannot be placed"]


def test_trigger_without_a_photo_raises_an_alert():
    autopilot = make_airborne_autopilot()
    autopilot.send_message("camera_trigger", autopilot.time_ms * 1000, 1)
    assert list_alert_texts(autopilot.advance_flight(1)) == []
    assert list_alert_texts(autopilot.advance_flight(1.8)) == ["No photos: check the camera, card and cable"]


def test_interval_camera_that_stops_mid_strip_raises_an_alert():
    autopilot = make_airborne_autopilot()
    photos = [make_photo(autopilot.received_time_s - age_s) for age_s in (3, 2, 1, 0)]
    assert list_alert_texts(autopilot.advance_flight(2), photos) == []
    assert list_alert_texts(autopilot.advance_flight(1), photos) == ["No photos: check the camera, card and cable"]


def test_system_alerts_report_low_disk_high_temperature_and_cpu_fallback(tmp_path):
    assert list(generate_system_alerts(50, is_cpu_fallback=False, root_directory=tmp_path)) == []
    for index, (zone_type, reading) in enumerate([("cpu", "91500"), ("PMIC-Die", "100000"), ("cv0", "")]):
        (zone_directory := tmp_path / f"sys/class/thermal/thermal_zone{index}").mkdir(parents=True)
        (zone_directory / "type").write_text(zone_type)
        (zone_directory / "temp").write_text(reading)
    assert [text for _, text in generate_system_alerts(0.4, is_cpu_fallback=True, root_directory=tmp_path)] == [
        "Disk 0.4 GB: land, sync and free space",
        "Computer 92 C: land and let it cool",
        "CPU only, no GPU: fly slower or expect a queue",
    ]


def test_alert_repeats_only_after_persisting_or_recurring():
    rate_limiter = AlertRateLimiter()
    active_times_s = [*range(100), *range(105, 110), 140]
    assert [time_s for time_s in active_times_s if rate_limiter.select_due_messages([("blur", "Blur")], time_s)] == [
        0,
        91,
        140,
    ]


def test_excluded_thermal_photo_raises_no_resolution_alert():
    autopilot, settings = make_airborne_autopilot(), Settings(pilot=PilotSettings(coarsest_mm=5))
    thermal_photo = make_photo(autopilot.received_time_s).replace_fields(status=ImageStatus.EXCLUDED)
    assert list_alert_texts(autopilot, [thermal_photo], settings=settings) == []
