"""Turn a scan into remedies, and those into proposals against some repositories."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import structlog

from core.actions import ACTIONS
from core.artifacts.find import Finder, Repository
from core.artifacts.plan import PlannedProposal, plan_edits, without_edits
from core.artifacts.settings import ArtifactSettings
from core.decision.remedies import group, regroup
from core.model.base import replace
from core.model.remedies.proposals import Remedy
from core.model.waste.findings import ScanResult
from core.placement.pending import PendingQueue
from core.pricing.cash import weekly_cash
from core.pricing.rates import PricingSettings

log = structlog.get_logger()


@dataclass(frozen=True)
class ProposalPlanner:
    cluster: str
    pricing: PricingSettings
    artifacts: ArtifactSettings

    def remedies(self, scan_result: ScanResult, held: Collection[str]) -> list[Remedy]:
        """Leaving out the workloads that are snoozed or kept."""
        findings = (finding for finding in scan_result.findings if finding.key not in held)
        queue = PendingQueue(scan_result.inventory)
        return [
            self._with_gains(r, queue) for r in group(findings, scan_result) if not _is_held_back(r, scan_result, held)
        ]

    def again(self, remedy: Remedy, scan_result: ScanResult, held: Collection[str]) -> Remedy | None:
        fresh = regroup(remedy, (finding for finding in scan_result.findings if finding.key not in held), scan_result)
        if not fresh or _is_held_back(fresh, scan_result, held):
            return None
        return self._with_gains(fresh, PendingQueue(scan_result.inventory))

    def plan_edits(
        self, remedy: Remedy, repositories: Sequence[Repository], scan_result: ScanResult
    ) -> PlannedProposal:
        try:
            return plan_edits(
                remedy, Finder(repositories, scan_result.inventory, self.cluster, self.artifacts.sources), scan_result
            )
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            # Any tenant can commit YAML of any shape, and that must not cost every other team its cards.
            log.exception("could not work out an edit", target=remedy.target.label)
            return without_edits(remedy, self.cluster, "its source is laid out in a way that gpuwaste cannot follow")

    def _with_gains(self, remedy: Remedy, queue: PendingQueue) -> Remedy:
        cash = weekly_cash(remedy.findings, queue.inventory.nodes, self.pricing)
        freed = ACTIONS[remedy.action].frees(remedy, queue.inventory)
        starts = queue.started_by(
            [(node, amounts.items()) for node, amounts in freed], (f.key for f in remedy.findings)
        )
        return replace(remedy, weekly_cash_usd=round(cash, 2), starts=starts)


def _is_held_back(remedy: Remedy, scan_result: ScanResult, held: Collection[str]) -> bool:
    action = ACTIONS[remedy.action]
    return action.needs_everyone and any(workload.key in held for workload in action.reach(remedy.target, scan_result))
