"""A spawned child process, and the ZeroMQ socket that carries msgpack messages to and from it."""

import multiprocessing
import os
import secrets
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

import zmq

from pavescout import serialization

_CHILD_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # the matrices are small, so more threads would only busy-wait
    "OPENCV_LOG_LEVEL": "ERROR",  # suppresses warnings about vendor TIFF tags
}
_MAX_QUEUED_MESSAGES = 20_000  # 15 minutes of telemetry, in case the parent is busy


@cache
def _get_socket_directory() -> tempfile.TemporaryDirectory[str]:
    """Return the directory for IPC sockets, which only this user can access."""
    return tempfile.TemporaryDirectory(prefix="pavescout-", ignore_cleanup_errors=True)


def make_bind_address() -> str:
    """Return a new address to bind. It can be a wildcard, so connect to the socket's `LAST_ENDPOINT`."""
    if os.name != "posix":
        return "tcp://127.0.0.1:*"
    return f"ipc://{_get_socket_directory().name}/{secrets.token_hex(4)}"


@contextmanager
def _prepare_spawn_environment() -> Iterator[None]:
    # Spawning would re-run the user's main script in each child, which does not need it.
    main_module, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    added_variables = {name: value for name, value in _CHILD_ENVIRONMENT.items() if name not in os.environ}
    os.environ.update(added_variables)
    try:
        yield
    finally:
        sys.modules["__main__"] = main_module
        for name in added_variables:
            del os.environ[name]


def _run_child_process(entry_point: Callable[..., None], socket_directory: str, *arguments: object) -> None:
    try:
        entry_point(*arguments)
    finally:
        parent = multiprocessing.parent_process()
        if parent and not parent.is_alive():  # a killed parent cannot clean up
            shutil.rmtree(socket_directory, ignore_errors=True)


class MessageChannel[In]:
    """One end of the socket, which receives messages of `message_type`."""

    def __init__(self, message_type: Any) -> None:
        self.socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.PAIR)
        self.socket.set(zmq.LINGER, 0)
        self.socket.set_hwm(_MAX_QUEUED_MESSAGES)
        self._message_type: type[In] = message_type

    def receive_messages(self, timeout_s: float = 0) -> Iterator[In]:
        """Yield all queued messages, waiting up to `timeout_s` for the first."""
        while self.socket.poll(int(timeout_s * 1000)):
            yield serialization.decode_msgpack(self.socket.recv(), self._message_type)
            timeout_s = 0


class ParentConnection[In](MessageChannel[In]):
    """The child's end of the socket."""

    def __init__(self, message_type: Any, address: str) -> None:
        super().__init__(message_type)
        self.socket.connect(address)
        self.socket.set(zmq.SNDTIMEO, 1000)
        # Ctrl-C and systemd signal the whole group. The parent decides when its children stop.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)

    @property
    def is_alive(self) -> bool:
        parent = multiprocessing.parent_process()
        return parent is not None and parent.is_alive()

    def send_message(self, message: object) -> None:
        """Block on a full queue while the parent is alive, so that a busy parent loses no message."""
        data = serialization.encode_msgpack(message)
        while self.is_alive:
            try:
                return self.socket.send(data)
            except zmq.Again:
                continue
        return None


class ChildProcess[In](MessageChannel[In]):
    """The parent's end of the socket. A failed child is replaced with its socket, so no stale message arrives."""

    def __init__(self, message_type: Any, entry_point: Callable[..., None], *arguments: object) -> None:
        super().__init__(message_type)
        self.socket.bind(make_bind_address())
        address = self.socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self.process = multiprocessing.get_context("spawn").Process(
            target=_run_child_process,
            args=(entry_point, _get_socket_directory().name, address, *arguments),
            daemon=True,
        )
        with _prepare_spawn_environment():
            self.process.start()
        self._last_activity_s = time.monotonic()

    def receive_messages(self, timeout_s: float = 0) -> Iterator[In]:
        for message in super().receive_messages(timeout_s):
            self._last_activity_s = time.monotonic()
            yield message

    def send_message(self, message: object) -> None:
        self._last_activity_s = time.monotonic()
        try:
            self.socket.send(serialization.encode_msgpack(message), zmq.NOBLOCK)
        except zmq.Again:
            self.process.kill()  # the peer is gone, which `get_failure_reason` will report

    def get_failure_reason(self, timeout_s: float | None) -> str | None:
        """Return the reason if the process has exited, or no message was sent or received for `timeout_s`."""
        if not self.process.is_alive():
            return f"stopped with exit code {self.process.exitcode}"
        if timeout_s is not None and time.monotonic() - self._last_activity_s > timeout_s:
            return f"did not answer for {timeout_s:.0f} s"
        return None

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self.process.close()
        self.socket.close()
