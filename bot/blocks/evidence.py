"""Findings as a reader sees them: a line each, what they cost, and the chart of their week."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from bot.blocks import kit
from bot.blocks.kit import Block
from core.model.findings import Finding, Kind
from core.model.words import count, dollars, lower_first


def finding_lines(findings: Sequence[Finding], most: int, *, with_team: bool = False) -> Block | None:
    lines = [_line(finding, with_team, priced=len(findings) > 1) for finding in findings[:most]]
    if rest := findings[most:]:
        cost = sum(finding.weekly_cost_usd for finding in rest)
        lines.append(kit.line(kit.words(f"and {len(rest)} more{f' · {dollars(cost)}' if cost else ''}")))
    return kit.bullets(lines)


def _line(finding: Finding, with_team: bool, priced: bool) -> Block:
    facts = [
        finding.team if with_team else None,
        count(finding.gpus, "GPU") if finding.gpus != 1 else None,
        lower_first(finding.evidence.summary),
        dollars(finding.weekly_cost_usd) if priced and finding.kind is not Kind.PENDING else None,
    ]
    return kit.line(kit.words(finding.label, "code"), kit.words(f" {' · '.join(filter(None, facts))}"))


def cost(weekly_cost: float, weekly_rate: float, gpu_hours: float) -> Block:
    return kit.figures(
        ("Wasted in the last 7 days", f"*{dollars(weekly_cost)}* · {count(round(gpu_hours), 'GPU-hour')}"),
        ("If nothing changes", f"*{dollars(weekly_rate)}* a week"),
    )


def chart(findings: Sequence[Finding]) -> Block | None:
    held: dict[date, float] = defaultdict(float)
    busy: dict[date, float] = defaultdict(float)
    for day in (day for finding in findings for day in finding.evidence.days):
        held[day.day] += day.held
        busy[day.day] += day.busy
    if not held:
        return None
    days = sorted(held)[-8:]
    labels = [f"{day:%a} {day.day}" for day in days]
    unrequested = all(finding.kind is Kind.UNALLOCATED for finding in findings)
    series = {"Unrequested": held} if unrequested else {"Held": held, "Busy": busy}
    return {
        "type": "data_visualization",
        "title": "GPUs, daily average",
        "chart": {
            "type": "bar",
            "series": [
                {
                    "name": name,
                    "data": [
                        {"label": label, "value": round(gpus[day], 2)} for label, day in zip(labels, days, strict=True)
                    ],
                }
                for name, gpus in series.items()
            ],
            "axis_config": {"categories": labels},
        },
    }
