"""Posts the cards that are due, and edits one in place if what it would show has changed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import structlog

from bot.blocks.cards.card import CardView, card, superseded
from bot.blocks.kit import Message
from bot.delivery.posting import Poster
from bot.delivery.workspace import CHANNEL_IS_CLOSED, SlackRefusedError
from core.ledger.jobs import Post
from core.ledger.leases import exclusive
from core.ledger.records import CardRecord, MessageRecord
from core.ledger.store import Transaction
from core.model.base import replace
from core.model.remedies.offers import OfferState

log = structlog.get_logger()

# Stands in for Slack's refusal in shadow mode, the trial run in which every card goes to the platform channel.
SHADOW = "shadow"
# A card that was deleted, or that Slack no longer lets us edit, must not come back at every scan.
REPOST_AFTER = timedelta(days=7)


class Route(NamedTuple):
    """A channel to post a card in."""

    channel: str
    misrouted: str | None = None
    """The channel that the card was meant for, if that is another."""
    refusal: str | None = None
    """Slack's code for why that channel refused it, or `SHADOW`."""

    def drawn(self, view: CardView) -> Message:
        """Returns the card as it looks in this channel."""
        return card(replace(view, misrouted=self.misrouted, refusal=self.refusal))


@dataclass(frozen=True)
class CardDelivery:
    """Keeps each card's message up to date.

    A card's round goes up when it has news. A message of an earlier round is replaced by a new one, so that people are
    notified, and a message of the current round is only edited.
    """

    poster: Poster

    def redraw(self, card_id: str) -> None:
        """Edits a card's message to match the ledger. It posts nothing new."""
        ledger = self.poster.ledger
        with exclusive(ledger.connection, f"card:{card_id}"):
            record, view = ledger.transact(lambda tx: (tx.cards.get(card_id), read_card(tx, card_id)))
            if not (record and view):
                return
            if message := self._finish_posting(card_id, view):
                self._edit(card_id, message, view)
            elif any(offer.state not in (OfferState.OFFERED, OfferState.GONE) for offer in view.offers):
                # Someone has decided on it, so it was posted once, and Redis has since lost the message.
                self._adopt(next(self._routes(record)), card_id, record.round, view, is_decided=True)

    def post_due(self) -> None:
        """Posts the cards that are due, until a channel is full.

        Cards whose GPUs would let a waiting GPU job start go first, and then the costliest. An urgent card, such as one
        about a stalled GPU job, waits neither for the schedule nor for room.
        """
        ledger = self.poster.ledger
        now = ledger.clock()
        with exclusive(ledger.connection, "posts"):
            cards = ledger.transact(lambda tx: tx.cards.all())
            messages = ledger.transact(lambda tx: tx.messages.all())
            posts_by_channel: Counter[str] = Counter()
            for card_id, message in messages.items():
                if (
                    card_id in cards
                    and message.ts
                    and message.was_posted_since(self.poster.settings.cap_counts_from(now))
                ):
                    posts_by_channel[message.channel] += 1

            posting_time = self.poster.settings.posting_time(now)
            for card_id, record in sorted(cards.items(), key=lambda item: item[1].rank):
                if _is_due(record, posting_time) and not self._is_current(messages.get(card_id), record):
                    with exclusive(ledger.connection, f"card:{card_id}"):
                        self._post(card_id, record, posts_by_channel)

    def _edit(self, card_id: str, message: MessageRecord, view: CardView) -> None:
        """Edits a message in place. If that is no longer possible, the card is posted anew once it is old enough."""
        route = Route(message.channel, message.misrouted, message.refusal)
        if self.poster.edit(card_id, message, route.drawn(view)):
            return
        if message.posted_at and message.posted_at <= self.poster.ledger.clock() - REPOST_AFTER:
            self.poster.remember(card_id, None)
            self.poster.ledger.enqueue(Post(what="cards"))

    def _is_current(self, message: MessageRecord | None, record: CardRecord) -> bool:
        """Whether a card's latest round is fully posted, and in the channel where it belongs."""
        if not (message and message.ts and message.round == record.round and not message.replaces):
            return False
        was_refused = message.refusal not in (None, SHADOW)  # that channel is tried again with the next news
        return was_refused or message.channel == next(self._routes(record)).channel

    def _routes(self, record: CardRecord) -> Iterator[Route]:
        """Yields the channels to try, in order: the team's own if the bot is in it, and then the platform's."""
        is_shadow = self.poster.settings.shadow
        if record.channel and not is_shadow:
            own_channel = self.poster.workspace.channel_id(record.channel)
            if own_channel:
                yield Route(own_channel)
        yield Route(self.poster.platform_channel(), record.channel, SHADOW if is_shadow else None)

    def _post(self, card_id: str, record: CardRecord, posts_by_channel: Counter[str]) -> None:
        """Posts a card in the first channel that takes it, unless that channel is full, and counts the post."""
        view = self.poster.ledger.transact(lambda tx: read_card(tx, card_id))
        if not (view and any(offer.state is OfferState.OFFERED for offer in view.offers)):
            return
        old = self._finish_posting(card_id, view)
        refusal = None
        for route in self._routes(record):
            if old and old.round == record.round and old.channel == route.channel:
                return
            if posts_by_channel[route.channel] >= self.poster.settings.cards_per_channel and not record.is_urgent:
                return
            try:
                self._post_to(route._replace(refusal=route.refusal or refusal), card_id, record.round, view, old)
            except SlackRefusedError as error:  # the other cards go on
                log.warning("a card was refused", channel=route.misrouted or record.channel, cause=str(error))
                refusal = error.code
                if refusal not in CHANNEL_IS_CLOSED:
                    return
            else:
                posts_by_channel[route.channel] += 1
                return

    def _post_to(self, route: Route, card_id: str, round_: int, view: CardView, old: MessageRecord | None) -> None:
        """Posts a card and cuts down the `old` message, unless a forgotten message is there to carry on with."""
        if not old and self._adopt(route, card_id, round_, view, is_decided=False):
            return
        self.poster.post(card_id, message=route.drawn(view), round=round_, replaces=old, **route._asdict())
        self._finish_posting(card_id, view)

    def _adopt(self, route: Route, card_id: str, round_: int, view: CardView, is_decided: bool) -> bool:
        """Carries on with a message that Redis has forgotten, and returns whether there was one.

        News goes only into a message that still has buttons, since nobody would look at a settled one again.
        """
        found = self.poster.forgotten(card_id, route.channel)
        if not found:
            return False
        has_buttons = any(block["type"] == "actions" for block in found.get("blocks", ()))
        if not (is_decided or has_buttons):
            return False
        now = self.poster.ledger.clock()
        record = MessageRecord(marker="", ts=found["ts"], round=round_, posted_at=now, **route._asdict())
        return self.poster.edit(card_id, record, route.drawn(view))

    def _finish_posting(self, card_id: str, view: CardView) -> MessageRecord | None:
        """Completes a card's last post, and returns the record of its message.

        If that message replaced an older one, the older one is cut down to a line in Slack, which a crash may have
        prevented.
        """
        record = self.poster.posted(card_id)
        if record and record.replaces:
            self.poster.rewrite(record.replaces, superseded(view))
            record = replace(record, replaces=None)
            self.poster.remember(card_id, record)
        return record


def _is_due(record: CardRecord, posting_time: datetime) -> bool:
    """Whether a card has something to decide, and its news came before the latest time on the schedule."""
    if record.stake is None:  # no dollars are at stake once every offer on it has been decided
        return False
    return record.is_urgent or record.news_at is None or record.news_at <= posting_time


def read_card(tx: Transaction, card_id: str) -> CardView | None:
    """Gathers from the ledger everything that a card shows."""
    record = tx.cards.get(card_id)
    if not record:
        return None
    offers = list(tx.offers.some(record.proposals).values())
    holds = [hold for hold in tx.holds.all().values() if hold.card == card_id]
    with_an_owner = [
        finding.key for offer in offers if offer.is_live for finding in offer.proposal.findings if finding.user
    ]
    notices = tx.notices.some(with_an_owner).values()
    unknown = sorted({notice.finding.user or "" for notice in notices if notice.owner_unknown})
    return CardView(
        record.team,
        record.node_pool,
        offers,
        holds,
        record.jobs_waiting,
        unknown_owners=unknown,
        bill=record.bill,
        order=record.order,
    )
