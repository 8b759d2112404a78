"""The sd_notify protocol. Without `NOTIFY_SOCKET`, nothing is sent."""

import contextlib
import os
import socket


def send_notification(*lines: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket, contextlib.suppress(OSError):
            notify_socket.setblocking(False)
            notify_socket.sendto("\n".join(lines).encode(), address.replace("@", "\0", address[0] == "@"))
