"""Findings as a reader sees them: a line each, what they cost, and the chart of their week."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from bot.blocks import kit
from bot.blocks.kit import Block
from core.model.waste.findings import Finding, FindingKind
from core.model.words import count, dollars, duration, gpu_hours, lower_first


def finding_lines(findings: Sequence[Finding], most: int, *, with_team: bool) -> list[Block]:
    several = len(findings) > 1
    lines = [
        kit.line(*_amount([f] * several), kit.words(name_of(f), "code"), kit.words(f" · {facts(f, with_team)}"))
        for f in findings[:most]
    ]
    if rest := findings[most:]:
        lines.append(kit.line(*_amount(rest), kit.words(f"{len(rest):,} more")))
    return lines


def _amount(findings: Sequence[Finding]) -> list[Block]:
    cost = sum(finding.weekly_cost_usd for finding in findings)
    return [kit.words(dollars(cost), "bold"), kit.words(" · ")] if cost else []


def name_of(finding: Finding) -> str:
    """A hub's pod is named after its user, at length, so the user says the same in less."""
    return finding.user if finding.user and finding.is_notebook and finding.object_kind == "Pod" else finding.label


def facts(finding: Finding, with_team: bool) -> str:
    parts = [
        finding.team if with_team and finding.team != finding.namespace else None,
        count(finding.gpus, "GPU") if finding.gpus != 1 else None,
        lower_first(str(finding.evidence.summary)),
    ]
    return " · ".join(filter(None, parts))


def cost(findings: Sequence[Finding]) -> Block | None:
    wasted, rate = sum(f.weekly_cost_usd for f in findings), sum(f.weekly_rate_usd for f in findings)
    if not (wasted or rate):
        return None
    hours = gpu_hours(sum(finding.weekly_gpu_hours for finding in findings))
    return kit.figures(
        (f"Last {duration(min(f.costed_hours for f in findings))}", f"*{dollars(wasted)}* · {hours}"),
        ("If nothing changes", f"*{dollars(rate)}* a week"),
    )


def chart(findings: Sequence[Finding]) -> Block | None:
    series: dict[str, dict[date, float]] = defaultdict(lambda: defaultdict(float))
    for finding in findings:
        for day in finding.evidence.days:
            if finding.kind is FindingKind.UNALLOCATED:
                series["Unallocated"][day.day] += day.held
            else:
                series["Allocated"][day.day] += day.held
                series["Active"][day.day] += day.busy
    days = sorted({day for gpus in series.values() for day in gpus})[-8:]
    bars = {name: [gpus[day] for day in days] for name, gpus in series.items()}
    return kit.bar_chart("GPUs, daily average", [f"{day:%a} {day.day}" for day in days], bars) if days else None
