"""Gives a request a deadline as a whole.

A socket's timeout starts again with every byte, so a server that sends one now and then would be waited for for ever.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import ContextVar
from typing import TypeVar

import structlog

from core.model.errors import UnavailableError

log = structlog.get_logger()

Answer = TypeVar("Answer")

# A request that takes longer says so in the log, this often.
REPORT_EVERY_SECONDS = 15.0

_hang_ups: ContextVar[list[Callable[[], None]]] = ContextVar("hang_ups")


def within(seconds: float, server: str, request: Callable[[], Answer]) -> Answer:
    """Makes a request in a thread of its own, and raises UnavailableError if it has not ended in time."""
    answer: Future[Answer] = Future()
    hang_ups: list[Callable[[], None]] = []

    def run() -> None:
        _hang_ups.set(hang_ups)
        try:
            answer.set_result(request())
        except BaseException as error:
            answer.set_exception(error)

    began = time.monotonic()
    threading.Thread(target=run, daemon=True).start()
    left = seconds
    while not wait([answer], min(left, REPORT_EVERY_SECONDS)).done:
        left = began + seconds - time.monotonic()
        if left <= 0:
            for hang_up in hang_ups:
                with suppress(OSError, RuntimeError, ValueError):  # that answer has ended meanwhile
                    hang_up()
            raise UnavailableError(
                f"{server} did not finish an answer in {seconds:.0f} seconds. "
                "Check that it and any proxy before it are healthy, and scan again."
            )
        log.info("still waiting", server=server, seconds=round(seconds - left), limit=round(seconds))
    return answer.result()


def at_the_deadline(hang_up: Callable[[], None]) -> None:
    """Tells `within`, from inside a request, how to end it. Its thread would otherwise go on reading."""
    _hang_ups.get([]).append(hang_up)
