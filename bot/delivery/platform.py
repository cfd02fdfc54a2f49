"""Posts what only the platform channel hears: the digest, and that scans keep failing."""

from dataclasses import dataclass
from datetime import timedelta

from bot.blocks.digest import digest
from bot.blocks.kit import note
from bot.delivery.posting import Poster
from core.ledger.admissions import admissions_since
from core.ledger.leases import exclusive
from core.ledger.store import LATEST
from core.model.fleet.audience import Audience, visible_to
from core.model.schedule import last_time
from core.model.words import count, moment
from core.service.waits.forecasts import Forecasts

# The keys under which the two messages are stored.
DIGEST = "digest"
FAILURES = "failures"
# One or two may be a restart of Prometheus.
FAILURES_TO_TELL = 3
# A digest that is due at the very first start waits this long for the history of jobs.
HISTORY_PATIENCE = timedelta(minutes=5)


@dataclass(frozen=True)
class PlatformDelivery:
    poster: Poster

    def post_digest(self, forecasts: Forecasts) -> None:
        """Posts the digest if it is due. One that was missed is posted late, but the first waits for its time."""
        ledger = self.poster.ledger
        now = ledger.clock()
        due = last_time(self.poster.settings.digest_schedule, self.poster.settings.timezone, now)
        with exclusive(ledger.connection, DIGEST):
            last = self.poster.posted(DIGEST)
            if last and last.was_posted_since(due):
                return
            days = ledger.transact(lambda tx: tx.days.all()).values()
            if not any(day.first_at < due for day in days):
                return
            report = ledger.transact(lambda tx: tx.reports.get(LATEST))
            if not report or (now - report.at < HISTORY_PATIENCE and forecasts.is_starting):
                return

            week_ago = now - timedelta(weeks=1)
            trail = ledger.transact(lambda tx: tx.audit.all()).values()
            events = [event for event in visible_to(Audience.EVERYONE, trail) if event.at > week_ago]
            costs = {day.at.date(): day.weekly_cost_usd for day in days}
            admissions = admissions_since(ledger.connection, week_ago)
            message = digest(report, costs, events, forecasts.weeks_sizing(), admissions)
            self.poster.post(DIGEST, self.poster.platform_channel(), message)

    def post_failures(self) -> None:
        """Posts one message for each run of failed scans, and edits it when the run is over."""
        with exclusive(self.poster.ledger.connection, FAILURES):
            scans = self.poster.ledger.transact(lambda tx: tx.scans.get(LATEST))
            told = self.poster.posted(FAILURES)
            if not scans:
                return
            if scans.failures >= FAILURES_TO_TELL and not told:
                text = f"The last {count(scans.failures, 'scan')} failed, so cards may be out of date. {scans.cause}"
                self.poster.post(FAILURES, self.poster.platform_channel(), note(text))
            elif told and scans.succeeded_at and not scans.failures:
                text = f"Scans kept failing, and work again since {moment(scans.succeeded_at)}."
                self.poster.rewrite(told, note(text))
                self.poster.remember(FAILURES, None)
