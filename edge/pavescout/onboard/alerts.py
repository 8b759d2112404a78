"""Alerts that tell the pilot what to change, each in at most 50 characters."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np

from pavescout.flight.verdict import compute_reduced_height, compute_reduced_speed, is_gsd_too_coarse
from pavescout.geometry.projection import WGS84
from pavescout.ingest.image_records import is_file_rejected
from pavescout.ingest.telemetry.track import TelemetryTrack
from pavescout.pose.geotagging.interpolation import find_best_fix
from pavescout.settings import Settings
from pavescout.storage.records.images import Image, ImageQuality, ImageStatus

Alert = tuple[str, str]
"""The kind, which is the key for rate limiting, and the text."""

RECENT_WINDOW_S = 8.0
_MAX_TEMPERATURE_C = 85
_MIN_FREE_DISK_GB = 1.0
_DELIVERY_TOLERANCE_S = 1.8
_FIRST_PHOTO_TIMEOUT_S = 2.5
_DELAY_SAMPLE_COUNT = 20
_REARM_INTERVAL_S, _REPEAT_INTERVAL_S = 20.0, 90.0
_MESSAGES_BY_FAULT = {
    "out_of_focus": "Blur: land and check the focus",
    "overexposed": "Too bright: shorten the exposure",
    "underexposed": "Too dark: raise the ISO or wait for light",
}


@dataclass(frozen=True)
class FlightState:
    """A snapshot of the flight. `now` is on the recorder's clock."""

    now: float
    track: TelemetryTrack
    photos: list[Image]  # the recent photos, in order of arrival
    image_qualities: dict[str, ImageQuality]
    is_over_target_area: bool = True
    earlier_photos: Sequence[Image] = ()  # the photos before `photos`, which show the delivery delay after a pause


class AlertRateLimiter:
    """Passes an alert when it starts, and again only if it persists or recurs after an interval."""

    def __init__(self) -> None:
        self._last_active_s: dict[str, float] = {}
        self._last_sent_s: dict[str, float] = {}

    def select_due_messages(self, alerts: list[Alert], now: float) -> list[str]:
        texts = []
        for kind, text in alerts:
            is_repeat_due = kind != "cpu" and now - self._last_sent_s.get(kind, now) > _REPEAT_INTERVAL_S
            if is_repeat_due or now - self._last_active_s.get(kind, -np.inf) > _REARM_INTERVAL_S:
                self._last_sent_s[kind] = now
                texts.append(text)
            self._last_active_s[kind] = now
        return texts


def generate_system_alerts(
    disk_free_gb: float, is_cpu_fallback: bool, root_directory: Path = Path("/")
) -> Iterator[Alert]:
    if disk_free_gb < _MIN_FREE_DISK_GB:
        yield "disk", f"Disk {disk_free_gb:.1f} GB: land, sync and free space"
    max_temperature_c = 0.0
    for zone in root_directory.glob("sys/class/thermal/thermal_zone*"):
        # A sensor that is powered down cannot be read, and the Jetson's PMIC always reads 100.
        with contextlib.suppress(OSError, ValueError):
            if b"PMIC" not in (zone / "type").read_bytes():
                max_temperature_c = max(max_temperature_c, int((zone / "temp").read_bytes() or 0) / 1000)
    if max_temperature_c >= _MAX_TEMPERATURE_C:
        yield "heat", f"Computer {max_temperature_c:.0f} C: land and let it cool"
    if is_cpu_fallback:
        yield "cpu", "CPU only, no GPU: fly slower or expect a queue"


def generate_flight_alerts(state: FlightState, settings: Settings) -> Iterator[Alert]:
    track = state.track
    boot_time_s = track.to_boot_time(state.now)
    is_flying = track.is_flying
    has_recent_position = track.position and boot_time_s - track.position.times[-1] < 2.5
    if is_flying and not (has_recent_position and find_best_fix(track, track.position.times[-1]).fix_type >= 3):
        yield "fix", "No GPS fix: pause, photos cannot be placed"
    if track.position and _is_camera_stalled(state, boot_time_s, is_flying):
        yield "camera", "No photos: check the camera, card and cable"
    for photo in reversed(state.photos):
        if state.now - (photo.arrival_time or 0) < RECENT_WINDOW_S:
            yield from _generate_photo_alerts(photo, state, settings)


