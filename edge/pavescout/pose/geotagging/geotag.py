"""Assignment of poses to photos from telemetry, in flight or afterwards."""

import math
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec

from pavescout.errors import PavescoutError
from pavescout.ingest.image_records import assign_image_status, is_file_rejected
from pavescout.ingest.telemetry.logs import decode_packets, read_log
from pavescout.ingest.telemetry.recorder import GEOTAG_CONTEXT_S, read_recorded_packets
from pavescout.ingest.telemetry.track import TelemetryTrack, merge_tracks
from pavescout.ingest.video import is_video_frame
from pavescout.pose.geotagging.arrival_matching import MotionFunction, match_arrivals
from pavescout.pose.geotagging.clock_mismatch import describe_clock_mismatch
from pavescout.pose.geotagging.clock_timing import estimate_times_from_clock, estimate_times_in_flight
from pavescout.pose.geotagging.image_motion import measure_motion
from pavescout.pose.geotagging.interpolation import interpolate_pose
from pavescout.pose.geotagging.trigger_timing import has_triggers, match_triggers_from_log
from pavescout.settings import CameraSettings, Settings
from pavescout.storage.records.images import CameraTime, Flight, Image, ImageStatus
from pavescout.storage.survey import Survey

UNMATCHED_IN_FLIGHT_REASON = (
    "no moment in the telemetry fits it beyond doubt; try `pavescout report DIR --log FILE`, or "
    "set clock_offset_s under [camera]"
)
_AMBIGUOUS_REASON = (
    "its timing and overlap fit more than one trigger; set clock_offset_s under [camera] and run "
    "`pavescout report DIR --settings FILE`, or fly it again with a second strip"
)
_AMBIGUOUS_WITHOUT_CLOCK_REASON = (
    "it records no time, and its arrival and overlap fit more than one trigger; make the camera "
    "record the time in EXIF or the file name, and fly it again with a second strip"
)
_MIN_PHOTO_AGE_S = 0.6


class Exposure(NamedTuple):
    track: TelemetryTrack
    time: float  # on the boot clock of `track`, as is `trigger`
    source: str
    trigger: float | None = None


def geotag_from_logs(survey: Survey, images: list[Image], log_paths: list[Path], settings: Settings) -> None:
    track = merge_tracks([boot_track for path in log_paths for boot_track in read_log(path, settings.link.system_id)])
    if not track.position:
        raise PavescoutError(f"{log_paths[0]} holds no position. Give the log of a flight with a fix.")
    photos = [image for image in images if _should_geotag_from_log(image, track)]
    file_times = {photo.id: photo.arrival_time or _get_modification_time(survey, photo) for photo in photos}
    times, source = estimate_times_from_log(photos, file_times, track, settings.camera)
    unmatched_reason = describe_clock_mismatch(photos, track)
    if source == "clock":
        times = {
            key: time for key, time in times.items() if track.position.times[0] <= time <= track.position.times[-1]
        }
    with survey.open_transaction():
        for photo in sorted(photos, key=lambda photo: times.get(photo.id, 0)):  # so that flights are numbered in order
            # A clock estimate never replaces a trigger match.
            has_trigger_pose = photo.pose is not None and photo.pose.source == "trigger"
            if photo.id in times and (source == "trigger" or not has_trigger_pose):
                _geotag_photo(survey, photo, track, times[photo.id], source, settings)
            elif photo.pose is None and photo.status is ImageStatus.UNLOCATED:
                survey.save_image(photo.replace_fields(reason=unmatched_reason))
            elif times and photo.pose and photo.recorder is None and source == "trigger":
                # This log located the photo before, but does not under the current settings.
                reset = photo.replace_fields(pose=None, capture_time=None, flight=None)
                survey.save_image(reset.replace_fields(status=ImageStatus.UNLOCATED, reason=unmatched_reason))


def _should_geotag_from_log(image: Image, track: TelemetryTrack) -> bool:
    """Return False for an image with a pose from its own tags, or from a flight that `track` does not cover."""
    if is_file_rejected(image) or image.georeference:
        return False
    if image.pose is None or image.pose.is_tilt_assumed:
        return True
    if image.pose.source == "overlap":  # A log is more accurate, but cannot detect a rotated image.
        return image.width >= image.height
    if image.capture_time is None or is_video_frame(image.name):
        return False
    epoch = track.get_epoch(track.position.times[-1]) or 0
    has_same_trigger = image.trigger_time is not None and image.trigger_time in track.trigger_times
    return has_same_trigger or track.position.find_bracket(image.capture_time - epoch) is not None


