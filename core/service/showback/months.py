"""Puts a month's bill together: the days that Redis has, and the rest from Prometheus."""

from collections.abc import Callable, Collection
from datetime import UTC, date, datetime, time, timedelta
from typing import TYPE_CHECKING

from core.fleet.bill import BillNote
from core.fleet.showback import hours_by_day
from core.model.base import replace
from core.model.errors import GpuWasteError, QuestionError
from core.model.fleet.bill import Bill, DayBill
from core.model.reasons import Reason

if TYPE_CHECKING:
    from core.ledger.store import Ledger, Transaction

ROUNDING_HOURS = 0.01


def month_bill(
    first_day: date, now: datetime, ledger: "Ledger | None", read: Callable[[datetime, datetime], Bill] | None
) -> Bill:
    """Returns the bill for a month, or for as much of it as has passed.

    `read` gives the bill between two times from Prometheus. Either it or the ledger alone will do.
    """
    month = _empty_month(first_day, now)
    if ledger:
        month = _with_days(month, ledger.transact(lambda tx: _stored_days(tx, month)))
    gap_start = _first_gap(month)
    if not gap_start or not read:
        return month
    try:
        fresh = read(gap_start, month.end)
    except GpuWasteError as error:
        if not month.days:
            raise
        return _with_days(month, (), (Reason(BillNote.ONLY_STORED_DAYS, cause=str(error)),))
    return _with_days(month, fresh.days, fresh.notes)


def _empty_month(first_day: date, now: datetime) -> Bill:
    """Returns a bill with no days yet, for a month or for as much of it as has passed."""
    start = datetime.combine(first_day, time(), UTC)
    if start >= now:
        raise QuestionError(f"{start:%B %Y} has not begun. Give a month up to {now:%Y-%m}.")
    next_month = (start + timedelta(days=31)).replace(day=1)
    return Bill(start=start, end=min(next_month, now.replace(microsecond=0)), days=())


def _stored_days(tx: "Transaction", month: Bill) -> list[DayBill]:
    """Returns the stored days of a month, except one of which more is stored than was asked about."""
    asked_hours = {str(day): hours for day, hours in hours_by_day(month.start, month.end)}
    stored = tx.day_bills.some(list(asked_hours))
    return [day for name, day in stored.items() if day.observed_hours <= asked_hours[name] + ROUNDING_HOURS]


def _with_days(month: Bill, days: Collection[DayBill], notes: tuple[Reason, ...] = ()) -> Bill:
    """Returns a month with the fullest record of each day.

    Of two alike, its own stays, as it had more labels to go by.
    """
    fullest = {day.day: day for day in sorted((*days, *month.days), key=lambda day: day.observed_hours)}
    return replace(month, days=tuple(fullest[day] for day in sorted(fullest)), notes=notes)


def _first_gap(month: Bill) -> datetime | None:
    """Returns the start of the first day of a month that is missing or incomplete."""
    observed = {day.day: day.observed_hours for day in month.days}
    for day, hours in hours_by_day(month.start, month.end):
        if day not in observed or hours - observed[day] > ROUNDING_HOURS:
            return datetime.combine(day, time(), UTC)
    return None
