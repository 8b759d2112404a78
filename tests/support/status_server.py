"""Helpers for tests of the status page."""

from contextlib import contextmanager
from threading import Thread

import msgspec

from pavescout.flight.status.server import make_status_server
from pavescout.flight.status.snapshot import STATUS_FILENAME


def write_snapshot(survey_directory, snapshot):
    (survey_directory / STATUS_FILENAME).write_bytes(msgspec.json.encode(snapshot))


@contextmanager
def run_status_server(survey_directory, token=None):
    """Serve the status page on a free loopback port, and yield the port."""
    with make_status_server(survey_directory, "127.0.0.1", 0, token) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
