"""Tells the time by the metrics store. By a clock that is behind it, the latest work has not happened yet."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

import structlog

from core.sources.store.prometheus import Prometheus

log = structlog.get_logger()

# Clocks that are closer than this agree. VictoriaMetrics answers for 30 seconds ago on purpose.
MOST_SKEW_SECONDS = 45


def skew_seconds(prometheus: Prometheus) -> float:
    """Returns how far the store's clock is ahead of this machine's, or 0 if they agree."""
    asked = time.time()
    there = prometheus.now()
    answered = time.time()
    # The store read its clock at some moment between the two.
    skew = there - min(max(there, asked), answered)
    return skew if abs(skew) > MOST_SKEW_SECONDS else 0


@dataclass
class StoreClock:
    """A clock that is set by the store. Reading it makes no request, and is right even after this machine's jumps."""

    prometheus: Prometheus
    _ahead_of_monotonic: float | None = None
    _is_skewed: bool = False

    def __call__(self) -> datetime:
        now = time.time()
        if self._ahead_of_monotonic is not None:
            by_the_store = time.monotonic() + self._ahead_of_monotonic
            if abs(by_the_store - now) > MOST_SKEW_SECONDS:
                now = by_the_store
        return datetime.fromtimestamp(now, UTC)

    def set(self) -> None:
        """Asks the store for its time."""
        skew = skew_seconds(self.prometheus)
        self._ahead_of_monotonic = time.time() + skew - time.monotonic()
        if skew and not self._is_skewed:
            log.warning("going by Prometheus' clock", seconds_ahead_of_ours=round(skew))
        self._is_skewed = bool(skew)
