"""Follow each pull request to its end, and keep it true while it is open."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime

import structlog

from core.actions import ACTIONS
from core.artifacts.pull_request import branch_for, describe, do_not_merge, withdrawn
from core.ledger.leases import exclusive
from core.ledger.store import Ledger
from core.model.errors import GpuWasteError
from core.model.remedies.offers import DECLINED_FOR, Offer, OfferEvent, OfferState, Saving
from core.model.remedies.proposals import Proposal
from core.model.waste.findings import ScanResult
from core.repos.pulls import Pull, Pulls
from core.service.proposals.planner import ProposalPlanner
from core.service.proposals.repositories import Heads, Repositories
from core.service.pulls.measure import measure
from core.service.pulls.offers import change_offer, why_gone, why_unseen

log = structlog.get_logger()


@dataclass(frozen=True)
class PullRequestTracker:
    planner: ProposalPlanner
    repositories: Repositories
    ledger: Ledger

    def poll(self) -> None:
        """One request for each open pull request."""
        self._each([OfferState.OPENED], self._catch_up)

    def after_scan(self, scan_result: ScanResult, heads: Heads | None, now: datetime) -> None:
        """`heads` is None if the repositories could not be read."""

        def review(offer: Offer) -> None:
            if (pulls := self._catch_up(offer)) and heads:
                self._keep_true(offer, pulls, scan_result, heads)

        def expire(offer: Offer) -> None:
            if offer.closed_at and now >= offer.closed_at + DECLINED_FOR:
                self._change(offer, OfferEvent.EXPIRE, ending="may be proposed again")
            else:
                self._catch_up(offer)  # it may have been reopened

        self._each([OfferState.DECLINED], expire)
        self._each([OfferState.OPENED], review)
        self._each([OfferState.MERGED], lambda offer: measure(self.ledger, offer, scan_result, now))

    def _each(self, states: Collection[OfferState], step: Callable[[Offer], object]) -> None:
        for id_, seen in self.ledger.transact(lambda tx: tx.offers.all()).items():
            if seen.state in states:
                self._step(id_, states, step)

    def _step(self, id_: str, states: Collection[OfferState], step: Callable[[Offer], object]) -> None:
        with exclusive(self.ledger.connection, f"pull:{id_}"):
            offer = self.ledger.transact(lambda tx: tx.offers.get(id_))
            try:
                if offer and offer.state in states:
                    step(offer)
            except GpuWasteError as error:  # the others go on, and this one is tried again next time
                log.warning("could not follow a pull request", url=offer and offer.pull_url, cause=str(error))

    def _catch_up(self, offer: Offer) -> Pulls | None:
        """Stores what has become of it, and gives its repository if it is still open."""
        if not (pulls := self.repositories.pulls(offer.proposal.repo)):
            self._change(
                offer, OfferEvent.WITHDRAW, ending="no longer followed, as its repository is not in the settings"
            )
            return None
        pull = pulls.get(offer.number)
        self._record(offer, pull)
        return pulls if pull.is_open else None

    def _record(self, offer: Offer, pull: Pull, reason: str = "") -> None:
        if pull.merged_at:
            self._change(offer, OfferEvent.MERGE, closed_at=pull.merged_at, warning=None)
        elif pull.declined_at:
            self._change(offer, OfferEvent.CLOSE, closed_at=pull.declined_at, warning=None)
        elif pull.is_open:
            self._change(offer, OfferEvent.OPEN, closed_at=None)
        else:
            self._change(offer, OfferEvent.WITHDRAW, ending=f"withdrawn. {reason}".strip(". "), warning=None)

    def _keep_true(self, offer: Offer, pulls: Pulls, scan_result: ScanResult, heads: Heads) -> None:
        shown, action = offer.proposal, ACTIONS[offer.proposal.action]
        if why_unseen(shown, scan_result):
            return  # missing data closes nothing
        self._amend(offer, saving=Saving(held_before=action.gpus_held(shown, scan_result.inventory)))
        objection = self._objection(shown, scan_result) if action.frees_gpus else None
        built_on = pulls.built_on(branch_for(shown))
        if built_on is None:  # it is a person's now, so they are only told
            if objection and not offer.warning:
                pulls.comment_once(offer.number, do_not_merge(objection))
            self._amend(offer, warning=objection)
            return
        base = heads.bases[pulls.repo.name]
        if not objection and built_on != base.commit:
            again = self.planner.plan_edits(shown, heads.indexed, scan_result)  # with the sizes that were approved
            if not (objection := _why_not_the_same(shown, again.proposal)):
                pulls.rebase(describe(offer, again.files, self.planner.cluster), base)
                self._amend(offer, proposal=again.proposal)
        if objection:
            self._record(offer, pulls.withdraw(offer.number, withdrawn(objection)), objection)

    def _objection(self, shown: Proposal, scan_result: ScanResult) -> str | None:
        if not (fresh := self.planner.again(shown, scan_result, self.ledger.standing_holds())):
            return why_gone(shown, scan_result)
        if ACTIONS[shown.action].has_outgrown(shown.advice.sizes, fresh.advice.sizes):
            return "The GPUs have since been used more than this change allows for."
        return None

    def _change(self, offer: Offer, event: OfferEvent, **changes: object) -> None:
        change_offer(self.ledger, offer.proposal.id, lambda stored: stored.after(event, **changes))

    def _amend(self, offer: Offer, **changes: object) -> None:
        change_offer(self.ledger, offer.proposal.id, lambda stored: stored.model_copy(update=changes))


def _why_not_the_same(shown: Proposal, again: Proposal) -> str | None:
    if again.no_edit_because:
        return f"The edit no longer applies: {again.no_edit_because}."
    is_same = again.repo == (shown.repo or again.repo) and again.paths == shown.paths
    return None if is_same else "The edit now belongs in other files than those that were approved."
