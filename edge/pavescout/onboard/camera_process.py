"""The child process that owns a live camera and saves a frame on request."""

import logging
import time
from pathlib import Path

import msgspec

from pavescout.atomic_write import write_file_atomically
from pavescout.errors import PavescoutError
from pavescout.geometry.projection import WGS84
from pavescout.ingest.telemetry.recorder import RecorderClock
from pavescout.ingest.telemetry.track import GlobalPosition, TelemetryTrack
from pavescout.ingest.video import VideoSource, format_frame_name
from pavescout.pipeline.ipc import ChildProcess, ParentConnection
from pavescout.pipeline.supervisor import ProcessSupervisor, RestartPolicy

log = logging.getLogger(__name__)

_RESTART_POLICY = RestartPolicy(startup_timeout_s=20, heartbeat_timeout_s=20)
_MIN_CAPTURE_HEIGHT_M = 2.0


class _CameraStatus(msgspec.Struct):
    error: str | None


class CameraProcess:
    """The daemon's side of the camera: requests a frame every `spacing_m` of flight."""

    def __init__(self, source: str, frame_directory: Path, spacing_m: float, clock: RecorderClock) -> None:
        self._source, self._frame_directory, self._spacing_m, self._clock = source, frame_directory, spacing_m, clock
        self._supervisor: ProcessSupervisor[_CameraStatus] | None = None
        self._last_capture_position: GlobalPosition | None = None
        self._error: str | None = "not open yet"

    def poll_camera(self, track: TelemetryTrack) -> None:
        if self._supervisor is None:
            # The first frame of a video file is synchronised with the first telemetry.
            start_time_s = track.receive_times.values[0] - self._clock.monotonic_offset_s
            arguments = (self._source, self._frame_directory, self._clock, start_time_s)
            self._supervisor = ProcessSupervisor(
                lambda: ChildProcess(_CameraStatus, _run_camera_process, *arguments), _RESTART_POLICY
            )
        for status in self._supervisor.child.receive_messages():
            self._supervisor.mark_ready()
            if status.error != self._error:
                self._error = status.error
                log.warning(status.error) if status.error else log.info("The camera is running")
        if failure_reason := self._supervisor.restart_if_failed():
            log.warning("The camera process %s; starting another", failure_reason)
            self._error = "not open yet"
        elif self._error is None and track.position and self._is_capture_due(track.position.values[-1]):
            self._last_capture_position = track.position.values[-1]
            self._supervisor.child.send_message(True)

    def close(self) -> None:
        if self._supervisor:
            self._supervisor.close()

    def _is_capture_due(self, position: GlobalPosition) -> bool:
        previous = self._last_capture_position
        distance_m = WGS84.inv(*previous[:2], *position[:2])[2] if previous else self._spacing_m
        return bool(position.above_home_m > _MIN_CAPTURE_HEIGHT_M and distance_m >= self._spacing_m)


def _run_camera_process(
    parent_address: str, source: str, frame_directory: Path, clock: RecorderClock, start_time_s: float
) -> None:
    parent: ParentConnection[bool] = ParentConnection(bool, parent_address)
    has_ended = False
    while parent.is_alive:
        try:
            has_ended = has_ended or _capture_frames(parent, VideoSource(source), frame_directory, clock, start_time_s)
            parent.send_message(_CameraStatus("The video has ended" if has_ended else "The camera stopped"))
        except (PavescoutError, OSError) as error:
            parent.send_message(_CameraStatus(str(error)))
        time.sleep(1)


def _capture_frames(
    parent: ParentConnection[bool], video: VideoSource, frame_directory: Path, clock: RecorderClock, start_time_s: float
) -> bool:
    """Save the requested frames until `video` ends. Return whether it is a file, which must not be reopened."""
    last_heartbeat_s = 0.0
    try:
        while parent.is_alive and (frame_time_s := video.grab_frame(start_time_s)) is not None:
            if time.monotonic() - last_heartbeat_s > 1:
                last_heartbeat_s = time.monotonic()
                parent.send_message(_CameraStatus(None))
            is_catching_up = time.monotonic() - frame_time_s > 0.5
            if not is_catching_up and list(parent.receive_messages()) and (jpeg := video.encode_frame()):
                frame_name = format_frame_name(clock.monotonic_offset_s + frame_time_s)
                write_file_atomically(frame_directory / frame_name, jpeg)
    finally:
        video.close()
    return video.is_file
