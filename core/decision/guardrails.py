"""Gives each finding its allowed actions, and the reason against each of the others."""

from collections.abc import Iterator, Sequence

from core.actions import ACTIONS
from core.model.base import replace
from core.model.cluster.inventory import Workload, WorkloadClass
from core.model.reasons import Reason
from core.model.waste.explanation import ActionOutcome
from core.model.waste.findings import LEAVE_ALONE, Finding, ScanResult


def guard(scan_result: ScanResult) -> Iterator[Finding]:
    verdicts: dict[tuple[str, str], str | None] = {}  # a pool is judged once, not once per finding
    for finding in scan_result.findings:
        workload = scan_result.inventory.workloads.get(finding.key)
        allowed, refused = [], {}
        for name, action in ACTIONS.items():
            if not action.applies_to(finding, workload):
                continue
            target = action.target(finding, scan_result)
            if (name, target.key) not in verdicts:
                verdicts[name, target.key] = action.refusal(target, scan_result)
            hands_off = _hands_off(workload, scan_result) if name != LEAVE_ALONE else None
            if reason := hands_off or verdicts[name, target.key]:
                refused[name] = reason
            else:
                allowed.append(name)
        yield replace(finding, allowed_actions=tuple(allowed), refused_actions=refused)


def outcomes(findings: Sequence[Finding]) -> dict[str, Reason]:
    """What became of every action, for one workload's decided findings."""
    fates = (
        {name: Reason(ActionOutcome.DOES_NOT_APPLY, purpose=action.purpose) for name, action in ACTIONS.items()}
        if findings
        else {}
    )
    for finding in findings:
        fates |= {
            name: Reason(ActionOutcome.REFUSED, refusal=reason) for name, reason in finding.refused_actions.items()
        }
        fates |= dict.fromkeys(finding.allowed_actions, Reason(ActionOutcome.ALLOWED))
    return fates | {finding.action: Reason(ActionOutcome.CHOSEN) for finding in findings}


def _hands_off(workload: Workload | None, scan_result: ScanResult) -> str | None:
    """What rules out every action at once."""
    if not scan_result.inventory.keep_visible or (workload and workload.keep_unknown):
        return "a gpu-waste/keep annotation would be invisible here"
    if workload and workload.kept_by:
        return "it is kept"
    if workload and workload.category is WorkloadClass.OTHER:
        return f"a {workload.kind} is not a kind of workload that gpuwaste knows how to change"
    return None
