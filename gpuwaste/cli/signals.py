"""Lets a long-running command stop in good order."""

import signal
import threading


def stop_on_signals() -> threading.Event:
    """Returns an event that is set by Ctrl-C, and by the SIGTERM with which Kubernetes ends a pod."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    return stopping
