"""`gpuwaste showback`: shows each team's GPU-hours and dollars, for the window or for a month."""

from datetime import date

from core.fleet.bill import BillNote
from core.fleet.showback import showback
from core.model.base import replace
from core.model.errors import GpuWasteError
from core.model.fleet.bill import Bill
from core.model.reasons import Reason
from core.service.showback.billing import BillReader, empty_month, first_gap, stored_days, with_days
from gpuwaste.output.fleet.showback import print_showback
from gpuwaste.output.progress import progress_bar
from gpuwaste.wiring import App


def run(app: App) -> None:
    bill = _month_bill(app, app.settings.month) if app.settings.month else _read_bill(app)
    print_showback(showback(bill, app.settings.by), app.settings.format)


def _month_bill(app: App, first_day: date) -> Bill:
    """Returns a month's bill: the days that Redis has, and the rest from Prometheus."""
    month = empty_month(first_day, app.at)
    if app.has_redis:
        month = with_days(month, app.ledger.transact(lambda tx: stored_days(tx, month)))
    gap_start = first_gap(month)
    if not gap_start or (app.has_redis and not app.settings.prometheus):
        return month
    try:
        fresh = _read_bill(app, replace(month, start=gap_start))
    except GpuWasteError as error:
        if not month.days:
            raise
        return with_days(month, (), (Reason(BillNote.ONLY_STORED_DAYS, cause=str(error)),))
    return with_days(month, fresh.days, fresh.notes)


def _read_bill(app: App, period: Bill | None = None) -> Bill:
    """Reads from Prometheus the bill between a period's start and end, or else for the scan's window."""
    scanner = app.scanner
    holds = app.holds_if_readable()
    with progress_bar() as progress:
        reader = scanner.open(app.at, progress)
        bills = BillReader(scanner, reader, scanner.scan_with(reader, progress), holds, progress)
        return bills.between(period.start, period.end) if period else bills.window()
