"""Posts the cards that are due, and edits one in place if what it would show has changed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

import structlog

from bot.blocks.card import CardView, card, superseded
from bot.blocks.kit import Message
from bot.delivery.posting import Poster
from bot.delivery.workspace import CLOSED, SlackRefusedError
from core.ledger.jobs import Post
from core.ledger.leases import exclusive
from core.ledger.records import CardRecord, MessageRecord
from core.ledger.store import Transaction
from core.model.base import replace
from core.model.remedies.offers import OfferState

log = structlog.get_logger()

SHADOW = "shadow"
# A card that was deleted, or that Slack no longer lets us edit, must not come back at every scan.
REPOST_AFTER = timedelta(days=7)


class Route(NamedTuple):
    channel: str
    misrouted: str | None = None
    refusal: str | None = None

    def drawn(self, view: CardView) -> Message:
        return card(replace(view, misrouted=self.misrouted, refusal=self.refusal))


@dataclass(frozen=True)
class CardDelivery:
    poster: Poster

    def show(self, id_: str) -> None:
        with exclusive(self.poster.ledger.connection, f"card:{id_}"):
            record, view = self.poster.ledger.transact(lambda tx: (tx.cards.get(id_), read_card(tx, id_)))
            if not (record and view):
                return
            if old := self._posted(id_, view):
                is_shown = self.poster.edit(id_, old, Route(old.channel, old.misrouted, old.refusal).drawn(view))
                if not is_shown and old.posted_at and old.posted_at <= self.poster.ledger.clock() - REPOST_AFTER:
                    self.poster.remember(id_, None)
                    self.poster.ledger.enqueue(Post(what="cards"))
            elif any(
                offer.state not in (OfferState.OFFERED, OfferState.GONE) for offer in view.offers
            ):  # so it was posted once
                self._adopt(next(self._routes(record)), id_, record.round, view, is_decided=True)

    def post_due(self) -> None:
        """What starts a job, then the costliest, until a channel is full. A stall waits for nothing."""
        ledger, settings, now = self.poster.ledger, self.poster.settings, self.poster.ledger.clock()
        with exclusive(ledger.connection, "posts"):
            cards, messages = (
                ledger.transact(lambda tx: tx.cards.all()),
                ledger.transact(lambda tx: tx.messages.all()),
            )
            since, due = settings.cap_counts_from(now), settings.posting_time(now)
            recent = (message for id_, message in messages.items() if id_ in cards and message.posted_at and message.ts)
            posted = Counter(message.channel for message in recent if message.posted_at and message.posted_at >= since)
            for id_, record in sorted(cards.items(), key=lambda item: item[1].rank):
                is_due = record.stake is not None and (record.is_urgent or (record.news_at or due) <= due)
                if is_due and not self._is_current(messages.get(id_), record):
                    with exclusive(ledger.connection, f"card:{id_}"):
                        self._post(id_, record, posted)

    def _is_current(self, message: MessageRecord | None, record: CardRecord) -> bool:
        if not (message and message.ts and message.round == record.round and not message.replaces):
            return False
        was_refused = message.refusal not in (None, SHADOW)  # that channel is tried again with the next news
        return was_refused or message.channel == next(self._routes(record)).channel

    def _routes(self, record: CardRecord) -> Iterator[Route]:
        is_shadow = self.poster.settings.shadow
        if record.channel and not is_shadow and (own := self.poster.workspace.channel_id(record.channel)):
            yield Route(own)
        yield Route(self.poster.platform_channel(), record.channel, SHADOW if is_shadow else None)

    def _post(self, id_: str, record: CardRecord, posted: Counter[str]) -> None:
        if not ((view := self._view(id_)) and any(offer.state is OfferState.OFFERED for offer in view.offers)):
            return
        old, refusal = self._posted(id_, view), None
        for route in self._routes(record):
            is_there = old and (old.round, old.channel) == (record.round, route.channel)
            if is_there or (posted[route.channel] >= self.poster.settings.cards_per_channel and not record.is_urgent):
                return
            try:
                self._post_to(route._replace(refusal=route.refusal or refusal), id_, record.round, view, old)
            except SlackRefusedError as error:  # the other cards go on
                log.warning("a card was refused", channel=route.misrouted or record.channel, cause=str(error))
                if (refusal := error.code) not in CLOSED:
                    return
            else:
                posted[route.channel] += 1
                return

    def _post_to(self, route: Route, id_: str, round_: int, view: CardView, old: MessageRecord | None) -> None:
        if old or not self._adopt(route, id_, round_, view, is_decided=False):
            self.poster.post(id_, message=route.drawn(view), round=round_, replaces=old, **route._asdict())
            self._posted(id_, view)

    def _adopt(self, route: Route, id_: str, round_: int, view: CardView, is_decided: bool) -> bool:
        """Carries on with a message that Redis has forgotten. News goes only into one that still awaits a decision."""
        found = self.poster.forgotten(id_, route.channel)
        if not (found and (is_decided or any(block["type"] == "actions" for block in found.get("blocks", ())))):
            return False
        now = self.poster.ledger.clock()
        record = MessageRecord(marker="", ts=found["ts"], round=round_, posted_at=now, **route._asdict())
        return self.poster.edit(id_, record, route.drawn(view))

    def _posted(self, id_: str, view: CardView) -> MessageRecord | None:
        """Its message, once any that this replaces has been marked so."""
        record = self.poster.posted(id_)
        if record and record.replaces:
            self.poster.rewrite(record.replaces, superseded(view))
            self.poster.remember(id_, record := replace(record, replaces=None))
        return record

    def _view(self, id_: str) -> CardView | None:
        return self.poster.ledger.transact(lambda tx: read_card(tx, id_))


def read_card(tx: Transaction, id_: str) -> CardView | None:
    if not (record := tx.cards.get(id_)):
        return None
    offers = list(tx.offers.some(record.proposals).values())
    holds = [hold for hold in tx.holds.all().values() if hold.card == id_]
    notices = tx.notices.some([finding.key for offer in offers for finding in offer.proposal.findings if finding.user])
    unknown = sorted({notice.finding.user or "" for notice in notices.values() if notice.owner_unknown})
    return CardView(
        record.team, record.node_pool, offers, holds, record.jobs_waiting, unknown_owners=unknown, bill=record.bill
    )
