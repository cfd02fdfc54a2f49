"""Opens the pull request of an approved proposal: once, and only if what was shown still holds."""

from dataclasses import dataclass
from datetime import datetime

from core.actions import ACTIONS
from core.artifacts.plan import PlannedProposal, is_held_back
from core.artifacts.pull_request import branch_for, marker_for
from core.ledger.jobs import OpenPull, ShowCard
from core.ledger.leases import exclusive
from core.ledger.store import Ledger, Transaction
from core.model.base import replace
from core.model.cluster.inventory import Inventory
from core.model.errors import UnavailableError
from core.model.reasons import Reason
from core.model.remedies.offers import DECLINED_FOR, Offer, OfferEvent, OfferState, Saving
from core.model.remedies.proposals import Proposal
from core.model.waste.findings import ScanResult
from core.repos.github_repo import GitHubUnavailableError
from core.repos.pulls import Pull, Pulls
from core.repos.settings import RepoSettings
from core.service.clicks.lookup import merged_offer
from core.service.proposals.planner import ProposalPlanner
from core.service.proposals.repositories import Heads, Repositories
from core.service.pulls.objections import Awaited, Objection, why_gone, why_held, why_unseen
from core.service.pulls.offers import amend_offer, apply_event, change_offer
from core.service.pulls.restore import fail_restore, open_restore
from core.service.scan.recheck import scan_what_it_reaches
from core.service.scan.scanner import Scanner


@dataclass(frozen=True)
class Approver:
    scanner: Scanner
    planner: ProposalPlanner
    repositories: Repositories
    ledger: Ledger
    settings: RepoSettings

    def run(self, job: OpenPull, now: datetime) -> None:
        """Opens the pull request of an Approve or a Restore. During an outage, the card says what it waits for."""
        try:
            if job.is_restore:
                open_restore(self.ledger, self.repositories, self.settings, job.proposal)
            else:
                self.open_pull(job.proposal, now)
        except UnavailableError as error:
            awaited = Reason(Awaited.GITHUB if isinstance(error, GitHubUnavailableError) else Awaited.CLUSTER)
            self.ledger.transact(lambda tx: _note_waiting(tx, job, awaited))
            raise

    def abandon(self, job: OpenPull, reason: Reason) -> None:
        """Offers Approve or Restore again, with the reason why nothing was opened."""
        if job.is_restore:
            fail_restore(self.ledger, job.proposal, reason)
        else:
            self.give_up(job.proposal, reason)

    def open_pull(self, offer_id: str, now: datetime) -> None:
        """Opens an approved offer's pull request. It can be repeated after a crash at any point."""
        with exclusive(self.ledger.connection, f"pull:{offer_id}"):
            offer = self.ledger.transact(lambda tx: tx.offers.get(offer_id))
            if offer is None or offer.state is not OfferState.APPROVED:
                return
            pulls = self.repositories.pulls(offer.proposal.repo)
            if not pulls:
                self.give_up(offer_id, Reason(Objection.REPOSITORY_REMOVED, repo=offer.proposal.repo))
                return

            # GitHub is asked first, since an earlier try may have died just after opening it.
            latest = pulls.latest_from(branch_for(offer.proposal))
            if latest and _stands_for(offer, latest, pulls):
                self._note_opened(offer, pulls, latest)
            elif latest and latest.declined_at and now < latest.declined_at + DECLINED_FOR:
                apply_event(self.ledger, offer, OfferEvent.CLOSE, pull_url=latest.url, closed_at=latest.declined_at)
            else:
                self._check_and_open(offer, pulls, now)

    def give_up(self, offer_id: str, reason: Reason) -> None:
        """Puts an approved offer back on its card, with the reason why nothing was opened."""
        change_offer(self.ledger, offer_id, lambda stored: stored.after(OfferEvent.FAIL, setback=reason))

    def _check_and_open(self, offer: Offer, pulls: Pulls, now: datetime) -> None:
        """Scans afresh and plans the edit again, and opens the pull request if both come out as they were approved."""
        approved = offer.proposal
        scan_result = scan_what_it_reaches(self.scanner, approved, now)
        heads = self.repositories.heads()
        fresh = self._plan_again(approved, scan_result, heads)
        if not fresh or not _is_as_approved(approved, fresh):
            # Only a scan of everything can say for certain why not.
            scan_result = self.scanner.scan(now, cached=False)
            heads = self.repositories.heads()
            fresh = self._plan_again(approved, scan_result, heads)

        if not fresh:
            self._note_no_longer_found(approved, scan_result)
        elif not _is_as_approved(approved, fresh):
            setback = _what_differs(approved, fresh.proposal)
            apply_event(self.ledger, offer, OfferEvent.FAIL, proposal=fresh.proposal, setback=setback)
        else:
            self._open(offer, fresh, scan_result.inventory, pulls, heads)

    def _plan_again(self, approved: Proposal, scan_result: ScanResult, heads: Heads) -> PlannedProposal | None:
        """Returns an approved change as a fresh scan and today's files have it, or None if it no longer stands."""
        remedy = self.planner.again(approved, scan_result, self.ledger.standing_holds())
        if not remedy:
            return None
        fresh = self.planner.plan_edits(remedy, heads.indexed, scan_result.inventory)
        if heads.failure and is_held_back(fresh.proposal, heads.indexed):
            raise heads.failure
        return fresh

    def _open(self, offer: Offer, fresh: PlannedProposal, inventory: Inventory, pulls: Pulls, heads: Heads) -> None:
        proposal = offer.proposal
        if fresh.proposal.revision != proposal.revision:
            # The lines are the same, and the pull request must name the workloads that they cover today.
            proposal = replace(proposal, findings=fresh.proposal.findings, advice=fresh.proposal.advice)

        with exclusive(self.ledger.connection, "pulls"):  # so that two approvals cannot share the last place
            open_pulls = self._count_open_pulls()
            if open_pulls >= self.settings.max_open_pulls:
                self.give_up(proposal.id, Reason(Objection.TOO_MANY_OPEN, pulls=open_pulls))
                return
            held = ACTIONS[proposal.action].gpus_held(proposal, inventory)
            amend_offer(self.ledger, offer, proposal=proposal, saving=Saving(held_before=held))
            pull_request = self.planner.pull_request(replace(offer, proposal=proposal), fresh.files)
            self._note_opened(offer, pulls, pulls.put(pull_request, heads.bases[fresh.proposal.repo]))

    def _note_no_longer_found(self, approved: Proposal, scan_result: ScanResult) -> None:
        """Ends an offer whose waste has gone. If that merely cannot be seen, it stays on offer."""
        if why_held(approved, self.ledger.standing_holds(), scan_result.inventory):
            change_offer(self.ledger, approved.id, _held_instead)
            return
        if unseen := why_unseen(approved, scan_result):
            self.give_up(approved.id, unseen)
            return
        reason = why_gone(approved, scan_result)

        def end(stored: Offer) -> Offer:
            return stored.after(OfferEvent.FAIL, setback=reason).after(OfferEvent.NOT_FOUND)

        change_offer(self.ledger, approved.id, end)

    def _count_open_pulls(self) -> int:
        offers = self.ledger.transact(lambda tx: tx.offers.all())
        return len([offer for offer in offers.values() if offer.state is OfferState.OPENED])

    def _note_opened(self, offer: Offer, pulls: Pulls, pull: Pull) -> None:
        pulls.ask_for_review(pull.number, self.settings.reviewers(pulls.repo.name, offer.proposal.teams))
        apply_event(self.ledger, offer, OfferEvent.OPEN, pull_url=pull.url, waiting_for=None)


