"""Posts a card, or edits it in place if what it would show has changed."""

import uuid
from contextlib import suppress
from dataclasses import dataclass, replace

from bot.blocks.card import CardView, card, superseded
from bot.blocks.saving import saving
from bot.delivery.posting import Poster
from bot.delivery.workspace import SlackRefusedError
from core.ledger.jobs import ReportSaving
from core.ledger.leases import exclusive
from core.ledger.records import CardRecord, MessageRecord
from core.ledger.store import Transaction
from core.model.errors import GpuWasteError
from core.model.offers import State
from core.model.proposals import fingerprint

CANNOT_EDIT = ("channel_not_found", "is_archived", "message_not_found", "cant_update_message", "edit_window_closed")


@dataclass(frozen=True)
class Cards:
    poster: Poster
    platform_channel: str

    def platform_channel_id(self) -> str:
        if channel := self.poster.workspace.channel_id(self.platform_channel):
            return channel
        raise GpuWasteError(
            f"The bot is in no Slack channel named {self.platform_channel}. Check --channel, and invite the bot to it."
        )

    def show(self, id_: str) -> None:
        with exclusive(self.poster.ledger.connection, f"card:{id_}"):
            if not (stored := self.poster.ledger.transact(lambda tx: _read(tx, id_))):
                return
            record, view = stored
            old = self.poster.posted(id_)
            has_offers = any(offer.state is State.OFFERED for offer in view.offers)
            if old and has_offers and (old.round != record.round or old.channel != self._route(record)[0]):
                with suppress(SlackRefusedError):
                    self.poster.workspace.update(old.channel, old.ts or "", superseded(view))
            elif old and self._edit(id_, old, view):
                return
            if has_offers:
                self._post(id_, record, view)

    def report_saving(self, job: ReportSaving) -> None:
        """In the card's thread, once."""
        key = f"saving:{fingerprint(job.pull_url)}"
        figures = job.observed_hours, job.gpu_hours, job.estimated_gpu_hours, job.usd_per_gpu_hour
        with exclusive(self.poster.ledger.connection, f"card:{job.card}"):
            if not self.poster.posted(key):
                parent = self.poster.posted(job.card)
                channel = parent.channel if parent else self.platform_channel_id()
                intent = MessageRecord(
                    channel=channel, marker=uuid.uuid4().hex, thread_ts=parent.ts if parent else None
                )
                self.poster.post(key, intent, saving(job.title, job.pull_url, *figures))

    def _route(self, record: CardRecord) -> tuple[str, str | None]:
        """The channel's id, and the name of the team's own if that is not the one."""
        own = record.channel and self.poster.workspace.channel_id(record.channel)
        return (own, None) if own else (self.platform_channel_id(), record.channel)

    def _edit(self, id_: str, old: MessageRecord, view: CardView) -> bool:
        """False if the message is gone or closed to edits."""
        message = card(replace(view, misrouted=old.misrouted))
        if (digest := fingerprint(message)) != old.digest:
            try:
                self.poster.workspace.update(old.channel, old.ts or "", message)
            except SlackRefusedError as error:
                if error.code in CANNOT_EDIT:
                    return False
                raise
            self.poster.remember(id_, old.model_copy(update={"digest": digest}))
        return True

    def _post(self, id_: str, record: CardRecord, view: CardView) -> None:
        channel, misrouted = self._route(record)
        message = card(replace(view, misrouted=misrouted))
        intent = MessageRecord(
            channel=channel,
            marker=uuid.uuid4().hex,
            round=record.round,
            digest=fingerprint(message),
            misrouted=misrouted,
        )
        self.poster.post(id_, intent, message)


def _read(tx: Transaction, id_: str) -> tuple[CardRecord, CardView] | None:
    if not (record := tx.cards.get(id_)):
        return None
    offers = list(tx.offers.some(record.proposals).values())
    holds = [hold for hold in tx.holds.all().values() if hold.card == id_]
    return record, CardView(record.team, record.node_pool, offers, holds, record.jobs_waiting)
