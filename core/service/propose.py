"""Scan, and bring the ledger's offers, cards and notices into line with what was found."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from core.artifacts.index import Index
from core.decision.remedies import DecisionSettings, is_worth_a_card
from core.ledger.leases import exclusive
from core.ledger.store import LATEST, Ledger, Transaction
from core.model.errors import GpuWasteError
from core.model.findings import Report, Survey
from core.model.proposals import Event, Hold, Offer, Proposal, State, fingerprint
from core.service.announce import update_cards, update_notices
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
            try:
                _, index = self.drafter.base()
            except GpuWasteError:  # advice and direct messages need no repository
                self.ledger.transact(lambda tx: self._reconcile(tx, survey, None, now))
                raise
            self.ledger.transact(lambda tx: self._reconcile(tx, survey, index, now))
        return report

    def _reconcile(self, tx: Transaction, survey: Survey, index: Index | None, now: datetime) -> None:
        holds, before = _drop_expired_holds(tx, now), tx.offers.all()
        drafts = [rendered.proposal for rendered in self.drafter.draft(survey, holds.keys(), index or Index()).values()]
        undrafted = {proposal.id for proposal in drafts if index is None and proposal.no_edit_because}
        offers = {
            proposal.id: _found(before.get(proposal.id), proposal)
            for proposal in drafts
            if proposal.id not in undrafted and is_worth_a_card(proposal, self.settings)
        }
        aftermath = _Aftermath(
            held={hold.proposal for hold in holds.values()},
            unjudged={subject.key for subject in survey.unjudged},
            on_offer={finding.key for offer in offers.values() for finding in offer.proposal.findings},
            still_found={(finding.key, finding.kind) for proposal in drafts for finding in proposal.findings},
        )
        for id_ in before.keys() - offers.keys():
            if offer := before[id_] if id_ in undrafted else aftermath.of(before[id_]):
                offers[id_] = offer
            else:
                tx.offers.delete(id_)
        for id_, offer in offers.items():
            tx.offers.put(id_, offer)
        update_cards(tx, before, offers, holds, survey)
        update_notices(tx, survey, holds, now)


@dataclass(frozen=True)
class _Aftermath:
    """What becomes of an offer that a scan did not make again."""

    held: set[str]
    unjudged: set[str]
    on_offer: set[str]
    still_found: set[tuple[str, str]]

    def of(self, offer: Offer) -> Offer | None:
        findings, is_held = offer.proposal.findings, offer.proposal.id in self.held
        if offer.state in (State.GONE, State.HELD) and is_held:
            return offer  # it is what Undo brings back
        if offer.state is State.GONE:
            return None  # its card has said so since the last scan
        if any(finding.key in self.unjudged for finding in findings):
            return offer  # missing data is not good news
        if offer.state is State.OFFERED and any(finding.key in self.on_offer for finding in findings):
            return None  # another proposal has taken its place
        lingers = any((finding.key, finding.kind) in self.still_found for finding in findings)
        return offer.after(Event.NOT_FOUND, ending="now under the threshold for a card" if lingers else None)


def _drop_expired_holds(tx: Transaction, now: datetime) -> Mapping[str, Hold]:
    holds = tx.holds.all()
    for key in [key for key, hold in holds.items() if hold.until <= now]:
        tx.holds.delete(key)
        del holds[key]
    return holds


def _found(offer: Offer | None, proposal: Proposal) -> Offer:
    if offer is None or offer.accepts(Event.FOUND):
        # A team whose namespaces name two channels gets a card in each, since whoever sees a card may approve it.
        return Offer(proposal=proposal, card=fingerprint(proposal.team, proposal.node_pool, proposal.channel))
    # What was approved stays as it was, but for its figures.
    return offer.model_copy(update={"proposal": proposal}) if offer.proposal.revision == proposal.revision else offer
