"""Decide what each team and each notebook's owner is to be told, and queue its delivery."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import timedelta

from core.decision.settings import DecisionSettings
from core.fleet.showback import bill
from core.ledger.jobs import Post, ShowCard
from core.ledger.records import REMINDER, SHADOW, CardRecord, NoticeRecord
from core.ledger.store import LATEST, Transaction
from core.model.base import replace
from core.model.remedies.decisions import Hold
from core.model.remedies.offers import Offer, OfferState
from core.model.waste.findings import Finding, FindingKind, ScanResult, is_new_spell, waiting_by_pool

# By then a card has scrolled away, and an edit would tell nobody of a new proposal.
OUT_OF_SIGHT = timedelta(days=7)


def update_cards(
    tx: Transaction,
    before: Mapping[str, Offer],
    offers: Mapping[str, Offer],
    holds: Mapping[str, Hold],
    scan_result: ScanResult,
) -> None:
    by_card: dict[str, list[Offer]] = defaultdict(list)
    for offer in offers.values():
        by_card[offer.card].append(offer)
    waiting = waiting_by_pool(scan_result.findings)
    cards = tx.cards.all()
    unread = {id_ for id_, card in cards.items() if card.news_at and card.news_at <= tx.now - OUT_OF_SIGHT}
    with_news = _cards_with_news(before, offers) | (_cards_with_other_waste(before, offers) & unread)
    fresh = {}
    for id_, members in by_card.items():
        first, old = members[0].proposal, cards.get(id_)
        undecided = [offer.proposal for offer in members if offer.state is OfferState.OFFERED]
        fresh[id_] = CardRecord(
            team=first.team,
            node_pool=first.node_pool,
            channel=first.channel,
            proposals=tuple(sorted(offer.proposal.id for offer in members)),
            jobs_waiting=waiting[first.node_pool],
            round=old.round + (id_ in with_news) if old else 1,
            news_at=old.news_at if old and id_ not in with_news else tx.now,
            stake=sum(proposal.weekly_cost_usd for proposal in undecided) if undecided else None,
            is_urgent=any(proposal.is_urgent for proposal in undecided),
            starts_a_job=any(proposal.starts for proposal in undecided),
            bill=old.bill if old and id_ not in with_news else None,
        )
    for id_, card in (fresh | _first_cards(tx, fresh, {card.team for card in cards.values()})).items():
        tx.cards.put(id_, card)
        tx.enqueue(ShowCard(card=id_, is_routine=True))
    # An emptied card stays while it has an Undo, or until its message no longer shows an offer that has moved.
    needed = {hold.card for hold in holds.values()} | {
        o.card for o in before.values() if o.state is not OfferState.GONE
    }
    for id_ in cards.keys() - by_card.keys():
        if id_ in needed:
            tx.cards.put(id_, replace(cards[id_], proposals=(), stake=None))
            tx.enqueue(ShowCard(card=id_, is_routine=True))
        else:
            tx.cards.delete(id_)
            tx.messages.delete(id_)
            tx.messages.delete(REMINDER + id_)
    tx.enqueue(Post(what="cards"))


def _first_cards(tx: Transaction, cards: Mapping[str, CardRecord], told: set[str | None]) -> dict[str, CardRecord]:
    """For each team that had no card, the one that will be posted first, with its bill."""
    in_order = sorted(cards.items(), key=lambda item: item[1].rank, reverse=True)
    firsts = {card.team: id_ for id_, card in in_order if card.team and card.team not in told}
    if not (firsts and (books := tx.books.get(LATEST))):
        return {}
    return {id_: replace(cards[id_], bill=bill(books, team)) for team, id_ in firsts.items()}


def _cards_with_news(before: Mapping[str, Offer], offers: Mapping[str, Offer]) -> set[str]:
    """An edit notifies nobody, so these get a new message: cards that were settled, and those with a new stall."""
    were_open = {id_: offer for id_, offer in before.items() if offer.state is OfferState.OFFERED}
    undecided = {offer.card for offer in were_open.values()}
    return {
        offer.card
        for id_, offer in offers.items()
        if offer.state is OfferState.OFFERED
        and (offer.card not in undecided or (offer.proposal.is_urgent and not _was_urgent(were_open.get(id_))))
    }


def _cards_with_other_waste(before: Mapping[str, Offer], offers: Mapping[str, Offer]) -> set[str]:
    shown = {finding.key for offer in before.values() for finding in offer.proposal.findings}
    return {offer.card for offer in offers.values() if shown.isdisjoint(f.key for f in offer.proposal.findings)}


def _was_urgent(offer: Offer | None) -> bool:
    return offer is not None and offer.proposal.is_urgent


def owners_to_tell(scan_result: ScanResult, held: Collection[str], settings: DecisionSettings) -> dict[str, Finding]:
    return {
        finding.key: finding
        for finding in scan_result.findings
        if finding.kind is FindingKind.IDLE and finding.user and settings.is_in_pilot(finding.team)
        if not (finding.key in held or scan_result.inventory.workloads[finding.key].keep_unknown)
    }


def update_notices(
    tx: Transaction, scan_result: ScanResult, holds: Mapping[str, Hold], settings: DecisionSettings
) -> None:
    """One direct message for each quiet spell of a workload that has an owner, whatever it costs."""
    notices, workloads, now = tx.notices.all(), scan_result.inventory.workloads, tx.now
    for key in notices.keys() - workloads.keys():
        tx.notices.delete(key)
        _forget_message(tx, key)
    due = owners_to_tell(scan_result, holds, settings)
    for key in (notices.keys() & workloads.keys()) - due.keys():
        tx.notices.put(key, replace(notices[key], is_due=False))
    for key, finding in due.items():
        told = notices.get(key)
        tx.notices.put(key, NoticeRecord(finding=finding, at=now, owner_unknown=bool(told and told.owner_unknown)))
        if is_new_spell(finding, told.at if told else None, now):
            _forget_message(tx, key)
    tx.enqueue(Post(what="owners"))  # skips those who were told, and so retries an owner not found


def _forget_message(tx: Transaction, workload: str) -> None:
    tx.messages.delete(workload)
    tx.messages.delete(SHADOW + workload)