def estimate_times_from_log(
    photos: list[Image], file_times: dict[str, float], track: TelemetryTrack, camera: CameraSettings
) -> tuple[dict[str, float], str]:
    """Return exposure boot times by image ID, and their source. `file_times` is the fallback for camera time."""
    if has_triggers(track, len(photos)):
        camera = _resolve_shutter_lag(camera, [track])
        triggers = match_triggers_from_log(photos, file_times, track, camera)
        return {key: time + camera.shutter_lag_s for key, time in triggers.items()}, "trigger"
    timed_photos = [
        photo.replace_fields(camera_time=photo.camera_time or CameraTime(file_times[photo.id], True, True))
        for photo in photos
    ]
    return estimate_times_from_clock(timed_photos, track, camera), "clock"


def geotag_arrivals(
    survey: Survey, photos: list[Image], tracks: list[TelemetryTrack], settings: Settings, now: float
) -> None:
    """Geotag the `photos` that arrived during `tracks`, where the match is certain.

    `photos` are in arrival order and include located ones. `now` is on the recorder's clock.
    """
    tracks = [track for track in tracks if track.receive_times]
    photos = [photo for photo in photos if not is_file_rejected(photo)]
    if not tracks or all(photo.pose or photo.georeference for photo in photos):
        return
    measure = partial(measure_motion, survey)
    exposures, ambiguous_ids = find_exposures(photos, tracks, settings, now, measure)
    with survey.open_transaction():
        for photo in photos:
            if photo.pose is None and (exposure := exposures.get(photo.id)):
                matched = photo.replace_fields(trigger_time=exposure.trigger)
                _geotag_photo(survey, matched, exposure.track, exposure.time, exposure.source, settings)
            elif photo.id in ambiguous_ids and photo.reason == UNMATCHED_IN_FLIGHT_REASON and now == math.inf:
                reason = _AMBIGUOUS_REASON if photo.camera_time else _AMBIGUOUS_WITHOUT_CLOCK_REASON
                survey.save_image(photo.replace_fields(reason=reason))


def find_exposures(
    photos: list[Image], tracks: list[TelemetryTrack], settings: Settings, now: float, measure: MotionFunction
) -> tuple[dict[str, Exposure], set[str]]:
    """Return the exposures that are certain by image id, and the ids that fit several triggers."""
    camera = _resolve_shutter_lag(settings.camera, tracks)
    settings = msgspec.structs.replace(settings, camera=camera)
    exposures: dict[str, Exposure] = {}
    triggered: list[Image] = []
    is_triggered = False
    for track, arrivals in _group_by_track(photos, tracks):
        exposures |= {
            photo.id: Exposure(track, track.to_boot_time(photo.arrival_time) - camera.delivery_s, "frame")
            for photo in arrivals
            if is_video_frame(photo.name) and photo.arrival_time is not None
        }
        stills = [photo for photo in arrivals if not is_video_frame(photo.name)]
        arrival_times = (track.to_boot_time(photo.arrival_time or 0) for photo in stills)
        covered_count = sum(track.position.find_bracket(time) is not None for time in arrival_times)
        # A photo that arrives after a reboot can belong to a trigger from before it.
        is_triggered = is_triggered or has_triggers(track, covered_count)
        if is_triggered:
            triggered += stills
        # The first triggers can be lost, so a few photos do not prove that there are none.
        elif stills and _compute_age_s(stills[0], now) > camera.longest_delivery_s:
            times, source = estimate_times_in_flight(stills, track, camera)
            exposures |= {key: Exposure(track, time, source) for key, time in times.items()}

    ambiguous_ids: set[str] = set()
    if triggered:
        triggers, ambiguous_ids, inferred = match_arrivals(triggered, tracks, settings, now, measure)
        exposures |= {
            key: Exposure(track, time + camera.shutter_lag_s, "trigger", time if key in triggers else None)
            for key, (track, time) in (inferred | triggers).items()
        }
    # The delay lets a competing photo for the same trigger arrive.
    eligible_ids = {photo.id for photo in photos if _compute_age_s(photo, now) > _MIN_PHOTO_AGE_S}
    return {key: exposures[key] for key in exposures.keys() & eligible_ids}, ambiguous_ids


