"""A sorted time series that does not interpolate across gaps."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

_MIN_GAP_THRESHOLD_S = 0.35
_MAX_GAP_THRESHOLD_S = 2.5


class TimeSeries[T]:
    def __init__(self) -> None:
        self.times: list[float] = []
        self.values: list[T] = []

    def __len__(self) -> int:
        return len(self.times)

    def __iter__(self) -> Iterator[tuple[float, T]]:
        return zip(self.times, self.values, strict=True)

    def add_sample(self, time: float, value: T) -> None:
        """Insert a sample in time order, unless one already exists at `time`."""
        index = bisect_left(self.times, time)
        if self.times[index : index + 1] != [time]:
            self.times.insert(index, time)
            self.values.insert(index, value)

    def find_bracket(self, time: float) -> tuple[T, T, float] | None:
        """Return the values on either side of `time` and the interpolation fraction; None in a gap or out of range."""
        next_index = min(bisect_right(self.times, time), len(self) - 1)
        if next_index < 1 or time > self.times[-1]:
            return None
        start, end = self.times[next_index - 1 : next_index + 1]
        if end - start > _MIN_GAP_THRESHOLD_S:
            window = self.times[max(0, next_index - 6) : next_index + 6]
            median_interval = median(later - earlier for earlier, later in pairwise(window))
            if end - start > min(2.5 * median_interval, _MAX_GAP_THRESHOLD_S):
                return None
        return self.values[next_index - 1], self.values[next_index], (time - start) / (end - start)

    def find_nearest(self, time: float, tolerance_s: float = float("inf")) -> T | None:
        next_index = bisect_left(self.times, time)
        candidates = [index for index in (next_index - 1, next_index) if 0 <= index < len(self)]
        nearest = min(candidates, key=lambda index: abs(self.times[index] - time), default=None)
        return None if nearest is None or abs(self.times[nearest] - time) > tolerance_s else self.values[nearest]

    def discard_before(self, time: float) -> None:
        """Delete the samples before `time`, but keep the last sample to record that the stream exists."""
        count = min(bisect_left(self.times, time), len(self) - 1)
        if count > 0:
            del self.times[:count], self.values[:count]
