"""Probes and /metrics."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from urllib.parse import urlsplit

from prometheus_client import MetricsHandler

from core.model.errors import GpuWasteError, root_cause

Probe = Callable[[], str | None]
"""Says what is wrong, if anything is."""


@contextmanager
def serving(address: tuple[str, int], probes: Mapping[str, Probe]) -> Iterator[None]:
    class Handler(MetricsHandler):
        def do_GET(self) -> None:  # noqa: N802 (http.server's name)
            if (path := urlsplit(self.path).path) == "/metrics":
                super().do_GET()
                return
            trouble = probes[path]() if path in probes else None
            status = HTTPStatus.SERVICE_UNAVAILABLE if trouble else HTTPStatus.OK
            status = status if path in probes else HTTPStatus.NOT_FOUND
            self.send_response(status)
            self.end_headers()
            self.wfile.write(f"{trouble or status.phrase}\n".encode())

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
