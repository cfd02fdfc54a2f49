"""Decides what each team and each notebook's owner is to be told, and queues its delivery."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

from core.decision.settings import DecisionSettings
from core.fleet.showback import team_bill_sentence
from core.ledger.jobs import Post, ShowCard
from core.ledger.records import REMINDER, SHADOW, CardRecord, NoticeRecord, StoredFinding
from core.ledger.store import LATEST, Transaction
from core.model.base import replace
from core.model.remedies.decisions import Hold
from core.model.remedies.offers import Offer, OfferState
from core.model.waste.findings import Finding, FindingKind, ScanResult, is_new_spell, waiting_by_pool

# By then a card has scrolled away, and an edit to it would tell nobody of a new proposal.
OUT_OF_SIGHT = timedelta(days=7)


def update_cards(
    tx: Transaction,
    before: Mapping[str, Offer],
    offers: Mapping[str, Offer],
    holds: Mapping[str, Hold],
    findings: Sequence[Finding],
) -> None:
    """Brings the cards into line with the offers after a scan. `before` has the offers as they were until then."""
    offers_by_card: dict[str, list[Offer]] = defaultdict(list)
    for offer in offers.values():
        offers_by_card[offer.card].append(offer)
    old_cards = tx.cards.all()
    with_news = _cards_with_news(before, offers, old_cards, tx.now)
    waiting = waiting_by_pool(findings)
    messages = tx.messages.some(list(offers_by_card))

    cards = {}
    for card_id, members in offers_by_card.items():
        card = _new_card(members, waiting, tx.now)
        old = old_cards.get(card_id)
        if old and card_id in with_news:
            card = replace(card, round=old.round + 1)
        elif old:
            card = replace(card, round=old.round, news_at=old.news_at, bill=old.bill)
            if card_id in messages and messages[card_id].round == old.round:
                card = replace(card, order=_in_their_places(old.order, card.order, before, members))
        cards[card_id] = card
    cards |= _first_cards_with_bills(tx, cards, teams_told={card.team for card in old_cards.values()})
    for card_id, card in cards.items():
        tx.cards.put(card_id, card)
        tx.enqueue(ShowCard(card=card_id, is_routine=True))

    # An emptied card stays while it has an Undo, or until its message no longer shows an offer that has moved.
    still_needed = {hold.card for hold in holds.values()}
    still_needed.update(offer.card for offer in before.values() if offer.state is not OfferState.GONE)
    for card_id in old_cards.keys() - cards.keys():
        if card_id in still_needed:
            tx.cards.put(card_id, replace(old_cards[card_id], proposals=(), stake=None))
            tx.enqueue(ShowCard(card=card_id, is_routine=True))
        else:
            tx.cards.delete(card_id)
            tx.messages.delete(card_id)
            tx.messages.delete(REMINDER + card_id)
    tx.enqueue(Post(what="cards"))


def _in_their_places(
    shown: Sequence[str], live: Sequence[str], before: Mapping[str, Offer], offers: Sequence[Offer]
) -> tuple[str, ...]:
    """Returns the order of a card that people can see, on which no offer may move and a new one goes last.

    An offer that has replaced another, for the same workload, takes its place.
    """
    present = {offer.proposal.id for offer in offers}
    new = [offer.proposal for offer in offers if offer.proposal.id not in before]
    new_by_workload = {finding.key: proposal.id for proposal in new for finding in proposal.findings}
    places = []
    for offer_id in shown:
        if offer_id in present:
            places.append(offer_id)
        elif offer_id in before:
            keys = [finding.key for finding in before[offer_id].proposal.findings]
            places += [new_by_workload[key] for key in keys if key in new_by_workload][:1]
    return tuple(dict.fromkeys([*places, *live]))


def _new_card(offers: list[Offer], waiting: Counter[str | None], now: datetime) -> CardRecord:
    """Makes the first round of a card with some offers. `waiting` counts the waiting jobs by pool."""
    first = offers[0].proposal
    undecided = [offer.proposal for offer in offers if offer.state is OfferState.OFFERED]
    live = sorted(
        (one for one in offers if one.is_live), key=lambda one: (one.state is not OfferState.OFFERED, one.rank)
    )
    return CardRecord(
        team=first.team,
        node_pool=first.node_pool,
        channel=first.channel,
        proposals=tuple(sorted(offer.proposal.id for offer in offers)),
        order=tuple(offer.proposal.id for offer in live),
        jobs_waiting=waiting[first.node_pool],
        news_at=now,
        stake=sum(proposal.weekly_cost_usd for proposal in undecided) if undecided else None,
        is_urgent=any(proposal.is_urgent for proposal in undecided),
        starts_a_job=any(proposal.starts for proposal in undecided),
    )


def add_first_bills(tx: Transaction) -> None:
    """Puts each team's bill on its first card, for the cards that were made before there was any bill."""
    for card_id, card in _first_cards_with_bills(tx, tx.cards.all(), set()).items():
        tx.cards.put(card_id, card)
        tx.enqueue(ShowCard(card=card_id))


