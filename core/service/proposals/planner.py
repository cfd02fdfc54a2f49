"""Turns a scan into remedies, and those into proposals against some repositories."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import structlog

from core.actions import ACTIONS
from core.artifacts.plan import PlannedProposal, plan_edits, without_edits
from core.artifacts.refusals import PlanDecline
from core.artifacts.repository import Repository
from core.artifacts.search.find import Finder
from core.artifacts.settings import ArtifactSettings
from core.decision.remedies import card_remedies, remedy_again
from core.decision.settings import DecisionSettings
from core.model.base import replace
from core.model.cluster.inventory import Inventory
from core.model.reasons import Reason
from core.model.remedies.proposals import Remedy
from core.model.waste.findings import ScanResult
from core.placement.pending import PendingQueue
from core.pricing.cash import weekly_cash
from core.pricing.rates import PricingSettings

log = structlog.get_logger()

MISSHAPEN_FILE_ERRORS = (AttributeError, LookupError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class ProposalPlanner:
    cluster: str
    decisions: DecisionSettings
    pricing: PricingSettings
    artifacts: ArtifactSettings

    def remedies(self, scan_result: ScanResult, held: Collection[str]) -> list[Remedy]:
        """Returns the remedies that get a card. `held` has the keys of the workloads that are snoozed or kept."""
        queue = PendingQueue(scan_result.inventory)
        return [self._with_gains(remedy, queue) for remedy in card_remedies(scan_result, held, self.decisions)]

    def again(self, earlier: Remedy, scan_result: ScanResult, held: Collection[str]) -> Remedy | None:
        """Returns an earlier remedy as a fresh scan has it, or None if it no longer stands."""
        fresh = remedy_again(earlier, scan_result, held)
        return self._with_gains(fresh, PendingQueue(scan_result.inventory)) if fresh else None

    def finder(self, repositories: Sequence[Repository], inventory: Inventory) -> Finder:
        return Finder(repositories, inventory, self.cluster, self.artifacts.sources, self.artifacts.charts)

    def plan_edits(
        self,
        remedy: Remedy,
        repositories: Sequence[Repository],
        inventory: Inventory,
        edited: Mapping[str, str] | None = None,
    ) -> PlannedProposal:
        """Works out a remedy's edits. `edited` has the new text of files that earlier proposals have changed."""
        try:
            return plan_edits(remedy, self.finder(repositories, inventory), edited)
        except MISSHAPEN_FILE_ERRORS:
            # Any tenant can commit YAML of any shape, and that must not cost every other team its cards.
            log.exception("could not work out an edit", target=remedy.target.label)
            proposal = without_edits(remedy, self.cluster)
            return PlannedProposal(replace(proposal, no_edit_because=Reason(PlanDecline.CANNOT_FOLLOW)))

    def _with_gains(self, remedy: Remedy, queue: PendingQueue) -> Remedy:
        """Adds to a remedy the cash that it would save, and the waiting job that it would start."""
        cash = weekly_cash(remedy.findings, queue.inventory.nodes, self.pricing)
        freed = [(node, amounts.items()) for node, amounts in ACTIONS[remedy.action].frees(remedy, queue.inventory)]
        starts = queue.started_by(freed, changed={finding.key for finding in remedy.findings})
        return replace(remedy, weekly_cash_usd=round(cash, 2), starts=starts)
