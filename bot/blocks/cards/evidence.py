"""Findings as a reader sees them: a line each, what they cost, and the chart of their week."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from bot.blocks import kit
from bot.blocks.kit import Block
from core.model.names import shown_name
from core.model.waste.findings import Finding, FindingKind
from core.model.waste.replay import Replay
from core.model.words import count, dollar_rows, dollars, duration, gpu_hours, lower_first

# Slack takes no more in one message.
MOST_CHARTS = 2


def finding_lines(findings: Sequence[Finding], most: int, *, with_team: bool) -> list[Block]:
    """Returns a line for each finding, led by its cost if there are several. Those past `most` share one line."""
    lines = []
    costs = [finding.weekly_cost_usd for finding in findings]
    *shown_costs, cost_of_rest = dollar_rows([*costs[:most], sum(costs[most:])])
    for finding, usd in zip(findings, shown_costs, strict=False):
        cost = _cost_words([finding], usd) if len(findings) > 1 else []
        lines.append(kit.line(*cost, kit.words(name_of(finding), "code"), kit.words(f" · {facts(finding, with_team)}")))
    if rest := findings[most:]:
        lines.append(kit.line(*_cost_words(rest, cost_of_rest), kit.words(f"{len(rest):,} more")))
    return lines


def _cost_words(findings: Sequence[Finding], usd: str) -> list[Block]:
    cost = sum(finding.weekly_cost_usd for finding in findings)
    return [kit.words(usd, "bold"), kit.words(" · ")] if cost else []


def name_of(finding: Finding) -> str:
    """Returns a finding's short name. For a hub's notebook that is its user, after whom the pod is named at length."""
    return shown_name(finding, finding.user)


def facts(finding: Finding, with_team: bool) -> str:
    """Returns what follows a finding's name: its team and GPUs where they are not obvious, and the evidence."""
    parts = [
        finding.team if with_team and finding.team != finding.namespace else None,
        count(finding.gpus, "GPU") if finding.gpus != 1 else None,
        lower_first(str(finding.evidence.summary)),
    ]
    return " · ".join(filter(None, parts))


def cost(findings: Sequence[Finding]) -> Block | None:
    """Returns what the findings have wasted, and what they will waste each week if nothing changes."""
    wasted = sum(finding.weekly_cost_usd for finding in findings)
    rate = sum(finding.weekly_rate_usd for finding in findings)
    if not (wasted or rate):
        return None
    hours = gpu_hours(sum(finding.weekly_gpu_hours for finding in findings))
    period = duration(min(finding.costed_hours for finding in findings))
    return kit.figures(
        (f"Last {period}", f"*{dollars(wasted)}* · {hours}"), ("If nothing changes", f"*{dollars(rate)}* a week")
    )


def charts(findings: Sequence[Finding]) -> list[Block | None]:
    """Returns the replays of the first services that have one, and a chart of the other findings' days."""
    by_day = daily_chart([finding for finding in findings if not finding.evidence.replay])
    replays = [_replay_chart(one.name, one.evidence.replay) for one in findings if one.evidence.replay]
    return [*replays[: MOST_CHARTS - 1], by_day] if by_day else [*replays[:MOST_CHARTS]]


def _replay_chart(name: str, replay: Replay) -> Block:
    points = replay.chart
    series = {
        "Today": [point.today for point in points],
        "Demand": [point.demand for point in points],
        "Proposed": [point.proposed for point in points],
    }
    labels = [f"{point.start:%a} {point.start.day} {'pm' if point.start.hour else 'am'}" for point in points]
    return kit.line_chart(f"Replicas of {name[:19]}, half-day mean", labels, series)


def daily_chart(findings: Sequence[Finding]) -> Block | None:
    """Returns a chart of the findings' allocated, active and unallocated GPUs on each of the last eight days."""
    series: dict[str, dict[date, float]] = defaultdict(lambda: defaultdict(float))
    for finding in findings:
        for day in finding.evidence.days:
            if finding.kind is FindingKind.UNALLOCATED:
                series["Unallocated"][day.day] += day.held
            else:
                series["Allocated"][day.day] += day.held
                series["Active"][day.day] += day.busy
    days = sorted({day for gpus in series.values() for day in gpus})[-8:]
    # Slack colours a series by its position, so each name keeps its place.
    names = ["Allocated", "Active", "Unallocated"] if "Unallocated" in series else ["Allocated", "Active"]
    bars = {name: [series[name][day] for day in days] for name in names}
    return kit.bar_chart("GPUs, daily average", [f"{day:%a} {day.day}" for day in days], bars) if days else None
