"""Follows each pull request to its end, and while it is open, withdraws or rebases it so that it stays true."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import structlog

from core.actions import ACTIONS
from core.artifacts.plan import is_held_back
from core.artifacts.pull_request import branch_for, do_not_merge_notice, pull_request_for, withdrawal_notice
from core.ledger.leases import exclusive
from core.ledger.store import Ledger
from core.model.errors import GpuWasteError
from core.model.reasons import Reason
from core.model.remedies.offers import DECLINED_FOR, Ending, Offer, OfferEvent, OfferState, Saving
from core.model.remedies.proposals import Proposal
from core.model.waste.findings import ScanResult
from core.repos.pulls import Pull, Pulls
from core.service.proposals.planner import ProposalPlanner
from core.service.proposals.repositories import Heads, Repositories
from core.service.pulls.measure import measure_saving
from core.service.pulls.objections import Objection, why_gone, why_unseen
from core.service.pulls.offers import amend_offer, apply_event

log = structlog.get_logger()


@dataclass(frozen=True)
class PullRequestTracker:
    planner: ProposalPlanner
    repositories: Repositories
    ledger: Ledger

    def poll(self) -> None:
        """Learns which open pull requests have been merged or closed, with one request for each."""
        self._for_each(OfferState.OPENED, self._catch_up)

    def after_scan(self, scan_result: ScanResult, heads: Heads | None, now: datetime) -> None:
        """Holds every pull request against a fresh scan. `heads` is None if the repositories could not be read."""

        def review_declined(offer: Offer) -> None:
            if offer.closed_at and now >= offer.closed_at + DECLINED_FOR:
                apply_event(self.ledger, offer, OfferEvent.EXPIRE, ending=Reason(Ending.MAY_COME_AGAIN), closed_at=None)
            else:
                self._catch_up(offer)  # it may have been reopened

        def review_open(offer: Offer) -> None:
            pulls = self._catch_up(offer)
            if pulls and heads and pulls.repo.name in heads.bases and not why_unseen(offer.proposal, scan_result):
                self._keep_true(offer, pulls, scan_result, heads)

        self._for_each(OfferState.DECLINED, review_declined)
        self._for_each(OfferState.OPENED, review_open)
        self._for_each(OfferState.MERGED, lambda offer: measure_saving(self.ledger, offer, scan_result, now))

    def _for_each(self, state: OfferState, step: Callable[[Offer], object]) -> None:
        """Takes a step for each offer in some state. One that fails is tried again next time, and the others go on."""
        for offer_id, offer in self.ledger.transact(lambda tx: tx.offers.all()).items():
            if offer.state is state:
                self._take_step(offer_id, state, step)

    def _take_step(self, offer_id: str, state: OfferState, step: Callable[[Offer], object]) -> None:
        with exclusive(self.ledger.connection, f"pull:{offer_id}"):
            offer = self.ledger.transact(lambda tx: tx.offers.get(offer_id))
            if offer is None or offer.state is not state:
                return  # it moved on while the lock was awaited
            try:
                step(offer)
            except GpuWasteError as error:
                log.warning("could not follow a pull request", url=offer.pull_url, cause=str(error))

    def _catch_up(self, offer: Offer) -> Pulls | None:
        """Stores what has become of an offer's pull request. Returns its repository's pulls if it is still open."""
        pulls = self.repositories.pulls(offer.proposal.repo)
        if not pulls:
            apply_event(self.ledger, offer, OfferEvent.WITHDRAW, ending=Reason(Ending.REPOSITORY_REMOVED))
            return None
        pull = pulls.get(offer.number)
        self._store_state(offer, pull)
        return pulls if pull.is_open else None

    def _store_state(self, offer: Offer, pull: Pull, objection: Reason | None = None) -> None:
        """Moves an offer to the state that its pull request is in.

        `objection` says why that was withdrawn, if it was.
        """
        if pull.merged_at:
            apply_event(self.ledger, offer, OfferEvent.MERGE, closed_at=pull.merged_at, warning=None)
        elif pull.declined_at:
            apply_event(self.ledger, offer, OfferEvent.CLOSE, closed_at=pull.declined_at, warning=None)
        elif pull.is_open:
            apply_event(self.ledger, offer, OfferEvent.OPEN, closed_at=None)
        else:
            ending = Reason(Ending.WITHDRAWN_BECAUSE, objection=objection) if objection else Reason(Ending.WITHDRAWN)
            apply_event(self.ledger, offer, OfferEvent.WITHDRAW, ending=ending, warning=None)

    def _keep_true(self, offer: Offer, pulls: Pulls, scan_result: ScanResult, heads: Heads) -> None:
        """Withdraws an open pull request that has become wrong, and rebases one whose base has moved."""
        approved = offer.proposal
        action = ACTIONS[approved.action]
        amend_offer(self.ledger, offer, saving=Saving(held_before=action.gpus_held(approved, scan_result.inventory)))
        objection = self._objection_from_the_cluster(approved, scan_result) if action.frees_gpus else None

        built_on = pulls.built_on(branch_for(approved))
        if built_on is None:  # a person has committed to it, so they are only told
            if objection and not offer.warning:
                pulls.comment_once(offer.number, do_not_merge_notice(objection))
            amend_offer(self.ledger, offer, warning=objection)
            return

        base = heads.bases[pulls.repo.name]
        if not objection and built_on != base.commit:
            again = self.planner.plan_edits(approved, heads.indexed, scan_result.inventory)  # with the approved sizes
            if is_held_back(again.proposal, heads.indexed):
                return
            objection = _objection_from_the_repository(approved, again.proposal)
            if not objection:
                pulls.rebase(pull_request_for(offer, again.files, self.planner.cluster), base)
                amend_offer(self.ledger, offer, proposal=again.proposal)
        if objection:
            self._store_state(offer, pulls.withdraw(offer.number, withdrawal_notice(objection)), objection)

    def _objection_from_the_cluster(self, approved: Proposal, scan_result: ScanResult) -> Reason | None:
        fresh = self.planner.again(approved, scan_result, self.ledger.standing_holds())
        if not fresh:
            return why_gone(approved, scan_result)
        if ACTIONS[approved.action].has_outgrown(approved.advice.sizes, fresh.advice.sizes):
            return Reason(Objection.OUTGROWN)
        return None


def _objection_from_the_repository(approved: Proposal, again: Proposal) -> Reason | None:
    """Says why an edit that was planned again on a newer commit cannot stand for the approved one, if it cannot."""
    if again.no_edit_because:
        return Reason(Objection.NO_EDIT, reason=again.no_edit_because)
    is_in_same_files = approved.repo in (None, again.repo) and again.paths == approved.paths
    return None if is_in_same_files else Reason(Objection.OTHER_FILES)
