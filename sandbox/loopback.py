"""The HTTP server under the local Slack, the local GitHub and the demo page. It listens on loopback only."""

import json
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

HOST = "127.0.0.1"

Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes
    target: str
    """The path and query exactly as they were sent, with nothing decoded."""

    @property
    def token(self) -> str:
        """Returns the credential in the Authorization header, whatever its scheme."""
        return self.headers.get("Authorization", "").partition(" ")[2]

    @property
    def is_json(self) -> bool:
        return self.headers.get_content_type() == "application/json"

    def json(self) -> Json:
        """Returns the body as a JSON object. Raises ValueError if it is anything else."""
        value = json.loads(self.body or b"{}")
        if not isinstance(value, dict):
            raise ValueError("the body is not a JSON object")
        return value


@dataclass(frozen=True)
class Response:
    body: bytes = b""
    status: int = 200
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = field(default_factory=dict)


# Answering None closes the connection without a reply.
Answer = Callable[[Request], Response | None]


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(value).encode(), status, "application/json; charset=utf-8", headers or {})


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # the default of 5 resets connections when many threads call at once
    answer: Answer


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def _exchange(self) -> None:
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, unquote(url.path), dict(parse_qsl(url.query)), self.headers, body, self.path)
        if response := self.server.answer(request):
            self._send(response)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _exchange  # noqa: N815 (http.server's names)

    def _send(self, response: Response) -> None:
        self.send_response(response.status)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(len(response.body)))
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)

    def handle(self) -> None:
        with suppress(ConnectionError):  # a closed tab or a stopped bot is not an error
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing, to keep the access log out of the demo's terminal."""


@contextmanager
def serving(answer: Answer, port: int = 0, tls: ssl.SSLContext | None = None) -> Iterator[str]:
    """Answers requests in background threads, and yields the base URL. Port 0 takes a free port."""
    with _Server((HOST, port), _Handler) as server:
        server.answer = answer
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        # Stopping waits out one polling interval, and the tests stop hundreds of these.
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://{HOST}:{server.server_port}"
        finally:
            server.shutdown()
