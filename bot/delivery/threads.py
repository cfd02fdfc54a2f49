"""Posts what goes in a card's thread, once each: a reminder, and what a merge freed."""

from dataclasses import dataclass
from datetime import timedelta

import structlog

from bot.blocks.cards.card import reminder
from bot.blocks.cards.saving import saving
from bot.delivery.cards import read_card
from bot.delivery.posting import Poster
from bot.delivery.workspace import CHANNEL_IS_CLOSED, SlackRefusedError
from core.ledger.jobs import ReportSaving
from core.ledger.leases import exclusive
from core.ledger.records import REMINDER, SAVING, MessageRecord
from core.model.base import fingerprint, replace
from core.model.remedies.offers import MeasuredSaving

log = structlog.get_logger()


@dataclass(frozen=True)
class ThreadDelivery:
    poster: Poster

    def remind(self) -> None:
        """Posts a reminder under each card that has awaited a decision for too long, and has had none."""
        ledger = self.poster.ledger
        settings = self.poster.settings
        if not settings.remind_after_days:
            return
        ignored_since = settings.posting_time(ledger.clock()) - timedelta(days=settings.remind_after_days)
        messages = ledger.transact(lambda tx: tx.messages.all())
        for card_id, card in ledger.transact(lambda tx: tx.cards.all()).items():
            parent = messages.get(card_id)
            if card.stake is None or not (parent and parent.ts and parent.posted_at):
                continue
            earlier = messages.get(REMINDER + card_id)
            was_reminded = earlier and earlier.ts and earlier.thread_ts == parent.ts
            if parent.posted_at <= ignored_since and not was_reminded:
                with exclusive(ledger.connection, f"card:{card_id}"):
                    self._remind(card_id, parent)

    def _remind(self, card_id: str, parent: MessageRecord) -> None:
        """Posts one reminder under a card's message. Another replica may have done so meanwhile, so it looks again."""
        key = REMINDER + card_id
        view = self.poster.ledger.transact(lambda tx: read_card(tx, card_id))
        earlier = self.poster.posted(key)
        if earlier and earlier.thread_ts == parent.ts:
            return
        message = reminder(view) if view else None
        if not (message and self._may_speak_under(parent)):
            return
        try:
            self.poster.post(key, parent.channel, message, thread_ts=parent.ts)
        except SlackRefusedError as error:  # it had its one try
            log.warning("a reminder was refused", cause=str(error))
            self.poster.remember(key, replace(parent, thread_ts=parent.ts))

    def _may_speak_under(self, parent: MessageRecord) -> bool:
        """Whether a reply may go under a message. In shadow mode nothing is said outside the platform channel."""
        return not self.poster.settings.shadow or parent.channel == self.poster.platform_channel()

    def report_saving(self, job: ReportSaving) -> None:
        """Posts what a merge freed in its card's thread, or in the platform channel if the card is out of reach."""
        key = SAVING + fingerprint(job.pull_url) + (":queueing" if job.is_early else "")
        message = saving(MeasuredSaving.model_validate(job))
        with exclusive(self.poster.ledger.connection, f"card:{job.card}"):
            if self.poster.posted(key):
                return
            try:
                parent = self.poster.posted(job.card)
                if parent and self._may_speak_under(parent):
                    self.poster.post(key, parent.channel, message, thread_ts=parent.ts)
                    return
            except SlackRefusedError as error:
                if error.code not in CHANNEL_IS_CLOSED:
                    raise
            self.poster.post(key, self.poster.platform_channel(), message)
