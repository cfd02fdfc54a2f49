"""Open an approved proposal's pull request: once, and only if what was shown still holds."""

from dataclasses import dataclass
from datetime import datetime

from core.actions import ACTIONS
from core.artifacts.pull_request import branch_for, describe, marker_for
from core.ledger.leases import exclusive
from core.ledger.store import Ledger
from core.model.base import replace
from core.model.remedies.offers import DECLINED_FOR, Offer, OfferEvent, OfferState, Saving
from core.model.remedies.proposals import Proposal
from core.model.waste.findings import ScanResult
from core.model.words import count
from core.repos.pulls import Pull, Pulls
from core.repos.settings import RepoSettings
from core.service.proposals.planner import ProposalPlanner
from core.service.proposals.repositories import Repositories
from core.service.pulls.offers import change_offer, why_gone, why_unseen
from core.service.scan.scanner import Scanner


@dataclass(frozen=True)
class Approver:
    scanner: Scanner
    planner: ProposalPlanner
    repositories: Repositories
    ledger: Ledger
    settings: RepoSettings

    def open_pull(self, id_: str, now: datetime) -> None:
        with exclusive(self.ledger.connection, f"pull:{id_}"):
            offer = self.ledger.transact(lambda tx: tx.offers.get(id_))
            if offer is None or offer.state is not OfferState.APPROVED:
                return
            if not (pulls := self.repositories.pulls(offer.proposal.repo)):
                self.give_up(id_, f"{offer.proposal.repo} is no longer in the settings.")
                return
            # GitHub is asked first, since an earlier try may have died just after opening it.
            latest = pulls.latest_from(branch := branch_for(offer.proposal))
            # One that is open, and that a person has taken over, is left as it is.
            if latest and (marker_for(offer) in latest.body or (latest.is_open and not pulls.built_on(branch))):
                self._opened(offer, pulls, latest)
            elif latest and latest.declined_at and now < latest.declined_at + DECLINED_FOR:
                closed = {"pull_url": latest.url, "closed_at": latest.declined_at}
                change_offer(self.ledger, id_, lambda stored: stored.after(OfferEvent.CLOSE, **closed))
            else:
                self._check_and_open(offer, pulls, now)

    def give_up(self, id_: str, reason: str) -> None:
        change_offer(self.ledger, id_, lambda stored: stored.after(OfferEvent.FAIL, setback=reason))

    def _check_and_open(self, offer: Offer, pulls: Pulls, now: datetime) -> None:
        shown, scan_result, heads = offer.proposal, self.scanner.scan(now, cached=False), self.repositories.heads()
        if not (remedy := self.planner.again(shown, scan_result, self.ledger.standing_holds())):
            self._no_longer_found(shown, scan_result)
            return
        fresh = self.planner.plan_edits(remedy, heads.indexed, scan_result)
        if fresh.proposal.revision != shown.revision or not fresh.files:
            changes = {"proposal": fresh.proposal, "setback": _why_different(shown, fresh.proposal)}
            change_offer(self.ledger, shown.id, lambda stored: stored.after(OfferEvent.FAIL, **changes))
            return
        saving = Saving(held_before=ACTIONS[shown.action].gpus_held(shown, scan_result.inventory))
        with exclusive(self.ledger.connection, "pulls"):  # so that two approvals cannot share the last place
            if full := self._why_no_room():
                self.give_up(shown.id, full)
                return
            change_offer(self.ledger, shown.id, lambda stored: replace(stored, saving=saving))
            pull = describe(offer, fresh.files, self.planner.cluster)
            self._opened(offer, pulls, pulls.put(pull, heads.bases[fresh.proposal.repo]))

    def _no_longer_found(self, shown: Proposal, scan_result: ScanResult) -> None:
        if unseen := why_unseen(shown, scan_result):
            self.give_up(shown.id, unseen)
        else:
            reason = why_gone(shown, scan_result)
            change_offer(
                self.ledger, shown.id, lambda o: o.after(OfferEvent.FAIL, setback=reason).after(OfferEvent.NOT_FOUND)
            )

    def _why_no_room(self) -> str | None:
        offers = self.ledger.transact(lambda tx: tx.offers.all()).values()
        if (open_ := sum(offer.state is OfferState.OPENED for offer in offers)) < self.settings.max_open_pulls:
            return None
        return (
            f"gpuwaste has {count(open_, 'pull request')} open, which is all that max_open_pulls allows. "
            "Merge or close one, then approve again."
        )

    def _opened(self, offer: Offer, pulls: Pulls, pull: Pull) -> None:
        pulls.ask_for_review(pull.number, self.settings.reviewers(pulls.repo.name, offer.proposal.teams))
        change_offer(self.ledger, offer.proposal.id, lambda stored: stored.after(OfferEvent.OPEN, pull_url=pull.url))


def _why_different(shown: Proposal, fresh: Proposal) -> str:
    same_workloads = {finding.key for finding in shown.findings} == {finding.key for finding in fresh.findings}
    what = "The lines to change" if same_workloads else "The workloads that this covers"
    return f"{what} are no longer those that were approved. This is how it stands now."
