"""Replay of a recorded flight to the daemon: telemetry over loopback TCP, photos into a directory."""

import contextlib
import math
import shutil
import socket
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import numpy as np

from pavescout.errors import PavescoutError
from pavescout.ingest.image_records import build_image_record
from pavescout.ingest.photos import find_photos
from pavescout.ingest.telemetry.encoder import encode_track
from pavescout.ingest.telemetry.logs import is_onboard_log, read_log
from pavescout.ingest.telemetry.tlog import read_packets
from pavescout.ingest.telemetry.track import merge_tracks
from pavescout.onboard.loop import DaemonInputs, run_daemon
from pavescout.pose.geotagging.geotag import estimate_times_from_log
from pavescout.progress import make_progress_bar
from pavescout.report.outputs import ProcessingOutcome
from pavescout.settings import Settings
from pavescout.storage.records.images import ImageStatus

ReplayEvent = tuple[float, bytes | Path]
"""Seconds from the start, and the MAVLink frame to send or the photo to deliver."""

_MAX_PAUSE_S = 2.0
_DEFAULT_DELIVERY_DELAY_S = 0.15


def replay_flight(
    log_path: Path,
    photo_directory: Path | None,
    survey_directory: Path,
    settings: Settings,
    site_path: Path | None,
    speed_factor: float = 1.0,
    camera_source: str | None = None,
) -> ProcessingOutcome | None:
    if camera_source and speed_factor != 1:
        raise PavescoutError("A video plays in real time. Leave --speed out.")
    events = build_replay_schedule(log_path, find_photos(photo_directory) if photo_directory else [], settings)
    stop_event = Event()
    with (
        tempfile.TemporaryDirectory() as intake_directory,
        socket.create_server(("127.0.0.1", 0)) as server,
        ThreadPoolExecutor(1) as executor,
    ):

        def deliver_photo(photo: Path) -> None:
            target_path = Path(intake_directory, photo.relative_to(photo_directory or ""))
            target_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(photo, target_path)

        inputs = DaemonInputs(f"tcp:127.0.0.1:{server.getsockname()[1]}", Path(intake_directory), camera_source)
        replay_future = executor.submit(_serve_replay, events, server, deliver_photo, speed_factor, stop_event)
        try:
            outcome = run_daemon(inputs, survey_directory, settings, site_path, stop_event, grace_period_s=math.inf)
        finally:
            stop_event.set()
        replay_future.result()
    return outcome


def build_replay_schedule(log_path: Path, photo_paths: list[Path], settings: Settings) -> list[ReplayEvent]:
    tracks = read_log(log_path, settings.link.system_id)
    packets = encode_track(tracks[0], epoch=0) if is_onboard_log(log_path) else list(read_packets(log_path))
    if not packets:
        raise PavescoutError(f"{log_path} holds no position or attitude to play.")
    receive_times = np.array([packet.receive_time for packet in packets])
    # A recorder's clock may pause or go backwards.
    elapsed_s = np.r_[0, np.cumsum(np.diff(receive_times).clip(0, _MAX_PAUSE_S))]
    events: list[ReplayEvent] = list(zip(elapsed_s, (packet.frame for packet in packets), strict=True))

    merged_track = merge_tracks(tracks)
    images = [build_image_record(path, str(path), path.name, settings) for path in photo_paths]
    readable_images = [image for image in images if image.status is not ImageStatus.UNREADABLE]
    file_times = {image.id: Path(image.id).stat().st_mtime for image in readable_images}
    capture_times, time_source = estimate_times_from_log(readable_images, file_times, merged_track, settings.camera)
    if readable_images and not capture_times:
        raise PavescoutError(
            f"None of the photos fits a moment in {log_path}. Check that the log is this flight's, or "
            "set clock_offset_s under [camera]."
        )
    delay_s = settings.camera.delivery_s or (_DEFAULT_DELIVERY_DELAY_S if time_source == "trigger" else 0)
    for image in images:
        event_time_s = elapsed_s[-1]  # a photo with no capture time is delivered last, and stays unlocated
        if image.id in capture_times:
            timestamp = capture_times[image.id]
            if clock_samples := merged_track.receive_times:
                timestamp = float(np.interp(timestamp, clock_samples.times, clock_samples.values))
            nearest_index = np.argmin(np.abs(receive_times - timestamp))
            event_time_s = elapsed_s[nearest_index] + timestamp - receive_times[nearest_index] + delay_s
        events.append((event_time_s, Path(image.id)))
    return sorted(events, key=lambda event: event[0])


def _serve_replay(
    events: list[ReplayEvent],
    server: socket.socket,
    deliver_photo: Callable[[Path], None],
    speed_factor: float,
    stop_event: Event,
) -> None:
    server.settimeout(0.2)
    try:
        connection = None
        while connection is None and not stop_event.is_set():
            with contextlib.suppress(TimeoutError):
                connection, _ = server.accept()
        if connection:
            with connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                _send_events(events, connection, deliver_photo, speed_factor, stop_event)
                # Closing with the daemon's heartbeats unread would discard what it has yet to read.
                connection.shutdown(socket.SHUT_WR)
                while connection.recv(4096):
                    pass
    finally:
        stop_event.set()


def _send_events(
    events: list[ReplayEvent],
    connection: socket.socket,
    deliver_photo: Callable[[Path], None],
    speed_factor: float,
    stop_event: Event,
) -> None:
    with make_progress_bar() as progress:
        progress_id = progress.add_task("Flying, seconds", total=int(events[-1][0]))
        start_time_s = time.monotonic()
        for event_time_s, payload in events:
            if stop_event.wait(max(0, start_time_s + event_time_s / speed_factor - time.monotonic())):
                return
            connection.sendall(payload) if isinstance(payload, bytes) else deliver_photo(payload)
            progress.update(progress_id, completed=int(event_time_s))
