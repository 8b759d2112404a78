"""Read a flight log in any supported format."""

from collections.abc import Iterable
from pathlib import Path

from pavescout.errors import PavescoutError
from pavescout.ingest.telemetry.decoder import TelemetryDecoder
from pavescout.ingest.telemetry.tlog import Packet, read_packets
from pavescout.ingest.telemetry.track import TelemetryTrack

_DATAFLASH_MAGIC, _ULOG_MAGIC = b"\xa3\x95", b"ULog"


def is_onboard_log(path: Path) -> bool:
    return _read_magic_bytes(path).startswith((_DATAFLASH_MAGIC, _ULOG_MAGIC))


def read_log(path: Path, system_id: int | None = None) -> list[TelemetryTrack]:
    """Return one track for each boot of the autopilot."""
    try:
        if _read_magic_bytes(path).startswith(_DATAFLASH_MAGIC):
            from pavescout.ingest.telemetry.dataflash import read_dataflash

            return [read_dataflash(path)]
        if _read_magic_bytes(path) == _ULOG_MAGIC:
            from pavescout.ingest.telemetry.ulog import read_ulog

            return [read_ulog(path)]
    except Exception as error:  # the parsers raise arbitrary exception types for corrupt input
        raise PavescoutError(
            f"{path} is damaged, or from firmware too old to read ({error!r}). Give the ground "
            "station's .tlog of the flight instead."
        ) from error
    if tracks := decode_packets(read_packets(path), system_id):
        return tracks
    raise PavescoutError(f"{path} holds no telemetry from an autopilot. Give a .tlog, an ArduPilot .bin or a PX4 .ulg.")


def decode_packets(packets: Iterable[Packet], system_id: int | None) -> list[TelemetryTrack]:
    decoder = TelemetryDecoder(system_id)
    for packet in packets:
        decoder.decode_packet(packet)
    return decoder.tracks


def _read_magic_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(_ULOG_MAGIC))
