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
from core.model.remedies.offers import Offer, OfferEvent, OfferState
from core.model.remedies.proposals import Proposal, Remedy
from core.model.waste.findings import Report, ScanResult
from core.service.clicks.audit import forget
from core.service.clicks.holds import end_holds
from core.service.proposals.announce import update_cards, update_notices
from core.service.proposals.planner import ProposalPlanner
from core.service.proposals.repositories import Heads, Repositories
from core.service.pulls.follow_up import PullRequestTracker
from core.service.pulls.recover import recover
from core.service.scan.outcomes import has_scanned, keep_report, keep_success, report_since
from core.service.scan.scanner import Scanner
from core.service.showback.billing import BillReader, keep_days
from core.sources.source import ClusterReader


@dataclass(frozen=True)
class Proposer:
    scanner: Scanner
    decide: Decider
    planner: ProposalPlanner
    repositories: Repositories
    follower: PullRequestTracker
    ledger: Ledger
    settings: DecisionSettings
    history_days: int

    def propose(self, asked_at: datetime | None = None) -> Report:
        """A scan that fails raises before anything is stored, and so closes nothing."""
        with exclusive(self.ledger.connection, "scan"):
            if asked_at and (report := self.ledger.transact(lambda tx: report_since(tx, asked_at))):
                return report
            now = self.ledger.clock()
            look = self.scanner.look(now)
            scan_result = self.scanner.scan_result(look)
            scan_result = self.decide(scan_result, self.ledger.transact(_decided))
            report = self.scanner.report(scan_result)
            self.ledger.transact(lambda tx: keep_report(tx, report, scan_result))
            self._keep_books(look, scan_result)
            try:
                heads = self.repositories.heads()
            except GpuWasteError:  # advice and direct messages need no repository
                self._act_on(scan_result, None, now)
                raise
            self._act_on(scan_result, heads, now)
            self.ledger.transact(lambda tx: keep_success(tx, now))
            self.ledger.transact(lambda tx: forget(tx, now, self.history_days))
        return report

    def _keep_books(self, look: ClusterReader, scan_result: ScanResult) -> None:
        if books := BillReader(self.scanner, look, scan_result, self.ledger.standing_holds()).for_cards():
            self.ledger.transact(lambda tx: tx.books.put(LATEST, books))
            self.ledger.transact(lambda tx: keep_days(tx, books))

    def _act_on(self, scan_result: ScanResult, heads: Heads | None, now: datetime) -> None:
        with exclusive(self.ledger.connection, "posts"):  # no card is to offer what turns out to be open already
            self.ledger.transact(lambda tx: self._reconcile(tx, scan_result, heads.indexed if heads else (), now))
            if heads and not self.ledger.transact(has_scanned):
                recover(self.ledger, self.repositories, now)
        self.follower.after_scan(scan_result, heads, now)

    def _reconcile(
        self, tx: Transaction, scan_result: ScanResult, indexed: Sequence[Repository], now: datetime
    ) -> None:
        (holds, early), before = end_holds(tx, scan_result, now), tx.offers.all()
        remedies = [r for r in self.planner.remedies(scan_result, holds.keys()) if self.settings.is_in_pilot(*r.teams)]
        drafts = [
            self.planner.plan_edits(remedy, indexed, scan_result).proposal
            for remedy in remedies
            if is_worth_a_card(remedy, self.settings) and not self._has_a_pull_request(remedy, before)
        ]
        undrafted = {proposal.id for proposal in drafts if not indexed and proposal.no_edit_because}
        offers = {d.id: _found(before.get(d.id), d, early) for d in drafts if d.id not in undrafted}
        aftermath = _Aftermath(
            held={hold.proposal for hold in holds.values()},
            unjudged={subject.key for subject in scan_result.unjudged},
            on_offer={finding.key for offer in offers.values() for finding in offer.proposal.findings},
            still_found={(finding.key, finding.kind) for finding in scan_result.findings if finding.key not in holds},
        )
        for id_ in before.keys() - offers.keys():
            if offer := before[id_] if id_ in undrafted else aftermath.of(before[id_]):
                offers[id_] = offer
            else:
                tx.offers.delete(id_)
        for id_, offer in offers.items():
            tx.offers.put(id_, offer)
        update_cards(tx, before, offers, holds, scan_result)
        update_notices(tx, scan_result, holds, self.settings)

    def _has_a_pull_request(self, remedy: Remedy, offers: Mapping[str, Offer]) -> bool:
        """Its own, or another action's for the same waste."""
        taken = {id_: offer.proposal for id_, offer in offers.items() if offer.is_with_github}
        covered = {(finding.key, finding.kind) for proposal in taken.values() for finding in proposal.findings}
        return remedy.id_in(self.planner.cluster) in taken or all((f.key, f.kind) in covered for f in remedy.findings)


def _decided(tx: Transaction) -> set[str]:
    """The workloads that people have already decided on, which no model need be asked about."""
    taken = (
        finding for offer in tx.offers.all().values() if offer.is_with_github for finding in offer.proposal.findings
    )
    return {*tx.standing_holds(), *(finding.key for finding in taken)}


@dataclass(frozen=True)
class _Aftermath:
    """What becomes of an offer that a scan did not make again."""

    held: set[str]
    unjudged: set[str]
    on_offer: set[str]
    still_found: set[tuple[str, str]]

    def of(self, offer: Offer) -> Offer | None:
        findings, is_held = offer.proposal.findings, offer.proposal.id in self.held
        if offer.state in (OfferState.GONE, OfferState.HELD) and is_held:
            return offer  # it is what Undo brings back
        if offer.state is OfferState.GONE:
            return None  # its card has said so since the last scan
        if any(finding.key in self.unjudged for finding in findings):
            return self._without_what_has_ended(offer)  # missing data is not good news
        if offer.state is OfferState.OFFERED and any(finding.key in self.on_offer for finding in findings):
            return None  # another proposal has taken its place
        lingers = any((finding.key, finding.kind) in self.still_found for finding in findings)
        return offer.after(
            OfferEvent.NOT_FOUND, ending="now under the threshold, or otherwise not for a card" if lingers else None
        )

    def _without_what_has_ended(self, offer: Offer) -> Offer:
        proposal = offer.proposal
        left = tuple(f for f in proposal.findings if f.key in self.unjudged or (f.key, f.kind) in self.still_found)
        return offer.narrowed_to(left) if offer.state is OfferState.OFFERED else offer


def _found(offer: Offer | None, proposal: Proposal, early: Mapping[str, str]) -> Offer:
    if offer and not offer.accepts(OfferEvent.FOUND):
        return offer  # what was approved stays as it was
    said = offer.returned if offer and offer.state is OfferState.OFFERED else None
    return Offer(
        proposal=proposal,
        card=proposal.card,
        returned=next((early[finding.key] for finding in proposal.findings if finding.key in early), said),
    )