def _generate_photo_alerts(photo: Image, state: FlightState, settings: Settings) -> Iterator[Alert]:
    track, quality = state.track, state.image_qualities.get(photo.id)
    if photo.status is ImageStatus.UNREADABLE:
        yield "damage", "Damaged photo: check the camera's card"
    # Until the photo is geotagged, use the aircraft's height at its arrival.
    arrival_s = track.to_boot_time(photo.arrival_time or 0)
    position = track.position.find_nearest(arrival_s)
    range_m = track.range_m.find_nearest(arrival_s, tolerance_s=1) if settings.link.use_rangefinder else None
    height_m = photo.pose.height_m if photo.pose else range_m or (position.above_home_m if position else 0)
    if height_m < 2:
        return
    if quality and quality.fault == "motion_blur":
        if track.position:
            yield "blur", f"Blur: slow to {compute_reduced_speed(_compute_ground_speed(track), quality):.0f} m/s"
        else:
            yield "blur", "Blur: slow down"
    elif quality and quality.fault:
        yield quality.fault, _MESSAGES_BY_FAULT[quality.fault]
    if photo.status is ImageStatus.EXCLUDED and photo.pose and photo.pose.tilt_deg > 20:
        yield "tilt", "Camera not pointing down: tilt it to -90"
    if is_file_rejected(photo):  # such as the thermal twin of each shot
        return
    if photo.width and not photo.intrinsics:
        yield "lens", "No focal length: set field_of_view_deg"
    if photo.intrinsics and is_gsd_too_coarse(gsd_m := height_m / photo.intrinsics.fx, settings):
        target_height_m = compute_reduced_height(height_m, gsd_m, settings)
        decimals = int(round(gsd_m * 1000) <= settings.pilot.max_gsd_mm)
        descent_m = max(1, height_m - target_height_m)
        yield "coarse", f"Too coarse, {gsd_m * 1000:.{decimals}f} mm/px: descend by {descent_m:.0f} m"


def _has_skipped_trigger(state: FlightState, boot_time_s: float) -> bool:
    """Return whether a recent trigger has no photo, although an earlier and a later one do."""
    matched_s = [photo.trigger_time for photo in state.photos if photo.trigger_time]
    unlocated_photos = [photo for photo in state.photos if photo.pose is None and not is_file_rejected(photo)]
    # An unlocated photo may still be matched to that trigger.
    if not matched_s or any(3 < state.now - (photo.arrival_time or 0) < RECENT_WINDOW_S for photo in unlocated_photos):
        return False
    triggers_s = state.track.trigger_times
    unmatched_s = triggers_s[(triggers_s > boot_time_s - RECENT_WINDOW_S) & ~np.isin(triggers_s, matched_s)]
    return bool(np.any((unmatched_s > min(matched_s)) & (unmatched_s < max(matched_s))))


def _has_overdue_photo(state: FlightState, boot_time_s: float) -> bool:
    """Return whether a trigger's photo is overdue by the observed delay, and none has arrived since it was due."""
    triggers_s, photos = state.track.trigger_times, [*state.earlier_photos, *state.photos]
    arrivals = [(state.track.to_boot_time(photo.arrival_time or 0), photo) for photo in photos]
    delays_s = [time_s - photo.trigger_time for time_s, photo in arrivals if photo.trigger_time][-_DELAY_SAMPLE_COUNT:]
    timeout_s = median(delays_s) + _DELIVERY_TOLERANCE_S if delays_s else _FIRST_PHOTO_TIMEOUT_S
    if not delays_s:  # late photos can stay unmatched until the next turn, so pair them with the triggers in order
        valid_s = [time_s for time_s, photo in arrivals if time_s > triggers_s[0] and not is_file_rejected(photo)]
        delays_s = [time_s - trigger_s for time_s, trigger_s in zip(valid_s, triggers_s, strict=False)]
    min_delay_s = max(0.0, min(delays_s, default=0.0) - _DELIVERY_TOLERANCE_S)
    if min_delay_s:  # a late camera's delay also varies more
        timeout_s = max(delays_s) + _DELIVERY_TOLERANCE_S
    cutoff_s = boot_time_s - timeout_s
    overdue_s = triggers_s[(triggers_s < cutoff_s) & (triggers_s > cutoff_s - RECENT_WINDOW_S)]
    return bool(np.any(overdue_s + min_delay_s > (arrivals[-1][0] if arrivals else -np.inf)))


def _is_camera_stalled(state: FlightState, boot_time_s: float, is_flying: bool) -> bool:
    track = state.track
    if len(track.trigger_times):
        return _has_skipped_trigger(state, boot_time_s) or _has_overdue_photo(state, boot_time_s)
    arrivals_s = [track.to_boot_time(photo.arrival_time or 0) for photo in state.photos]
    if not (is_flying and state.is_over_target_area) or _compute_ground_speed(track) < 1:
        return False
    if len(arrivals_s) < 3:
        return boot_time_s - max([track.flying.times[-1], *arrivals_s]) > 60
    # With no triggers, a pause is normal in a turn but not on a straight.
    interval_s = median(later - earlier for earlier, later in pairwise(arrivals_s))
    course_deg, previous_course_deg = (_compute_course_and_speed(track, t)[0] for t in (boot_time_s, arrivals_s[-1]))
    turn_deg = abs((course_deg - previous_course_deg + 180) % 360 - 180)
    silence_s = boot_time_s - arrivals_s[-1]
    return interval_s + _DELIVERY_TOLERANCE_S < silence_s < interval_s + RECENT_WINDOW_S and turn_deg < 15


def _compute_course_and_speed(track: TelemetryTrack, boot_time_s: float) -> tuple[float, float]:
    """Return the course in degrees and the speed in m/s over the second before `boot_time_s`."""
    boot_time_s = min(boot_time_s, track.position.times[-1])
    before, after = track.position.find_nearest(boot_time_s - 1), track.position.find_nearest(boot_time_s)
    assert before and after
    bearing_deg, _, distance_m = WGS84.inv(*before[:2], *after[:2])
    return bearing_deg, distance_m


def _compute_ground_speed(track: TelemetryTrack) -> float:
    return _compute_course_and_speed(track, np.inf)[1]
