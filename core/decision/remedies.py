"""Groups decided findings by what would be changed, and says which groups are worth a team's attention."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pydantic import Field

from core.actions import ACTIONS
from core.model.base import SettingsGroup
from core.model.findings import Finding, Subject, Survey
from core.model.proposals import Remedy


class DecisionSettings(SettingsGroup):
    threshold: float = Field(default=100, ge=0)
    """Dollars a week, summed over a proposal, under which it gets no card and no pull request."""


def group(findings: Iterable[Finding], survey: Survey) -> list[Remedy]:
    groups: dict[tuple[str, Subject], list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[finding.action, ACTIONS[finding.action].target(finding, survey)].append(finding)
    return [_remedy(action, target, members, survey) for (action, target), members in groups.items()]


def is_worth_a_card(remedy: Remedy, settings: DecisionSettings) -> bool:
    stake = ACTIONS[remedy.action].stake(remedy)
    return stake > 0 and stake >= settings.threshold


def _remedy(name: str, target: Subject, findings: Sequence[Finding], survey: Survey) -> Remedy:
    action, workloads = ACTIONS[name], survey.inventory.workloads
    reached = [*(workloads[f.key] for f in findings if f.key in workloads), *action.reach(target, survey)]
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
        advice=action.advise(target, findings, survey),
    )
