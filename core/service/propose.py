"""Scan, and bring the ledger's offers, cards and notices into line with what was found."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from core.artifacts.index import Index
from core.decision.remedies import DecisionSettings, is_worth_a_card
from core.ledger.jobs import ShowCard, TellOwner
from core.ledger.leases import exclusive
from core.ledger.records import CardRecord, NoticeRecord
from core.ledger.store import LATEST, Ledger, Transaction
from core.model.findings import Kind, Report, Survey
from core.model.proposals import Event, Hold, Offer, Proposal, State, fingerprint
from core.service.draft import Drafter
from core.service.scan import Scanner


@dataclass(frozen=True)
class Proposer:
    scanner: Scanner
    drafter: Drafter
    ledger: Ledger
    settings: DecisionSettings

    def propose(self, now: datetime) -> Report:
        """A scan that fails raises before anything is stored, and so closes nothing."""
        with exclusive(self.ledger.connection, "scan"):
            survey = self.scanner.scan(now)
            report = self.scanner.report(survey)
            self.ledger.transact(lambda tx: tx.reports.put(LATEST, report))
            _, index = self.drafter.base()
            self.ledger.transact(lambda tx: self._reconcile(tx, survey, index, now))
        return report

    def _reconcile(self, tx: Transaction, survey: Survey, index: Index, now: datetime) -> None:
        holds = _drop_expired_holds(tx, now)
        drafts = (rendered.proposal for rendered in self.drafter.draft(survey, holds.keys(), index).values())
        found = {proposal.id: proposal for proposal in drafts if is_worth_a_card(proposal, self.settings)}
        before = tx.offers.all()
        offers = {id_: _found(before.get(id_), proposal) for id_, proposal in found.items()}
        # Missing data is not good news, and a held offer is what Undo brings back.
        unjudged, held = ({subject.key for subject in survey.unjudged}, {hold.proposal for hold in holds.values()})
        for id_, offer in before.items():
            if id_ in found:
                continue
            if offer.state is State.GONE and id_ not in held:
                tx.offers.delete(id_)
            elif (offer.state is State.HELD and id_ in held) or any(f.key in unjudged for f in offer.proposal.findings):
                offers[id_] = offer
            else:
                offers[id_] = offer.after(Event.NOT_FOUND)
        for id_, offer in offers.items():
            tx.offers.put(id_, offer)
        _update_cards(tx, before, offers, holds, survey)
        _update_notices(tx, survey, holds, now)


def _drop_expired_holds(tx: Transaction, now: datetime) -> dict[str, Hold]:
    holds = tx.holds.all()
    for key in [key for key, hold in holds.items() if hold.until <= now]:
        tx.holds.delete(key)
        del holds[key]
    return holds


def _found(offer: Offer | None, proposal: Proposal) -> Offer:
    fresh = Offer(proposal=proposal, card=fingerprint(proposal.team, proposal.node_pool))
    return fresh if offer is None or offer.accepts(Event.FOUND) else offer


def _update_cards(
    tx: Transaction, before: Mapping[str, Offer], offers: Mapping[str, Offer], holds: Mapping[str, Hold], survey: Survey
) -> None:
    by_card: dict[str, list[Offer]] = defaultdict(list)
    for offer in offers.values():
        by_card[offer.card].append(offer)
    waiting = Counter(finding.node_pool for finding in survey.findings if finding.kind is Kind.PENDING)
    had_an_offer = {offer.card for offer in before.values() if offer.state is State.OFFERED}
    cards = tx.cards.all()
    for id_, members in by_card.items():
        first, old = members[0].proposal, cards.get(id_)
        has_news = old and id_ not in had_an_offer and any(offer.state is State.OFFERED for offer in members)
        card = CardRecord(
            team=first.team,
            node_pool=first.node_pool,
            channel=first.channel,
            proposals=tuple(sorted(offer.proposal.id for offer in members)),
            jobs_waiting=waiting[first.node_pool],
            round=(old.round if old else 1) + bool(has_news),
        )
        tx.cards.put(id_, card)
        tx.enqueue(ShowCard(card=id_))
    with_holds = {hold.card for hold in holds.values()}
    for id_ in cards.keys() - by_card.keys():
        # Its offers are over, and its message says so, or they have moved to another card.
        if id_ in with_holds or any(proposal in offers for proposal in cards[id_].proposals):
            tx.cards.put(id_, cards[id_].model_copy(update={"proposals": ()}))
            tx.enqueue(ShowCard(card=id_))
        else:
            tx.cards.delete(id_)
            tx.messages.delete(id_)


def _update_notices(tx: Transaction, survey: Survey, holds: Mapping[str, Hold], now: datetime) -> None:
    """One direct message for each quiet spell of a notebook, whatever it costs."""
    notices, workloads = tx.notices.all(), survey.inventory.workloads
    for key in notices.keys() - workloads.keys():
        tx.notices.delete(key)
        tx.messages.delete(key)
    for finding in survey.findings:
        if (
            finding.kind is not Kind.IDLE
            or not finding.user
            or finding.key in holds
            or workloads[finding.key].keep_unknown
        ):
            continue
        told = notices.get(finding.key)
        is_new_spell = not told or (finding.evidence.since or now) > told.at
        tx.notices.put(finding.key, NoticeRecord(finding=finding, at=now if is_new_spell or not told else told.at))
        if is_new_spell:
            tx.messages.delete(finding.key)
        tx.enqueue(TellOwner(workload=finding.key))  # does nothing once sent, and so retries an owner not found
