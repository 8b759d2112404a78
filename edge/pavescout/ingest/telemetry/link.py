"""The live MAVLink connection. It sends only heartbeats, status for the pilot and requests for data."""

import contextlib
import io
import math
import re
import time
from typing import Any

from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from pavescout.errors import PavescoutError
from pavescout.ingest.telemetry.outbound import NamedValue, RateLimitedQueue, StatusText
from pavescout.ingest.telemetry.vehicle import VehicleTracker
from pavescout.settings import LinkSettings

MESSAGE_RATES_HZ = {
    mavlink.MAVLINK_MSG_ID_ATTITUDE: 25,
    mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT: 10,
    mavlink.MAVLINK_MSG_ID_GIMBAL_DEVICE_ATTITUDE_STATUS: 10,
    mavlink.MAVLINK_MSG_ID_DISTANCE_SENSOR: 10,
    mavlink.MAVLINK_MSG_ID_GPS_RAW_INT: 2,
    mavlink.MAVLINK_MSG_ID_SYSTEM_TIME: 1,
    mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE: 1,
}
_RECEIVE_TIMEOUT_S = 5.0
_RECONNECT_DELAY_S = 0.5
_RATE_CHECK_INTERVAL_S = 10.0
_NETWORK_URL_PATTERN = re.compile(r"(?:(?:udp|udpin|udpout|udpbcast|tcp|tcpin):)?[\w.-]+:(\d{1,5})")
_SERIAL_URL_PATTERN = re.compile(r"(/[^,]+|COM\d+)(,\d+)?", re.IGNORECASE)


def validate_mavlink_url(url: str) -> None:
    network_match = _NETWORK_URL_PATTERN.fullmatch(url)
    if not (int(network_match[1]) < 2**16 if network_match else _SERIAL_URL_PATTERN.fullmatch(url)):
        raise PavescoutError(
            f"{url} is not a MAVLink address. Give one like udpin:127.0.0.1:14550, "
            "tcp:127.0.0.1:5760 or /dev/ttyTHS1,921600."
        )


