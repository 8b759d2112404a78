"""The .tlog format: MAVLink frames, each preceded by its receive time in microseconds."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pymavlink.dialects.v20 import ardupilotmega as mavlink

_FRAME_START_PATTERN = re.compile(rb"[\xfd\xfe]")
_TIMESTAMP_BYTES = 8


class Packet(NamedTuple):
    receive_time: float
    frame: bytes

    def to_record(self) -> bytes:
        return round(self.receive_time * 1e6).to_bytes(_TIMESTAMP_BYTES, "big") + self.frame


def read_packets(path: Path) -> Iterator[Packet]:
    """Yield each intact record, skipping the truncated records and zero padding that a power failure leaves."""
    data = path.read_bytes()
    position = 0
    while match := _FRAME_START_PATTERN.search(data, position + _TIMESTAMP_BYTES, len(data) - 7):
        start = match.start()
        end = start + _get_frame_length(data[start : start + 3])
        timestamp_us = int.from_bytes(data[start - _TIMESTAMP_BYTES : start], "big")
        has_next_record = _FRAME_START_PATTERN.match(data, end + _TIMESTAMP_BYTES)
        if (start == position + _TIMESTAMP_BYTES and has_next_record) or _is_valid_frame(data[start:end]):
            yield Packet(timestamp_us / 1e6, data[start:end])
            position = end
        else:
            position = start + 1 - _TIMESTAMP_BYTES


def get_message_id(frame: bytes) -> int:
    return frame[5] if frame[0] == 0xFE else int.from_bytes(frame[7:10], "little")


def _get_frame_length(header: bytes) -> int:
    if header[0] == 0xFE:
        return header[1] + 8
    return header[1] + 12 + (13 if header[2] & mavlink.MAVLINK_IFLAG_SIGNED else 0)


def _is_valid_frame(frame: bytes) -> bool:
    try:
        message = mavlink.MAVLink(None).decode(bytearray(frame))
    except mavlink.MAVError:
        return False
    return bool(message.get_msgId() >= 0)
