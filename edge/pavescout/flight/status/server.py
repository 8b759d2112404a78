"""A read-only HTTP server for the phone status page. It serves only that page and status.json."""

import ipaddress
import secrets
from http import HTTPStatus
from importlib.resources import files
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import msgspec

from pavescout import http_server
from pavescout.errors import PavescoutError
from pavescout.flight.status.snapshot import read_status

_CONTENT_SECURITY_POLICY = "default-src 'self' 'unsafe-inline' data:"


def is_loopback_host(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def resolve_access_token(host: str, token: str | None) -> str | None:
    """Return `token`, or generate one if it is missing and `host` is not a loopback address."""
    return token or (None if is_loopback_host(host) else secrets.token_urlsafe(12))


def make_status_server(survey_directory: Path, host: str, port: int, token: str | None) -> http_server.PageServer:
    page = (files("pavescout.flight.status") / "assets" / "status.html").read_bytes()

    class Handler(http_server.PageRequestHandler):
        content_security_policy = _CONTENT_SECURITY_POLICY

        def do_GET(self) -> None:  # noqa: N802
            url = urlsplit(self.path)
            if not self._is_allowed(parse_qs(url.query).get("token", [""])[0]):
                self.send_forbidden()
            elif url.path == "/":
                self.send_body(page, http_server.HTML_CONTENT_TYPE)
            elif url.path == "/status.json":
                try:
                    self.send_body(msgspec.json.encode(read_status(survey_directory)), http_server.JSON_CONTENT_TYPE)
                except PavescoutError:
                    self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, "The daemon has not started")
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

        def _is_allowed(self, request_token: str) -> bool:
            if token:
                return secrets.compare_digest(request_token.encode(), token.encode())
            # Prevent DNS rebinding: a site can resolve its name to loopback, but the Host header still carries it.
            return is_loopback_host(self.headers.get("Host", "").rsplit(":", 1)[0])

    return http_server.PageServer(host, port, Handler)
