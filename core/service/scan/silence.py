"""Tells quickly whether Prometheus has gone silent, for a person who is waiting. A real query would wait minutes."""

from contextlib import suppress

from core.model.errors import GpuWasteError
from core.service.scan.scanner import Scanner
from core.sources.store.deadline import within


def raise_if_silent(scanner: Scanner, seconds: float) -> None:
    """Raises unless Prometheus tells the time, or refuses to, within so many seconds.

    A refusal is let through: it is as quick the next time, and some answers can do without metrics.
    """

    def ask_the_time() -> None:
        with suppress(GpuWasteError):
            scanner.source.prometheus.for_at_most(seconds).now()

    within(seconds, "Prometheus", ask_the_time)