def geotag_from_recordings(survey: Survey, settings: Settings) -> None:
    """Geotag unlocated photos from the complete recorded telemetry."""
    arrivals_by_recorder: dict[str | None, list[float]] = {}
    for photo in survey.load_images(ImageStatus.UNLOCATED):
        if photo.arrival_time and photo.pose is None:
            arrivals_by_recorder.setdefault(photo.recorder, []).append(photo.arrival_time)
    for recorder, arrivals in arrivals_by_recorder.items():
        for start, end in _merge_time_windows(sorted(arrivals), GEOTAG_CONTEXT_S):
            packets = read_recorded_packets(survey.get_telemetry_directory(recorder), start, end)
            tracks = decode_packets(packets, settings.link.system_id)
            photos = survey.load_images_by_arrival(start, end, recorder)
            geotag_arrivals(survey, photos, tracks, settings, math.inf)


def record_missed_triggers(survey: Survey, track: TelemetryTrack, settings: Settings, now: float) -> None:
    """Store the camera pose at each trigger whose photo is overdue."""
    deadline = track.to_boot_time(now) - settings.camera.longest_delivery_s
    photos = survey.load_images_by_arrival(track.receive_times.values[0], float("inf"))
    shutter_lag_s = _resolve_shutter_lag(settings.camera, [track]).shutter_lag_s
    matched_triggers = {photo.trigger_time for photo in photos}
    with survey.open_transaction():
        for trigger in track.trigger_times.tolist():
            if trigger < deadline and trigger not in matched_triggers:
                pose = interpolate_pose(track, trigger + shutter_lag_s, settings, "trigger")
                if not isinstance(pose, str) and pose.tilt_deg < 20 and pose.height_m > 2:
                    survey.save_missed_trigger(trigger + (track.get_epoch(trigger) or 0), pose)


def _resolve_shutter_lag(camera: CameraSettings, tracks: list[TelemetryTrack]) -> CameraSettings:
    """Return `camera` with no shutter lag if a feedback pin has timed the exposures."""
    if camera.shutter_lag_s and any(track.has_exposure_times for track in tracks):
        return msgspec.structs.replace(camera, shutter_lag_s=0.0)
    return camera


def _group_by_track(photos: list[Image], tracks: list[TelemetryTrack]) -> list[tuple[TelemetryTrack, list[Image]]]:
    """Pair each of `tracks` with the photos that arrived during it."""
    starts = [track.receive_times.values[0] for track in tracks]
    return [
        (track, [photo for photo in photos if start <= (photo.arrival_time or 0) < end])
        for track, (start, end) in zip(tracks, pairwise([*starts, math.inf]), strict=True)
    ]


def record_flight(survey: Survey, track: TelemetryTrack, time: float, recorder: str | None = None) -> int | None:
    """Store the last flight that started by boot time `time`, and return its ID, or None if there is none."""
    flights = [flight for flight in track.get_flight_intervals() if flight[0] <= time + 2]
    if not flights:
        return None
    start, end, landed = flights[-1]
    epoch = track.get_epoch(time) or 0
    return survey.save_flight(Flight(start + epoch, end + epoch, landed, recorder or survey.id))


def _geotag_photo(
    survey: Survey, photo: Image, track: TelemetryTrack, time: float, source: str, settings: Settings
) -> None:
    pose = interpolate_pose(track, time, settings, source)
    if not isinstance(pose, str):
        flight_id = record_flight(survey, track, time, photo.recorder)
        photo = photo.replace_fields(pose=pose, capture_time=time + (track.get_epoch(time) or 0), flight=flight_id)
        survey.save_image(assign_image_status(photo, settings))
    elif photo.pose is None and photo.status is ImageStatus.UNLOCATED and photo.reason != pose:
        survey.save_image(photo.replace_fields(reason=pose, trigger_time=None))


def _get_modification_time(survey: Survey, photo: Image) -> float:
    path = survey.get_image_path(photo)
    return path.stat().st_mtime if path.is_file() else 0.0


def _compute_age_s(photo: Image, now: float) -> float:
    return now - (photo.arrival_time or 0)


def _merge_time_windows(times: list[float], margin_s: float) -> list[tuple[float, float]]:
    windows: list[tuple[float, float]] = []
    for time in times:
        start = windows.pop()[0] if windows and time - margin_s < windows[-1][1] else time - margin_s
        windows.append((start, time + margin_s))
    return windows
