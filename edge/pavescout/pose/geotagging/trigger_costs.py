"""The cost of each photo-to-trigger assignment, as a negative log-likelihood ratio.

Between two matched photos, the camera clock's interval, the arrival interval and the image motion
must each agree with the two triggers. No cost depends on the delivery delay being short.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from pavescout.arrays import Array


@dataclass(frozen=True)
class MatchingParameters:
    """Costs and margins are in nats."""

    min_margin: float = 7.0  # The minimum extra cost of every alignment that gives a photo another trigger.
    min_confirmed_margin: float = 2.0  # The same for leaving it unmatched, if a neighbour confirms the match.
    beam_width: float = 30.0
    missing_photos_cost: float = 2.5  # For a run of any length, since a stalled camera misses many triggers.
    extra_photo_cost: float = 9.0
    lost_triggers_cost: float = 1.0
    long_delay_cost: float = 1.5
    max_clock_cost: float = 14.0
    max_arrival_cost: float = 9.0
    max_motion_cost: float = 11.0
    unverified_motion_cost: float = 3.0
    max_fit_cost: float = 6.0  # A higher clock or motion cost contradicts a match.
    max_arrival_fit_cost: float = 3.0
    max_fit_reward: float = 5.0
    clock_sigma_range_s: tuple[float, float] = (0.015, 0.15)
    min_arrival_sigma_s: float = 0.025
    motion_sigma_range: tuple[float, float] = (0.003, 0.06)
    provisional_motion_sigma_factor: float = 2.0
    min_sample_count: int = 4
    max_delay_drift: float = 0.04  # Per photo, in trigger intervals. More is a backlog, which preserves only order.
    max_confirming_arrival_sigma: float = 0.25  # In trigger intervals.
    max_early_arrival_s: float = 0.25
    clock_tolerance_s: float = 0.3
    prompt_delivery_s: float = 1.0
    max_inference_interval_s: float = 30.0
    max_inference_spread_s: float = 0.08
    context_photo_count: int = 12


PARAMETERS = MatchingParameters()


@dataclass(frozen=True)
class Sequences:
    """Photos and triggers in exposure order, each padded at both ends by a NaN sentinel."""

    camera_times: Array
    has_subseconds: bool
    arrivals: Array
    motions: Array  # measured, from the previous photo to each photo
    trigger_utc_times: Array
    trigger_recorder_times: Array
    predicted_motions: Array
    lost_totals: Array  # the cumulative count of triggers that can have been lost before each trigger


@dataclass(frozen=True)
class NoiseModel:
    clock_sigma_s: float
    arrival_sigma_s: float  # NaN if the delay is not steady, which disables the arrival cost
    motion_sigmas: Array
    motion_gain: complex  # Measured over predicted shift. It absorbs errors of height, focal length and mounting.


def guess_noise_model(sequences: Sequences) -> NoiseModel:
    """Return a low-variance model that needs no alignment, for finding the first alignment."""
    interval_s = _compute_median(np.diff(sequences.trigger_recorder_times))
    is_steady = abs(_compute_median(np.diff(sequences.arrivals)) - interval_s) < 0.25 * interval_s
    measured, predicted = (
        _compute_median(np.abs(_get_shifts(motions)))
        for motions in (sequences.motions, np.diagonal(sequences.predicted_motions, 1).T)
    )
    return NoiseModel(
        clock_sigma_s=2 * PARAMETERS.clock_sigma_range_s[0],
        arrival_sigma_s=0.2 * interval_s if is_steady else np.nan,
        motion_sigmas=np.full(3, 4 * PARAMETERS.motion_sigma_range[0]),
        motion_gain=measured / predicted if measured > 0 and predicted > 0 else 1,
    )


def fit_noise_model(sequences: Sequences, path: Array, initial: NoiseModel) -> NoiseModel:
    """Estimate the noise from the residuals along `path`, a trigger index or -1 for each photo."""
    photos = 1 + np.flatnonzero((path[1:] >= 0) & (path[:-1] >= 0))
    edges = (photos - 1, path[photos - 1], photos, path[photos])
    measured = _get_shifts(sequences.motions[photos])
    predicted = _get_shifts(sequences.predicted_motions[edges[1], edges[3]])
    is_usable = np.isfinite(measured) & (np.abs(predicted) > 0)
    gains = measured[is_usable] / predicted[is_usable]
    if len(gains) >= PARAMETERS.min_sample_count:
        gain = complex(np.median(gains.real), np.median(gains.imag))
        initial = replace(initial, motion_gain=gain)
    clock, arrival, motion = _compute_residuals(sequences, initial.motion_gain, *edges)

    interval_s = _compute_median(np.diff(sequences.trigger_recorder_times))
    arrival_sigma_s = _estimate_sigma(arrival, (PARAMETERS.min_arrival_sigma_s, np.inf))
    inliers = arrival[np.abs(arrival) < 2 * arrival_sigma_s]
    # Jitter cancels in the sum of consecutive residuals; a growing or draining backlog does not.
    max_drift_s = PARAMETERS.max_delay_drift * interval_s * len(inliers) + arrival_sigma_s
    is_steady = arrival_sigma_s < interval_s and abs(inliers.sum()) < max_drift_s
    return replace(
        initial,
        clock_sigma_s=_estimate_sigma(clock, PARAMETERS.clock_sigma_range_s),
        arrival_sigma_s=arrival_sigma_s if is_steady else np.nan,
        motion_sigmas=np.array([_estimate_sigma(axis, PARAMETERS.motion_sigma_range) for axis in motion.T]),
    )


def widen_motion_noise(noise: NoiseModel) -> NoiseModel:
    """Discount the small variations of motion, such as gusts. A skipped trigger or a turn still counts in full."""
    sigmas = noise.motion_sigmas * PARAMETERS.provisional_motion_sigma_factor
    return replace(noise, motion_sigmas=sigmas.clip(*PARAMETERS.motion_sigma_range))


class AlignmentCosts:
    """The edge costs of a `Lattice`, without the priors on a path's first and last match."""

    def __init__(self, sequences: Sequences, noise: NoiseModel) -> None:
        self._sequences, self._noise = sequences, noise
        self._baselines = self._compute_baselines()

    @property
    def is_arrival_precise(self) -> bool:
        """Whether an arrival interval distinguishes a trigger from the next one."""
        interval_s = _compute_median(np.diff(self._sequences.trigger_recorder_times))
        return self._noise.arrival_sigma_s < PARAMETERS.max_confirming_arrival_sigma * interval_s

    def compute_fit_costs(
        self, previous_photos: Array, previous_triggers: Array, photos: Array | int, triggers: Array
    ) -> tuple[Array, Array, Array]:
        """Return the clock, arrival and motion costs; NaN where that evidence is missing."""
        noise = self._noise
        clock, arrival, motion = _compute_residuals(
            self._sequences, noise.motion_gain, previous_photos, previous_triggers, photos, triggers
        )
        if self._sequences.has_subseconds:
            clock_cost = _compute_student_cost(clock / noise.clock_sigma_s)
        else:  # The difference of two truncation errors has a triangular density over +-1 s.
            excess = (np.abs(clock) - 1).clip(min=0) / (2 * PARAMETERS.clock_sigma_range_s[0])
            clock_cost = _compute_student_cost(excess) - np.log((1 - np.abs(clock)).clip(min=0.1))
        motion_cost = _compute_student_cost(motion / noise.motion_sigmas).sum(axis=-1)
        arrival_cost = _compute_student_cost(arrival / noise.arrival_sigma_s)
        return (
            np.minimum(clock_cost, PARAMETERS.max_clock_cost),
            np.minimum(arrival_cost, PARAMETERS.max_arrival_cost),
            np.minimum(motion_cost, PARAMETERS.max_motion_cost),
        )

    def compute_edge_costs(
        self, previous_photos: Array, previous_triggers: Array, photo: int, triggers: Array
    ) -> Array:
        """Return the cost of the fit and of the photos skipped, but not of the triggers skipped."""
        fit_cost = self._sum_fit_costs(previous_photos, previous_triggers, photo, triggers)
        skipped = photo - previous_photos - 1
        totals = self._sequences.lost_totals
        return np.asarray(
            fit_cost
            + np.where(skipped, PARAMETERS.lost_triggers_cost, -self._baselines[photo])
            + PARAMETERS.extra_photo_cost * np.maximum(skipped - (totals[triggers] - totals[previous_triggers]), 0)
        )

    def compute_min_skip_costs(self, photos: Array, triggers: Array, next_photo: int) -> Array:
        totals = self._sequences.lost_totals
        unexplained = next_photo - photos - 1 - (totals[-1] - totals[triggers])
        return np.asarray(PARAMETERS.extra_photo_cost * np.maximum(unexplained, 0))

    def _sum_fit_costs(
        self, previous_photos: Array, previous_triggers: Array, photos: Array | int, triggers: Array
    ) -> Array:
        costs = self.compute_fit_costs(previous_photos, previous_triggers, photos, triggers)
        clock, arrival, motion = (np.fmax(cost, 0) for cost in costs)  # fmax turns NaN into 0
        # A trigger with no pose must not fit a measured motion better than one with a pose does.
        is_measured = np.isfinite(self._sequences.motions[photos, 0]) & (previous_photos + 1 == photos)
        unverified = PARAMETERS.unverified_motion_cost * (is_measured & np.isnan(costs[2]))
        return np.asarray(clock + arrival + motion + unverified)

    def _compute_baselines(self) -> Array:
        """Return the cost of each photo pair at a random trigger pair of the same flight.

        Subtracting it makes a fit count only as far as it is distinctive: on a perfectly regular
        strip, a match then costs the same as a photo whose trigger was lost.
        """
        photo_count, trigger_count = len(self._sequences.arrivals), len(self._sequences.lost_totals)
        baselines, photos = np.zeros(photo_count), np.arange(2, photo_count - 1)[:, None]
        if len(photos) and trigger_count > 3:
            starts = [np.arange(1, trigger_count - 1 - step) for step in (1, 2)]
            steps = np.repeat([1, 2], [len(indices) for indices in starts])
            first = np.concatenate(starts)
            costs = self._sum_fit_costs(photos - 1, first, photos, first + steps)
            costs += PARAMETERS.missing_photos_cost * (steps - 1)
            baselines[2:-1] = np.log(len(starts[0])) - logsumexp(-costs, axis=1)
        return np.minimum(baselines, PARAMETERS.max_fit_reward)


