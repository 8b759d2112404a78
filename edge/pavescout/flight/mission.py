"""The flight pattern, and a mission that flies it on one battery."""

from dataclasses import dataclass, field

import numpy as np

from pavescout.arrays import Array, Points
from pavescout.geometry.polyline import compute_length

MIN_FLIGHT_HEIGHT_M, MAX_FLIGHT_HEIGHT_M = 5.0, 120.0
MIN_FLIGHT_SPEED_M_S = 0.5
_EDGE_MARGIN_M = 1.0


@dataclass(frozen=True)
class TimingParameters:
    climb_rate_m_s: float = 2.0
    descent_rate_m_s: float = 1.0
    launch_and_landing_s: float = 45.0  # includes the climb to the return height, and the final descent
    acceleration_m_s2: float = 2.0
    yaw_s: float = 2.0
    max_return_speed_m_s: float = 5.0  # a return to launch ignores the mission's speed


TIMING = TimingParameters()


@dataclass(frozen=True)
class FlightPattern:
    height_m: float
    speed_m_s: float
    across_track_m: float
    along_track_m: float  # with `across_track_m`, the size of a photo's footprint
    forward_overlap: float = 0.75
    side_overlap: float = 0.35

    @property
    def trigger_distance_m(self) -> float:
        return self.along_track_m * (1 - self.forward_overlap)

    @property
    def line_spacing_m(self) -> float:
        return self.across_track_m * (1 - self.side_overlap)

    @property
    def swath_half_width_m(self) -> float:
        """The distance from a leg that is photographed despite wind and GNSS error."""
        return self.across_track_m / 2 - min(_EDGE_MARGIN_M, self.across_track_m / 6)


@dataclass(frozen=True)
class Mission:
    legs: list[Points]
    """The polylines along which the camera triggers, in metres, in flight order."""
    height_m: float
    speed_m_s: float
    trigger_distance_m: float
    detours: dict[int, Points] = field(default_factory=dict)
    """The intermediate waypoints of the transit to each leg index. Index `len(legs)` is the return."""
    home: Array | None = None

    @property
    def takeoff_position(self) -> Array:
        return self.legs[0][0] if self.home is None else self.home

    @property
    def route(self) -> Points:
        """Every vertex from take-off to landing."""
        parts = [part for index, leg in enumerate(self.legs) for part in (self.get_detour(index), leg)]
        return np.vstack([self.takeoff_position, *parts, self.get_detour(len(self.legs)), self.takeoff_position])

    @property
    def photo_count(self) -> int:
        return sum(int(compute_length(leg) / self.trigger_distance_m) + 1 for leg in self.legs)

    @property
    def duration_minutes(self) -> float:
        route = self.route
        return_index = len(route) - len(self.get_detour(len(self.legs))) - 2
        outbound_s = estimate_path_time_s(route[: return_index + 1], self.speed_m_s)
        return (outbound_s + estimate_return_time_s(route[return_index:], self.speed_m_s, self.height_m)) / 60

    def get_detour(self, leg_index: int) -> Points:
        return self.detours.get(leg_index, np.empty((0, 2)))


def estimate_path_time_s(path: Points, speed_m_s: float) -> float:
    """Return the time to fly `path` in still air, with a stop and a turn at every vertex."""
    stop_s = speed_m_s / TIMING.acceleration_m_s2 + TIMING.yaw_s
    return compute_length(path) / speed_m_s + (len(path) - 1) * stop_s


def estimate_return_time_s(path: Points, speed_m_s: float, height_m: float) -> float:
    """Return the time to fly home along `path`, plus that of the take-off and the landing."""
    vertical_s = height_m / TIMING.climb_rate_m_s + height_m / TIMING.descent_rate_m_s + TIMING.launch_and_landing_s
    return estimate_path_time_s(path, min(speed_m_s, TIMING.max_return_speed_m_s)) + vertical_s
