"""What goes in a card's thread, once each: a reminder, and what a merge freed."""

from dataclasses import dataclass
from datetime import timedelta

import structlog

from bot.blocks.card import reminder
from bot.blocks.saving import saving
from bot.delivery.cards import read_card
from bot.delivery.posting import Poster
from bot.delivery.workspace import CLOSED, SlackRefusedError
from core.ledger.jobs import ReportSaving
from core.ledger.leases import exclusive
from core.ledger.records import REMINDER, SAVING, MessageRecord
from core.model.base import fingerprint, replace

log = structlog.get_logger()


@dataclass(frozen=True)
class Threads:
    poster: Poster

    def remind(self) -> None:
        ledger, settings = self.poster.ledger, self.poster.settings
        ignored_since = settings.posting_time(ledger.clock()) - timedelta(days=settings.remind_after_days)
        cards, messages = ledger.transact(lambda tx: tx.cards.all()), ledger.transact(lambda tx: tx.messages.all())
        for id_ in (id_ for id_, card in cards.items() if card.stake is not None and settings.remind_after_days):
            parent, earlier = messages.get(id_), messages.get(REMINDER + id_)
            is_ignored = parent and parent.ts and parent.posted_at and parent.posted_at <= ignored_since
            if parent and is_ignored and not (earlier and earlier.ts and earlier.thread_ts == parent.ts):
                with exclusive(ledger.connection, f"card:{id_}"):
                    self._remind(id_, parent)

    def _remind(self, id_: str, parent: MessageRecord) -> None:
        key, view = REMINDER + id_, self.poster.ledger.transact(lambda tx: read_card(tx, id_))
        was_sent = (earlier := self.poster.posted(key)) and earlier.thread_ts == parent.ts
        if view and not was_sent and self._may_speak_under(parent) and (message := reminder(view)):
            try:
                self.poster.post(key, parent.channel, message, thread_ts=parent.ts)
            except SlackRefusedError as error:  # it had its one try
                log.warning("a reminder was refused", cause=str(error))
                self.poster.remember(key, replace(parent, thread_ts=parent.ts))

    def _may_speak_under(self, parent: MessageRecord) -> bool:
        return not self.poster.settings.shadow or parent.channel == self.poster.platform_channel()

    def report_saving(self, job: ReportSaving) -> None:
        key = SAVING + fingerprint(job.pull_url)
        figures = job.observed_hours, job.gpu_hours, job.estimated_gpu_hours, job.usd_per_gpu_hour
        message = saving(job.title, job.pull_url, *figures)
        with exclusive(self.poster.ledger.connection, f"card:{job.card}"):
            if self.poster.posted(key):
                return
            try:
                if (parent := self.poster.posted(job.card)) and self._may_speak_under(parent):
                    self.poster.post(key, parent.channel, message, thread_ts=parent.ts)
                    return
            except SlackRefusedError as error:
                if error.code not in CLOSED:
                    raise
            self.poster.post(key, self.poster.platform_channel(), message)
