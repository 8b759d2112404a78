"""Encoding of the survey status as MAVLink messages."""

from collections.abc import Iterator
from itertools import cycle

from pavescout.flight.status.snapshot import StatusSnapshot
from pavescout.ingest.telemetry.outbound import MavlinkSeverity, NamedValue, StatusText

_TEXT_INTERVAL_S = 30.0
_VALUE_NAMES = ("PS_DONE", "PS_WAIT", "PS_COVER", "PS_CRACK_M", "PS_DISK_GB")


class RadioStatusEncoder:
    def __init__(self) -> None:
        self._value_indices = cycle(range(len(_VALUE_NAMES)))
        self._last_text, self._next_text_s = "", 0.0

    def generate_messages(self, status: StatusSnapshot, now: float) -> Iterator[NamedValue | StatusText]:
        """Yield one named value per call, round-robin to save bandwidth, and the status text when it is due."""
        coverage_percent, crack_length_m = status.coverage_percent, status.open_m + status.sealed_m
        values = (status.done, status.waiting, coverage_percent, crack_length_m, status.disk_free_gb)
        value_index = next(self._value_indices)
        if (value := values[value_index]) is not None:
            yield NamedValue(_VALUE_NAMES[value_index], value)
        # QGroundControl cannot show named values, so they are also sent periodically as text.
        percent_text = "" if coverage_percent is None else f" {int(coverage_percent)}%"
        text = f"{status.done} done {status.waiting} wait{percent_text} {crack_length_m:.0f}m cracks"
        if text != self._last_text and now >= self._next_text_s and status.link:
            self._last_text, self._next_text_s = text, now + _TEXT_INTERVAL_S
            yield StatusText(MavlinkSeverity.INFO, f"{text} {status.disk_free_gb:.0f}GB")
