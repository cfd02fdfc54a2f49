"""Draw up the GPU bill from Prometheus, keep its days in Redis, and put a month together from both."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import TYPE_CHECKING

import structlog

from core.fleet.bookkeeping import BillBuilder, quotas, without_quota
from core.fleet.showback import NOTABLE_HOURS, hours_by_day
from core.model.base import replace
from core.model.errors import GpuWasteError
from core.model.fleet.bill import Bill, DayBill
from core.model.remedies.decisions import Hold, HoldKind
from core.model.waste.findings import ScanResult
from core.service.scan.scanner import Scanner, no_progress
from core.sources.period import Period
from core.sources.source import ClusterReader, Progress

if TYPE_CHECKING:
    from core.ledger.store import Transaction

log = structlog.get_logger()

MONTHS_KEPT = 13
# So that every day is read whole at least once, however short the window.
LEAST_READ = timedelta(hours=26)
# By then its quiet spells have been judged, and reading it again could only find fewer labels.
SETTLED_AFTER = timedelta(days=2)
NO_QUOTAS = "This account may not list resourcequotas, so no quota is suggested."


@dataclass(frozen=True)
class BillReader:
    scanner: Scanner
    look: ClusterReader
    scan_result: ScanResult
    holds: Mapping[str, Hold]
    progress: Progress = no_progress

    def window(self, at_least: timedelta = timedelta()) -> Bill:
        """With a quota for each team that has none."""
        inventory = self.scan_result.inventory
        end = datetime.fromtimestamp(inventory.at, UTC)
        start = end - max(at_least, timedelta(seconds=self.scanner.miner.window))
        period = self.look.period(start, end, self.scanner.miner.noise_floor, self.scanner.cache())
        books = self._add_up(period)
        teams = without_quota(books, inventory)
        notes = (*books.notes, NO_QUOTAS) if inventory.gpu_quotas is None else books.notes
        return replace(books, quotas=tuple(quotas(teams, period.peaks(teams), inventory)), notes=notes)

    def between(self, start: datetime, end: datetime) -> Bill:
        """Uncached, since it would push the window out."""
        return self._add_up(self.look.period(start, end, self.scanner.miner.noise_floor, None))

    def for_cards(self) -> Bill | None:
        """Cards can do without the bill, and the next scan reads the same days again."""
        try:
            return self.window(LEAST_READ)
        except GpuWasteError as error:
            log.warning("the bill could not be drawn up", cause=str(error))
            return None

    def _add_up(self, period: Period) -> Bill:
        kept = {key for key, hold in self.holds.items() if hold.kind is HoldKind.KEEP}
        keeper = BillBuilder(period.buckets, self.scan_result, kept, self.scanner.pricing)
        return keeper.books(period.occupancies(partial(self.progress, "Adding up GPU-hours")))


def keep_days(tx: "Transaction", books: Bill) -> None:
    """A day that has begun to leave the window, or Prometheus, must not replace what was stored of it."""
    stored = tx.bills.some([f"{day.day}" for day in books.days])
    for day in books.days:
        old = stored.get(f"{day.day}")
        is_settled = tx.now.date() - day.day > SETTLED_AFTER
        if (
            not old
            or day.observed_hours > old.observed_hours
            or (day.observed_hours == old.observed_hours and not is_settled)
        ):
            tx.bills.put(f"{day.day}", day)
    year, month = divmod(tx.now.year * 12 + tx.now.month - 1 - MONTHS_KEPT, 12)
    for name in tx.bills.names():
        if date.fromisoformat(name) < date(year, month + 1, 1):
            tx.bills.delete(name)


def empty_month(first: date, now: datetime) -> Bill:
    start, end = (datetime.combine(day, time(), UTC) for day in (first, (first + timedelta(days=31)).replace(day=1)))
    if start >= now:
        raise GpuWasteError(f"{start:%B %Y} has not begun. Give a month up to {now:%Y-%m}.")
    return Bill(start=start, end=min(end, now.replace(microsecond=0)), days=())


def stored_days(tx: "Transaction", month: Bill) -> list[DayBill]:
    """Not a day of which more is stored than was asked about."""
    asked = {f"{day}": hours for day, hours in hours_by_day(month.start, month.end)}
    return [day for name, day in tx.bills.some(list(asked)).items() if day.observed_hours <= asked[name] + 0.01]


def with_days(month: Bill, days: Collection[DayBill], notes: tuple[str, ...] = ()) -> Bill:
    """The fullest record of each day. Of two alike, the stored one was made with more labels to go by."""
    fullest = {day.day: day for day in sorted((*days, *month.days), key=lambda day: day.observed_hours)}
    return replace(month, days=tuple(fullest[day] for day in sorted(fullest)), notes=notes)


def first_gap(month: Bill) -> datetime | None:
    observed = {day.day: day.observed_hours for day in month.days}
    gaps = (
        day for day, hours in hours_by_day(month.start, month.end) if hours - observed.get(day, -NOTABLE_HOURS) > 0.01
    )
    return next((datetime.combine(day, time(), UTC) for day in gaps), None)
