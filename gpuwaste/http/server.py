"""Probes, /metrics and routes that answer in JSON."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from prometheus_client import MetricsHandler

from core.model.errors import GpuWasteError, root_cause

Probe = Callable[[], str | None]
"""Says what is wrong, if anything is."""
Route = Callable[[Mapping[str, str]], tuple[HTTPStatus, object]]


@contextmanager
def serving(
    address: tuple[str, int], probes: Mapping[str, Probe], routes: Mapping[str, Route] | None = None
) -> Iterator[None]:
    class Handler(MetricsHandler):
        def do_GET(self) -> None:  # noqa: N802 (http.server's name)
            if (path := urlsplit(self.path).path) == "/metrics":
                super().do_GET()
                return
            if route := (routes or {}).get(path):
                status, content = route(dict(parse_qsl(urlsplit(self.path).query)))
                self._send(status, "application/json", json.dumps(content))
                return
            trouble = probes[path]() if path in probes else None
            status = HTTPStatus.SERVICE_UNAVAILABLE if trouble else HTTPStatus.OK
            status = status if path in probes else HTTPStatus.NOT_FOUND
            self._send(status, "text/plain; charset=utf-8", trouble or status.phrase)

        def _send(self, status: HTTPStatus, content_type: str, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(f"{text}\n".encode())

    try:
        server = ThreadingHTTPServer(address, Handler)
    except OSError as error:
        raise GpuWasteError(
            f"Cannot listen on {address[0]}:{address[1]} ({root_cause(error)}). Check --listen."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
