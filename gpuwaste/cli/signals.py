"""Lets a long-running command stop in good order."""

import math
import signal
import threading
import time

LOOK_EVERY_SECONDS = 0.1


def stop_on_signals() -> threading.Event:
    """Returns an event that is set by Ctrl-C, and by the SIGTERM with which Kubernetes ends a pod."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    return stopping


def wait_for_signal(stopping: threading.Event, seconds: float = math.inf) -> bool:
    """Waits in the main thread until `stopping` is set or the time is up, and returns whether it is set.

    `stopping.wait()` would not do. The system may hand a signal to any thread, but Python runs its handler only in the
    main one, once that wakes.
    """
    deadline = time.monotonic() + seconds
    while not stopping.is_set() and time.monotonic() < deadline:
        time.sleep(LOOK_EVERY_SECONDS)
    return stopping.is_set()
