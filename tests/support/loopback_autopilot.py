"""A mock autopilot on a loopback UDP socket, which streams telemetry and answers parameter reads."""

import socket
import struct
import threading
import time
from contextlib import suppress

from pymavlink.dialects.v20 import ardupilotmega as mavlink


class LoopbackAutopilot:
    """A context manager. `received_messages` holds all that the client sent; `extra_messages` are streamed too."""

    def __init__(self, parameters, is_px4=False, lost_request_count=0):
        self.received_messages, self.extra_messages = [], []
        self._parameters, self._is_px4, self._lost_request_count = parameters, is_px4, lost_request_count
        self._protocol = mavlink.MAVLink(None, 7, 1)
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.settimeout(0.05)
        self.url = f"udpout:127.0.0.1:{self._socket.getsockname()[1]}"
        self._stop_event, self._thread = threading.Event(), threading.Thread(target=self._serve_client)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop_event.set()
        self._thread.join()
        self._socket.close()

    def _serve_client(self):
        client_address, start_time_s = None, time.monotonic()
        while not self._stop_event.is_set():
            requests = []
            with suppress(TimeoutError):
                data, client_address = self._socket.recvfrom(4096)
                requests = self._protocol.parse_buffer(data) or []
            self.received_messages += requests
            time_ms = 60_000 + round((time.monotonic() - start_time_s) * 1000)
            replies = filter(None, map(self._make_reply, requests))
            for message in (*self._make_telemetry(time_ms), *self.extra_messages, *replies) if client_address else ():
                self._socket.sendto(message.pack(self._protocol), client_address)

    def _make_telemetry(self, time_ms):
        autopilot_type = mavlink.MAV_AUTOPILOT_PX4 if self._is_px4 else mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA
        return (
            self._protocol.heartbeat_encode(mavlink.MAV_TYPE_QUADROTOR, autopilot_type, 0, 0, 3),
            self._protocol.attitude_encode(time_ms, *[0] * 6),
            self._protocol.global_position_int_encode(time_ms, 470_000_000, 80_000_000, *[0] * 6),
        )

    def _make_reply(self, request):
        if request.get_type() != "PARAM_REQUEST_READ" or request.param_id not in self._parameters:
            return None
        assert (request.target_system, request.target_component, request.param_index) == (7, 1, -1)
        self._lost_request_count -= 1
        if self._lost_request_count >= 0:
            return None
        value = self._parameters[request.param_id]
        value_type = mavlink.MAV_PARAM_TYPE_INT32 if isinstance(value, int) else mavlink.MAV_PARAM_TYPE_REAL32
        if self._is_px4 and isinstance(value, int):
            (value,) = struct.unpack("<f", struct.pack("<i", value))
        return self._protocol.param_value_encode(request.param_id.encode(), value, value_type, 1000, 65535)
