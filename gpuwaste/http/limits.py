"""Bounds what clients can take of a server: its connections, its memory and its time."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

# The API server takes objects of 3 MiB, and the review of an update carries two.
MOST_BODY_BYTES = 7 * 2**20
# Parsed, JSON can take forty times its size. So large bodies are worked on only up to this much at once.
MOST_BYTES_AT_ONCE = 8 * 2**20
# A usual review is well under this, and is never refused for the large ones.
SMALL_BODY_BYTES = 64 * 2**10
MOST_CONNECTIONS = 256
# For a new connection to send its first request's head, and again for any request's body.
SEND_SECONDS = 10.0
# Over Go's 90, so that the API server is the one to close an idle connection, and loses no request to it.
IDLE_SECONDS = 120.0


@dataclass
class _Connection:
    socket: socket.socket
    timer: asyncio.TimerHandle | None = None
    """When it will be dropped. There is none while one of its requests is being answered."""

    def drop(self) -> None:
        with suppress(OSError):  # it has closed by itself
            self.socket.shutdown(socket.SHUT_RDWR)

    def drop_in(self, seconds: float | None) -> None:
        if self.timer:
            self.timer.cancel()
        self.timer = None if seconds is None else asyncio.get_running_loop().call_later(seconds, self.drop)


@dataclass
class Limits:
    """One server's limits. Everything here runs in that server's event loop."""

    _connections: dict[int, _Connection] = field(default_factory=dict)
    """The open connections, by file descriptor."""
    _large_bytes: int = 0

    async def accept(
        self, listener: socket.socket, protocol: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None
    ) -> None:
        """Accepts connections until it is cancelled. They are counted before TLS, which takes memory for each."""
        loop = asyncio.get_running_loop()

        async def attend(client: socket.socket) -> None:
            with suppress(Exception):  # however one handshake fails, the others go on
                await loop.connect_accepted_socket(protocol, client, ssl=tls)

        async with asyncio.TaskGroup() as handshakes:
            while True:
                try:
                    client, _ = await loop.sock_accept(listener)
                except OSError:  # out of file descriptors, or the client has gone already
                    await asyncio.sleep(0.1)
                    continue
                if self._make_room():
                    self._connections[client.fileno()] = connection = _Connection(client)
                    connection.drop_in(SEND_SECONDS)
                    handshakes.create_task(attend(client))
                else:
                    client.close()
                await asyncio.sleep(0)  # in a flood, the others would never get their turn

    def _make_room(self) -> bool:
        """Returns whether one more connection may open.

        At the limit, the one that is nearest to being dropped goes at once, so that silent clients keep nobody out.
        """
        for descriptor, connection in list(self._connections.items()):
            if connection.socket.fileno() < 0:
                self._connections.pop(descriptor).drop_in(None)
        if len(self._connections) < MOST_CONNECTIONS:
            return True
        due = {descriptor: one.timer.when() for descriptor, one in self._connections.items() if one.timer}
        if not due:
            return False
        nearest = self._connections.pop(min(due, key=due.__getitem__))
        nearest.drop_in(None)
        nearest.drop()
        return True

    @property
    def middleware(self) -> Middleware:
        @web.middleware
        async def within_limits(request: web.Request, handler: Handler) -> web.StreamResponse:
            client = request.get_extra_info("socket")
            connection = self._connections.get(client.fileno()) if client else None
            if not connection:  # it has been dropped meanwhile
                return _refusal(408, "Send a request sooner.")
            connection.drop_in(None)
            try:
                return await self._answer(request, handler)
            finally:
                connection.drop_in(IDLE_SECONDS)

        return within_limits

    async def _answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Refuses a body that there is no room for before any of it is read, and one that does not arrive in time."""
        size = (request.content_length or MOST_BODY_BYTES) if request.body_exists else 0
        if size > MOST_BODY_BYTES:
            return _refusal(413, f"Send at most {MOST_BODY_BYTES:,} bytes.")
        counted = size if size > SMALL_BODY_BYTES else 0
        if self._large_bytes + counted > MOST_BYTES_AT_ONCE:
            return _refusal(503, "Other large requests are being answered. Try again.")
        self._large_bytes += counted
        try:
            try:
                await asyncio.wait_for(request.read(), SEND_SECONDS)
            except (TimeoutError, ConnectionError):
                return _refusal(408, f"Send the whole request within {SEND_SECONDS:g} seconds.")
            return await handler(request)
        finally:
            self._large_bytes -= counted


def _refusal(status: int, text: str) -> web.Response:
    response = web.Response(status=status, text=f"{text}\n")
    response.force_close()
    return response
