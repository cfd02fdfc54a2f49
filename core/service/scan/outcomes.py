"""Stores what came of each scan, whether it succeeded or failed."""

from datetime import datetime

from core.ledger.jobs import Post
from core.ledger.records import DayRecord, OwnersRecord, ScansRecord, StoredOwned
from core.ledger.store import LATEST, Transaction
from core.model.base import replace
from core.model.cluster.inventory import Inventory
from core.model.directory import Directory
from core.model.waste.findings import Report
from core.service.scan.latest_findings import store_latest_findings


def store_report(tx: Transaction, report: Report, inventory: Inventory) -> None:
    """Stores a scan's report, its day's total for the digest's trend, and its workloads' names and owners."""
    tx.reports.put(LATEST, report)
    tx.directories.put(LATEST, Directory.of(inventory))
    store_latest_findings(tx, report)

    day = f"{report.at:%Y-%m-%d}"
    earlier = tx.days.get(day)
    first_at = earlier.first_at if earlier else report.at
    tx.days.put(day, DayRecord(first_at=first_at, at=report.at, weekly_cost_usd=report.totals.weekly_cost_usd))

    owned = []
    for workload in inventory.workloads.values():
        if workload.user:
            owned.append(
                StoredOwned(
                    namespace=workload.namespace,
                    name=workload.name,
                    object_kind=workload.kind,
                    user=workload.user,
                    team=workload.team,
                    gpus=workload.gpus,
                )
            )
    tx.owners.put(LATEST, OwnersRecord(workloads=tuple(owned)))


def store_success(tx: Transaction, began: datetime) -> None:
    """Notes that a scan went all the way, which ends any run of failures and may make a digest due."""
    tx.scans.put(LATEST, ScansRecord(succeeded_at=began))
    tx.enqueue(Post(what="failures"))
    tx.enqueue(Post(what="digest"))


def store_failure(tx: Transaction, cause: str) -> None:
    scans = tx.scans.get(LATEST) or ScansRecord()
    tx.scans.put(LATEST, replace(scans, failures=scans.failures + 1, cause=cause))
    tx.enqueue(Post(what="failures"))


def has_scanned(tx: Transaction) -> bool:
    """Whether any scan has succeeded. None has on the first start, or after Redis has lost its data."""
    scans = tx.scans.get(LATEST)
    return scans is not None and scans.succeeded_at is not None


def report_since(tx: Transaction, time: datetime) -> Report | None:
    """Returns the latest report, if its scan began after some time."""
    scans = tx.scans.get(LATEST)
    return tx.reports.get(LATEST) if scans and scans.succeeded_at and scans.succeeded_at > time else None
