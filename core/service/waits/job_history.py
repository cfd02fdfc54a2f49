"""Reads the cluster's GPU jobs: Prometheus' past on the first run, and from then on what has come and gone."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from core.model.base import replace
from core.model.fleet.outlook import PoolStates
from core.model.fleet.waits import GpuJob
from core.model.reasons import Reason
from core.sources.source import Source
from core.waits.forecast.outlook import pool_states
from core.waits.settings import WaitSettings
from core.waits.sizing.pools import PoolSizing, SizingCaveat, size_pools

# Each reading starts this many seconds before the last one ended, for samples that arrive late.
OVERLAP = 600


class JobHistory(NamedTuple):
    jobs: dict[str, GpuJob]
    pools: PoolStates

    def sizing(self, window: int, settings: WaitSettings) -> list[PoolSizing]:
        """Sizes each pool's queue over the last `window` seconds.

        A job counts where it ran, or else where it asked to.
        """
        start = max(self.pools.since, self.pools.at - window)
        jobs = [replace(job, pool=job.ran_in or job.pool) for job in self.jobs.values()]
        pools = size_pools(jobs, self.pools.pools, start, self.pools.at, settings)
        unplaced = [job for job in jobs if not job.pool and not job.started and not job.ended]
        if not unplaced:
            return pools
        caveat = Reason(SizingCaveat.UNPLACED_JOBS, jobs=len(unplaced))
        return [replace(pool, caveats=(*pool.caveats, caveat)) for pool in pools]


def read_history(
    source: Source, at: int, reach: int, most: int, stored: dict[str, GpuJob], last: PoolStates | None
) -> JobHistory:
    """Brings the stored jobs up to date. It reads back `reach` seconds and about `most` jobs at the most.

    `last` is what the previous reading found, if there was one.
    """
    start = max(at - reach, last.at - OVERLAP if last else 0)
    cluster = source.open(at, with_recent_means=False, reach=max(at - start, OVERLAP))
    reader = cluster.jobs(start)
    fresh = reader.read(most, stored)
    complete_since = last.since if last else reader.lives.first_sample() or at
    if len(fresh) >= most:  # the reading stopped short
        complete_since = max(complete_since, sorted(job.submitted for job in fresh)[-most])
    jobs = stored | {job.id: job for job in _updated_jobs(stored, fresh, at)}
    pools = tuple(pool_states(cluster.inventory, jobs.values()))
    return JobHistory(jobs, PoolStates(at=at, since=complete_since, pools=pools))


def _updated_jobs(stored: Mapping[str, GpuJob], fresh: Sequence[GpuJob], now: float) -> Iterator[GpuJob]:
    """Yields the new jobs, the stored ones with their news, and as ended those that are no longer seen."""
    for job in fresh:
        old = stored.get(job.id)
        if not old:
            yield job
        elif old.ran_in:  # a job that was evicted and admitted again had its wait the first time
            yield replace(old, ended=job.ended)
        else:
            yield replace(old, started=old.started or job.started, ended=job.ended, gpus=job.gpus, ran_in=job.ran_in)
    for job_id in stored.keys() - {job.id for job in fresh}:
        if stored[job_id].ended is None:
            yield replace(stored[job_id], ended=now)
