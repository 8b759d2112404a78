"""The telemetry of one autopilot boot, on its boot clock, independent of the source format."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pavescout.arrays import Array
from pavescout.ingest.telemetry.time_series import TimeSeries

Quaternion = tuple[float, float, float, float]
"""x, y, z, w."""

_PLAUSIBLE_UTC_RANGE_S = (1_262_304_000, 4_102_444_800)  # 2010 to 2100
_DUPLICATE_TRIGGER_WINDOW_S = 0.03
_FEEDBACK_DELAY_RANGE_S = (0.003, 1.0)


class GlobalPosition(NamedTuple):
    longitude: float
    latitude: float
    altitude_m: float
    above_home_m: float


class GnssFix(NamedTuple):
    fix_type: int  # MAVLink's GPS_FIX_TYPE: 3 is a 3D fix, 5 RTK float and 6 RTK fixed
    accuracy_m: float | None


class GimbalAttitude(NamedTuple):
    quaternion: Quaternion
    is_earth_frame: bool  # if False, the yaw is relative to the aircraft's heading


class TriggerKind(IntEnum):
    """One exposure may have several kinds of report. The lowest kind present in a track is used."""

    CAPTURE = 0
    COMMAND = 1
    CAMERA_REPORT = 2


@dataclass
class TelemetryTrack:
    position: TimeSeries[GlobalPosition] = field(default_factory=TimeSeries)
    attitude: TimeSeries[Quaternion] = field(default_factory=TimeSeries)
    fixes: dict[int, TimeSeries[GnssFix]] = field(default_factory=lambda: defaultdict(TimeSeries))  # by receiver index
    gimbals: dict[int, TimeSeries[GimbalAttitude]] = field(default_factory=lambda: defaultdict(TimeSeries))
    """By message source; the lowest key has the highest priority."""
    range_m: TimeSeries[float] = field(default_factory=TimeSeries)
    triggers: dict[TriggerKind, TimeSeries[int | None]] = field(default_factory=lambda: defaultdict(TimeSeries))
    """The values are the autopilot's image counter."""
    flying: TimeSeries[bool] = field(default_factory=TimeSeries)  # state changes only
    utc_offsets: TimeSeries[float] = field(default_factory=TimeSeries)  # UTC minus boot time
    receive_times: TimeSeries[float] = field(default_factory=TimeSeries)
    """Recorder clock readings, from the least delayed message of each second."""
    has_first_trigger: bool = False  # whether the image counter shows that no trigger preceded the first one received
    capture_attitudes: TimeSeries[Quaternion] = field(default_factory=TimeSeries)  # a gimbal's; yaw from the heading
    has_feedback_pin: bool = False  # whether a message marked a capture as the pulse of the camera's hot shoe
    camera_index: int | None = None  # the lowest received; the triggers of other cameras are ignored

    def add_position(self, time: float, position: GlobalPosition) -> None:
        longitude, latitude = position[:2]
        is_valid = abs(longitude) <= 180 and abs(latitude) <= 90 and (longitude or latitude)
        if is_valid and all(map(math.isfinite, position)):
            self.position.add_sample(time, position)

    def add_attitude(self, time: float, quaternion: Quaternion) -> None:
        if is_unit_quaternion(quaternion):
            self.attitude.add_sample(time, quaternion)

    def select_camera(self, camera_index: int) -> bool:
        """Return whether `camera_index` is the lowest so far. A new lowest discards the other camera's triggers."""
        if self.camera_index is not None and camera_index < self.camera_index:
            self.triggers.clear()
            self.has_feedback_pin = False
        elif self.camera_index is not None and camera_index > self.camera_index:
            return False
        self.camera_index = camera_index
        return True

    def add_trigger(self, time: float, kind: TriggerKind, sequence_number: int | None = None) -> None:
        if not self.triggers and sequence_number is not None:
            self.has_first_trigger = sequence_number <= 1
        times = self.triggers[kind].times
        if not any(abs(time - earlier) < _DUPLICATE_TRIGGER_WINDOW_S for earlier in times[-5:]):
            self.triggers[kind].add_sample(time, sequence_number)

    def add_utc_time(self, time: float, unix_time: float) -> None:
        if is_plausible_utc(unix_time):
            self.utc_offsets.add_sample(time, unix_time - time)

    def set_flying(self, time: float, is_flying: bool) -> None:
        if self.flying.values[-1:] != [is_flying]:
            last = self.flying.times[-1] if self.flying else -math.inf
            self.flying.add_sample(max(time, last + 1e-6), is_flying)

    def add_receive_time(self, time: float, receive_time: float) -> None:
        series = self.receive_times
        if series and time <= series.times[-1]:
            return
        if len(series) > 1 and int(receive_time) == int(series.values[-1]):
            if receive_time - time > series.values[-1] - series.times[-1]:
                return
            del series.times[-1], series.values[-1]
        series.add_sample(time, receive_time)

    @property
    def trigger_times(self) -> Array:
        return np.array(self.triggers[min(self.triggers)].times if self.triggers else [])

    @property
    def has_exposure_times(self) -> bool:
        """Whether `trigger_times` are from a feedback pin. Without one, a capture has the time of its command."""
        captures, commands = self.triggers.get(TriggerKind.CAPTURE), self.triggers.get(TriggerKind.COMMAND)
        if self.has_feedback_pin or not (captures and commands):
            return self.has_feedback_pin
        min_delay_s, max_delay_s = _FEEDBACK_DELAY_RANGE_S
        # The tolerance covers a capture time that is truncated to milliseconds.
        indices = np.searchsorted(commands.times, np.add(captures.times, min_delay_s)) - 1
        delays_s = (np.array(captures.times) - np.take(commands.times, indices))[indices >= 0]
        delays_s = delays_s[delays_s < max_delay_s]
        return bool(len(delays_s) and np.median(delays_s) > min_delay_s)

    @property
    def is_flying(self) -> bool:
        return self.flying.values[-1:] == [True]

    def to_boot_time(self, receive_time: float) -> float:
        """Convert `receive_time` from the recorder's clock to boot time."""
        timestamps = self.receive_times.values
        clamped = min(max(receive_time, timestamps[0]), timestamps[-1])
        return float(np.interp(clamped, timestamps, self.receive_times.times)) + receive_time - clamped

    def get_recorder_time(self, time: float) -> float:
        """Convert boot time `time` to the recorder's clock; the inverse of `to_boot_time`."""
        times = self.receive_times.times
        clamped = min(max(time, times[0]), times[-1])
        return float(np.interp(clamped, times, self.receive_times.values)) + time - clamped

    def get_epoch(self, time: float) -> float | None:
        """Return the offset from boot time to UTC or, if UTC is unknown, to the recorder's clock."""
        if self.utc_offsets:
            return self.utc_offsets.find_nearest(time)
        return min((receive_time - boot_time for boot_time, receive_time in self.receive_times), default=None)

    def get_flight_intervals(self) -> list[tuple[float, float, bool]]:
        """Return each flight's start, end, and whether its landing was recorded."""
        if not self.position:
            return []
        last = self.position.times[-1]
        changes = [*self.flying, (last, None)]
        return [
            (start, max(start, end), next_state is False)
            for (start, flying), (end, next_state) in pairwise(changes)
            if flying
        ]

    def discard_before(self, time: float) -> None:
        self.has_first_trigger &= not any(series.times[0] < time for series in self.triggers.values())
        for series in self._get_all_series().values():
            if series is not self.flying:
                series.discard_before(time)

    def merge_track(self, other: "TelemetryTrack", offset_s: float) -> None:
        """Add the samples of `other`, delayed by `offset_s`."""
        for (name, key), series in other._get_all_series().items():
            target = getattr(self, name) if key is None else getattr(self, name)[key]
            for time, value in series:
                target.add_sample(time + offset_s, value - offset_s if name == "utc_offsets" else value)

    def _get_all_series(self) -> dict[tuple[str, Any], TimeSeries[Any]]:
        return {
            (name, key): series
            for name, attribute in vars(self).items()
            for key, series in (attribute.items() if isinstance(attribute, dict) else [(None, attribute)])
            if isinstance(series, TimeSeries)
        }


