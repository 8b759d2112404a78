"""Synthetic trigger and photo sequences for the trigger matching tests."""

import numpy as np

from pavescout.ingest.telemetry.track import GlobalPosition, TelemetryTrack, TriggerKind
from pavescout.pose.geotagging.arrival_matching import match_arrivals
from pavescout.pose.geotagging.image_motion import UNKNOWN_MOTION
from pavescout.settings import Settings
from pavescout.storage.records.images import CameraTime, Image, ImageStatus

BOOT_UTC_S = 1_781_517_600.0


def make_track(trigger_times, start_s=0, end_s=None):
    track = TelemetryTrack()
    for time_s in np.arange(start_s, end_s or trigger_times[-1] + 20, 0.25).tolist():
        track.add_position(time_s, GlobalPosition(8, 47, 400, 14))
        track.add_receive_time(time_s, 1000 + time_s)
    track.add_utc_time(0, BOOT_UTC_S)
    for time_s in trigger_times:
        track.add_trigger(time_s, TriggerKind.CAPTURE)
    return track


def make_photo(image_id, exposure_time_s, clock_resolution, clock_error_s=0.0, delay_s=0.3):
    camera_time_s = BOOT_UTC_S + exposure_time_s + clock_error_s
    camera_time = clock_resolution and CameraTime(
        camera_time_s if clock_resolution == "subsecond" else camera_time_s // 1, clock_resolution == "subsecond", False
    )
    return Image(
        id=str(image_id), name=f"{exposure_time_s:09.3f}", path="", status=ImageStatus.UNLOCATED,
        camera_time=camera_time, arrival_time=1000 + exposure_time_s + delay_s,
    )  # fmt: skip


def make_trigger_times(rng, interval_s, jitter_s=0.0, shots_per_strip=20):
    times_s = 20.013 + np.arange(2 * shots_per_strip) * interval_s + rng.normal(0, jitter_s, 2 * shots_per_strip)
    times_s[shots_per_strip:] += 6.37 * interval_s
    return times_s.tolist()


def match_in_flight(photos, trigger_times, start_s=0):
    """Poll the matcher as the daemon does, never revising a match. Return trigger times by image ID."""
    photos = sorted(photos, key=lambda photo: photo.arrival_time)
    track = make_track(trigger_times, start_s)
    accepted_matches = {}
    for now_s in [*np.arange(trigger_times[0] + 1, trigger_times[-1] + 15, 1.7).tolist(), np.inf]:
        track.triggers[TriggerKind.CAPTURE].times = [time_s for time_s in trigger_times if start_s <= time_s <= now_s]
        arrived_photos = [
            photo.replace_fields(trigger_time=accepted_matches.get(photo.id))
            for photo in photos
            if photo.arrival_time - 1000 <= now_s
        ]
        # Only an unmatched photo that arrived over 1 s ago can be accepted, so other polls cannot change the result.
        pending_ids = [
            photo.id
            for photo in arrived_photos
            if photo.id not in accepted_matches and photo.arrival_time < 999 + now_s
        ]
        if pending_ids and len(track.trigger_times):
            matches, *_ = match_arrivals(arrived_photos, [track], Settings(), 1000 + now_s, lambda *_: UNKNOWN_MOTION)
            accepted_matches |= {image_id: matches[image_id][1] for image_id in pending_ids if image_id in matches}
    return accepted_matches


def find_mismatches(matches, trigger_times):
    return {
        image_id
        for image_id, time_s in matches.items()
        if image_id == "extra" or time_s != trigger_times[int(image_id)]
    }
