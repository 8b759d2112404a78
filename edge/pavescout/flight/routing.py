"""Order legs into a short tour, and split the tour into one mission per battery."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pavescout.arrays import Array, Points
from pavescout.errors import PavescoutError
from pavescout.flight.airspace import Airspace
from pavescout.flight.mission import FlightPattern, Mission, estimate_path_time_s, estimate_return_time_s
from pavescout.geometry.polyline import compute_arc_lengths, compute_length, slice_polyline


@dataclass(frozen=True)
class RoutingParameters:
    min_gain_m: float = 20.0  # of a 2-opt move; smaller gains would only make the pattern irregular
    min_gain_s: float = 30.0  # of another starting leg
    max_starts: int = 32
    max_ordered_legs: int = 600  # over all starts, which bounds the run time
    max_pass_count: int = 10
    max_piece_fraction: float = 0.1  # of a battery; a mission may end after any piece of a leg
    battery_change_s: float = 300.0
    max_detour_m: float = 300.0  # beyond this, a new take-off point replaces a detour around, say, a runway's end


PARAMETERS = RoutingParameters()


def route_missions(
    legs: list[Points], pattern: FlightPattern, airspace: Airspace, battery_minutes: float, home: Array | None
) -> list[Mission]:
    """Return the quickest missions among tours that start from different legs.

    If `home` is None, each mission takes off below its first waypoint.
    """
    start_count = int(np.clip(PARAMETERS.max_ordered_legs // len(legs), 1, min(2 * len(legs), PARAMETERS.max_starts)))
    best_missions, best_cost_s = [], np.inf
    for first_leg in np.arange(start_count) * 2 * len(legs) // start_count:
        tour = _order_legs(legs, first_leg, home)
        missions, cost_s = _split_by_battery(tour, pattern, airspace, battery_minutes * 60, home)
        if cost_s < best_cost_s - PARAMETERS.min_gain_s:
            best_missions, best_cost_s = missions, cost_s
    if not best_missions:
        raise PavescoutError(
            f"Some pavement cannot be reached and left within --battery-minutes {battery_minutes:g} at "
            f"{pattern.speed_m_s:.1f} m/s, inside the fence and clear of other sections. "
            + ("Give more minutes." if home is None else "Move or omit --home, or give more minutes.")
        )
    return best_missions


def _order_legs(legs: list[Points], first_leg: int, home: Array | None) -> list[Points]:
    """Return `legs` as a closed tour, by nearest neighbour from the directed leg `first_leg`, and then 2-opt."""
    endpoints = np.array([leg[[0, -1]] for leg in legs]) @ (1, 1j)
    # A directed leg is 2 * index if it is flown forwards, and 2 * index + 1 if it is reversed.
    starts, ends = endpoints.ravel(), endpoints[:, ::-1].ravel()
    origin_point = starts[first_leg] if home is None else home @ (1, 1j)
    tour, is_visited, position = np.zeros(len(legs), int), np.zeros(len(starts), bool), starts[first_leg]
    for rank in range(len(legs)):
        tour[rank] = nearest = np.where(is_visited, np.inf, np.abs(starts - position)).argmin()
        is_visited[[nearest, nearest ^ 1]], position = True, ends[nearest]
    for _ in range(PARAMETERS.max_pass_count):
        previous_tour = tour.copy()
        for first in range(int(home is None), len(tour)):
            before, start = ends[tour[first - 1]] if first else origin_point, starts[tour[first]]
            last_ends, afters = ends[tour[first:]], np.append(starts[tour[first + 1 :]], origin_point)
            gains_m = abs(before - start) + abs(last_ends - afters) - abs(before - last_ends) - abs(start - afters)
            if gains_m.max() > PARAMETERS.min_gain_m:
                span = slice(first, first + gains_m.argmax() + 1)
                tour[span] = tour[span][::-1] ^ 1
        if np.array_equal(tour, previous_tour):
            break
    return [legs[directed // 2][:: -1 if directed % 2 else 1] for directed in tour]


def _split_by_battery(
    legs: list[Points], pattern: FlightPattern, airspace: Airspace, battery_s: float, home: Array | None
) -> tuple[list[Mission], float]:
    """Split the ordered `legs` by dynamic programming. Return the missions and their cost, infinite if none fit."""
    speed_m_s = pattern.speed_m_s
    max_piece_m = PARAMETERS.max_piece_fraction * battery_s * speed_m_s
    pieces = [(index, start_m, end_m) for index, leg in enumerate(legs) for start_m, end_m in _divide(leg, max_piece_m)]
    lines = [slice_polyline(legs[index], start_m, end_m) for index, start_m, end_m in pieces]

    def estimate_transit_s(start: Array, end: Array, is_return: bool = False) -> float:
        path = airspace.find_path(start, end)
        if path is None or (home is None and compute_length(path) > np.hypot(*(end - start)) + PARAMETERS.max_detour_m):
            return math.inf
        if is_return:
            return estimate_return_time_s(path, speed_m_s, pattern.height_m)
        return estimate_path_time_s(path, speed_m_s)

    line_times_s = [estimate_path_time_s(line, speed_m_s) for line in lines]
    link_times_s = [
        # Consecutive pieces of one leg are joined, which saves the stop between them.
        -estimate_path_time_s(np.zeros((2, 2)), speed_m_s)
        if pieces[index][0] == pieces[index + 1][0]
        else estimate_transit_s(line[-1], next_line[0])
        for index, (line, next_line) in enumerate(pairwise(lines))
    ]
    costs_s, first_indices = np.r_[0, np.full(len(lines), np.inf)], np.zeros(len(lines) + 1, int)
    for first in range(len(lines)):
        takeoff = lines[first][0] if home is None else home
        elapsed_s = estimate_transit_s(takeoff, lines[first][0])
        for last in range(first, len(lines)):
            elapsed_s += line_times_s[last] + (link_times_s[last - 1] if last > first else 0)
            cost_s = costs_s[first] + PARAMETERS.battery_change_s + elapsed_s
            if elapsed_s > battery_s:
                break
            if cost_s < costs_s[last + 1]:
                return_s = estimate_transit_s(lines[last][-1], takeoff, is_return=True)
                if elapsed_s + return_s <= battery_s and cost_s + return_s < costs_s[last + 1]:
                    costs_s[last + 1], first_indices[last + 1] = cost_s + return_s, first
    if np.isinf(costs_s[-1]):
        return [], np.inf

    missions, end_index = [], len(lines)
    while end_index:
        spans_m: dict[int, list[float]] = {}
        for index, start_m, end_m in pieces[first_indices[end_index] : end_index]:
            spans_m.setdefault(index, [start_m, end_m])[1] = end_m
        mission_legs = [slice_polyline(legs[index], *span_m) for index, span_m in spans_m.items()]
        missions.append(_build_mission(mission_legs, pattern, airspace, home))
        end_index = first_indices[end_index]
    return missions[::-1], float(costs_s[-1])


def _divide(leg: Points, max_length_m: float) -> list[tuple[float, float]]:
    """Return the arc-length ranges of equal pieces of `leg`."""
    length_m = float(compute_arc_lengths(leg)[-1])
    return list(pairwise(np.linspace(0, length_m, int(length_m / max_length_m) + 2).tolist()))


def _build_mission(legs: list[Points], pattern: FlightPattern, airspace: Airspace, home: Array | None) -> Mission:
    takeoff = legs[0][0] if home is None else home
    transits = zip([takeoff, *(leg[-1] for leg in legs)], [*(leg[0] for leg in legs), takeoff], strict=True)
    detours = {}
    for index, (start, end) in enumerate(transits):
        path = airspace.find_path(start, end)
        assert path is not None
        detours[index] = path[1:-1]
    return Mission(legs, pattern.height_m, pattern.speed_m_s, pattern.trigger_distance_m, detours, home)
