"""Recording of raw telemetry as .tlog files, which any ground station can replay."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pavescout.ingest.telemetry.tlog import Packet, read_packets
from pavescout.time_source import SYSTEM_TIME, TimeSource

GEOTAG_CONTEXT_S = 300
"""The time window of neighbouring photos and telemetry that is used to geotag a photo."""

_FILE_ROTATION_INTERVAL_S = 300
_FSYNC_INTERVAL_S = 1.0
_MAX_BUFFER_BYTES = 32 * 2**20


@dataclass(frozen=True)
class RecorderClock:
    """The monotonic clock that timestamps a survey's telemetry and photos, across restarts.

    A companion computer with no network may boot in 1970 and jump later. The clock therefore starts from the wall
    clock only if that is later than every recorded timestamp, and then follows monotonic time.
    """

    monotonic_offset_s: float
    is_wall_clock_based: bool
    time_source: TimeSource = SYSTEM_TIME

    @classmethod
    def from_last_timestamp(cls, last_timestamp: float, time_source: TimeSource = SYSTEM_TIME) -> "RecorderClock":
        wall_time_s = time_source.get_wall_time_s()
        offset_s = (wall_time_s if wall_time_s > last_timestamp else last_timestamp + 3600) - time_source.get_time_s()
        return cls(offset_s, wall_time_s > last_timestamp, time_source)

    def get_time(self) -> float:
        return self.monotonic_offset_s + self.time_source.get_time_s()


class TelemetryRecorder:
    """Appends packets to the newest file. While the disk is full, it buffers up to `_MAX_BUFFER_BYTES` in memory."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._buffer = bytearray()
        self._file_start_time = self._last_fsync_time = -float("inf")

    def write_packets(self, packets: list[Packet]) -> None:
        if not (packets or self._buffer):
            return
        now = packets[-1].receive_time if packets else self._file_start_time
        if not self._buffer and now - self._file_start_time > _FILE_ROTATION_INTERVAL_S:
            self._file_start_time = packets[0].receive_time
        if len(self._buffer) < _MAX_BUFFER_BYTES:
            self._buffer += b"".join(packet.to_record() for packet in packets)
        try:
            self._directory.mkdir(exist_ok=True)
            with (self._directory / f"{self._file_start_time:014.3f}.tlog").open("ab", buffering=0) as file:
                del self._buffer[: file.write(self._buffer)]
                if not packets or now - self._last_fsync_time > _FSYNC_INTERVAL_S:
                    os.fsync(file.fileno())
                    self._last_fsync_time = now
        except OSError:
            pass  # The daemon reports a full disk, and the next write retries.


def read_recorded_packets(directory: Path, start: float, end: float) -> Iterator[Packet]:
    """Yield all packets of each recording that may overlap the interval from `start` to `end`."""
    files = _list_recordings(directory)
    starts = [float(path.stem) for path in files]
    for path, file_start, file_end in zip(files, starts, [*starts[1:], float("inf")], strict=False):
        if file_start <= end and file_end >= start:
            yield from read_packets(path)


def list_recordings_since(directory: Path, start: float) -> list[Path]:
    """Return the recordings that may hold packets from `start` onwards."""
    files = _list_recordings(directory)
    return files[max(0, sum(float(path.stem) <= start for path in files) - 1) :]


def read_last_timestamp(directory: Path) -> float:
    files = _list_recordings(directory)
    if not files:
        return 0.0
    # A partially written record can decode to any timestamp.
    timestamps = [packet.receive_time for packet in read_packets(files[-1])]
    file_start = float(files[-1].stem)
    return max((timestamp for timestamp in timestamps if timestamp < file_start + 86_400), default=file_start)


def _list_recordings(directory: Path) -> list[Path]:
    return sorted(directory.glob("[0-9]" * 10 + ".[0-9][0-9][0-9].tlog"))
