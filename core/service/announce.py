"""Decide what each team and each notebook's owner is to be told, and queue its delivery."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime

from core.ledger.jobs import ShowCard, TellOwner
from core.ledger.records import CardRecord, NoticeRecord
from core.ledger.store import Transaction
from core.model.findings import Kind, Survey
from core.model.offers import Hold, Offer, State


def update_cards(
    tx: Transaction, before: Mapping[str, Offer], offers: Mapping[str, Offer], holds: Mapping[str, Hold], survey: Survey
) -> None:
    by_card: dict[str, list[Offer]] = defaultdict(list)
    for offer in offers.values():
        by_card[offer.card].append(offer)
    waiting = Counter(finding.node_pool for finding in survey.findings if finding.kind is Kind.PENDING)
    cards, with_news = tx.cards.all(), _cards_with_news(before, offers)
    for id_, members in by_card.items():
        first, old = members[0].proposal, cards.get(id_)
        card = CardRecord(
            team=first.team,
            node_pool=first.node_pool,
            channel=first.channel,
            proposals=tuple(sorted(offer.proposal.id for offer in members)),
            jobs_waiting=waiting[first.node_pool],
            round=old.round + (id_ in with_news) if old else 1,
        )
        tx.cards.put(id_, card)
        tx.enqueue(ShowCard(card=id_))
    # An emptied card stays while it has an Undo, or until its message no longer shows an offer that has moved.
    needed = {hold.card for hold in holds.values()} | {o.card for o in before.values() if o.state is not State.GONE}
    for id_ in cards.keys() - by_card.keys():
        if id_ in needed:
            tx.cards.put(id_, cards[id_].model_copy(update={"proposals": ()}))
            tx.enqueue(ShowCard(card=id_))
        else:
            tx.cards.delete(id_)
            tx.messages.delete(id_)


def _cards_with_news(before: Mapping[str, Offer], offers: Mapping[str, Offer]) -> set[str]:
    """An edit notifies nobody, so these get a new message: cards that were settled, and those with a new stall."""
    were_open = {id_: offer for id_, offer in before.items() if offer.state is State.OFFERED}
    undecided = {offer.card for offer in were_open.values()}
    return {
        offer.card
        for id_, offer in offers.items()
        if offer.state is State.OFFERED
        and (offer.card not in undecided or (offer.proposal.is_urgent and not _was_urgent(were_open.get(id_))))
    }


def _was_urgent(offer: Offer | None) -> bool:
    return offer is not None and offer.proposal.is_urgent


def update_notices(tx: Transaction, survey: Survey, holds: Mapping[str, Hold], now: datetime) -> None:
    """One direct message for each quiet spell of a notebook, whatever it costs."""
    notices, workloads = tx.notices.all(), survey.inventory.workloads
    for key in notices.keys() - workloads.keys():
        tx.notices.delete(key)
        tx.messages.delete(key)
    for finding in (finding for finding in survey.findings if finding.kind is Kind.IDLE and finding.user):
        if finding.key in holds or workloads[finding.key].keep_unknown:
            continue
        told = notices.get(finding.key)
        same_spell = told if told and (finding.evidence.since or now) <= told.at else None
        tx.notices.put(finding.key, NoticeRecord(finding=finding, at=same_spell.at if same_spell else now))
        if not same_spell:
            tx.messages.delete(finding.key)
        tx.enqueue(TellOwner(workload=finding.key))  # does nothing once sent, and so retries an owner not found
