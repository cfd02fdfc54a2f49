"""The latest GPU jobs, and the pools as they were when those were read. A model is never stored."""

from collections.abc import Iterable

from core.ledger.store import Ledger, Transaction
from core.model.waits import Job


def keep_jobs(ledger: Ledger, jobs: Iterable[Job], most: int) -> None:
    latest = {job.id: job for job in jobs}

    def work(tx: Transaction) -> None:
        stored = tx.history.all()
        store(tx, stored, stored | latest, most)

    ledger.transact(work)


def store(tx: Transaction, before: dict[str, Job], after: dict[str, Job], most: int) -> list[Job]:
    """Those that still wait or run are the last to go. Returns what was left out."""
    in_order = sorted(after.values(), key=lambda job: (job.ended is None, job.submitted), reverse=True)
    for job in in_order[:most]:
        if before.get(job.id) != job:
            tx.history.put(job.id, job)
    for job in in_order[most:]:
        tx.history.delete(job.id)
    return in_order[most:]
