"""Matching of photos to triggers when the photo clock has an unknown offset.

Matching by sequence number fails at the first missed or extra photo. Instead, each candidate clock offset has a cost
for every unmatched photo and trigger. A photo is matched only if all low-cost offsets give it the same trigger.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pavescout.arrays import Array


@dataclass(frozen=True)
class OffsetSearchParameters:
    missed_trigger_cost: int = 1
    extra_photo_cost: int = 4  # Cameras miss triggers, but an extra photo rarely coincides with one.
    final_cost_margin: int = 1
    min_match_count: int = 3
    min_matched_fraction: float = 0.6
    min_flight_gap_s: float = 120
    max_vote_sample_count: int = 150
    vote_margin: int = 4


_PARAMETERS = OffsetSearchParameters()


@dataclass(frozen=True)
class TriggerSequence:
    times: Array
    has_telemetry_at: Callable[[float], bool]
    """Whether telemetry covers a time, so that a trigger at that time would have been received."""


def match_synchronised_times(photo_times: Array, trigger_times: Array, tolerance: float) -> dict[int, int]:
    """Return trigger indices by photo index where the match is unique. Both arrays are sorted and share a clock."""
    earliest = _match_greedily(photo_times, trigger_times, tolerance)
    latest = _match_greedily(-photo_times[::-1], -trigger_times[::-1], tolerance)[::-1]
    is_unique = (earliest >= 0) & (latest >= 0) & (earliest == len(trigger_times) - 1 - latest)
    return {int(photo): int(earliest[photo]) for photo in np.flatnonzero(is_unique)}


def match_with_offset_search(
    photo_times: Array,
    triggers: TriggerSequence,
    tolerances: list[float],
    offset_range: tuple[float, float],
    is_likely: Callable[[float], bool],
) -> dict[int, int]:
    """Return trigger indices by photo index, searching `offset_range` for the offset to add to `photo_times`.

    `tolerances` are ascending. The one after the smallest that fits is used, so that uneven spacing breaks ties.
    """
    votes = [_compute_offset_votes(photo_times, triggers.times, tolerance, offset_range) for tolerance in tolerances]
    max_votes = [counts.max(initial=0) for _, counts in votes]
    if not max_votes[-1]:
        return {}
    smallest_index = next(index for index, count in enumerate(max_votes) if count >= 0.9 * max_votes[-1])
    tolerance_index = min(smallest_index + 1, len(tolerances) - 1)
    tolerance = tolerances[tolerance_index]

    candidates = _select_candidate_offsets(photo_times, triggers.times, tolerance, *votes[tolerance_index])
    fits = [_match_greedily(photo_times + offset, triggers.times, tolerance) for offset in candidates]
    best_fit = max(fits, key=lambda fit: np.count_nonzero(fit >= 0))
    min_count = min(_PARAMETERS.min_match_count, len(photo_times))
    required_count = max(min_count, _PARAMETERS.min_matched_fraction * min(len(photo_times), len(triggers.times)))
    if np.count_nonzero(best_fit >= 0) < required_count:
        return {}
    costs = {
        offset: _compute_match_cost(photo_times + offset, fit, triggers)
        for offset, fit in zip(candidates, fits, strict=True)
    }
    offsets = _select_plausible_offsets(costs, is_likely)
    pairings = [match_synchronised_times(photo_times + offset, triggers.times, tolerance).items() for offset in offsets]
    return dict(set(pairings[0]).intersection(*pairings[1:]))


def count_best_matches(photo_times: Array, trigger_times: Array, tolerance: float) -> int:
    """Return the number of photos matched at the offset with the most votes."""
    if not len(photo_times):
        return 0
    grid, votes = _compute_offset_votes(photo_times, trigger_times, tolerance, (-np.inf, np.inf))
    return int(np.count_nonzero(_match_greedily(photo_times + grid[votes.argmax()], trigger_times, tolerance) >= 0))


def _select_plausible_offsets(costs: dict[float, int], is_likely: Callable[[float], bool]) -> list[float]:
    """Return the lowest-cost offsets. A likely offset wins ties, and tolerates one missed and one extra photo."""
    min_cost = min(costs.values())
    likely_costs = {offset: cost for offset, cost in costs.items() if is_likely(offset)}
    best_likely = [offset for offset, cost in likely_costs.items() if cost == min(likely_costs.values())]
    # Photos from outside the telemetry cost nothing, so another flight's may fit a little better.
    if best_likely:
        same_flight = [offset for offset in costs if abs(offset - best_likely[0]) < _PARAMETERS.min_flight_gap_s]
        if costs[best_likely[0]] == min(costs[offset] for offset in same_flight):
            return best_likely
    max_cost = min_cost + _PARAMETERS.missed_trigger_cost + _PARAMETERS.extra_photo_cost
    alternatives = [offset for offset in best_likely if costs[offset] <= max_cost]
    return [offset for offset, cost in costs.items() if cost < min_cost + _PARAMETERS.final_cost_margin] + alternatives


def _match_greedily(photo_times: Array, trigger_times: Array, tolerance: float) -> Array:
    """Assign each photo, in order, the first unassigned trigger index within `tolerance`, or -1."""
    starts = np.searchsorted(trigger_times, photo_times - tolerance).tolist()
    ends = np.searchsorted(trigger_times, photo_times + tolerance, side="right").tolist()
    assignments = []
    next_trigger = 0
    for start, end in zip(starts, ends, strict=True):
        trigger = max(start, next_trigger)
        assignments.append(trigger if trigger < end else -1)
        next_trigger = trigger + 1 if trigger < end else next_trigger
    return np.array(assignments, int)


def _compute_offset_votes(
    photo_times: Array, trigger_times: Array, tolerance: float, offset_range: tuple[float, float]
) -> tuple[Array, Array]:
    """Return a grid of offsets and, for each, the number of sampled photos within `tolerance` of a trigger."""
    step = min(tolerance / 2, 0.05)
    sample = photo_times[:: -(-len(photo_times) // _PARAMETERS.max_vote_sample_count)]
    # Overlapping tolerance intervals are merged, so that a photo votes once for each offset.
    breaks = np.flatnonzero(np.diff(trigger_times) > 2 * tolerance)
    starts, ends = (trigger_times[np.r_[0, breaks + 1]] - tolerance, trigger_times[np.r_[breaks, -1]] + tolerance)
    lower_bounds, upper_bounds = (np.sort((edges[:, None] - sample).ravel()) for edges in (starts, ends))
    grid_steps = np.arange(np.ceil(2 * tolerance / step) + 1)
    first_steps = np.ceil((trigger_times[:, None] - tolerance - sample[:: -(-len(sample) // 15)]) / step)
    grid = np.unique(np.unique(first_steps)[:, None] + grid_steps) * step
    grid = grid[(grid >= offset_range[0]) & (grid <= offset_range[1])]
    return grid, np.searchsorted(lower_bounds, grid, side="right") - np.searchsorted(upper_bounds, grid)


def _select_candidate_offsets(
    photo_times: Array, trigger_times: Array, tolerance: float, grid: Array, votes: Array
) -> list[float]:
    candidates = grid[votes >= 0.9 * votes.max() - _PARAMETERS.vote_margin]
    counts = np.zeros(len(candidates), int)
    for index, offset in enumerate(candidates):
        ends = np.searchsorted(trigger_times, photo_times + offset + tolerance, side="right")
        counts[index] = np.count_nonzero(ends - np.searchsorted(trigger_times, photo_times + offset - tolerance))
    return list(candidates[counts >= counts.max() - _PARAMETERS.vote_margin].tolist())


def _compute_match_cost(photo_times: Array, trigger_indices: Array, triggers: TriggerSequence) -> int:
    extra_count = sum(map(triggers.has_telemetry_at, photo_times[trigger_indices < 0].tolist()))
    missed_count = len(triggers.times) - np.count_nonzero(trigger_indices >= 0)
    return int(_PARAMETERS.extra_photo_cost * extra_count + _PARAMETERS.missed_trigger_cost * missed_count)
