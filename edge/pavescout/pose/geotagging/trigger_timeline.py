"""The triggers of consecutive autopilot boots on one timeline, since a photo can outlast a boot."""

from dataclasses import dataclass

import numpy as np

from pavescout.arrays import Array
from pavescout.ingest.telemetry.track import TelemetryTrack

_MIN_OUTAGE_S = 1.5
_UNBOUNDED_COUNT = 10**6


@dataclass(frozen=True)
class TriggerTimeline:
    """Each list and array has one entry per trigger, except `lost_counts`."""

    tracks: list[TelemetryTrack]
    boot_times: Array
    utc_times: Array  # on the recorder's clock if the autopilot reported no UTC
    recorder_times: Array
    lost_counts: Array  # the maximum number of lost trigger messages before each trigger, and after the last

    @classmethod
    def from_tracks(cls, tracks: list[TelemetryTrack], last_arrival: float) -> "TriggerTimeline":
        """At least one of `tracks` must have a trigger."""
        trigger_tracks: list[TelemetryTrack] = []
        columns, lost_counts = [], [0.0]
        for track in tracks:
            if not len(times := track.trigger_times):
                continue
            trigger_tracks += [track] * len(times)
            epoch = track.get_epoch(times[-1]) or 0
            columns.append(np.array([times, times + epoch, list(map(track.get_recorder_time, times))]))
            first_count, *later_counts = _count_lost_triggers(track, track.to_boot_time(last_arrival)).tolist()
            lost_counts[-1] += first_count
            lost_counts += later_counts
        boot_times, utc_times, recorder_times = np.hstack(columns)
        return cls(trigger_tracks, boot_times, utc_times, recorder_times, np.array(lost_counts))


def _count_lost_triggers(track: TelemetryTrack, last_arrival: float) -> Array:
    """Use the autopilot's image counter if it increases, and otherwise the telemetry's outages."""
    times, samples = track.trigger_times, np.array(track.position.times or track.receive_times.times)
    interval_s = float(np.median(np.diff(times))) if len(times) > 1 else 1.0
    counts = np.zeros(len(times) + 1)
    sequence_numbers = np.array(track.triggers[min(track.triggers)].values[: len(times)], float)
    if np.all(np.diff(sequence_numbers) > 0) and np.isfinite(sequence_numbers[0]):
        counts[:-1] = np.diff(sequence_numbers, prepend=0).clip(1, _UNBOUNDED_COUNT) - 1
    else:
        gaps = np.diff(samples)
        outages = np.flatnonzero(gaps > _MIN_OUTAGE_S)
        next_triggers = np.searchsorted(times, samples[outages] + gaps[outages] / 2)
        np.add.at(counts, next_triggers, np.ceil(gaps[outages] / interval_s))
        if not track.has_first_trigger and times[0] - samples[0] < 3 * interval_s:
            counts[0] = _UNBOUNDED_COUNT
    # No counter reveals the triggers that were lost after the last one received.
    flights = track.get_flight_intervals()
    end = flights[-1][1] if flights and flights[-1][2] else last_arrival
    tail = np.r_[times[-1], samples[(samples > times[-1]) & (samples < end)], max(end, times[-1])]
    tail_gaps = np.diff(tail)
    counts[-1] = np.ceil(tail_gaps[tail_gaps > _MIN_OUTAGE_S] / interval_s).sum()
    return counts
