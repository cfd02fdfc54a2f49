"""Brings the history of jobs in Redis up to date."""

from dataclasses import dataclass

from core.ledger.jobs import Post
from core.ledger.store import LATEST, Ledger, Transaction
from core.model.base import replace
from core.model.fleet.waits import GpuJob
from core.service.waits.job_history import read_history
from core.sources.source import Source
from core.waits.settings import WaitSettings


@dataclass(frozen=True)
class JobRecorder:
    source: Source
    lookback: int
    """How many seconds the first reading goes back."""
    ledger: Ledger
    settings: WaitSettings

    def record(self) -> None:
        stored, last = self.ledger.transact(lambda tx: (tx.gpu_jobs.all(), tx.pools.get(LATEST)))
        most = self.settings.wait_history_jobs
        jobs, pools = read_history(self.source, int(self.ledger.clock().timestamp()), self.lookback, most, stored, last)

        def work(tx: Transaction) -> None:
            if tx.pools.get(LATEST) == last:  # or else another replica has recorded since
                dropped = _store_latest(tx, stored, jobs, most)
                complete_since = max([pools.since, *(job.submitted for job in dropped if job.ended)])
                tx.pools.put(LATEST, replace(pools, since=complete_since))
            if not last:
                tx.enqueue(Post(what="digest"))  # the first digest may have waited for this

        self.ledger.transact(work)


def _store_latest(tx: Transaction, before: dict[str, GpuJob], after: dict[str, GpuJob], most: int) -> list[GpuJob]:
    """Stores the latest `most` jobs, and returns the others.

    Those that still wait or run are the last to be dropped.
    """
    in_order = sorted(after.values(), key=lambda job: (job.ended is None, job.submitted), reverse=True)
    for job in in_order[:most]:
        if before.get(job.id) != job:
            tx.gpu_jobs.put(job.id, job)
    for job in in_order[most:]:
        tx.gpu_jobs.delete(job.id)
    return in_order[most:]
