"""The child process that owns the MAVLink link, so that no other work delays a receive timestamp."""

import logging
import time
from pathlib import Path

import msgspec

from pavescout.ingest.telemetry.decoder import TelemetryDecoder
from pavescout.ingest.telemetry.link import MavlinkConnection
from pavescout.ingest.telemetry.outbound import NamedValue, StatusText
from pavescout.ingest.telemetry.recorder import (
    GEOTAG_CONTEXT_S,
    RecorderClock,
    TelemetryRecorder,
    read_recorded_packets,
)
from pavescout.ingest.telemetry.tlog import Packet
from pavescout.ingest.telemetry.track import TelemetryTrack
from pavescout.pipeline.ipc import ChildProcess, ParentConnection
from pavescout.pipeline.supervisor import ProcessSupervisor, RestartPolicy
from pavescout.settings import LinkSettings

log = logging.getLogger(__name__)

_BATCH_INTERVAL_S = 0.05
_RESTART_POLICY = RestartPolicy(startup_timeout_s=30, heartbeat_timeout_s=30)


class _PacketBatch(msgspec.Struct):
    packets: list[Packet]
    error: str | None


class LinkProcess:
    """The daemon's side of the link: supervises the child and holds the last few minutes of telemetry."""

    def __init__(self, url: str, settings: LinkSettings, clock: RecorderClock, telemetry_directory: Path) -> None:
        self._url = url
        self._supervisor: ProcessSupervisor[_PacketBatch] = ProcessSupervisor(
            lambda: ChildProcess(_PacketBatch, _run_link_process, url, settings, clock, telemetry_directory),
            _RESTART_POLICY,
        )
        self._decoder = TelemetryDecoder(settings.system_id)
        self._error: str | None = "nothing heard yet"
        # After a restart in mid-flight, geotagging needs the recorded telemetry.
        now = clock.get_time()
        for packet in read_recorded_packets(telemetry_directory, now - GEOTAG_CONTEXT_S, now):
            self._decoder.decode_packet(packet)

    @property
    def tracks(self) -> list[TelemetryTrack]:
        return self._decoder.tracks

    @property
    def is_connected(self) -> bool:
        return self._error is None

    def poll_telemetry(self) -> None:
        for batch in self._supervisor.child.receive_messages():
            self._supervisor.mark_ready()
            for packet in batch.packets:
                self._decoder.decode_packet(packet)
            if batch.error != self._error:
                self._error = batch.error
                if batch.error:
                    log.warning("No telemetry from %s: %s", self._url, batch.error)
                else:
                    log.info("Receiving telemetry from %s", self._url)
        if failure_reason := self._supervisor.restart_if_failed():
            log.warning("The link process %s; starting another", failure_reason)
            self._error = f"its process {failure_reason}"

    def send_message(self, message: StatusText | NamedValue) -> None:
        """Send `message` if connected. A `StatusText` is always sent, since a silent autopilot may still forward it."""
        if self.is_connected or isinstance(message, StatusText):
            self._supervisor.child.send_message(message)

    def discard_earlier_tracks(self) -> None:
        del self._decoder.tracks[:-1]

    def discard_before(self, timestamp: float) -> None:
        tracks = self._decoder.tracks
        tracks[:-1] = [old for old in tracks[:-1] if old.receive_times and old.receive_times.values[-1] > timestamp]
        for track in tracks:
            track.discard_before(track.to_boot_time(timestamp))

    def close(self) -> None:
        self._supervisor.close()


def _run_link_process(
    parent_address: str, url: str, settings: LinkSettings, clock: RecorderClock, telemetry_directory: Path
) -> None:
    parent: ParentConnection[StatusText | NamedValue] = ParentConnection(StatusText | NamedValue, parent_address)
    link, recorder = MavlinkConnection(url, settings), TelemetryRecorder(telemetry_directory)
    while parent.is_alive:
        for message in parent.receive_messages():
            link.send_message(message)
        packets: list[Packet] = []
        deadline = time.monotonic() + _BATCH_INTERVAL_S
        while time.monotonic() < deadline:
            frames = link.read_frames(_BATCH_INTERVAL_S)
            receive_time = round(clock.get_time(), 6)
            packets += [Packet(receive_time, frame) for frame in frames]
        recorder.write_packets(packets)
        parent.send_message(_PacketBatch(packets, link.failure_reason))
