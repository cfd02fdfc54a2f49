"""What is kept of each scan, whether it succeeds or fails."""

from datetime import datetime

from core.ledger.jobs import Post
from core.ledger.records import DayRecord, OwnersRecord, ScansRecord, StoredOwned
from core.ledger.store import LATEST, Transaction
from core.model.base import replace
from core.model.waste.findings import Report, ScanResult


def keep_report(tx: Transaction, report: Report, scan_result: ScanResult) -> None:
    tx.reports.put(LATEST, report)
    earlier = tx.days.get(day := f"{report.at:%Y-%m-%d}")
    first_at = earlier.first_at if earlier else report.at
    tx.days.put(day, DayRecord(first_at=first_at, at=report.at, weekly_cost_usd=report.totals.weekly_cost_usd))
    owned = (
        StoredOwned(namespace=w.namespace, name=w.name, object_kind=w.kind, user=w.user, team=w.team, gpus=w.gpus)
        for w in scan_result.inventory.workloads.values()
        if w.user
    )
    tx.owners.put(LATEST, OwnersRecord(workloads=tuple(owned)))


def keep_success(tx: Transaction, began: datetime) -> None:
    tx.scans.put(LATEST, ScansRecord(succeeded_at=began))
    tx.enqueue(Post(what="failures"))
    tx.enqueue(Post(what="digest"))


def keep_failure(tx: Transaction, cause: str) -> None:
    scans = tx.scans.get(LATEST) or ScansRecord()
    tx.scans.put(LATEST, replace(scans, failures=scans.failures + 1, cause=cause))
    tx.enqueue(Post(what="failures"))


def has_scanned(tx: Transaction) -> bool:
    """False on the first start, and after Redis has lost its data."""
    return bool((scans := tx.scans.get(LATEST)) and scans.succeeded_at)


def report_since(tx: Transaction, time: datetime) -> Report | None:
    scans = tx.scans.get(LATEST)
    return tx.reports.get(LATEST) if scans and scans.succeeded_at and scans.succeeded_at > time else None
