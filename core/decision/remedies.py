"""Groups decided findings by what would be changed, and says which groups are worth a team's attention."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from core.actions import ACTIONS
from core.decision.settings import DecisionSettings
from core.model.remedies.proposals import Remedy
from core.model.waste.findings import Finding, ScanResult, Subject


def group(findings: Iterable[Finding], scan_result: ScanResult) -> list[Remedy]:
    groups: dict[tuple[str, Subject], list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[finding.action, ACTIONS[finding.action].target(finding, scan_result)].append(finding)
    return [_remedy(action, target, members, scan_result) for (action, target), members in groups.items()]


def regroup(remedy: Remedy, findings: Iterable[Finding], scan_result: ScanResult) -> Remedy | None:
    """The same action on the same target, if the guardrails still allow it. Whoever chose it is not asked again."""
    action, chosen = ACTIONS[remedy.action], remedy.findings[0].model_dump(include={"decided_by", "decision_note"})
    members = [
        finding.model_copy(update={"action": remedy.action, **chosen})
        for finding in findings
        if remedy.action in finding.allowed_actions and action.target(finding, scan_result) == remedy.target
    ]
    return _remedy(remedy.action, remedy.target, members, scan_result) if members else None


def is_worth_a_card(remedy: Remedy, settings: DecisionSettings) -> bool:
    stake = ACTIONS[remedy.action].stake(remedy)
    return stake > 0 and stake >= settings.threshold


def _remedy(name: str, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Remedy:
    action, workloads = ACTIONS[name], scan_result.inventory.workloads
    reached = [*(workloads[f.key] for f in findings if f.key in workloads), *action.reach(target, scan_result)]
    teams = tuple(sorted({workload.team for workload in reached}))
    return Remedy(
        action=name,
        target=target,
        teams=teams,
        # The commonest pool, since the costliest changes by the hour and would move the card.
        node_pool=max(sorted({f.node_pool or "" for f in findings}), key=[f.node_pool or "" for f in findings].count)
        or None,
        channel=min(filter(None, (w.channel for w in reached)), default=None) if len(teams) == 1 else None,
        findings=tuple(findings),
        advice=action.advise(target, findings, scan_result),
    )
