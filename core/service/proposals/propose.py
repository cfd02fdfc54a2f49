"""Scans, and brings the ledger's offers, cards and notices into line with what was found."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from core.artifacts.plan import is_held_back
from core.artifacts.repository import Repository
from core.decision.rules import Decider
from core.ledger.leases import exclusive
from core.ledger.store import Ledger, Transaction
from core.model.errors import GpuWasteError
from core.model.remedies.decisions import Hold
from core.model.remedies.proposals import Proposal, Remedy
from core.model.waste.findings import Finding, Report, ScanResult
from core.service.clicks.audit import forget_what_is_old
from core.service.clicks.holds import HoldReview, end_holds, review_holds
from core.service.proposals.announce import add_first_bills, owners_to_tell, update_cards, update_notices
from core.service.proposals.planner import ProposalPlanner
from core.service.proposals.reconcile import has_a_pull_request, offers_after_scan
from core.service.proposals.repositories import Heads, Repositories
from core.service.pulls.follow_up import PullRequestTracker
from core.service.pulls.recover import recover_pull_requests
from core.service.scan.outcomes import has_scanned, report_since, store_report, store_success
from core.service.scan.scanner import LoggedProgress, Scanner
from core.service.showback.billing import BillReader, store_bill


class _Decisions(NamedTuple):
    """What people have decided so far, which says what may still be proposed."""

    holds: dict[str, Hold]
    """Every stored Snooze and Keep, those that have run out included."""
    with_github: dict[str, Proposal]
    """The proposals that have a pull request, by id."""

    @classmethod
    def read(cls, tx: Transaction) -> "_Decisions":
        offers = tx.offers.all()
        return cls(tx.holds.all(), {key: offer.proposal for key, offer in offers.items() if offer.is_with_github})

    def settled_workloads(self, now: datetime) -> set[str]:
        """Returns the keys of the workloads that no model need be asked about."""
        keys = {key for key, hold in self.holds.items() if hold.until > now}
        keys.update(finding.key for proposal in self.with_github.values() for finding in proposal.findings)
        return keys


@dataclass(frozen=True)
class Proposer:
    scanner: Scanner
    decide: Decider
    planner: ProposalPlanner
    repositories: Repositories
    pull_requests: PullRequestTracker
    ledger: Ledger
    history_days: int

    def propose(self, asked_at: datetime | None = None) -> Report:
        """Runs one scan of the bot, unless one has begun since `asked_at`.

        A scan that fails raises before anything is stored, and so closes nothing.
        """
        with exclusive(self.ledger.connection, "scan"):
            recent = self.ledger.transact(lambda tx: report_since(tx, asked_at)) if asked_at else None
            if recent:
                return recent

            now = self.ledger.clock()
            cache = self.scanner.cache()
            reader = self.scanner.open(now, cache=cache)
            scan_result = self.scanner.scan_with(reader, LoggedProgress(), cache)
            scan_result = self.decide(scan_result, self.ledger.transact(_Decisions.read).settled_workloads(now))
            report = self.scanner.report(scan_result)
            self.ledger.transact(lambda tx: store_report(tx, report, scan_result.inventory))
            bills = BillReader(self.scanner, reader, scan_result, self.ledger.standing_holds(), LoggedProgress())

            try:
                heads = self.repositories.heads()
            except GpuWasteError:  # advice and direct messages need no repository
                self._act_on(scan_result, None, now)
                self._update_bill(bills)
                raise
            self._act_on(scan_result, heads, now)
            if heads.failure:
                raise heads.failure
            self.ledger.transact(lambda tx: store_success(tx, now))
            self.ledger.transact(lambda tx: forget_what_is_old(tx, now, self.history_days))
            self._update_bill(bills)
        return report

    def _update_bill(self, bills: BillReader) -> None:
        """Draws up the bill. It comes last, since it reads every GPU's history and no card should wait for that."""
        is_first = not self.ledger.transact(lambda tx: tx.window_bills.names())
        if bill := bills.for_cards():
            self.ledger.transact(lambda tx: store_bill(tx, bill))
            if is_first:
                self.ledger.transact(add_first_bills)

    def _act_on(self, scan_result: ScanResult, heads: Heads | None, now: datetime) -> None:
        """Updates the offers and the pull requests. `heads` is None if the repositories could not be read."""
        # Nothing is posted meanwhile, so that no card offers what turns out to be open already.
        with exclusive(self.ledger.connection, "posts"):
            self._update_offers(scan_result, heads.indexed if heads else (), now)
            if heads and not heads.failure and not self.ledger.transact(has_scanned):
                recover_pull_requests(self.ledger, self.repositories, now)
        self.pull_requests.after_scan(scan_result, heads, now)

    def _update_offers(self, scan_result: ScanResult, repositories: Sequence[Repository], now: datetime) -> None:
        """Plans the edits outside any transaction, and then stores them, unless people have decided more meanwhile."""
        planned: dict[tuple[str, ...], Proposal] = {}

        def plan(remedy: Remedy) -> Proposal:
            """Plans a remedy's edits once, so that another try costs only what a new decision has changed."""
            key = (remedy.id_in(self.planner.cluster), *(finding.key for finding in remedy.findings))
            if key not in planned:
                planned[key] = self.planner.plan_edits(remedy, repositories, scan_result.inventory).proposal
            return planned[key]

        is_stored = False
        while not is_stored:
            decisions = self.ledger.transact(_Decisions.read)
            review = review_holds(decisions.holds, scan_result.findings, now)
            proposals = []
            for remedy in self.planner.remedies(scan_result, review.standing):
                if not has_a_pull_request(remedy, self.planner.cluster, decisions.with_github):
                    proposals.append(plan(remedy))
            unplanned = {proposal.id for proposal in proposals if is_held_back(proposal, repositories)}
            due = owners_to_tell(scan_result, review.standing, self.planner.decisions)
            outcome = _Outcome(decisions, review, proposals, unplanned, due, scan_result)
            is_stored = self.ledger.transact(outcome.store)


@dataclass(frozen=True)
class _Outcome:
    """All that was worked out from one scan and one state of people's decisions."""

    decisions: _Decisions
    review: HoldReview
    proposals: list[Proposal]
    unplanned: set[str]
    """The ids of the proposals whose edits could not be looked for."""
    owners_due: dict[str, Finding]
    scan_result: ScanResult

    def store(self, tx: Transaction) -> bool:
        """Stores it and returns True, or stores nothing and returns False if the decisions are no longer the same."""
        if _Decisions.read(tx) != self.decisions:
            return False
        end_holds(tx, self.review)

        before = tx.offers.all()
        holds = self.review.standing
        planned = [proposal for proposal in self.proposals if proposal.id not in self.unplanned]
        offers = offers_after_scan(before, planned, holds, self.review.back_early, self.scan_result)
        offers |= {offer_id: before[offer_id] for offer_id in self.unplanned & before.keys()}
        for offer_id in before.keys() - offers.keys():
            tx.offers.delete(offer_id)
        for offer_id, offer in offers.items():
            tx.offers.put(offer_id, offer)

        update_cards(tx, before, offers, holds, self.scan_result.findings)
        update_notices(tx, self.owners_due, self.scan_result.inventory.workloads)
        return True