def _compute_residuals(
    sequences: Sequences,
    gain: complex,
    previous_photos: Array,
    previous_triggers: Array,
    photos: Array | int,
    triggers: Array,
) -> tuple[Array, Array, Array]:
    def subtract_intervals(photo_times: Array, trigger_times: Array) -> Array:
        photo_intervals = photo_times[photos] - photo_times[previous_photos]
        trigger_intervals = trigger_times[triggers] - trigger_times[previous_triggers]
        return np.asarray(photo_intervals - trigger_intervals)

    is_adjacent = np.asarray(previous_photos + 1 == photos)
    motion = np.where(is_adjacent[..., None], sequences.motions[photos], np.nan)
    if np.isfinite(motion).any():
        matrix = np.array([[gain.real, gain.imag, 0], [-gain.imag, gain.real, 0], [0, 0, 1]])
        motion = motion - sequences.predicted_motions[previous_triggers, triggers] @ matrix
        motion[..., 2] -= 2 * np.pi * np.rint(motion[..., 2] / (2 * np.pi))
    return (
        subtract_intervals(sequences.camera_times, sequences.trigger_utc_times),
        subtract_intervals(sequences.arrivals, sequences.trigger_recorder_times),
        motion,
    )


def _get_shifts(motions: Array) -> Array:
    return np.asarray(motions[..., 0] + 1j * motions[..., 1])


def _compute_student_cost(normalised_residuals: Array) -> Array:
    """Return the negative log-density of Student's t (6 degrees of freedom), less its minimum."""
    return np.asarray(3.5 * np.log1p(np.square(normalised_residuals) / 6))


def _compute_median(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else np.nan


def _estimate_sigma(residuals: Array, limits: tuple[float, float]) -> float:
    """Overestimate for small samples, since the path was selected for its small residuals."""
    finite = np.abs(residuals[np.isfinite(residuals)])
    if len(finite) < PARAMETERS.min_sample_count:
        return limits[1]
    return float(np.clip(np.percentile(finite, 70) * (1 + 5 / len(finite)), *limits))