def _note_waiting(tx: Transaction, job: OpenPull, awaited: Reason) -> None:
    offer = merged_offer(tx, job.proposal) if job.is_restore else tx.offers.get(job.proposal)
    if offer and offer.waiting_for != awaited:
        tx.offers.put(offer.proposal.id, replace(offer, waiting_for=awaited))
        tx.enqueue(ShowCard(card=offer.card))


def _held_instead(offer: Offer) -> Offer:
    """Returns an approved offer as held, so that Undo brings it back."""
    setback = Reason(Objection.HELD, label=offer.proposal.target.label)
    return offer.after(OfferEvent.FAIL, setback=setback).after(OfferEvent.HOLD)


def _stands_for(offer: Offer, pull: Pull, pulls: Pulls) -> bool:
    """Whether a pull request is this very approval's, or an open one that a person has taken over
    and that must stay.
    """
    return marker_for(offer) in pull.body or (pull.is_open and not pulls.built_on(branch_for(offer.proposal)))


def _is_as_approved(approved: Proposal, fresh: PlannedProposal) -> bool:
    """Whether a fresh plan changes the approved lines, and for the approved workloads where that matters."""
    if not fresh.files:
        return False
    if not ACTIONS[approved.action].is_standing_rule:
        return fresh.proposal.revision == approved.revision
    has_same_lines = (fresh.proposal.repo, fresh.proposal.lines) == (approved.repo, approved.lines)
    return has_same_lines and _has_same_keeps(approved, fresh.proposal)


def _has_same_keeps(approved: Proposal, fresh: Proposal) -> bool:
    return {one.subject for one in approved.kept} == {one.subject for one in fresh.kept}


def _what_differs(approved: Proposal, fresh: Proposal) -> Reason:
    if not _has_same_keeps(approved, fresh):
        return Reason(Objection.OTHER_KEEPS)
    has_same_workloads = {finding.key for finding in approved.findings} == {finding.key for finding in fresh.findings}
    return Reason(Objection.OTHER_LINES if has_same_workloads else Objection.OTHER_WORKLOADS)
