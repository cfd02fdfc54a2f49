"""Groups decided findings by what would be changed, and says which of those remedies get a card."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from core.actions import ACTIONS
from core.decision.settings import DecisionSettings
from core.model.base import replace
from core.model.cluster.inventory import Inventory
from core.model.remedies.decisions import Hold
from core.model.remedies.kept import KeptWorkload
from core.model.remedies.proposals import Remedy
from core.model.waste.findings import Finding, ScanResult, Subject


def card_remedies(scan_result: ScanResult, held: Collection[str], settings: DecisionSettings) -> list[Remedy]:
    """Returns the remedies that get a card. `serve`, its dry run, `plan` and Claude all go by this one rule.

    `held` has the keys of the workloads that are snoozed or kept.
    """
    return [remedy for remedy in open_remedies(scan_result, held, settings) if is_worth_a_card(remedy, settings)]


def open_remedies(scan_result: ScanResult, held: Collection[str], settings: DecisionSettings) -> list[Remedy]:
    """Returns the remedies that no Snooze, Keep or pilot holds back, however little they are worth."""
    findings = [finding for finding in scan_result.findings if finding.key not in held]
    remedies = []
    for remedy in group_into_remedies(findings, scan_result):
        if settings.is_in_pilot(*remedy.teams) and not held_back_by(remedy, scan_result.inventory, held):
            remedies.append(remedy)
    return remedies


def is_worth_a_card(remedy: Remedy, settings: DecisionSettings) -> bool:
    stake = ACTIONS[remedy.action].stake(remedy)
    return stake > 0 and stake >= settings.threshold


def group_into_remedies(findings: Iterable[Finding], scan_result: ScanResult) -> list[Remedy]:
    """Makes one remedy of all findings that have the same action and the same target."""
    groups: dict[tuple[str, Subject], list[Finding]] = defaultdict(list)
    for finding in findings:
        target = ACTIONS[finding.action].target(finding, scan_result.inventory)
        groups[finding.action, target].append(finding)
    return [_remedy(action, target, members, scan_result) for (action, target), members in groups.items()]


def remedy_again(earlier: Remedy, scan_result: ScanResult, held: Collection[str]) -> Remedy | None:
    """Makes the same action on the same target from a fresh scan, or returns None if that is no longer allowed.

    Whoever chose the action is not asked again.
    """
    action = ACTIONS[earlier.action]
    chosen = earlier.findings[0]
    members = []
    for finding in scan_result.findings:
        is_allowed = finding.key not in held and earlier.action in finding.allowed_actions
        if is_allowed and action.target(finding, scan_result.inventory) == earlier.target:
            members.append(
                replace(
                    finding, action=earlier.action, decided_by=chosen.decided_by, decision_note=chosen.decision_note
                )
            )
    if not members or held_back_by(earlier, scan_result.inventory, held):
        return None
    return _remedy(earlier.action, earlier.target, members, scan_result)


def held_back_by(remedy: Remedy, inventory: Inventory, held: Collection[str]) -> list[str]:
    """Returns the keys of the snoozed and kept workloads that hold back a change which needs everyone's consent."""
    action = ACTIONS[remedy.action]
    reached = action.reach(remedy.target, inventory) if action.needs_everyone else []
    return [workload.key for workload in reached if workload.key in held]


def kept_in_reach(remedy: Remedy, scan_result: ScanResult, holds: Mapping[str, Hold]) -> tuple[KeptWorkload, ...]:
    """Returns the workloads that a change would reach though they are snoozed or kept, in Slack or by annotation."""
    ended_too = {finding.key: finding for finding in scan_result.findings if remedy.action in finding.allowed_actions}
    kept = []
    for workload in ACTIONS[remedy.action].reach(remedy.target, scan_result.inventory):
        if workload.key in holds or workload.kept_by:
            kept.append(KeptWorkload.of(workload, holds.get(workload.key), ended_too.get(workload.key)))
    return tuple(sorted(kept, key=lambda one: one.subject.key))


def _remedy(name: str, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Remedy:
    action = ACTIONS[name]
    workloads = scan_result.inventory.workloads
    reached = [workloads[finding.key] for finding in findings if finding.key in workloads]
    reached += action.reach(target, scan_result.inventory)
    teams = tuple(sorted({workload.team for workload in reached}))
    channels = [workload.channel for workload in reached if workload.channel]
    # The commonest pool is taken, since the costliest changes by the hour and would move the card.
    pools = Counter(finding.node_pool or "" for finding in findings)
    commonest_pool = max(sorted(pools), key=lambda pool: pools[pool])
    return Remedy(
        action=name,
        target=target,
        teams=teams,
        node_pool=commonest_pool or None,
        channel=min(channels) if channels and len(teams) == 1 else None,
        findings=tuple(findings),
        advice=action.advise(target, findings, scan_result),
    )
