"""The bot's probes: whether it lives, and whether it could take a click."""

import time

from slack_sdk.socket_mode.builtin import SocketModeClient

from bot.worker import Worker
from core.model.errors import GpuWasteError

# Long enough for the SDK to have tried new sockets.
DEAF_SECONDS = 35


class BotHealth:
    """Watches the bot's socket and workers.

    A socket can stay open and bring nothing, so what counts is when Slack was last heard.
    """

    def __init__(self, socket: SocketModeClient, worker: Worker) -> None:
        self._socket = socket
        self._worker = worker
        self._last_heard = time.time()
        socket.on_message_listeners.append(self._hear)

    def _hear(self, _: str) -> None:
        self._last_heard = time.time()

    def why_not_alive(self) -> str | None:
        """Says why the bot should be restarted. A restart mends neither Redis nor Prometheus, so they are left out."""
        session = self._socket.current_session
        if session and session.last_ping_pong_time:
            self._last_heard = max(self._last_heard, session.last_ping_pong_time)
        silence = time.time() - self._last_heard
        if silence > DEAF_SECONDS:
            return f"Slack has not been heard for {silence:.0f} seconds."
        return None if self._worker.is_alive else "A worker has stopped."

    def why_not_ready(self) -> str | None:
        """Says why a click would fail now."""
        try:
            self._worker.ledger.connection.check()
        except GpuWasteError as error:
            return str(error)
        if trouble := self.why_not_alive():
            return trouble
        return None if self._socket.is_connected() else "Slack is not connected."
