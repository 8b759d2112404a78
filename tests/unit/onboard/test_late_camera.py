"""The "No photos" alert allows for the camera's observed delivery delay."""

import numpy as np
import pytest

from pavescout.ingest.telemetry.track import GlobalPosition, TelemetryTrack
from pavescout.onboard.alerts import FlightState, generate_flight_alerts
from pavescout.settings import Settings
from pavescout.storage.records.images import Image, ImageStatus

TRIGGER_INTERVAL_S = 2
# Three strips of 40 s, separated by a turn and by a pause longer than the 60 s window of recent photos.
TRIGGERS_S = np.concatenate([start_s + np.arange(0.0, 40, TRIGGER_INTERVAL_S) for start_s in (100, 150, 280)])


class ScriptedTrack(TelemetryTrack):
    """A track whose boot time equals the recorder's time, with the triggers up to `time_s`."""

    time_s = 0.0

    @property
    def trigger_times(self):
        return TRIGGERS_S[self.time_s >= TRIGGERS_S]

    def to_boot_time(self, timestamp):
        return timestamp


def find_alert_times(delay_s, is_matched, photo_count=None, jitter_s=0.0):
    """Return each time at which the camera alert is active, if only the first `photo_count` photos arrive."""
    arrivals_s = TRIGGERS_S + delay_s + np.random.default_rng(0).uniform(0, jitter_s, len(TRIGGERS_S))
    photos = [
        Image(
            id=str(trigger_s),
            name="",
            path="",
            status=ImageStatus.UNLOCATED,
            arrival_time=arrival_s,
            trigger_time=trigger_s if is_matched else None,
        )
        for trigger_s, arrival_s in zip(TRIGGERS_S, arrivals_s, strict=True)
    ][:photo_count]
    track = ScriptedTrack()
    track.position.add_sample(100.0, GlobalPosition(8, 47, 414, 14))
    alert_times_s = []
    for track.time_s in np.arange(100, 400, 0.5):
        recent_photos = [photo for photo in photos if 0 <= track.time_s - photo.arrival_time <= 60]
        earlier_photos = [photo for photo in photos if track.time_s - photo.arrival_time > 60]
        state = FlightState(track.time_s, track, recent_photos, {}, earlier_photos=earlier_photos)
        if "camera" in dict(generate_flight_alerts(state, Settings())):
            alert_times_s.append(track.time_s)
    return alert_times_s


@pytest.mark.parametrize("is_matched", [True, False])
@pytest.mark.parametrize("delay_s", [5, 20, 60])
def test_late_camera_raises_no_alert_after_its_first_photo(delay_s, is_matched):
    alert_times_s = find_alert_times(delay_s, is_matched, jitter_s=1.5)
    assert alert_times_s[0] == TRIGGERS_S[0] + 3
    assert alert_times_s[-1] < TRIGGERS_S[0] + delay_s + 1.5


@pytest.mark.parametrize("is_matched", [True, False])
@pytest.mark.parametrize("delay_s", [0.2, 5, 20, 60])
def test_stopped_camera_is_reported_once_its_next_photo_is_overdue(delay_s, is_matched):
    due_s = TRIGGERS_S[30] + delay_s
    alert_times_s = find_alert_times(delay_s, is_matched, photo_count=30)
    first_alert_s = next(time_s for time_s in alert_times_s if time_s > TRIGGERS_S[0] + delay_s)
    assert due_s < first_alert_s <= due_s + 3
    assert alert_times_s[-1] > TRIGGERS_S[-1] + delay_s
