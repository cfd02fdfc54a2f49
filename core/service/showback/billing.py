"""Draws up the GPU bill from Prometheus, and keeps its days in Redis."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

import structlog

from core.fleet.bill import BillBuilder, BillNote
from core.fleet.quotas import namespaces_without_quota, suggest_quotas
from core.ledger.store import LATEST
from core.model.base import replace
from core.model.errors import GpuWasteError
from core.model.fleet.bill import Bill, DayBill
from core.model.reasons import Reason
from core.model.remedies.decisions import Hold, HoldKind
from core.model.waste.findings import ScanResult
from core.service.scan.scanner import Scanner, no_progress
from core.sources.billing.period import Period
from core.sources.source import ClusterReader, Progress

if TYPE_CHECKING:
    from core.ledger.store import Transaction

log = structlog.get_logger()

MONTHS_KEPT = 13
# At least this much is read, so that every day is read whole at least once, however short the window.
LEAST_READ = timedelta(hours=26)
# By then a day's quiet spells have been judged, and reading it again could only find fewer labels.
SETTLED_AFTER = timedelta(days=2)


@dataclass(frozen=True)
class BillReader:
    """Reads bills that agree with one scan about what is idle now."""

    scanner: Scanner
    reader: ClusterReader
    scan_result: ScanResult
    holds: Mapping[str, Hold]
    progress: Progress = no_progress

    def window(self, at_least: timedelta = timedelta()) -> Bill:
        """Returns the bill for the scan's window, with a quota for each namespace that has none."""
        inventory = self.scan_result.inventory
        end = datetime.fromtimestamp(inventory.at, UTC)
        start = end - max(at_least, timedelta(seconds=self.scanner.miner.window))
        period = self.reader.period(start, end, self.scanner.miner.noise_floor, self.scanner.cache())
        bill = self._add_up(period)
        if inventory.gpu_quotas is None:
            return replace(bill, notes=(*bill.notes, Reason(BillNote.NO_QUOTAS)))
        teams = namespaces_without_quota(bill, inventory)
        return replace(bill, quotas=tuple(suggest_quotas(teams, period.peak_requests(teams), inventory)))

    def between(self, start: datetime, end: datetime) -> Bill:
        """Returns the bill for any period. It is not cached, since it would push the window out of the cache."""
        return self._add_up(self.reader.period(start, end, self.scanner.miner.noise_floor, None))

    def for_cards(self) -> Bill | None:
        """Returns the window's bill, or None if that fails. Cards can do without it, and the next scan tries again."""
        try:
            return self.window(LEAST_READ)
        except GpuWasteError as error:
            log.warning("the bill could not be drawn up", cause=str(error))
            return None

    def _add_up(self, period: Period) -> Bill:
        kept = {key for key, hold in self.holds.items() if hold.kind is HoldKind.KEEP}
        builder = BillBuilder(period.buckets, self.scan_result, kept, self.scanner.pricing)
        return builder.build(period.nodes(partial(self.progress, "Adding up GPU-hours"), self.scanner.facts()))


def read_bill(
    scanner: Scanner,
    at: datetime,
    holds: Mapping[str, Hold],
    period: tuple[datetime, datetime] | None = None,
    progress: Progress = no_progress,
) -> Bill:
    """Scans, and reads from Prometheus the bill for a period, or else for the scan's window."""
    reader = scanner.open(at, progress)
    bills = BillReader(scanner, reader, scanner.scan_with(reader, progress, scanner.cache()), holds, progress)
    return bills.between(*period) if period else bills.window()


def store_bill(tx: "Transaction", bill: Bill) -> None:
    """Stores the window's bill and each of its days, and deletes the days that are too old."""
    tx.window_bills.put(LATEST, bill)
    stored = tx.day_bills.some([str(day.day) for day in bill.days])
    for day in bill.days:
        if _is_better(day, stored.get(str(day.day)), tx.now.date()):
            tx.day_bills.put(str(day.day), day)

    year, month = divmod(tx.now.year * 12 + tx.now.month - 1 - MONTHS_KEPT, 12)
    oldest_kept = date(year, month + 1, 1)
    for name in tx.day_bills.names():
        if date.fromisoformat(name) < oldest_kept:
            tx.day_bills.delete(name)


def _is_better(new: DayBill, stored: DayBill | None, today: date) -> bool:
    """Whether a new reading of a day should replace the stored one. One that has begun to leave the window must not."""
    if stored is None or new.observed_hours > stored.observed_hours:
        return True
    return new.observed_hours == stored.observed_hours and today - new.day <= SETTLED_AFTER
