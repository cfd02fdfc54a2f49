"""`gpuwaste showback`: shows each team's GPU-hours and dollars, for the window or for a month."""

from datetime import datetime

from core.fleet.showback import showback
from core.model.fleet.bill import Bill
from core.service.showback.billing import read_bill
from core.service.showback.months import month_bill
from gpuwaste.output.fleet.showback import print_showback
from gpuwaste.output.progress import progress_bar
from gpuwaste.wiring import App


def run(app: App) -> None:
    settings = app.settings
    if settings.month:
        ledger = app.ledger if app.has_redis else None
        has_only_redis = ledger and not settings.prometheus
        now = settings.at or app.clock()  # not the store's time, since a month that Redis has needs no store
        bill = month_bill(settings.month, now, ledger, None if has_only_redis else lambda *period: _read(app, period))
    else:
        bill = _read(app)
    print_showback(showback(bill, settings.by), settings.format)


def _read(app: App, period: tuple[datetime, datetime] | None = None) -> Bill:
    scanner = app.scanner
    holds = app.holds_if_readable()
    with progress_bar() as progress:
        return read_bill(scanner, app.at, holds, period, progress)
