"""Background work that is repeated until the process stops, and outlives any failure."""

import threading
from collections.abc import Callable

import structlog
import tenacity

from core.model.errors import GpuWasteError

log = structlog.get_logger()

# However short the usual rest, a service that is down is not asked more often than this.
REST_AFTER_FAILURE_SECONDS = 1


def log_failure(error: BaseException) -> None:
    """Logs a failed round, with a traceback only if the fault may be ours."""
    log.warning("will try again", cause=str(error), exc_info=None if isinstance(error, GpuWasteError) else error)


def repeat(
    work: Callable[[], object],
    rest_seconds: float,
    stopping: threading.Event,
    on_failure: Callable[[BaseException], None] = log_failure,
) -> None:
    """Does some work, rests, and does it again, until `stopping` is set."""

    def rest_after(state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        if error is None:
            return rest_seconds
        on_failure(error)
        return max(rest_seconds, REST_AFTER_FAILURE_SECONDS)

    rounds = tenacity.Retrying(
        retry=tenacity.retry_always,
        wait=rest_after,
        sleep=tenacity.sleep_using_event(stopping),
        stop=tenacity.stop_when_event_set(stopping),
        retry_error_callback=lambda _: None,
    )
    rounds(lambda: stopping.is_set() or work())


def repeat_in_a_thread(
    work: Callable[[], object],
    rest_seconds: float,
    stopping: threading.Event,
    on_failure: Callable[[BaseException], None] = log_failure,
) -> threading.Thread:
    """Starts `repeat` in a thread that does not keep the process alive."""
    thread = threading.Thread(target=repeat, args=(work, rest_seconds, stopping, on_failure), daemon=True)
    thread.start()
    return thread
