"""Runs aiohttp beside the program's own threads, and has the routes that every server of ours shares.

A handler that may block does its work in a thread, so that a slow Redis holds up no probe.
"""

import asyncio
import socket
import ssl
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from aiohttp import web
from prometheus_client import REGISTRY
from prometheus_client.exposition import choose_encoder

from core.model.errors import GpuWasteError, root_cause
from gpuwaste.http.limits import MOST_BODY_BYTES, MOST_CONNECTIONS, Limits

Probe = Callable[[], str | None]
"""Says what is wrong, or returns None if nothing is."""

SHUTDOWN_SECONDS = 1


@contextmanager
def serving(
    address: tuple[str, int], routes: Sequence[web.RouteDef], tls: ssl.SSLContext | None = None
) -> Iterator[None]:
    """Answers on an address, from a thread of its own, until the block ends."""
    host, port = address
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=MOST_CONNECTIONS)
    except OSError as error:
        raise GpuWasteError(f"Cannot listen on {host}:{port} ({root_cause(error)}). Check --listen.") from None
    listener.setblocking(False)

    limits = Limits()
    application = web.Application(client_max_size=MOST_BODY_BYTES, middlewares=[limits.middleware])
    application.add_routes(routes)
    # A compressed body is not unpacked, since its length would then say nothing of its size.
    runner = web.AppRunner(application, access_log=None, auto_decompress=False, shutdown_timeout=SHUTDOWN_SECONDS)
    loop = asyncio.new_event_loop()
    loop.run_until_complete(runner.setup())
    assert runner.server
    accepting = loop.create_task(limits.accept(listener, runner.server, tls))

    async def stop() -> None:
        accepting.cancel()
        await asyncio.wait([accepting])
        listener.close()
        await runner.cleanup()

    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)


def always_well() -> None:
    """The probe of a process that is well for as long as it answers."""


def probe_routes(liveness: Probe, readiness: Probe) -> list[web.RouteDef]:
    """Returns /healthz and /readyz. Each answers 200, or 503 with what is wrong."""
    return [_probe_route("/healthz", liveness), _probe_route("/readyz", readiness)]


def _probe_route(path: str, probe: Probe) -> web.RouteDef:
    async def answer(_: web.Request) -> web.Response:
        if trouble := await asyncio.to_thread(probe):
            return web.Response(status=503, text=f"{trouble}\n")
        return web.Response(text="OK\n")

    return web.get(path, answer)


async def _metrics(request: web.Request) -> web.Response:
    """Answers a scrape, in the format that Prometheus asks for."""
    encode, content_type = choose_encoder(request.headers.get("Accept", ""))
    return web.Response(body=await asyncio.to_thread(encode, REGISTRY), headers={"Content-Type": content_type})


METRICS_ROUTE = web.get("/metrics", _metrics)
