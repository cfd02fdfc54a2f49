"""Scan, and bring the ledger's offers, cards and notices into line with what was found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from core.artifacts.find import Repository
from core.decision.remedies import is_worth_a_card
from core.decision.rules import Decider
from core.decision.settings import DecisionSettings
from core.ledger.leases import exclusive
from core.ledger.store import LATEST, Ledger, Transaction
from core.model.errors import GpuWasteError
from core.model.findings import Report, Survey
from core.model.offers import Event, Hold, Offer, State
from core.model.proposals import Proposal, Remedy, fingerprint
from core.service.announce import update_cards, update_notices
from core.service.draft import Drafter
from core.service.follow_up import Follower
from core.service.repositories import Heads, Repositories
from core.service.scan import Scanner


@dataclass(frozen=True)
class Proposer:
    scanner: Scanner
    decide: Decider
    drafter: Drafter
    repositories: Repositories
    follower: Follower
    ledger: Ledger
    settings: DecisionSettings

    def propose(self, now: datetime) -> Report:
        """A scan that fails raises before anything is stored, and so closes nothing."""
        with exclusive(self.ledger.connection, "scan"):
            survey = self.scanner.scan(now)
            survey = self.decide(survey, self.ledger.transact(lambda tx: _decided(tx, now)))
            report = self.scanner.report(survey)
            self.ledger.transact(lambda tx: tx.reports.put(LATEST, report))
            try:
                heads = self.repositories.heads()
            except GpuWasteError:  # advice and direct messages need no repository
                self._act_on(survey, None, now)
                raise
            self._act_on(survey, heads, now)
        return report

    def _act_on(self, survey: Survey, heads: Heads | None, now: datetime) -> None:
        self.ledger.transact(lambda tx: self._reconcile(tx, survey, heads.indexed if heads else (), now))
        self.follower.after_scan(survey, heads, now)

    def _reconcile(self, tx: Transaction, survey: Survey, indexed: Sequence[Repository], now: datetime) -> None:
        holds, before = _drop_expired_holds(tx, now), tx.offers.all()
        remedies = self.drafter.remedies(survey, holds.keys())
        drafts = [
            self.drafter.render(remedy, indexed, survey).proposal
            for remedy in remedies
            if is_worth_a_card(remedy, self.settings) and not self._has_a_pull_request(remedy, before)
        ]
        undrafted = {proposal.id for proposal in drafts if not indexed and proposal.no_edit_because}
        offers = {draft.id: _found(before.get(draft.id), draft) for draft in drafts if draft.id not in undrafted}
        aftermath = _Aftermath(
            held={hold.proposal for hold in holds.values()},
            unjudged={subject.key for subject in survey.unjudged},
            on_offer={finding.key for offer in offers.values() for finding in offer.proposal.findings},
            still_found={(finding.key, finding.kind) for remedy in remedies for finding in remedy.findings},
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

    def _has_a_pull_request(self, remedy: Remedy, offers: Mapping[str, Offer]) -> bool:
        """Its own, or another action's for the same waste."""
        taken = {id_: offer.proposal for id_, offer in offers.items() if offer.is_with_github}
        covered = {(finding.key, finding.kind) for proposal in taken.values() for finding in proposal.findings}
        return remedy.id_in(self.drafter.cluster) in taken or all((f.key, f.kind) in covered for f in remedy.findings)


def _decided(tx: Transaction, now: datetime) -> set[str]:
    """The workloads that people have already decided on, which no model need be asked about."""
    taken = (
        finding for offer in tx.offers.all().values() if offer.is_with_github for finding in offer.proposal.findings
    )
    return {*(key for key, hold in tx.holds.all().items() if hold.until > now), *(finding.key for finding in taken)}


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
    return offer  # what was approved stays as it was
