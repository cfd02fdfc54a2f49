"""Sets each pool's queue as Erlang C has it beside what was observed, and says why the two may differ."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from pydantic import Field

from core.model.base import HOUR, Frozen, replace
from core.model.errors import GpuWasteError
from core.model.fleet.waits import GpuJob, QueuePool
from core.model.reasons import Reason, Wording
from core.waits.forecast.history import JobColumns
from core.waits.settings import WaitSettings
from core.waits.sizing.demand import PoolDemand, long_wait_probability
from core.waits.sizing.observed import Observed, observe

# The range of load to aim for. A person at a notebook needs headroom, while batch work can queue.
INTERACTIVE_LOAD = (0.70, 0.80)
BATCH_LOAD = (0.85, 0.90)
# With fewer, a mean is uncertain by a fifth or more.
FEWEST_JOBS = 30
# Twice the variance of arrivals at random makes waits about half as long again.
BURSTY = 2.0
# In a steady queue as many jobs leave as arrive, and Little's law gives the number present, to within this share.
LITTLE_TOLERANCE = 0.25
# The model is far off when its chance differs by this much, or its mean wait by this factor.
FAR_CHANCE = 0.15
FAR_FACTOR = 3.0

LoadMark = Literal["under", "within", "over"]


class SizingCaveat(Wording):
    """Why a pool's figures by Erlang C should be taken with care."""

    AUTOSCALED = "The pool is autoscaled, so jobs wait for nodes to start. Erlang C takes its size as fixed."
    MIXED_SIZES = "Jobs differ in size, and Erlang C takes them all as average. Large ones wait longer than it says."
    TOO_FEW_JOBS = "Too few jobs to go by: {arrivals:count job} arrived and {finishes:,} finished."
    BURSTY = "Jobs arrive in bursts, and Erlang C takes them as random, so it understates waits."
    NOT_STEADY = "The check by Little's law fails: the queue is growing or draining, or the window is too short."
    FAR_OFF = "The observed waits are far from Erlang C's, so go by the observed ones."
    UNPLACED_JOBS = "Not counted in any pool: {jobs:count waiting job} that named none."


class PoolSizing(Frozen):
    """One pool's row in `gpuwaste queue`. A figure that cannot be worked out is None."""

    pool: str
    gpus: float
    autoscaled: bool
    interactive: bool
    hours: float
    jobs: int
    arrivals_per_hour: float
    mean_hours: float | None
    load: float | None
    load_mark: LoadMark | None
    overloaded: bool
    jobs_present: float
    littles_law_jobs: float | None
    wait_probability: float | None
    long_wait_probability: float | None
    observed_long_wait_share: float | None
    mean_wait_hours: float | None
    observed_mean_wait_hours: float | None
    gpus_needed: int | None
    caveats: tuple[Reason, ...]
    demand: PoolDemand | None = Field(exclude=True)


def size_pools(
    jobs: Iterable[GpuJob], pools: Sequence[QueuePool], start: float, end: float, settings: WaitSettings
) -> list[PoolSizing]:
    """Sizes each pool over a window, from the jobs that name it. The history should be complete from `start` on."""
    if not start < end:
        raise GpuWasteError("No time has been recorded yet, so there is no queue to size.")
    by_pool = defaultdict(list)
    for job in jobs:
        if job.submitted < end:
            by_pool[job.pool].append(job)
    sizings = []
    for pool in pools:
        seen = observe(JobColumns(by_pool[pool.name], settings.wait_threshold_seconds), start, end)
        sizings.append(_sized(pool, seen, (end - start) / HOUR, settings))
    return sizings


def load_range(is_interactive: bool) -> tuple[float, float]:
    return INTERACTIVE_LOAD if is_interactive else BATCH_LOAD


def _load_mark(load: float, is_interactive: bool) -> LoadMark:
    low, high = load_range(is_interactive)
    if load < low:
        return "under"
    return "over" if load > high else "within"


def _sized(pool: QueuePool, seen: Observed, hours: float, settings: WaitSettings) -> PoolSizing:
    demand = seen.demand
    state = demand.on(pool.gpus) if demand and pool.gpus and seen.arrivals else None
    wanted = demand.standing_gpus + demand.queued_gpus if demand and seen.arrivals else seen.gpus_in_use
    load = wanted / pool.gpus if pool.gpus else None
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
        load_mark=None if load is None else _load_mark(load, pool.is_interactive),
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


def _caveats(sizing: PoolSizing, seen: Observed, threshold: int) -> Iterator[Reason]:
    if sizing.autoscaled:
        yield Reason(SizingCaveat.AUTOSCALED)
    if seen.demand and seen.demand.is_mixed:
        yield Reason(SizingCaveat.MIXED_SIZES)
    if min(seen.arrivals, seen.finishes) < FEWEST_JOBS:
        yield Reason(SizingCaveat.TOO_FEW_JOBS, arrivals=seen.arrivals, finishes=seen.finishes)
        return
    if (seen.burstiness or 0) > BURSTY:
        yield Reason(SizingCaveat.BURSTY)
    if _differ(sizing.littles_law_jobs or 0, sizing.jobs_present) or _differ(seen.finishes, seen.arrivals):
        yield Reason(SizingCaveat.NOT_STEADY)
    if _is_far(sizing, threshold / HOUR):
        yield Reason(SizingCaveat.FAR_OFF)


def _differ(one: float, other: float) -> bool:
    return abs(one - other) > LITTLE_TOLERANCE * other


def _is_far(sizing: PoolSizing, threshold_hours: float) -> bool:
    """Whether Erlang C's chance of a long wait, or its mean wait, is far from what was observed."""
    if sizing.long_wait_probability is None or sizing.observed_long_wait_share is None:
        return False
    gap = abs(sizing.long_wait_probability - sizing.observed_long_wait_share)
    # Mean waits under the threshold are all alike, since they are the scheduler's and not the queue's.
    known_means = [mean for mean in (sizing.mean_wait_hours, sizing.observed_mean_wait_hours) if mean is not None]
    means = [max(mean, threshold_hours) for mean in known_means]
    return gap > FAR_CHANCE or max(means) > FAR_FACTOR * min(means)
