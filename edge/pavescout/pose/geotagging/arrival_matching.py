"""Matching the photos that the daemon received to triggers, at any delivery delay.

A photo is matched only if every alignment of nearly the lowest cost gives it the same trigger.
"""

import re
from collections.abc import Callable
from itertools import compress, pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from pavescout.arrays import Array
from pavescout.ingest.telemetry.track import TelemetryTrack
from pavescout.pose.geotagging.image_motion import UNKNOWN_MOTION, predict_motions
from pavescout.pose.geotagging.interpolation import interpolate_pose
from pavescout.pose.geotagging.sequence_alignment import Lattice
from pavescout.pose.geotagging.trigger_costs import (
    PARAMETERS,
    AlignmentCosts,
    Sequences,
    fit_noise_model,
    guess_noise_model,
    widen_motion_noise,
)
from pavescout.pose.geotagging.trigger_timeline import TriggerTimeline
from pavescout.pose.geotagging.trigger_timing import is_clock_correct, read_camera_times
from pavescout.settings import Settings
from pavescout.storage.records.images import Image

MotionFunction = Callable[[Image, Image], Array]

_MIN_PHOTO_COUNT = 3
_CLOCK_RESET_S = 10.0


class Matches(NamedTuple):
    triggers: dict[str, tuple[TelemetryTrack, float]]
    """The track and the trigger's boot time by image ID, including earlier matches."""
    ambiguous_ids: set[str]  # the photos that fit more than one trigger
    inferred_triggers: dict[str, tuple[TelemetryTrack, float]]
    """As `triggers`, for photos whose trigger message was lost and whose camera time gives it."""


def match_arrivals(
    photos: list[Image], tracks: list[TelemetryTrack], settings: Settings, now: float, measure_motion: MotionFunction
) -> Matches:
    """Match `photos`, in arrival order, to triggers. A photo with a `trigger_time` keeps it and constrains the rest.

    `now` is on the recorder's clock, or infinite after the flight.
    """
    timeline = TriggerTimeline.from_tracks(tracks, photos[-1].arrival_time or 0)
    assigned = _find_assigned_triggers(photos, timeline)
    photos = [photo for photo in photos if photo.trigger_time is None or photo.id in assigned]
    ordered = _sort_by_exposure(photos, tracks)
    photos = _select_context(ordered, assigned)
    if now < np.inf:  # Older unmatched photos wait for the landing, which bounds the cost in flight.
        fixed = [index for index, photo in enumerate(photos) if photo.id in assigned]
        if len(fixed) > 2 * PARAMETERS.context_photo_count:
            photos = photos[fixed[-2 * PARAMETERS.context_photo_count] :]
    ambiguous_ids: set[str] = set()
    if photos:
        aligner = _Aligner(photos, assigned, timeline, settings, now, measure_motion)
        matched, ambiguous_ids = aligner.find_matches()
        assigned_indices = set(assigned.values())
        assigned |= {image_id: index for image_id, index in matched.items() if index not in assigned_indices}
    boot_times = timeline.boot_times.tolist()
    triggers = {image_id: (timeline.tracks[index], boot_times[index]) for image_id, index in assigned.items()}
    inferred = _infer_lost_triggers(ordered, assigned, timeline) if now == np.inf else {}
    return Matches(triggers, ambiguous_ids, inferred)


