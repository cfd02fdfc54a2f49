"""Keeps a process's copy of the history of jobs up to date by reading only the jobs that have changed."""

import uuid
from collections.abc import Collection
from dataclasses import dataclass, field

from core.ledger.store import LATEST, Transaction
from core.model.fleet.outlook import PoolStates
from core.model.fleet.waits import GpuJob

# A copy that is further behind than so many recordings is read again whole.
EDITIONS_KEPT = 10
# After a recording that changes more jobs, such as the first, every copy is read again whole.
MOST_CHANGES_NOTED = 1000

Editions = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class JobCopy:
    """The stored jobs and pools, as of one recording."""

    jobs: dict[str, GpuJob] = field(default_factory=dict)
    pools: PoolStates | None = None

    def brought_up_to_date(self, tx: Transaction) -> "JobCopy":
        pools = tx.pools.get(LATEST)
        stored = list(pools.editions) if pools else []
        ours = next(reversed(self.pools.editions), None) if self.pools else None
        if not pools or ours is None or ours not in stored:
            return JobCopy(tx.gpu_jobs.all(), pools)
        changed = {job_id for edition in stored[stored.index(ours) + 1 :] for job_id in pools.editions[edition]}
        unchanged = {job_id: job for job_id, job in self.jobs.items() if job_id not in changed}
        return JobCopy(unchanged | tx.gpu_jobs.some(sorted(changed)), pools)


def editions_after(last: PoolStates | None, changed: Collection[str]) -> Editions:
    """Returns the editions to store with a recording that has changed or deleted some jobs."""
    edition = uuid.uuid4().hex
    if not last or len(changed) > MOST_CHANGES_NOTED:
        return {edition: ()}
    earlier = list(last.editions.items())[1 - EDITIONS_KEPT :]
    return dict(earlier) | {edition: tuple(sorted(changed))}
