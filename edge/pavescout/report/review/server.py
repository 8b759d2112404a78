"""The review page's HTTP server.

It binds to loopback only. Every URL starts with a secret token, so other web pages cannot read or change the survey.
"""

import re
import secrets
import signal
import sqlite3
import threading
import webbrowser
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import msgspec

from pavescout import http_server
from pavescout.errors import PavescoutError
from pavescout.progress import console
from pavescout.report.review.requests import ReviewRequest
from pavescout.report.review.session import ReviewSession

_MAX_BODY_BYTES = 2_000_000  # a lasso may select 100,000 findings


def serve_review(survey_directory: Path, port: int, open_browser: bool) -> None:
    """Serve the review page until interrupted."""
    with console.status("Reading the survey"):
        session = ReviewSession(survey_directory)
    with ReviewServer(session, port) as server:
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            print(f"Review at {server.url}\nCtrl-C stops it, and writes the report.", flush=True)
            if open_browser:
                threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
            server.serve_forever()
        with server.lock:  # waits for a correction that is being saved
            pass


class ReviewServer(http_server.PageServer):
    def __init__(self, session: ReviewSession, port: int) -> None:
        self.session, self.lock = session, threading.Lock()
        self.secret_prefix = f"/{secrets.token_urlsafe(18)}/"
        super().__init__("127.0.0.1", port, _ReviewRequestHandler)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}{self.secret_prefix}"


class _ReviewRequestHandler(http_server.PageRequestHandler):
    server: ReviewServer
    content_security_policy = "default-src 'self' 'unsafe-inline' data:; frame-ancestors 'none'"

    def do_GET(self) -> None:  # noqa: N802
        if (route := self._authorise_route()) is None:
            return
        match = re.fullmatch(r"tiles/(\d)/(-?\d{1,6}),(-?\d{1,6})", route)
        with self.server.lock:
            if route == "":
                body, content_type = self.server.session.render_page(), http_server.HTML_CONTENT_TYPE
            else:
                jpeg = match and self.server.session.render_tile(int(match[1]), (int(match[2]), int(match[3])))
                body, content_type = jpeg or b"", "image/jpeg"
        self.send_body(body, content_type, HTTPStatus.OK if body else HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:  # noqa: N802
        if (route := self._authorise_route()) is None:
            return
        length = self.headers.get("Content-Length", "")
        is_json = self.headers.get_content_type() == http_server.JSON_CONTENT_TYPE
        if route != "changes" or not (is_json and length.isdecimal() and int(length) <= _MAX_BODY_BYTES):
            self.send_error(HTTPStatus.BAD_REQUEST)
            return
        try:
            request = msgspec.json.decode(self.rfile.read(int(length)), type=ReviewRequest)
            with self.server.lock:
                status, reply = HTTPStatus.OK, self.server.session.apply_request(request)
        except (PavescoutError, msgspec.DecodeError, OSError, sqlite3.OperationalError) as error:
            status, reply = HTTPStatus.UNPROCESSABLE_ENTITY, {"error": str(error)}
        self.send_body(msgspec.json.encode(reply), http_server.JSON_CONTENT_TYPE, status)

    def _authorise_route(self) -> str | None:
        """Return the path after the secret prefix. If the prefix is wrong, refuse the request and return None."""
        prefix = self.server.secret_prefix
        if secrets.compare_digest(self.path[: len(prefix)].encode(), prefix.encode()):
            return self.path[len(prefix) :]
        self.send_forbidden()
        return None
