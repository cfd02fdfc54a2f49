"""Counts what a pool's jobs did in a window, with no model of the queue."""

import numpy as np

from core.model.base import HOUR, Frozen
from core.waits.forecast.events import Floats
from core.waits.forecast.history import JobColumns
from core.waits.sizing.demand import PoolDemand

# Sizes are mixed when their standard deviation, by time run, is over this share of their mean.
MIXED = 0.1


class Observed(Frozen):
    arrivals: int
    finishes: int
    arrivals_per_hour: float
    gpus_in_use: float
    jobs_present: float
    """How many jobs waited or ran, on average."""
    mean_stay_hours: float | None
    """The mean time from submission to end, of the jobs that finished."""
    long_wait_share: float | None
    mean_wait_hours: float | None
    burstiness: float | None
    """The variance of the gaps between arrivals over their squared mean. It is 1 for arrivals at random."""
    demand: PoolDemand | None


def observe(history: JobColumns, start: float, end: float) -> Observed:
    """Measures a window. Nothing from `end` on is used, so a past window reads as it did then."""
    submitted = history.submitted
    started = history.started
    ended = history.ended
    hours = (end - start) / HOUR
    is_new = (start <= submitted) & (submitted < end)
    is_withdrawn = (ended < end) & (started > ended)
    is_standing = (started < start) & (ended >= end)
    has_finished = (start <= ended) & (ended < end) & ~is_withdrawn
    is_queued = ~is_standing & ~is_withdrawn
    running = _hours_within(started, ended, start, end)
    arrivals = submitted[is_new & is_queued]
    finishes = int(has_finished.sum())
    waits, _ = history.waits_so_far(np.flatnonzero(is_new), end)
    rate = len(arrivals) / hours
    standing = float(history.gpus[is_standing].sum())
    return Observed(
        arrivals=len(arrivals),
        finishes=finishes,
        arrivals_per_hour=rate,
        gpus_in_use=float(running @ history.gpus) / hours,
        jobs_present=float(_hours_within(submitted, ended, start, end)[is_queued].sum()) / hours,
        mean_stay_hours=_mean((ended - submitted)[has_finished] / HOUR),
        long_wait_share=_mean(history.waited[is_new & (history.labelled < end)].astype(float)),
        mean_wait_hours=_mean(waits / HOUR),
        burstiness=_burstiness(np.diff(arrivals)),
        demand=_demand(rate, finishes, running[is_queued], history.gpus[is_queued], standing),
    )


def _demand(rate: float, finishes: int, running: Floats, gpus: Floats, standing: float) -> PoolDemand | None:
    """Returns the demand, or None if no job finished.

    All the time that was run is shared among the jobs that finished, since the mean of those alone would miss the long
    ones.
    """
    if not (finishes and running.any()):
        return None
    size = float(np.average(gpus, weights=running))
    return PoolDemand(
        arrivals_per_hour=rate,
        mean_hours=float(running.sum()) / finishes,
        job_gpus=round(size, 6) or size,
        is_mixed=bool(np.average((gpus - size) ** 2, weights=running) > (MIXED * size) ** 2),
        standing_gpus=standing,
    )


def _hours_within(firsts: Floats, lasts: Floats, start: float, end: float) -> Floats:
    """Returns how many hours of each span, from its first to its last time, lie in a window."""
    return np.maximum(np.clip(lasts, start, end) - np.clip(firsts, start, end), 0) / HOUR


def _burstiness(gaps: Floats) -> float | None:
    """Returns the variance of the gaps between arrivals over their squared mean."""
    if len(gaps) < 2:
        return None
    # All in one instant is the limit of one long gap among empty ones.
    return float(gaps.var() / gaps.mean() ** 2) if gaps.any() else float(len(gaps))


def _mean(values: Floats) -> float | None:
    return float(values.mean()) if len(values) else None
