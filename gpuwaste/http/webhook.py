"""AdmissionReviews and probes, over TLS. No answer has a patch, so nothing is ever changed."""

import json
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import structlog

from core.model.errors import GpuWasteError, root_cause
from core.model.trees import mapping_at, text_at
from core.waits.admission.policy import AdmissionVerdict
from gpuwaste.http.server import Probe

log = structlog.get_logger()

Reviewer = Callable[[dict[str, Any]], AdmissionVerdict | None]

PATH = "/validate"
# The API server takes objects of 3 MiB, and an update carries two.
MOST_BYTES = 7 * 2**20
HANDSHAKE_SECONDS = 5
# Over Go's 90, so that the API server is the one to close an idle connection, and loses no request to it.
IDLE_SECONDS = 120


class Certificate:
    """Loaded again when its files change. While the two do not match, the last good pair serves."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self._files, self._lock = (certificate, key), threading.Lock()
        self._seen = self._read()
        self._context = self._load()

    def context(self) -> ssl.SSLContext:
        with self._lock:
            if (contents := self._read()) != self._seen:
                self._seen = contents
                try:
                    self._context = self._load()
                    log.info("certificate_reloaded")
                except GpuWasteError as error:
                    log.warning("certificate_not_reloaded", error=str(error))
            return self._context

    def _read(self) -> list[bytes]:
        try:
            return [file.read_bytes() for file in self._files]
        except OSError:
            return []

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(*self._files, password="")  # or an encrypted key would prompt for one
        except OSError as error:
            raise GpuWasteError(
                f"{self._files[0]} and {self._files[1]} cannot be used ({root_cause(error)}). "
                "Give a certificate and its unencrypted key, in PEM."
            ) from None
        return context


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # a sweep submits many jobs at once
    certificate: Certificate
    reviewer: Reviewer
    probes: Mapping[str, Probe]

    def finish_request(self, request: Any, client_address: Any) -> None:
        """The handshake is in the connection's own thread, so that a silent client holds up no other."""
        request.settimeout(HANDSHAKE_SECONDS)
        with self.certificate.context().wrap_socket(request, server_side=True) as secured:
            _Handler(secured, client_address, self)

    def handle_error(self, request: Any, client_address: Any) -> None:
        error = sys.exception()
        if not isinstance(error, ConnectionError | ssl.SSLEOFError | socket.timeout):
            log.warning("connection_failed", client=client_address[0], error=str(error))


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    timeout = IDLE_SECONDS
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if not (probe := self.server.probes.get(urlsplit(self.path).path)):
            self._say(HTTPStatus.NOT_FOUND, "Not Found")
        elif trouble := probe():
            self._say(HTTPStatus.SERVICE_UNAVAILABLE, trouble)
        else:
            self._say(HTTPStatus.OK, "OK")

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if urlsplit(self.path).path != PATH:
            self._say(HTTPStatus.NOT_FOUND, f"Post to {PATH}.")
        elif not length.isdecimal():
            self._say(HTTPStatus.LENGTH_REQUIRED, "Give a Content-Length.")
        elif float(length) > MOST_BYTES:
            self._say(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"Send at most {MOST_BYTES:,} bytes.")
        elif not (request := _request_in(self.rfile.read(int(length)))):
            self._say(HTTPStatus.BAD_REQUEST, "Send an AdmissionReview in JSON, with a request and its uid.")
        else:
            answer = _answer(request["uid"], self.server.reviewer(request))
            self._send(HTTPStatus.OK, json.dumps(answer).encode(), {"Content-Type": "application/json"})

    def _say(self, status: HTTPStatus, line: str) -> None:
        """It closes the connection, in which a body may be left unread."""
        self._send(status, f"{line}\n".encode(), {"Content-Type": "text/plain", "Connection": "close"})

    def _send(self, status: HTTPStatus, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Decisions are logged, and requests are not."""


def _request_in(body: bytes) -> dict[str, Any] | None:
    try:
        request = mapping_at(json.loads(body), "request")
    except (ValueError, RecursionError):
        return None
    return request if text_at(request, "uid") else None


def _answer(uid: str, verdict: AdmissionVerdict | None) -> dict[str, Any]:
    response: dict[str, Any] = {"uid": uid, "allowed": not (verdict and verdict.is_denied)}
    if verdict and verdict.is_denied:
        response["status"] = {"code": HTTPStatus.FORBIDDEN, "reason": "Forbidden", "message": verdict.denial}
    elif verdict:
        response["warnings"] = verdict.warnings
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


@contextmanager
def reviewing(
    address: tuple[str, int], certificate: Certificate, reviewer: Reviewer, probes: Mapping[str, Probe]
) -> Iterator[None]:
    try:
        server = _Server(address, _Handler)
    except OSError as error:
        raise GpuWasteError(
            f"Cannot listen on {address[0]}:{address[1]} ({root_cause(error)}). Check --listen."
        ) from None
    server.certificate, server.reviewer, server.probes = certificate, reviewer, probes
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
