"""Base classes for the HTTP servers of the status page and the review page."""

from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer

from pavescout.errors import PavescoutError

HTML_CONTENT_TYPE, JSON_CONTENT_TYPE = "text/html; charset=utf-8", "application/json"


class PageRequestHandler(BaseHTTPRequestHandler):
    content_security_policy: str
    timeout = 30

    def send_body(self, body: bytes, content_type: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Security-Policy", self.content_security_policy)
        self.send_header("Referrer-Policy", "no-referrer")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)

    def send_forbidden(self) -> None:
        self.send_error(HTTPStatus.FORBIDDEN, "Open the address that pavescout printed")

    def log_message(self, format: str, *args: object) -> None:
        """Suppress request logging, because each URL contains the access token."""


class PageServer(ThreadingHTTPServer):
    def __init__(self, host: str, port: int, handler_factory: Callable[..., PageRequestHandler]) -> None:
        try:
            super().__init__((host, port), handler_factory)
        except OSError as error:
            message = f"Cannot serve on {host}:{port}: {error.strerror}. Choose another --port or host."
            raise PavescoutError(message) from error

    def server_bind(self) -> None:
        # HTTPServer.server_bind resolves the host name, which blocks until a DNS timeout when offline.
        TCPServer.server_bind(self)
        self.server_port = self.server_address[1]
