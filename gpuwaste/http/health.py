"""Whether the bot lives, and whether it could take a click."""

import time

from slack_sdk.socket_mode.builtin import SocketModeClient

from bot.worker import Worker
from core.model.errors import GpuWasteError

# Long enough for the SDK to have tried new sockets.
DEAF_SECONDS = 35


class Health:
    """A socket can stay open and bring nothing, so what counts is when Slack was last heard."""

    def __init__(self, socket: SocketModeClient, worker: Worker) -> None:
        self._socket, self._worker, self._heard = socket, worker, time.time()
        socket.on_message_listeners.append(self._hear)

    def _hear(self, _: str) -> None:
        self._heard = time.time()

    def why_not_alive(self) -> str | None:
        """A restart mends neither Redis nor Prometheus, so they are left out."""
        session = self._socket.current_session
        self._heard = max(self._heard, (session and session.last_ping_pong_time) or 0)
        if (silence := time.time() - self._heard) > DEAF_SECONDS:
            return f"Slack has not been heard for {silence:.0f} seconds."
        return None if self._worker.is_alive else "A worker has stopped."

    def why_not_ready(self) -> str | None:
        try:
            self._worker.ledger.connection.check()
        except GpuWasteError as error:
            return str(error)
        return self.why_not_alive() or (None if self._socket.is_connected() else "Slack is not connected.")
