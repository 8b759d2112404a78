"""Outbound MAVLink messages, rate-limited because they share the pilot's radio link."""

from collections import deque
from enum import IntEnum
from typing import Any

import msgspec

_MAX_BYTES_PER_S = 180
_MAX_QUEUE_LENGTH = 16


class MavlinkSeverity(IntEnum):
    """Mission Planner's HUD shows warnings. QGroundControl also speaks notices."""

    WARNING = 4
    NOTICE = 5
    INFO = 6


class StatusText(msgspec.Struct, frozen=True, tag=True):
    severity: MavlinkSeverity
    text: str  # at most 50 ASCII characters, since Mission Planner does not join longer ones


class NamedValue(msgspec.Struct, frozen=True, tag=True):
    name: str
    value: float


class RateLimitedQueue:
    """A bounded priority queue that releases at most `_MAX_BYTES_PER_S` in any one second."""

    def __init__(self) -> None:
        self._pending: list[tuple[int, int, Any]] = []
        self._sent: deque[tuple[float, int]] = deque()

    def __len__(self) -> int:
        return len(self._pending)

    def push_message(self, message: object, size_bytes: int, priority: int) -> None:
        self._pending.append((priority, size_bytes, message))
        self._pending.sort(key=lambda entry: -entry[0])
        del self._pending[_MAX_QUEUE_LENGTH:]

    def pop_message(self, now: float) -> Any:
        while self._sent and now - self._sent[0][0] > 1.1:  # a 10 % margin for transmission jitter
            self._sent.popleft()
        sent_bytes = sum(size for _, size in self._sent)
        if not self._pending or sent_bytes + self._pending[0][1] > _MAX_BYTES_PER_S:
            return None
        _, size, message = self._pending.pop(0)
        self._sent.append((now, size))
        return message