def _first_cards_with_bills(
    tx: Transaction, cards: Mapping[str, CardRecord], teams_told: set[str | None]
) -> dict[str, CardRecord]:
    """Returns the card that will be posted first to each team that had none, with that team's bill on it."""
    first_by_team: dict[str, str] = {}
    for card_id, card in sorted(cards.items(), key=lambda item: item[1].rank):
        if card.team and card.team not in teams_told:
            first_by_team.setdefault(card.team, card_id)
    bill = tx.window_bills.get(LATEST) if first_by_team else None
    if not bill:
        return {}
    return {
        card_id: replace(cards[card_id], bill=team_bill_sentence(bill, team)) for team, card_id in first_by_team.items()
    }


def _cards_with_news(
    before: Mapping[str, Offer], offers: Mapping[str, Offer], cards: Mapping[str, CardRecord], now: datetime
) -> set[str]:
    """Returns the cards that get a new message, since an edit notifies nobody.

    Those are the settled cards that have a new offer, those with a new stalled job, and those with new waste that
    have scrolled out of sight.
    """
    were_undecided = {offer.card for offer in before.values() if offer.state is OfferState.OFFERED}
    were_urgent = {
        key for key, offer in before.items() if offer.state is OfferState.OFFERED and offer.proposal.is_urgent
    }
    not_gone = [offer for offer in before.values() if offer.state is not OfferState.GONE]
    were_shown = {finding.key for offer in not_gone for finding in offer.proposal.findings}
    out_of_sight = {key for key, card in cards.items() if card.news_at and card.news_at <= now - OUT_OF_SIGHT}

    with_news = set()
    for offer_id, offer in offers.items():
        is_newly_urgent = offer.proposal.is_urgent and offer_id not in were_urgent
        if offer.state is OfferState.OFFERED and (offer.card not in were_undecided or is_newly_urgent):
            with_news.add(offer.card)
        is_new = offer.is_live and were_shown.isdisjoint(finding.key for finding in offer.proposal.findings)
        if offer.card in out_of_sight and is_new:
            with_news.add(offer.card)
    return with_news


def owners_to_tell(scan_result: ScanResult, held: Collection[str], settings: DecisionSettings) -> dict[str, Finding]:
    """Returns the idle workloads whose owners get a direct message, by key. What they cost does not matter."""
    due = {}
    for finding in scan_result.findings:
        if finding.kind is not FindingKind.IDLE or not finding.user or not settings.is_in_pilot(finding.team):
            continue
        if finding.key not in held and not scan_result.inventory.workloads[finding.key].keep_unknown:
            due[finding.key] = finding
    return due


def update_notices(tx: Transaction, due: Mapping[str, Finding], workload_keys: Collection[str]) -> None:
    """Queues one direct message for each quiet spell in `due`, and forgets the workloads that have gone."""
    notices = tx.notices.all()
    for key, notice in notices.items():
        if key not in workload_keys:
            tx.notices.delete(key)
            _forget_message(tx, key)
        elif key not in due:
            tx.notices.put(key, replace(notice, is_due=False))

    for key, finding in due.items():
        told = notices.get(key)
        stored = StoredFinding.model_validate(finding)
        tx.notices.put(key, NoticeRecord(finding=stored, at=tx.now, owner_unknown=bool(told and told.owner_unknown)))
        if is_new_spell(finding, told.at if told else None, tx.now):
            _forget_message(tx, key)
    # This job skips those who were told, and so tries again for an owner who was not found.
    tx.enqueue(Post(what="owners"))


def _forget_message(tx: Transaction, workload: str) -> None:
    tx.messages.delete(workload)
    tx.messages.delete(SHADOW + workload)