def merge_tracks(tracks: list[TelemetryTrack]) -> TelemetryTrack:
    """Merge `tracks` on the first one's boot clock, so that one camera's photos can be matched across boots."""
    merged = TelemetryTrack()
    for track in tracks:
        if track.position:
            offset_s = 0.0
            if merged.position:
                end = merged.position.times[-1]
                merged_epoch, track_epoch = merged.get_epoch(end), track.get_epoch(track.position.times[-1])
                offset_s = end + 3600 if merged_epoch is None or track_epoch is None else track_epoch - merged_epoch
            merged.has_first_trigger |= track.has_first_trigger and not merged.position
            merged.has_feedback_pin |= track.has_feedback_pin
            merged.merge_track(track, offset_s)
            merged.flying.add_sample(track.position.times[-1] + offset_s + 1e-3, False)
    return merged


def is_plausible_utc(unix_time: float) -> bool:
    return _PLAUSIBLE_UTC_RANGE_S[0] < unix_time < _PLAUSIBLE_UTC_RANGE_S[1]


def is_unit_quaternion(quaternion: Quaternion) -> bool:
    return abs(math.hypot(*quaternion) - 1) < 0.1


def make_quaternion(yaw_rad: float, pitch_rad: float, roll_rad: float) -> Quaternion:
    """Convert Euler angles to a quaternion. SciPy's call overhead would exceed the cost of decoding the message."""
    if not math.isfinite(yaw_rad + pitch_rad + roll_rad):
        return 0.0, 0.0, 0.0, 0.0
    half_angles = yaw_rad / 2, pitch_rad / 2, roll_rad / 2
    (cy, cp, cr), (sy, sp, sr) = map(math.cos, half_angles), map(math.sin, half_angles)
    return (
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
        cr * cp * cy + sr * sp * sy,
    )
