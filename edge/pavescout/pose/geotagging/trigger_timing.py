"""Estimation of capture times from the triggers in a log. `arrival_matching` is the in-flight equivalent.

`trigger_matching` receives each photo's best time: camera time, with or without subseconds, or else file time.
"""

from dataclasses import dataclass
from statistics import median

import numpy as np

from pavescout.arrays import Array
from pavescout.ingest.telemetry.track import TelemetryTrack
from pavescout.pose.geotagging.clock_timing import TIME_ZONE_STEP_S
from pavescout.pose.geotagging.trigger_matching import TriggerSequence, count_best_matches, match_with_offset_search
from pavescout.settings import CameraSettings
from pavescout.storage.records.images import Image

TriggerMatches = dict[str, float]
"""Trigger boot times by image ID."""

_MIN_CONFIRMED_MATCH_COUNT = 3
# The offset of a correct clock from its triggers. An unconfigured shutter lag makes it read late.
_CLOCK_ERROR_RANGE_S = (-0.27, 0.06)
_UNBOUNDED_OFFSET_RANGE = (-np.inf, np.inf)


@dataclass(frozen=True)
class _PhotoTiming:
    times: dict[str, float]
    tolerances_s: list[float]  # candidate tolerances between an offset-corrected time and its trigger, ascending
    is_camera_clock: bool
    is_precise: bool  # whether the timing error is much smaller than the trigger interval


def has_triggers(track: TelemetryTrack, photo_count: int) -> bool:
    """Return whether the camera is triggered. An isolated trigger, such as a test shot, is not sufficient."""
    count = len(track.trigger_times)
    return count > 2 or count > max(0, photo_count - _MIN_CONFIRMED_MATCH_COUNT)


def match_triggers_from_log(
    photos: list[Image], file_times: dict[str, float], track: TelemetryTrack, camera: CameraSettings
) -> TriggerMatches:
    """Match `photos` to triggers by camera time or, failing that, by `file_times`, which copying can change."""
    matcher = _TriggerMatcher(photos, track, camera)
    timing = matcher.make_clock_timing() or matcher.make_arrival_timing(file_times, 0.3)
    matches = matcher.search_matches(timing, _UNBOUNDED_OFFSET_RANGE)
    if matches and not timing.is_camera_clock and _is_backlog_match(matches, track):
        return {}
    if not matches or (timing.is_camera_clock and matcher.is_clock_consistent(matches, timing)):
        return matches
    # The same mission, flown on another battery, may fit these triggers about as well.
    unmatched_times = np.sort([time for key, time in timing.times.items() if key not in matches])
    alternative_count = count_best_matches(unmatched_times, matcher.triggers.times, timing.tolerances_s[-1])
    return {} if alternative_count >= max(_MIN_CONFIRMED_MATCH_COUNT, 0.8 * len(matches)) else matches


def _is_backlog_match(triggers: dict[str, float], track: TelemetryTrack) -> bool:
    """A backlog that delivers at half the trigger rate fits every second trigger by arrival."""
    indices = np.sort(np.searchsorted(track.trigger_times, list(triggers.values())))
    return len(indices) > 1 and bool(np.median(np.diff(indices)) > 1)


def read_camera_times(photos: list[Image]) -> tuple[dict[str, float], bool]:
    """Return the camera's times by image id, and whether they have fractions of a second.

    Whole seconds are moved to their midpoints. A stopped clock gives no times.
    """
    clocks = {photo.id: photo.camera_time for photo in photos if photo.camera_time}
    if len(clocks) > 2 and len(set(clocks.values())) == 1:
        return {}, False
    subsecond_times = {key: clock.seconds for key, clock in clocks.items() if clock.has_subseconds}
    if any(seconds % 1 for seconds in subsecond_times.values()):  # some cameras' fraction is always zero
        return subsecond_times, True
    return {key: clock.seconds // 1 + 0.5 for key, clock in clocks.items()}, False


def is_clock_correct(offsets_s: Array | float, tolerance_s: float) -> Array:
    """Return whether each offset from camera time to UTC is only that of a time zone."""
    errors = (np.asarray(offsets_s) + TIME_ZONE_STEP_S / 2) % TIME_ZONE_STEP_S - TIME_ZONE_STEP_S / 2
    earliest, latest = _CLOCK_ERROR_RANGE_S
    return np.asarray((earliest - tolerance_s < errors) & (errors < latest + tolerance_s))


class _TriggerMatcher:
    def __init__(self, photos: list[Image], track: TelemetryTrack, camera: CameraSettings) -> None:
        self._photos, self._camera = photos, camera
        times = track.trigger_times

        def has_telemetry_at(time: float) -> bool:
            is_before_first_trigger = track.has_first_trigger and times[0] - camera.longest_delivery_s < time < times[0]
            return is_before_first_trigger or track.position.find_bracket(time) is not None

        self.triggers = TriggerSequence(times, has_telemetry_at)
        self._trigger_interval_s = float(np.percentile(np.diff(times), 25)) if len(times) > 1 else 10.0
        self._nominal_clock_offset_s = -(track.get_epoch(times[0]) or 0) - camera.shutter_lag_s

    def make_clock_timing(self) -> _PhotoTiming | None:
        times, has_subseconds = read_camera_times(self._photos)
        if has_subseconds:
            return _PhotoTiming(times, self._cap_tolerances(0.45, 0.02, 0.05, 0.12, 0.3), True, is_precise=True)
        return _PhotoTiming(times, [0.56], True, is_precise=self._trigger_interval_s > 1.25) if times else None

    def make_arrival_timing(self, times: dict[str, float], interval_fraction: float) -> _PhotoTiming:
        return _PhotoTiming(times, self._cap_tolerances(interval_fraction, 0.05, 0.12, 0.3, 0.7, 1.5), False, True)

    def search_matches(self, timing: _PhotoTiming, offset_range: tuple[float, float]) -> TriggerMatches:
        image_ids, times = self._sort_by_time(timing, self._photos)
        if timing.is_camera_clock and (stated := self._camera.clock_offset_s) is not None:
            offset_range = (self._nominal_clock_offset_s + stated - 0.3, self._nominal_clock_offset_s + stated + 0.3)

        def is_likely(offset: float) -> bool:
            return timing.is_camera_clock and timing.is_precise and self._is_nominal_offset(offset)

        if not image_ids:
            return {}
        pairs = match_with_offset_search(times, self.triggers, timing.tolerances_s, offset_range, is_likely)
        return {image_ids[photo]: float(self.triggers.times[trigger]) for photo, trigger in pairs.items()}

    def is_clock_consistent(self, matches: TriggerMatches, clock: _PhotoTiming) -> bool:
        offset = median(time - clock.times[key] for key, time in matches.items())
        return self._camera.clock_offset_s is not None or self._is_nominal_offset(offset, clock.tolerances_s[0])

    def _is_nominal_offset(self, offset: float, tolerance_s: float = 0.0) -> bool:
        """Return whether `offset` implies that the camera's clock is correct in some time zone."""
        return bool(is_clock_correct(offset - self._nominal_clock_offset_s, tolerance_s))

    def _cap_tolerances(self, interval_fraction: float, *tolerances: float) -> list[float]:
        return sorted({min(tolerance, interval_fraction * self._trigger_interval_s) for tolerance in tolerances})

    @staticmethod
    def _sort_by_time(timing: _PhotoTiming, photos: list[Image]) -> tuple[list[str], Array]:
        entries = sorted((timing.times[photo.id], photo.name, photo.id) for photo in photos if photo.id in timing.times)
        return [key for *_, key in entries], np.array([time for time, *_ in entries])