def _infer_lost_triggers(
    photos: list[Image], assigned: dict[str, int], timeline: TriggerTimeline
) -> dict[str, tuple[TelemetryTrack, float]]:
    """Estimate the trigger time of unmatched photos from the clock offset of the nearest matches, if consistent.

    This applies only where a trigger can have been lost: any other unmatched photo may be from a second camera.
    """
    times, has_subseconds = read_camera_times(photos)
    matched = [image_id for image_id in assigned if image_id in times]
    if not has_subseconds or len(matched) < _MIN_PHOTO_COUNT:
        return {}
    indices = np.array([assigned[image_id] for image_id in matched])
    matched_times = np.array([times[image_id] for image_id in matched])
    inferred = {}
    for image_id in times.keys() - assigned.keys():
        nearest = np.argsort(np.abs(matched_times - times[image_id]))[:_MIN_PHOTO_COUNT]
        intervals = times[image_id] - matched_times[nearest]
        estimates = timeline.boot_times[indices[nearest]] + intervals
        time, track = float(np.median(estimates)), timeline.tracks[indices[nearest[0]]]
        track_start = [candidate is track for candidate in timeline.tracks].index(True)
        insertion_index = track_start + np.searchsorted(track.trigger_times, time)
        if (
            np.abs(intervals).max() < PARAMETERS.max_inference_interval_s
            and np.ptp(estimates) < PARAMETERS.max_inference_spread_s
            and np.abs(track.trigger_times - time).min() > PARAMETERS.max_inference_spread_s
            and timeline.lost_counts[insertion_index]
        ):
            inferred[image_id] = (track, time)
    return inferred


def _find_assigned_triggers(photos: list[Image], timeline: TriggerTimeline) -> dict[str, int]:
    """Return the timeline index of each earlier match. Two boots can share a boot time."""
    assigned = {}
    for photo in photos:
        if photo.trigger_time is not None:
            latest = (photo.arrival_time or 0) + 2 * PARAMETERS.max_early_arrival_s
            is_same = (timeline.boot_times == photo.trigger_time) & (timeline.recorder_times < latest)
            if len(indices := np.flatnonzero(is_same)[::-1]):
                errors = np.abs(timeline.utc_times[indices] - (photo.capture_time or np.inf))
                assigned[photo.id] = int(indices[errors.argmin()])
    return assigned


def _sort_by_exposure(photos: list[Image], tracks: list[TelemetryTrack]) -> list[Image]:
    """Sort by camera time, then by the counter in the file name, then by arrival."""
    digits = [re.findall(r"\d{1,18}", PurePosixPath(photo.name).stem) for photo in photos]
    numbers = [int(groups[-1]) for groups in digits if groups]
    is_counter = len(set(numbers)) == len(photos) > 0 and np.ptp(numbers) < 3 * len(photos) + 10
    times, _ = read_camera_times(photos)
    sort_times = [times[photo.id] if len(times) == len(photos) else 0.0 for photo in photos]
    # A battery swap can reset the camera's clock.
    boot_starts = [track.receive_times.values[0] for track in tracks]
    boots = np.searchsorted(boot_starts, [photo.arrival_time or 0 for photo in photos])
    resets = np.r_[0, np.cumsum((np.diff(boots) > 0) & (np.diff(sort_times) < -_CLOCK_RESET_S))]
    order = np.lexsort([*([numbers] if is_counter else []), sort_times, resets[: len(photos)]])
    return [photos[index] for index in order]


def _select_context(photos: list[Image], assigned: dict[str, int]) -> list[Image]:
    """Return the unmatched photos and their matched neighbours, whose trigger indices must increase."""
    ordered, last_index = [], -1
    for photo in photos:
        if assigned.get(photo.id, np.inf) > last_index:
            ordered.append(photo)
            last_index = assigned.get(photo.id, last_index)
    is_unmatched = np.array([photo.id not in assigned for photo in ordered], int)
    is_in_context = maximum_filter1d(is_unmatched, 2 * PARAMETERS.context_photo_count + 1, mode="constant")
    return list(compress(ordered, is_in_context))


def _pad_with_sentinels(values: Array) -> Array:
    return np.pad(values.astype(float), [(1, 1)] + [(0, 0)] * (values.ndim - 1), constant_values=np.nan)


