"""Changes nothing, and tells the team what it can do itself. It is what is left when no other action is allowed."""

import math
from collections.abc import Sequence

from core.actions.action import Action
from core.actions.targets.pools import pool_of
from core.model.cluster.inventory import Inventory, Workload
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Advice, Remedy
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject

# The title and the advice for each kind of finding.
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


class NoAction(Wording):
    REFUSED = "Nothing is proposed, because {refusal}."


class LeaveAlone(Action):
    purpose = "any finding"

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        return True

    def target(self, finding: Finding, inventory: Inventory) -> Subject:
        if finding.referred_about:
            return finding.referred_about
        return pool_of(finding) if finding.kind is FindingKind.UNALLOCATED else finding.subject

    def stake(self, remedy: Remedy) -> float:
        if remedy.is_referred:
            return math.inf  # the model is only ever asked about what is worth a card
        if remedy.is_urgent:
            # A stalled job's team is told at once, and not when the waste has had time to add up.
            return max(remedy.weekly_cost_usd, remedy.weekly_rate_usd)
        return remedy.weekly_cost_usd

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        title, how = WORDING[findings[0].kind]
        if any(finding.referred_about for finding in findings):
            return Advice(title=f"{target.label} needs a person's decision", how=how)
        refusals = list(findings[0].refused_actions.values())
        risks = (Reason(NoAction.REFUSED, refusal=refusals[-1]),) if refusals else ()
        return Advice(title=title.format(target.name), how=how, risks=risks)


ACTION = LeaveAlone()
