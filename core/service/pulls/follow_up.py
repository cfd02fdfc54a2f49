"""Follows each pull request to its end, and while it is open, withdraws or rebases it so that it stays true."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime

import structlog

from core.actions import ACTIONS
from core.artifacts.plan import is_held_back
from core.artifacts.pull_request import (
    branch_for,
    do_not_merge_notice,
    keeps_notice,
    withdrawal_notice,
)
from core.decision.remedies import kept_in_reach
from core.ledger.jobs import OpenPull
from core.ledger.leases import exclusive
from core.ledger.store import Ledger
from core.model.base import replace
from core.model.errors import GpuWasteError
from core.model.reasons import Reason
from core.model.remedies.decisions import Hold
from core.model.remedies.offers import DECLINED_FOR, Ending, Offer, OfferEvent, OfferState, Saving, merge_id
from core.model.remedies.proposals import Proposal, Remedy
from core.model.waste.findings import ScanResult
from core.repos.pulls import Pull, Pulls
from core.service.proposals.planner import ProposalPlanner
from core.service.proposals.repositories import Heads, Repositories
from core.service.pulls.measure import measure_saving
from core.service.pulls.objections import Objection, why_gone, why_held, why_unseen
from core.service.pulls.offers import amend_offer, apply_event
from core.service.pulls.restore import follow_restore

log = structlog.get_logger()

# The kind of job that has no pod between its runs, and is not gone for that.
RUNS_AGAIN = "CronJob"


@dataclass(frozen=True)
class PullRequestTracker:
    planner: ProposalPlanner
    repositories: Repositories
    ledger: Ledger

    def poll(self) -> None:
        """Learns which open pull requests have been merged or closed, with one request for each.

        It also withdraws those whose whole target has been kept, which must not wait for a scan that may fail.
        """

        def review_open(offer: Offer) -> None:
            pulls = self._catch_up(offer)
            objection = why_held(offer.proposal, self.ledger.standing_holds())
            if pulls and objection and objection != offer.warning:
                self._withdraw(offer, pulls, objection)

        self._for_each(OfferState.OPENED, review_open)
        for offer in self.ledger.transact(lambda tx: tx.offers.all()).values():
            try:
                follow_restore(self.ledger, self.repositories, offer)
            except GpuWasteError as error:
                log.warning("could not follow a Restore", url=offer.pull_url, cause=str(error))

    def after_scan(self, scan_result: ScanResult, heads: Heads | None, now: datetime) -> None:
        """Holds every pull request against a fresh scan. `heads` is None if the repositories could not be read."""

        def review_declined(offer: Offer) -> None:
            if offer.closed_at and now >= offer.closed_at + DECLINED_FOR:
                apply_event(self.ledger, offer, OfferEvent.EXPIRE, ending=Reason(Ending.MAY_COME_AGAIN), closed_at=None)
            else:
                self._catch_up(offer)  # it may have been reopened

        def review_open(offer: Offer) -> None:
            if pulls := self._catch_up(offer):
                self._keep_true(offer, pulls, scan_result, heads)

        self._for_each(OfferState.DECLINED, review_declined)
        self._for_each(OfferState.OPENED, review_open)
        self._for_each(OfferState.MERGED, lambda offer: measure_saving(self.ledger, offer, scan_result, now))
        for offer in self.ledger.transact(lambda tx: tx.offers.all()).values():
            if offer.awaits_restore:  # its job is in no backup
                self.ledger.enqueue(OpenPull(proposal=merge_id(offer.pull_url), is_restore=True))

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

    def _keep_true(self, offer: Offer, pulls: Pulls, scan_result: ScanResult, heads: Heads | None) -> None:
        """Withdraws an open pull request that has become wrong, and brings any other up to date."""
        holds = self.ledger.standing_holds()
        if objection := why_held(offer.proposal, holds, scan_result.inventory):
            self._withdraw(offer, pulls, objection)
            return
        action = ACTIONS[offer.proposal.action]
        if action.is_superseded(offer.proposal, scan_result.inventory):
            self._withdraw(offer, pulls, Reason(Objection.SUPERSEDED))
            return
        offer = self._restate(offer, pulls, _with_todays_keeps(offer.proposal, scan_result, holds))
        approved = offer.proposal
        if not heads or pulls.repo.name not in heads.bases or why_unseen(approved, scan_result):
            return
        held_before = action.gpus_held(approved, scan_result.inventory)
        amend_offer(self.ledger, offer, saving=Saving(held_before=held_before))

        fresh = self.planner.again(approved, scan_result, holds)
        if any(finding.key in holds for finding in approved.findings):
            objection = self._leave_out_the_kept(offer, fresh, pulls, scan_result, heads)
        else:
            objection = _objection_from_the_cluster(approved, fresh, scan_result)
            objection = objection or self._follow_the_base(offer, pulls, scan_result, heads)
        if objection:
            self._withdraw(offer, pulls, objection)
        else:
            amend_offer(self.ledger, offer, warning=None)

    def _follow_the_base(self, offer: Offer, pulls: Pulls, scan_result: ScanResult, heads: Heads) -> Reason | None:
        """Makes the approved edit again if the base has moved. Returns why that cannot be done, if it cannot."""
        approved = offer.proposal
        base = heads.bases[pulls.repo.name]
        if pulls.built_on(branch_for(approved)) in (None, base.commit):
            return None
        again = self.planner.plan_edits(approved, heads.indexed, scan_result.inventory)  # with the approved sizes
        if is_held_back(again.proposal, heads.indexed):
            return None
        if objection := _objection_from_the_repository(approved, again.proposal):
            return objection
        pulls.rebase(self.planner.pull_request(offer, again.files), base)
        self._restate(offer, pulls, again.proposal)
        return None

    def _leave_out_the_kept(
        self, offer: Offer, fresh: Remedy | None, pulls: Pulls, scan_result: ScanResult, heads: Heads
    ) -> Reason | None:
        """Edits less, after a Keep of some of its workloads. Returns an objection if that would not be only less."""
        approved = offer.proposal
        left = {finding.key for finding in fresh.findings} if fresh else set()
        dropped = next(finding for finding in approved.findings if finding.key not in left)
        objection = Reason(Objection.HELD, label=dropped.label)
        if not fresh:
            return objection
        again = self.planner.plan_edits(fresh, heads.indexed, scan_result.inventory)
        if again.proposal.lines != approved.lines:
            is_for_fewer = left < {finding.key for finding in approved.findings}
            is_in_same_places = bool(again.files) and _replaced_lines(again.proposal) <= _replaced_lines(approved)
            if not (is_for_fewer and is_in_same_places and pulls.built_on(branch_for(approved))):
                return objection
            narrowed = self.planner.pull_request(replace(offer, proposal=again.proposal), again.files)
            pulls.rebase(narrowed, heads.bases[pulls.repo.name])
        self._restate(offer, pulls, again.proposal)
        return None

    def _restate(self, offer: Offer, pulls: Pulls, proposal: Proposal) -> Offer:
        """Gives an offer its proposal as it now stands, on its card and in its pull request, and returns it."""
        restated = replace(offer, proposal=proposal)
        old = self.planner.pull_request(offer, [])
        new = self.planner.pull_request(restated, [])
        if notice := keeps_notice(offer.proposal, proposal):
            pulls.comment_once(offer.number, notice)
        if new != old:
            pulls.describe(offer.number, old, new)
        amend_offer(self.ledger, offer, proposal=proposal)
        return restated

    def _withdraw(self, offer: Offer, pulls: Pulls, objection: Reason) -> None:
        """Closes a pull request. If a person has committed to it, they are only told."""
        if pulls.built_on(branch_for(offer.proposal)):
            self._store_state(offer, pulls.withdraw(offer.number, withdrawal_notice(objection)), objection)
            return
        if not offer.warning:
            pulls.comment_once(offer.number, do_not_merge_notice(objection))
        amend_offer(self.ledger, offer, warning=objection)


def _with_todays_keeps(approved: Proposal, scan_result: ScanResult, holds: Mapping[str, Hold]) -> Proposal:
    """Returns a proposal with the Snoozes and Keeps that it would override now. Its edits stay as they are."""
    counted = {finding.key: finding for finding in approved.counted}
    kept = [
        replace(one, finding=counted.get(one.subject.key, one.finding))
        for one in kept_in_reach(approved, scan_result, holds)
    ]
    if [(one.subject, one.keeping) for one in kept] == [(one.subject, one.keeping) for one in approved.kept]:
        return approved
    kept_keys = {one.subject.key for one in kept}
    findings = tuple(finding for finding in approved.counted if finding.key not in kept_keys)
    # With none left, the rest has been kept by annotation, and the cluster's objection follows.
    return replace(approved, findings=findings, kept=tuple(kept)) if findings else approved


def _objection_from_the_cluster(approved: Proposal, fresh: Remedy | None, scan_result: ScanResult) -> Reason | None:
    action = ACTIONS[approved.action]
    if not action.frees_gpus:  # it is of use while its jobs exist, whether or not they wait
        workloads = scan_result.inventory.workloads
        remain = [one for one in approved.findings if one.key in workloads or one.object_kind == RUNS_AGAIN]
        return None if remain or fresh else Reason(Objection.JOBS_GONE)
    if not fresh:
        return why_gone(approved, scan_result)
    return Reason(Objection.OUTGROWN) if action.has_outgrown(approved.advice.sizes, fresh.advice.sizes) else None


def _objection_from_the_repository(approved: Proposal, again: Proposal) -> Reason | None:
    """Says why an edit that was planned again on a newer commit cannot stand for the approved one, if it cannot."""
    if again.no_edit_because:
        return Reason(Objection.NO_EDIT, reason=again.no_edit_because)
    if approved.repo not in (None, again.repo) or again.paths != approved.paths:
        return Reason(Objection.OTHER_FILES)
    return None if again.lines == approved.lines else Reason(Objection.LINES_CHANGED)


def _replaced_lines(proposal: Proposal) -> set[tuple[str, tuple[str, ...]]]:
    """Returns each edit's file and the lines that it takes out, which are none where it only adds."""
    return {(edit.path, edit.removed) for edit in proposal.edits}
