"""Ending a Socket Mode connection."""

import threading

from tests.support.waiting import eventually


def hang_up(client):
    """The SDK stops reconnecting at once, and then waits up to three seconds for its reader."""
    threading.Thread(target=client.close, daemon=True).start()
    eventually(lambda: client.closed)
