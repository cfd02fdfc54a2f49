"""Turns a scan into remedies, and those into proposals against some repositories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import structlog

from core.actions import ACTIONS
from core.artifacts.plan import PlannedProposal, plan_edits, without_edits
from core.artifacts.pull_request import pull_request_for
from core.artifacts.refusals import PlanDecline
from core.artifacts.repository import Repository
from core.artifacts.search.find import Finder
from core.artifacts.settings import ArtifactSettings
from core.decision.remedies import card_remedies, kept_in_reach, remedy_again
from core.decision.settings import DecisionSettings
from core.model.base import replace
from core.model.cluster.inventory import Inventory
from core.model.reasons import Reason
from core.model.remedies.decisions import Hold
from core.model.remedies.offers import Offer, PullRequest
from core.model.remedies.proposals import FileChange, Remedy
from core.model.waste.findings import ScanResult
from core.placement.pending import PendingQueue
from core.pricing.cash import weekly_cash
from core.pricing.rates import PricingSettings
from core.service.proposals.showing import with_context

log = structlog.get_logger()

MISSHAPEN_FILE_ERRORS = (AttributeError, LookupError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class ProposalPlanner:
    cluster: str
    decisions: DecisionSettings
    pricing: PricingSettings
    artifacts: ArtifactSettings
    reviewers_page: str | None = None
    """The address of the manual's page for whoever gets a pull request."""

    def remedies(self, scan_result: ScanResult, holds: Mapping[str, Hold]) -> list[Remedy]:
        """Returns the remedies that get a card. `holds` has the standing Snoozes and Keeps, by workload key."""
        queue = PendingQueue(scan_result.inventory)
        remedies = card_remedies(scan_result, holds, self.decisions)
        return [self._completed(remedy, scan_result, holds, queue) for remedy in remedies]

    def again(self, earlier: Remedy, scan_result: ScanResult, holds: Mapping[str, Hold]) -> Remedy | None:
        """Returns an earlier remedy as a fresh scan has it, or None if it no longer stands."""
        fresh = remedy_again(earlier, scan_result, holds)
        if not fresh:
            return None
        fresh = self._completed(fresh, scan_result, holds, PendingQueue(scan_result.inventory))
        gentler = _gentler(fresh, scan_result.inventory) if earlier.is_gentler else None
        return gentler or fresh

    def finder(self, repositories: Sequence[Repository], inventory: Inventory) -> Finder:
        return Finder(repositories, inventory, self.cluster, self.artifacts.sources, self.artifacts.charts)

    def plan_edits(
        self,
        remedy: Remedy,
        repositories: Sequence[Repository],
        inventory: Inventory,
        edited: Mapping[str, str] | None = None,
    ) -> PlannedProposal:
        """Works out a remedy's edits, and those of its gentler form.

        `edited` has the new text of files that earlier proposals have changed.
        """
        finder = self.finder(repositories, inventory)
        planned = self._plan(remedy, finder, edited)
        gentler = _gentler(remedy, inventory) if planned.files and not remedy.is_gentler else None
        lesser = self._plan(gentler, finder, edited) if gentler else None
        if lesser and lesser.files:
            return replace(planned, proposal=replace(planned.proposal, gentler=lesser.proposal))
        return planned

    def pull_request(self, offer: Offer, files: list[FileChange]) -> PullRequest:
        return pull_request_for(offer, files, self.cluster, self.reviewers_page)

    def _plan(self, remedy: Remedy, finder: Finder, edited: Mapping[str, str] | None) -> PlannedProposal:
        try:
            return with_context(plan_edits(remedy, finder, edited))
        except MISSHAPEN_FILE_ERRORS:
            # Any tenant can commit YAML of any shape, and that must not cost every other team its cards.
            log.exception("could not work out an edit", target=remedy.target.label)
            proposal = without_edits(remedy, self.cluster)
            return PlannedProposal(replace(proposal, no_edit_because=Reason(PlanDecline.CANNOT_FOLLOW)))

    def _completed(
        self, remedy: Remedy, scan_result: ScanResult, holds: Mapping[str, Hold], queue: PendingQueue
    ) -> Remedy:
        """Adds to a remedy the Keeps that it would override, the cash that it would save and the job it would start."""
        inventory = scan_result.inventory
        remedy = replace(remedy, kept=kept_in_reach(remedy, scan_result, holds))
        cash = weekly_cash(remedy.counted, inventory.nodes, self.pricing)

        freed = {}
        for finding in remedy.counted:
            pods = ACTIONS[remedy.action].frees(replace(remedy, findings=(finding,)), inventory)
            freed[finding.key] = [(node, amounts.items()) for node, amounts in pods]
        starts = queue.started_by([pod for pods in freed.values() for pod in pods], changed=freed)
        enough = queue.enough_to_start(starts, freed) if starts else None
        return replace(remedy, weekly_cash_usd=round(cash, 2), starts=starts, enough_to_start=enough)


def _gentler(remedy: Remedy, inventory: Inventory) -> Remedy | None:
    """Returns a remedy's lesser form, if it has one. What the whole would empty or start is not claimed for it."""
    if remedy.target.key not in inventory.workloads:
        return None
    advice = ACTIONS[remedy.action].gentler(remedy, inventory)
    return replace(remedy, advice=advice, is_gentler=True, weekly_cash_usd=0, starts=None) if advice else None
