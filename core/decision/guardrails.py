"""Gives each finding the actions that are safe for it, and the reason against each of the others."""

from collections.abc import Iterator, Sequence
from functools import cache

from core.actions import ACTIONS
from core.model.base import replace
from core.model.cluster.inventory import Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.reasons import Reason, Wording
from core.model.waste.explanation import ActionOutcome
from core.model.waste.findings import LEAVE_ALONE, Finding, ScanResult, Subject


class HandsOff(Wording):
    """What rules out every action on a workload at once."""

    KEEP_UNREADABLE = "a gpu-waste/keep annotation would be invisible here"
    KEPT = "it is kept"
    UNKNOWN_KIND = "gpuwaste does not know how to change a {kind}, which the kinds setting can teach it"


def with_allowed_actions(scan_result: ScanResult) -> Iterator[Finding]:
    """Yields each finding of a scan with its allowed and refused actions filled in."""
    inventory = scan_result.inventory

    @cache  # so that a pool is judged once, and not once for each of its findings
    def refusal(action: str, target: Subject) -> Reason | None:
        return ACTIONS[action].refusal(target, scan_result)

    for finding in scan_result.findings:
        workload = inventory.workloads.get(finding.key)
        hands_off = _hands_off(workload, inventory.keep_is_readable)
        allowed = []
        refused = {}
        for name, action in ACTIONS.items():
            if name == LEAVE_ALONE:
                allowed.append(name)
            elif action.applies_to(finding, workload):
                veto = scan_result.vetoes.get(finding.key) if action.frees_gpus else None
                reason = hands_off or veto or refusal(name, action.target(finding, inventory))
                if reason:
                    refused[name] = reason
                else:
                    allowed.append(name)
        yield replace(finding, allowed_actions=tuple(allowed), refused_actions=refused)


def action_outcomes(findings: Sequence[Finding]) -> dict[str, Reason]:
    """Returns what became of every action when one workload's findings were decided, for `explain`."""
    if not findings:
        return {}
    outcomes = {name: Reason(ActionOutcome.DOES_NOT_APPLY, purpose=action.purpose) for name, action in ACTIONS.items()}
    for finding in findings:
        for name, refusal in finding.refused_actions.items():
            outcomes[name] = Reason(ActionOutcome.REFUSED, refusal=refusal)
        for name in finding.allowed_actions:
            outcomes[name] = Reason(ActionOutcome.ALLOWED)
    for finding in findings:
        outcomes[finding.action] = Reason(ActionOutcome.CHOSEN)
    return outcomes


def _hands_off(workload: Workload | None, keep_is_readable: bool) -> Reason | None:
    """Says why nothing may be proposed for a workload: it is kept, may be kept unseen, or is of an unknown kind."""
    if not keep_is_readable or (workload and workload.keep_unknown):
        return Reason(HandsOff.KEEP_UNREADABLE)
    if workload and workload.kept_by:
        return Reason(HandsOff.KEPT)
    if workload and workload.category is WorkloadClass.OTHER:
        return Reason(HandsOff.UNKNOWN_KIND, kind=workload.kind)
    return None
