"""Each pool's queue as Erlang C has it, beside what was observed, and why the two may differ."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from pydantic import Field

from core.model.base import HOUR, Frozen, replace
from core.model.errors import GpuWasteError
from core.model.fleet.waits import GpuJob, QueuePool
from core.model.words import count
from core.waits.forecast.history import JobColumns
from core.waits.settings import WaitSettings
from core.waits.sizing.demand import PoolDemand, long_wait_probability
from core.waits.sizing.observed import Observed, observe

# A person at a notebook needs headroom. Batch work can queue, so its pool can run fuller.
INTERACTIVE_LOAD, BATCH_LOAD = (0.70, 0.80), (0.85, 0.90)
# With fewer, a mean is uncertain by a fifth or more.
FEWEST_JOBS = 30
# Twice the variance of arrivals at random makes waits about half as long again.
BURSTY = 2.0
# In a steady queue as many jobs leave as arrive, and Little's law gives the number present, to within this share.
LITTLE_TOLERANCE = 0.25
# The model is far off when its chance differs by this much, or its mean wait by this factor.
FAR_CHANCE, FAR_FACTOR = 0.15, 3.0


class PoolSizing(Frozen):
    """A figure that cannot be worked out is None."""

    pool: str
    gpus: float
    autoscaled: bool
    interactive: bool
    hours: float
    jobs: int
    arrivals_per_hour: float
    mean_hours: float | None
    load: float | None
    load_mark: Literal["under", "within", "over"] | None
    overloaded: bool
    jobs_present: float
    littles_law_jobs: float | None
    wait_probability: float | None
    long_wait_probability: float | None
    observed_long_wait_share: float | None
    mean_wait_hours: float | None
    observed_mean_wait_hours: float | None
    gpus_needed: int | None
    caveats: tuple[str, ...]
    demand: PoolDemand | None = Field(exclude=True)


def size_pools(
    jobs: Iterable[GpuJob], pools: Sequence[QueuePool], start: float, end: float, settings: WaitSettings
) -> list[PoolSizing]:
    """A job counts in the pool that it names. `start` should be no earlier than the history is complete."""
    if not start < end:
        raise GpuWasteError("No time has been recorded yet, so there is no queue to size.")
    by_pool = defaultdict(list)
    for job in jobs:
        if job.submitted < end:
            by_pool[job.pool].append(job)
    observed = (observe(JobColumns(by_pool[pool.name], settings.wait_threshold_seconds), start, end) for pool in pools)
    return [_sized(pool, seen, (end - start) / HOUR, settings) for pool, seen in zip(pools, observed, strict=True)]


def load_range(is_interactive: bool) -> tuple[float, float]:
    return INTERACTIVE_LOAD if is_interactive else BATCH_LOAD


def _sized(pool: QueuePool, seen: Observed, hours: float, settings: WaitSettings) -> PoolSizing:
    demand = seen.demand
    state = demand.on(pool.gpus) if demand and pool.gpus and seen.arrivals else None
    wanted = demand.standing_gpus + demand.queued_gpus if demand and seen.arrivals else seen.gpus_in_use
    load = wanted / pool.gpus if pool.gpus else None
    low, high = load_range(pool.is_interactive)
    sizing = PoolSizing(
        pool=pool.name,
        gpus=pool.gpus,
        autoscaled=pool.is_autoscaled,
        interactive=pool.is_interactive,
        hours=hours,
        jobs=seen.arrivals,
        arrivals_per_hour=seen.arrivals_per_hour,
        mean_hours=demand.mean_hours if demand else None,
        load=load,
        load_mark=None if load is None else "under" if load < low else "over" if load > high else "within",
        overloaded=bool(state and state.is_overloaded),
        jobs_present=seen.jobs_present,
        littles_law_jobs=None if seen.mean_stay_hours is None else seen.arrivals_per_hour * seen.mean_stay_hours,
        wait_probability=state.wait_probability if state else None,
        long_wait_probability=long_wait_probability(state, settings.wait_threshold_seconds) if state else None,
        observed_long_wait_share=seen.long_wait_share,
        mean_wait_hours=state.mean_wait_hours if state else None,
        observed_mean_wait_hours=seen.mean_wait_hours,
        gpus_needed=demand.gpus_needed(settings.wait_target) if demand and seen.arrivals else None,
        caveats=(),
        demand=demand,
    )
    return replace(sizing, caveats=tuple(_caveats(sizing, seen, settings.wait_threshold_seconds)))


def _caveats(sizing: PoolSizing, seen: Observed, threshold: int) -> Iterator[str]:
    if sizing.autoscaled:
        yield "The pool is autoscaled, so jobs wait for nodes to start. Erlang C takes its size as fixed."
    if seen.demand and seen.demand.is_mixed:
        yield "Jobs differ in size, and Erlang C takes them all as average. Large ones wait longer than it says."
    if min(seen.arrivals, seen.finishes) < FEWEST_JOBS:
        yield f"Too few jobs to go by: {count(seen.arrivals, 'job')} arrived and {seen.finishes:,} finished."
        return
    if (seen.burstiness or 0) > BURSTY:
        yield "Jobs arrive in bursts, and Erlang C takes them as random, so it understates waits."
    if _differ(sizing.littles_law_jobs or 0, sizing.jobs_present) or _differ(seen.finishes, seen.arrivals):
        yield "The check by Little's law fails: the queue is growing or draining, or the window is too short."
    if _is_far(sizing, threshold / HOUR):
        yield "The observed waits are far from Erlang C's, so go by the observed ones."


def _differ(one: float, other: float) -> bool:
    return abs(one - other) > LITTLE_TOLERANCE * other


def _is_far(sizing: PoolSizing, threshold_hours: float) -> bool:
    """Mean waits under the threshold are all alike: they are the scheduler's, not the queue's."""
    if sizing.long_wait_probability is None or sizing.observed_long_wait_share is None:
        return False
    means = [
        max(mean, threshold_hours)
        for mean in (sizing.mean_wait_hours, sizing.observed_mean_wait_hours)
        if mean is not None
    ]
    gap = abs(sizing.long_wait_probability - sizing.observed_long_wait_share)
    return gap > FAR_CHANCE or max(means) > FAR_FACTOR * min(means)
