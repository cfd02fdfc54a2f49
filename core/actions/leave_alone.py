"""Change nothing, and tell the team what it can do itself."""

import math
from collections.abc import Sequence

from core.actions.action import Action
from core.actions.pools import pool_of
from core.model.cluster.inventory import Workload
from core.model.remedies.proposals import Advice, Remedy
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject

WORDING = {
    FindingKind.IDLE: ("{} is idle", "If nobody needs it, stop it."),
    FindingKind.STALLED: ("{} looks stalled", "Check its logs. gpuwaste never stops a job."),
    FindingKind.OVERSIZED: ("{} has spare GPUs", "If they are not standbys, ask for fewer."),
    FindingKind.UNDERUTILIZED: ("{} is lightly used", "A smaller or shared GPU, or fewer replicas, would do."),
    FindingKind.UNALLOCATED: (
        "{} has GPUs that nobody requests",
        "Pack its pods onto fewer nodes, or use smaller ones.",
    ),
    FindingKind.PENDING: ("{} is waiting for GPUs", "Free some, or let its pool grow."),
}


class LeaveAlone(Action):
    purpose = "any finding"

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        return True

    def target(self, finding: Finding, scan_result: ScanResult) -> Subject:
        usual = pool_of(finding) if finding.kind is FindingKind.UNALLOCATED else super().target(finding, scan_result)
        return finding.referred_about or usual

    def stake(self, remedy: Remedy) -> float:
        """A stalled job's team is told at once, not when the waste has had time to add up."""
        if remedy.is_referred:
            return math.inf  # the model is asked only about what is worth a card
        return max(remedy.weekly_cost_usd, remedy.weekly_rate_usd * remedy.is_urgent)

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        title, how = WORDING[findings[0].kind]
        if any(finding.referred_about for finding in findings):
            return Advice(title=f"{target.label} needs a person's decision", how=how)
        reasons = list(findings[0].refused_actions.values())
        because = (f"Nothing is proposed, because {reasons[-1]}.",) if reasons else ()
        return Advice(title=title.format(target.name), how=how, risks=because)


ACTION = LeaveAlone()
