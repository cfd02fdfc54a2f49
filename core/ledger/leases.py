"""Locks and claims in Redis that last while their holder lives, and lapse soon after it dies."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import redis

from core.ledger.connection import Connection

# How long a dead worker's claims and jobs wait for another.
LEASE_SECONDS = 10


@contextmanager
def renewing(renew: Callable[[], object], seconds: float) -> Iterator[None]:
    """Calls `renew` from another thread, four times in each lease of `seconds`, for as long as a block runs."""
    done = threading.Event()

    def beat() -> None:
        while not done.wait(seconds / 4):
            with suppress(redis.RedisError):  # the next beat may get through
                renew()

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()


@contextmanager
def exclusive(connection: Connection, name: str) -> Iterator[None]:
    """Waits until no other thread or replica is in a block of the same name."""
    with connection.use() as client:
        lock = client.lock(connection.key(f"lock:{name}"), timeout=LEASE_SECONDS, sleep=0.05, thread_local=False)
        lock.acquire()
    try:
        with renewing(lock.reacquire, LEASE_SECONDS):
            yield
    finally:
        with suppress(redis.RedisError):  # it lapses by itself
            lock.release()


def is_due(connection: Connection, name: str, seconds: int) -> bool:
    """Whether a periodic task should run now. It is true for one caller in each period, however many replicas ask."""
    key = connection.key(f"due:{name}")
    claim = uuid.uuid4().bytes
    with connection.use() as client:
        # A SET that is sent again, because its reply was lost, finds the key taken by its own claim.
        return bool(client.set(key, claim, nx=True, ex=seconds) or client.get(key) == claim)