class _Aligner:
    """Photo and trigger indices include the leading sentinel, and so start at 1."""

    def __init__(
        self,
        photos: list[Image],
        assigned: dict[str, int],
        timeline: TriggerTimeline,
        settings: Settings,
        now: float,
        measure_motion: MotionFunction,
    ) -> None:
        self._photos, self._camera, self._now = photos, settings.camera, now
        self._first_index = first = assigned.get(photos[0].id, 0)
        exposures = timeline.boot_times[first:] + settings.camera.shutter_lag_s
        motions = np.array([UNKNOWN_MOTION, *(measure_motion(*pair) for pair in pairwise(photos))])
        poses = [
            interpolate_pose(track, time, settings, "trigger") if np.isfinite(motions).any() else ""
            for track, time in zip(timeline.tracks[first:], exposures.tolist(), strict=True)
        ]
        valid_poses = [None if isinstance(pose, str) else pose for pose in poses]
        times, has_subseconds = read_camera_times(photos)
        self._sequences = Sequences(
            camera_times=_pad_with_sentinels(np.array([times.get(photo.id, np.nan) for photo in photos])),
            has_subseconds=has_subseconds,
            arrivals=_pad_with_sentinels(np.array([photo.arrival_time for photo in photos])),
            motions=_pad_with_sentinels(motions),
            trigger_utc_times=_pad_with_sentinels(timeline.utc_times[first:] + settings.camera.shutter_lag_s),
            trigger_recorder_times=_pad_with_sentinels(timeline.recorder_times[first:]),
            predicted_motions=predict_motions([None, *valid_poses, None]),
            lost_totals=np.r_[0, np.cumsum(timeline.lost_counts[first:])],
        )
        fixed = [assigned[photo.id] - first + 1 if photo.id in assigned else -1 for photo in photos]
        self._fixed_triggers = np.array([0, *fixed, len(exposures) + 1])
        last_event = max(timeline.recorder_times[-1], np.nanmax(self._sequences.arrivals))
        self._is_finished = now - last_event > settings.camera.longest_delivery_s
        self._candidates = self._list_candidates()

    def find_matches(self) -> tuple[dict[str, int], set[str]]:
        """Return the timeline index of each certain match by image id, and the ambiguous ids."""
        noise = guess_noise_model(self._sequences)
        path = self._build_lattice(AlignmentCosts(self._sequences, noise)).best_path
        noise = fit_noise_model(self._sequences, path, noise)
        # A few photos can fit the gusts of another part of the strip by chance, and the noise that is fitted to that
        # path overstates its margin. Each poll is another chance, and all later matches follow the first ones.
        is_complete = self._is_finished and len(self._photos) >= PARAMETERS.context_photo_count
        is_anchored = np.any(self._fixed_triggers[1:-1] >= 0)
        costs = AlignmentCosts(self._sequences, noise if is_complete or is_anchored else widen_motion_noise(noise))
        lattice = self._build_lattice(costs)
        path, margins = lattice.best_path, lattice.compute_margins(PARAMETERS.min_margin)
        indices = np.flatnonzero(path >= 0)
        required_count = min(_MIN_PHOTO_COUNT, len(self._photos) if self._is_finished else np.inf)
        is_unique = margins.other_trigger[indices] >= PARAMETERS.min_margin
        confirms_previous, is_contradicted = self._check_neighbours(costs, indices, path[indices], is_unique)
        # Photos whose triggers were all lost can confirm each other, so a run needs one with the full margin.
        unmatched_margins, run_ids = margins.unmatched[indices], np.cumsum(~confirms_previous)
        is_confirmed = np.isin(run_ids, run_ids[unmatched_margins >= PARAMETERS.min_margin])
        is_confirmed &= unmatched_margins >= PARAMETERS.min_confirmed_margin
        is_certain = ~is_contradicted & is_unique & is_confirmed
        certain = indices[is_certain & (len(indices) >= required_count)]
        matched = {self._photos[index - 1].id: int(path[index]) - 1 + self._first_index for index in certain}
        return matched, {self._photos[index - 1].id for index in indices[~is_unique]}

    def _check_neighbours(
        self, costs: AlignmentCosts, photos: Array, triggers: Array, is_unique: Array
    ) -> tuple[Array, Array]:
        """Return whether each match agrees with the previous one, and whether all its neighbours contradict it."""
        if len(photos) < 2:
            return np.zeros(len(photos), bool), np.zeros(len(photos), bool)
        clock, arrival, motion = costs.compute_fit_costs(photos[:-1], triggers[:-1], photos[1:], triggers[1:])
        # Where equal counts are the only evidence, a link that loses triggers falsifies them.
        is_unsupported = np.isnan([clock, arrival, motion]).all(axis=0) & (self._sequences.lost_totals[-1] > 0)
        if is_unsupported.all():
            return np.zeros(len(photos), bool), np.ones(len(photos), bool)
        limit = PARAMETERS.max_fit_cost
        is_precise = np.isfinite(motion) | (np.isfinite(clock) & self._sequences.has_subseconds)
        # A late delivery is no evidence against a match that the clock or the overlap confirms.
        is_mistimed = ~is_precise & (arrival > PARAMETERS.max_arrival_fit_cost)
        contradicts = (clock > limit) | (motion > limit) | is_mistimed
        contradicts[-1] |= is_unsupported[-1]  # No counter reveals a loss after the last trigger received.
        confirms = ~contradicts & (is_precise | costs.is_arrival_precise) & is_unique[:-1] & is_unique[1:]
        return (np.r_[False, confirms], np.r_[True, contradicts] & np.r_[contradicts, True])

    def _list_candidates(self) -> list[Array]:
        """Return each photo's candidate triggers: those before its arrival and between the adjacent fixed triggers."""
        sequences, fixed = self._sequences, self._fixed_triggers
        lower = np.maximum.accumulate(fixed)
        upper = np.minimum.accumulate(np.where(fixed < 0, fixed[-1], fixed)[::-1])[::-1]
        # Once photos are matched, their intervals follow a clock that drifts from the stated one.
        stated_offset_s = self._camera.clock_offset_s if np.all(fixed[1:-1] < 0) else None
        tolerance_s = PARAMETERS.clock_tolerance_s + (0 if sequences.has_subseconds else 0.5)
        candidates = []
        for photo, trigger in enumerate(fixed):
            triggers = np.arange(lower[photo] + 1, upper[photo])
            delays = sequences.arrivals[photo] - sequences.trigger_recorder_times[triggers]
            triggers = triggers[delays > -PARAMETERS.max_early_arrival_s]
            if stated_offset_s is not None:
                offsets = sequences.trigger_utc_times[triggers] - sequences.camera_times[photo]
                triggers = triggers[~(np.abs(offsets - stated_offset_s) > tolerance_s)]
            candidates.append(triggers if trigger < 0 else np.array([trigger]))
        return candidates

    def _build_lattice(self, costs: AlignmentCosts) -> Lattice:
        sequences, end = self._sequences, len(self._photos) + 1

        def compute_edges(photos: Array, previous: Array, photo: int, triggers: Array) -> Array:
            edges = costs.compute_edge_costs(photos, previous, photo, triggers)
            has_gap = triggers > previous + 1
            if photo == end:  # A photo that is not yet overdue is not missing.
                times = sequences.trigger_recorder_times
                expected_arrivals = sequences.arrivals[photos] + times[previous + 1] - times[previous]
                has_gap &= ~(expected_arrivals + self._camera.longest_delivery_s > self._now)
            if photos[0, 0] == 0:
                edges[0] += self._compute_prior_costs(photo, triggers)
            return np.asarray(edges + PARAMETERS.missing_photos_cost * has_gap)

        is_fixed = self._fixed_triggers >= 0
        return Lattice(self._candidates, is_fixed, compute_edges, costs.compute_min_skip_costs, PARAMETERS.beam_width)

    def _compute_prior_costs(self, photo: int, triggers: Array) -> Array:
        """Return the cost of the delay and the clock offset that a path's first match implies.

        Neither alone decides a match. A correct clock together with a prompt delivery breaks a tie
        once no more photos are expected.
        """
        sequences, camera = self._sequences, self._camera
        delays = sequences.arrivals[photo] - sequences.trigger_recorder_times[triggers]
        costs = PARAMETERS.long_delay_cost * ~(delays <= camera.longest_delivery_s)
        if self._is_finished:
            offsets = sequences.trigger_utc_times[triggers] - sequences.camera_times[photo]
            is_correct = is_clock_correct(offsets, 0 if sequences.has_subseconds else 0.5)
            is_prompt = np.abs(delays - camera.delivery_s) < PARAMETERS.prompt_delivery_s
            costs += (PARAMETERS.min_margin + 0.5) * ~(is_correct & is_prompt)
        return np.asarray(costs)
