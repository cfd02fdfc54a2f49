"""What only the platform channel hears: the digest, and that scans keep failing."""

from dataclasses import dataclass
from datetime import timedelta

from bot.blocks.digest import digest
from bot.blocks.report import note
from bot.delivery.posting import Poster
from core.ledger.admissions import counts_since
from core.ledger.leases import exclusive
from core.ledger.store import LATEST
from core.model.schedule import last_time
from core.model.words import count, moment
from core.service.waits.forecasts import Forecasts

DIGEST, FAILURES = "digest", "failures"
# One or two may be a restart of Prometheus.
FAILURES_TO_TELL = 3
# A digest that is due at the very first start waits this long for the history of jobs.
HISTORY_PATIENCE = timedelta(minutes=5)


@dataclass(frozen=True)
class Platform:
    poster: Poster

    def post_digest(self, forecasts: Forecasts) -> None:
        """One that was missed is posted late. The first waits for its time to come round."""
        ledger, settings, now = self.poster.ledger, self.poster.settings, self.poster.ledger.clock()
        due = last_time(settings.digest_schedule, settings.timezone, now)
        with exclusive(ledger.connection, DIGEST):
            if (last := self.poster.posted(DIGEST)) and last.posted_at and last.posted_at >= due:
                return
            days = ledger.transact(lambda tx: tx.days.all()).values()
            if not any(day.first_at < due for day in days):
                return
            report = ledger.transact(lambda tx: tx.reports.get(LATEST))
            if report and not (now - report.at < HISTORY_PATIENCE and forecasts.is_starting):
                deeds = ledger.transact(lambda tx: tx.audit.all()).values()
                recent = [deed for deed in deeds if deed.at > now - timedelta(weeks=1)]
                costs = {day.at.date(): day.weekly_cost_usd for day in days}
                admissions = counts_since(ledger.connection, now - timedelta(weeks=1))
                message = digest(report, costs, recent, forecasts.weeks_sizing(), admissions)
                self.poster.post(DIGEST, self.poster.platform_channel(), message)

    def post_failures(self) -> None:
        """One message for each run of failures, which is edited when it is over."""
        with exclusive(self.poster.ledger.connection, FAILURES):
            scans, told = self.poster.ledger.transact(lambda tx: tx.scans.get(LATEST)), self.poster.posted(FAILURES)
            if scans and scans.failures >= FAILURES_TO_TELL and not told:
                text = f"The last {count(scans.failures, 'scan')} failed, so cards may be out of date. {scans.cause}"
                self.poster.post(FAILURES, self.poster.platform_channel(), note(text))
            elif scans and scans.succeeded_at and not scans.failures and told:
                self.poster.rewrite(
                    told, note(f"Scans kept failing, and work again since {moment(scans.succeeded_at)}.")
                )
                self.poster.remember(FAILURES, None)
