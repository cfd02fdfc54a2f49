"""Read the cluster's GPU jobs: Prometheus' past on the first run, and from then on what has come and gone."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from core.model.base import replace
from core.model.fleet.outlook import PoolStates
from core.model.fleet.waits import GpuJob
from core.model.words import count
from core.service.scan.scanner import Scanner
from core.waits.forecast.outlook import pool_states
from core.waits.settings import WaitSettings
from core.waits.sizing.pools import PoolSizing, size_pools

# Each reading starts this long before the last one ended, for samples that arrive late.
OVERLAP = 600


class JobHistory(NamedTuple):
    jobs: dict[str, GpuJob]
    pools: PoolStates

    def sizing(self, window: int, settings: WaitSettings) -> list[PoolSizing]:
        start = max(self.pools.since, self.pools.at - window)
        jobs = (replace(job, pool=job.ran_in or job.pool) for job in self.jobs.values())
        pools = size_pools(jobs, self.pools.pools, start, self.pools.at, settings)
        unplaced = sum(not (job.ran_in or job.pool or job.started or job.ended) for job in self.jobs.values())
        left_out = [f"Not counted in any pool: {count(unplaced, 'waiting job')} that named none."] * bool(unplaced)
        return [replace(pool, caveats=(*pool.caveats, *left_out)) for pool in pools]


def read_history(
    scanner: Scanner, at: int, reach: int, most: int, stored: dict[str, GpuJob], last: PoolStates | None
) -> JobHistory:
    """What is stored, brought up to date. It reads no further back than `reach` seconds."""
    look = scanner.source.look(at, with_recent_means=False)
    reader = look.jobs(max(at - reach, last.at - OVERLAP if last else 0))
    fresh = reader.read(most, stored)
    since = last.since if last else reader.lives.first_sample() or at
    if len(fresh) >= most:  # the reading stopped short
        since = max(since, sorted(job.submitted for job in fresh)[-most])
    jobs = stored | {job.id: job for job in _changed(stored, fresh, at)}
    return JobHistory(jobs, PoolStates(at=at, since=since, pools=tuple(pool_states(look.inventory, jobs.values()))))


def _changed(stored: Mapping[str, GpuJob], fresh: Sequence[GpuJob], now: float) -> Iterator[GpuJob]:
    for job in fresh:
        if old := stored.get(job.id):
            # A job that was evicted and admitted again had its wait the first time.
            news = {} if old.ran_in else {"started": old.started or job.started, "gpus": job.gpus, "ran_in": job.ran_in}
            job = old.model_copy(update={"ended": job.ended, **news})
        yield job
    for id_ in stored.keys() - {job.id for job in fresh}:
        if stored[id_].ended is None:
            yield replace(stored[id_], ended=now)