class MavlinkConnection:
    """Connects and reconnects on demand in `read_frames`."""

    def __init__(self, url: str, settings: LinkSettings) -> None:
        self._url, self._baud = url, settings.baud
        self._vehicle = VehicleTracker(settings.system_id)
        self._protocol = mavlink.MAVLink(None, settings.system_id or 1, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER)
        self._protocol.robust_parsing = True
        self._port: Any = None
        self._send_queue = RateLimitedQueue()
        self.failure_reason: str | None = "nothing heard yet"
        self._last_receive_time = self._last_heartbeat_time = self._last_rate_check_time = 0.0
        self._rate_request_boot_number = self._position_count = 0
        self._unqueried_mount_numbers: set[int] = set()
        self._last_mount_query_time = -math.inf

    @property
    def has_pending_messages(self) -> bool:
        return len(self._send_queue) > 0

    def request_parameter(self, name: str) -> None:
        """Ask the autopilot to send the value of parameter `name`. This does not change it."""
        if address := self._vehicle.address:
            self._enqueue_message(self._protocol.param_request_read_encode(*address, name.encode(), -1), 1)

    def read_frames(self, timeout_s: float) -> list[bytes]:
        """Return the frames received within `timeout_s`, and send any pending messages."""
        try:
            # pymavlink prints errors to stdout many times a second.
            with contextlib.redirect_stdout(io.StringIO()):
                if self._port is None:
                    self._open_port()
                frames = self._receive_frames(timeout_s)
                self._send_pending_messages()
        except OSError as error:
            self.failure_reason = str(error)
            self.close()
            time.sleep(_RECONNECT_DELAY_S)
            return []
        return frames

    def send_message(self, message: StatusText | NamedValue) -> None:
        if self._port is None:  # A queued message could be stale after a reconnection.
            return
        if isinstance(message, StatusText):
            text = message.text.encode("ascii", "replace")[:50]
            self._enqueue_message(self._protocol.statustext_encode(message.severity, text), 8 - message.severity)
        elif self.failure_reason is None:
            uptime_ms = int(time.monotonic() * 1000) % 2**32
            name = message.name.encode()
            self._enqueue_message(self._protocol.named_value_float_encode(uptime_ms, name, message.value), 0)

    def close(self) -> None:
        if self._port is not None:
            with contextlib.suppress(OSError):
                self._port.close()
        self._port = None

    def _open_port(self) -> None:
        if _NETWORK_URL_PATTERN.fullmatch(self._url):
            self._port = mavutil.mavlink_connection(self._url, retries=0)
        else:  # mavlink_connection might execute a path that is a regular file.
            self._port = mavutil.mavserial(self._url, baud=self._baud)
        self._last_receive_time, self._rate_request_boot_number = time.monotonic(), 0

    def _receive_frames(self, timeout_s: float) -> list[bytes]:
        is_readable = self._port.select(timeout_s)
        data = self._port.recv(4096) if is_readable else b""
        if is_readable and not data:
            if self._url.startswith("tcp:"):
                raise ConnectionError("the other end closed the connection")
            time.sleep(0.005)
        now = time.monotonic()
        messages = (self._protocol.parse_buffer(data) or []) if data else []
        messages = [message for message in messages if message.get_type() != "BAD_DATA"]
        for message in messages:
            if self._vehicle.handle_message(message, now) is not None:
                self.failure_reason = None
            self._position_count += message.get_type() == "GLOBAL_POSITION_INT"
            is_from_autopilot = (message.get_srcSystem(), message.get_srcComponent()) == self._vehicle.address
            if is_from_autopilot and message.get_type() == "GIMBAL_DEVICE_ATTITUDE_STATUS":
                self._unqueried_mount_numbers.add(message.gimbal_device_id or 1)
            self._last_receive_time = now
        if now - self._last_receive_time > _RECEIVE_TIMEOUT_S:
            self._last_receive_time, self.failure_reason = now, f"nothing heard for {_RECEIVE_TIMEOUT_S:.0f} s"
            self._rate_request_boot_number = 0
            if not self._url.startswith("udp"):  # UDP has no connection to re-establish.
                raise TimeoutError(self.failure_reason)
        return [bytes(message.get_msgbuf()) for message in messages]

    def _send_pending_messages(self) -> None:
        now, address = time.monotonic(), self._vehicle.address
        if address:
            self._protocol.srcSystem = address[0]
        if now - self._last_heartbeat_time >= 1:
            self._last_heartbeat_time = now
            role = (mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_AUTOPILOT_INVALID)
            self._enqueue_message(self._protocol.heartbeat_encode(*role, 0, 0, mavlink.MAV_STATE_ACTIVE), 9)
        # A reboot resets the message rates, and a ground station may overwrite them.
        boot_number = self._vehicle.boot_count + 1
        should_request_rates = self._rate_request_boot_number != boot_number and now - self._last_receive_time < 1
        if now - self._last_rate_check_time > _RATE_CHECK_INTERVAL_S:
            expected_count = _RATE_CHECK_INTERVAL_S * MESSAGE_RATES_HZ[mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT]
            should_request_rates |= self._position_count < 0.5 * expected_count
            self._last_rate_check_time, self._position_count = now, 0
        if should_request_rates and address:
            self._rate_request_boot_number = boot_number
            for message_id, rate_hz in MESSAGE_RATES_HZ.items():
                request = (mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, 0, message_id, 1e6 / rate_hz, *[0] * 5)
                self._enqueue_message(self._protocol.command_long_encode(*address, *request), 1)
        if address and self._vehicle.is_ardupilot:
            self._query_mount_types(address, now)
        while message := self._send_queue.pop_message(now):
            self._port.write(message.pack(self._protocol))
            self._protocol.seq = (self._protocol.seq + 1) % 256

    def _query_mount_types(self, address: tuple[int, int], now: float) -> None:
        """Request what decides the frame of ArduPilot's gimbal angles. Repetition puts it in every recording."""
        if self._unqueried_mount_numbers and now - self._last_mount_query_time > _RATE_CHECK_INTERVAL_S:
            self._last_mount_query_time = now
            request = (mavlink.MAV_CMD_REQUEST_MESSAGE, 0, mavlink.MAVLINK_MSG_ID_AUTOPILOT_VERSION, *[0] * 6)
            self._enqueue_message(self._protocol.command_long_encode(*address, *request), 1)
            while self._unqueried_mount_numbers:
                self.request_parameter(f"MNT{self._unqueried_mount_numbers.pop()}_TYPE")

    def _enqueue_message(self, message: Any, priority: int) -> None:
        self._send_queue.push_message(message, len(message.pack(self._protocol)), priority)
