"""Brings the history of jobs in Redis up to date."""

from dataclasses import dataclass, field

from core.ledger.jobs import Post
from core.ledger.store import LATEST, Ledger, Transaction
from core.model.base import replace
from core.model.fleet.waits import GpuJob
from core.service.waits.job_copy import JobCopy, editions_after
from core.service.waits.job_history import read_history
from core.sources.source import Source
from core.waits.settings import WaitSettings


@dataclass
class JobRecorder:
    source: Source
    lookback: int
    """How many seconds the first reading goes back."""
    ledger: Ledger
    settings: WaitSettings
    _copy: JobCopy = field(default_factory=JobCopy, init=False)

    def record(self) -> None:
        self._copy = self.ledger.transact(self._copy.brought_up_to_date)
        stored = self._copy.jobs
        last = self._copy.pools
        most = self.settings.wait_history_jobs
        jobs, pools = read_history(self.source, int(self.ledger.clock().timestamp()), self.lookback, most, stored, last)

        def work(tx: Transaction) -> None:
            if tx.pools.get(LATEST) == last:  # or else another replica has recorded since
                changed, dropped = _store_latest(tx, stored, jobs, most)
                complete_since = max([pools.since, *(job.submitted for job in dropped if job.ended)])
                editions = editions_after(last, [job.id for job in (*changed, *dropped)])
                tx.pools.put(LATEST, replace(pools, since=complete_since, editions=editions))
            if not last:
                tx.enqueue(Post(what="digest"))  # the first digest may have waited for this

        self.ledger.transact(work)


def _store_latest(
    tx: Transaction, before: dict[str, GpuJob], after: dict[str, GpuJob], most: int
) -> tuple[list[GpuJob], list[GpuJob]]:
    """Stores the latest `most` jobs, and returns those of them that have changed, and the others.

    Those that still wait or run are the last to be dropped.
    """
    in_order = sorted(after.values(), key=lambda job: (job.ended is None, job.submitted), reverse=True)
    changed = [job for job in in_order[:most] if before.get(job.id) != job]
    for job in changed:
        tx.gpu_jobs.put(job.id, job)
    for job in in_order[most:]:
        tx.gpu_jobs.delete(job.id)
    return changed, in_order[most:]
