"""/healthz, for a liveness probe."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from core.model.errors import GpuWasteError, root_cause


@contextmanager
def serving_health(address: tuple[str, int], is_healthy: Callable[[], bool]) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status = HTTPStatus.OK if is_healthy() else HTTPStatus.SERVICE_UNAVAILABLE
            status = status if self.path == "/healthz" else HTTPStatus.NOT_FOUND
            self.send_response(status)
            self.end_headers()
            self.wfile.write(f"{status.phrase}\n".encode())

        def log_message(self, *_: object) -> None:
            """Probes would drown the log."""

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
