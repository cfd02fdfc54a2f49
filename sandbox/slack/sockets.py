"""Socket Mode: hands each click, command or event to one connected bot, and waits for its acknowledgement."""

import json
import logging
import queue
import random
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from websockets.exceptions import ConnectionClosed
from websockets.protocol import State
from websockets.sync.server import ServerConnection, serve

from sandbox.loopback import HOST, Json

ACK_SECONDS = 3.0  # after this long, Slack shows the person an error
PONG = b"\x8a"  # the first byte of a pong frame

# A bot that is stopped mid-handshake is routine here, and must not print a traceback.
_log = logging.getLogger(__name__)
_log.addHandler(logging.NullHandler())


class DeliveryError(Exception):
    """No bot acknowledged a click or a command."""


class Sockets:
    """The Socket Mode server, and the bots' connections to it."""

    def __init__(self) -> None:
        self._joined: list[ServerConnection] = []
        self._joining = threading.Lock()
        self._awaited: dict[str, queue.SimpleQueue[Json]] = {}
        self._deaf = False
        self._ungreeted: list[ServerConnection] = []
        self._greeting = threading.Lock()

    @property
    def connections(self) -> list[ServerConnection]:
        with self._joining:
            return [connection for connection in self._joined if connection.state is State.OPEN]

    @contextmanager
    def listening(self) -> Iterator[str]:
        """Accepts connections for the length of the block, and yields the WebSocket URL."""
        sockets = self

        class Connection(ServerConnection):
            def handshake(self, *args: Any, **kwargs: Any) -> None:
                with sockets._joining:  # a bot that has read the reply must be found by the next click
                    super().handshake(*args, **kwargs)
                    sockets._joined.append(self)

            def send_data(self) -> None:
                if sockets._deaf:  # websockets answers pings by itself, and has no setting to stop it
                    self.protocol.writes = [frame for frame in self.protocol.writes if not frame.startswith(PONG)]
                super().send_data()

        # slack_sdk sends its own pings, and never answers a close frame.
        with serve(
            self._attend, HOST, 0, ping_interval=None, close_timeout=0.1, logger=_log, create_connection=Connection
        ) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield f"ws://{HOST}:{server.socket.getsockname()[1]}/link"

    def hang_up(self) -> None:
        for connection in self.connections:
            connection.close_socket()

    def deafen(self) -> None:
        self._deaf = True

    def hear(self) -> None:
        self._deaf = False
        self._greet()

    def deliver(self, kind: str, payload: Json) -> Json:
        """Sends one envelope, and returns the payload of its acknowledgement."""
        if self._deaf:
            raise DeliveryError("The sockets are deaf.")
        answerable = kind == "slash_commands" or payload.get("type") == "view_submission"
        envelope_id = str(uuid.uuid4())
        envelope = {"type": kind, "envelope_id": envelope_id, "payload": payload}
        acks = self._awaited[envelope_id] = queue.SimpleQueue()
        try:
            self._any_connection().send(json.dumps(envelope | {"accepts_response_payload": answerable}))
            return acks.get(timeout=ACK_SECONDS)
        except (queue.Empty, ConnectionClosed):
            raise DeliveryError(f"The bot did not acknowledge within {ACK_SECONDS:g} seconds.") from None
        finally:
            del self._awaited[envelope_id]

    def _any_connection(self) -> ServerConnection:
        if connections := self.connections:
            return random.choice(connections)  # Slack promises no particular one
        raise DeliveryError("No bot is connected.")

    def _attend(self, connection: ServerConnection) -> None:
        """Greets a new connection, and then reads its acknowledgements until it closes."""
        self._ungreeted.append(connection)
        self._greet()
        with suppress(ConnectionClosed):
            for frame in connection:
                self._acknowledge(json.loads(frame))

    def _greet(self) -> None:
        """Sends Slack's hello to each connection that has had none, unless the sockets are deaf."""
        with self._greeting:
            while self._ungreeted and not self._deaf:
                with suppress(ConnectionClosed):
                    self._ungreeted.pop().send(json.dumps({"type": "hello", "num_connections": len(self.connections)}))

    def _acknowledge(self, ack: Json) -> None:
        if acks := self._awaited.get(ack.get("envelope_id", "")):
            acks.put(ack.get("payload") or {})
