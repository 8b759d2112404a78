"""Capture frames from a live camera or a video file."""

import re
import time
from pathlib import Path

import cv2

from pavescout.errors import PavescoutError

_FRAME_NAME_PATTERN = re.compile(r"frame_(\d{10}\.\d{3})\.jpg")
_CAPTURE_TIMEOUT_MS = 5000
_JPEG_QUALITY = 95


def format_frame_name(timestamp: float) -> str:
    return f"frame_{timestamp:014.3f}.jpg"


def parse_frame_timestamp(name: str) -> float | None:
    """Return the capture time, on the recorder's clock, in the `name` of a saved frame; otherwise None."""
    match = _FRAME_NAME_PATTERN.fullmatch(name)
    return float(match[1]) if match else None


def is_video_frame(name: str) -> bool:
    return parse_frame_timestamp(name) is not None


class VideoSource:
    """A real-time frame source. A file is played at its recorded speed, like a live camera."""

    def __init__(self, source: str) -> None:
        self.is_file = Path(source).is_file()
        if source.isdecimal():
            self._capture = cv2.VideoCapture(int(source))
        elif re.match(r"\w+://", source):
            timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _CAPTURE_TIMEOUT_MS]
            timeouts += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, _CAPTURE_TIMEOUT_MS]
            self._capture = cv2.VideoCapture(source, cv2.CAP_FFMPEG, timeouts)
        elif "!" in source and not self.is_file:
            if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
                raise PavescoutError(
                    "This OpenCV build has no GStreamer. Give a device or an RTSP address, or "
                    "install an OpenCV that was built with it."
                )
            self._capture = cv2.VideoCapture(source, cv2.CAP_GSTREAMER)
        else:
            self._capture = cv2.VideoCapture(source)
        if not self._capture.isOpened():
            redacted_source = re.sub(r"//[^/]*@", "//", source)  # a URL may contain a password
            raise PavescoutError(
                f"Cannot open the camera {redacted_source}. Check its cable, its address and this user's access to it."
            )

    def grab_frame(self, start_time: float) -> float | None:
        """Wait for the next frame. Return its monotonic time, or None at the end. A file starts at `start_time`."""
        if not self._capture.grab():
            return None
        if not self.is_file:
            return time.monotonic()
        frame_time = start_time + self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        time.sleep(max(0, frame_time - time.monotonic()))
        return frame_time

    def encode_frame(self) -> bytes | None:
        """Return the grabbed frame as JPEG, or None. Separate from grabbing, so that skipped frames are not encoded."""
        is_retrieved, frame = self._capture.retrieve()
        options = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY]
        return cv2.imencode(".jpg", frame, options)[1].tobytes() if is_retrieved else None

    def close(self) -> None:
        self._capture.release()
