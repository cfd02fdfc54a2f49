"""gpuwaste showback"""

from datetime import date

from core.fleet.showback import showback
from core.model.base import replace
from core.model.errors import GpuWasteError
from core.model.fleet.bill import Bill
from core.service.showback.billing import BillReader, empty_month, first_gap, stored_days, with_days
from gpuwaste import wiring
from gpuwaste.cli.holds import read_holds
from gpuwaste.output.progress import progress_bar
from gpuwaste.output.showback import print_showback
from gpuwaste.settings import Secrets, Settings


def run(settings: Settings) -> None:
    secrets = Secrets()
    books = _month(settings.month, settings, secrets) if settings.month else _read(settings, secrets)
    print_showback(showback(books, settings.by), settings.format)


def _month(first: date, settings: Settings, secrets: Secrets) -> Bill:
    month = empty_month(first, settings.at or wiring.NOW())
    if secrets.redis_url:
        month = with_days(month, wiring.ledger(settings, secrets).transact(lambda tx: stored_days(tx, month)))
    if not (start := first_gap(month)) or (secrets.redis_url and not settings.prometheus):
        return month
    try:
        fresh = _read(settings, secrets, replace(month, start=start))
    except GpuWasteError as error:
        if not month.days:
            raise
        return with_days(month, (), (f"Only the days in Redis are counted. {error}",))
    return with_days(month, fresh.days, fresh.notes)


def _read(settings: Settings, secrets: Secrets, period: Bill | None = None) -> Bill:
    scanner, holds = wiring.scanner(settings, secrets), read_holds(settings, secrets)
    with progress_bar() as progress:
        look = scanner.look(settings.at or wiring.NOW(), progress)
        accountant = BillReader(scanner, look, scanner.scan_result(look, progress), holds, progress)
        return accountant.between(period.start, period.end) if period else accountant.window()
