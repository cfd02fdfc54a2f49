"""Draws the platform channel's weekly digest."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta

from bot.blocks import kit
from bot.blocks.answers.waits import reliefs
from bot.blocks.cards import evidence
from bot.blocks.kit import Block, Message
from core.model.remedies.decisions import AuditEvent, AuditKind
from core.model.remedies.footnotes import pricing
from core.model.waste.findings import Finding, FindingKind, Report, waiting_by_pool
from core.model.words import count, dollar_rows, dollars, duration, gpu_hours, listing, moment
from core.waits.sizing.pools import PoolSizing

MOST_ROWS = 8
WEEKS = 12
DECISIONS = (
    AuditKind.APPROVED,
    AuditKind.SNOOZED,
    AuditKind.KEPT,
    AuditKind.UNDONE,
    AuditKind.MERGED,
    AuditKind.CLOSED,
    AuditKind.WITHDRAWN,
)


def digest(
    report: Report,
    costs: Mapping[date, float],
    events: Sequence[AuditEvent],
    queues: Sequence[PoolSizing],
    admissions: Mapping[str, int],
) -> Message:
    """Returns the digest. `costs` has the weekly waste as of each past day, and the other arguments cover this week."""
    waste = [finding for finding in report.findings if finding.weekly_cost_usd]
    trend = _week_by_week({**costs, report.at.date(): report.totals.weekly_cost_usd}, report.at.date())
    title = f"The week in GPUs: {dollars(report.totals.weekly_cost_usd)} wasted"
    scope = f"Of {count(report.totals.fleet_gpus, 'GPU')}, as of {moment(report.at)}."
    admitted = [f"{times:,} {outcome}" for outcome, times in admissions.items()]
    parts = {
        "By team": _shares(waste, lambda finding: finding.team or "unallocated now"),
        "By pool": _shares(waste, lambda finding: finding.node_pool or "no pool"),
        "Idle GPUs beside waiting jobs": _idle_and_waiting(report.findings) or ["No job is waiting."],
        "What reclaiming would do to the wait": list(reliefs(queues, _reclaimable(report.findings))),
        "Admission": [listing(admitted)] if any(admissions.values()) else [],
        "Decisions": [_decisions(events)],
        "Savings measured": _savings(events) or ["No merge was measured this week."],
    }
    return kit.message(
        title,
        [
            kit.header(title),
            kit.section(kit.plain(_change(trend, report.at.date()))),
            evidence.cost(waste),
            _chart(trend),
            *(kit.titled(heading, lines, MOST_ROWS) for heading, lines in parts.items()),
            kit.small_print(scope, *pricing(waste, report.totals.weekly_cash_usd)),
        ],
    )


def _week_by_week(costs: Mapping[date, float], today: date) -> dict[date, float]:
    """Picks the cost as of today, and as of the same weekday in each earlier week that has one."""
    days = (today - timedelta(weeks=ago) for ago in reversed(range(WEEKS)))
    return {day: costs[day] for day in days if day in costs}


def _change(trend: Mapping[date, float], today: date) -> str:
    """Says how the waste compares with the week before."""
    before = trend.get(today - timedelta(weeks=1))
    if before is None:
        return "There is no figure from a week ago to compare with."
    change = trend[today] - before
    if abs(change) < 1:
        return "The same as the week before."
    return f"{'Up' if change > 0 else 'Down'} {dollars(abs(change))} from {dollars(before)} the week before."


def _chart(trend: Mapping[date, float]) -> Block | None:
    if len(trend) < 2:
        return None
    labels = [f"{day:%b} {day.day}" for day in trend]
    return kit.bar_chart("Dollars wasted, by week", labels, {"Wasted": list(trend.values())})


def _shares(waste: Sequence[Finding], name_of: Callable[[Finding], str]) -> list[str]:
    """Adds up the waste by name, and returns a line for each name, the costliest first."""
    costs: dict[str, float] = defaultdict(float)
    for finding in waste:
        costs[name_of(finding)] += finding.weekly_cost_usd
    names = sorted(costs, key=lambda name: -costs[name])
    if len(names) > MOST_ROWS:
        rest = names[MOST_ROWS - 1 :]
        names[MOST_ROWS - 1 :] = [f"{len(rest)} more"]
        costs[names[-1]] = sum(costs[name] for name in rest)
    return [f"{usd} · {name}" for usd, name in zip(dollar_rows([costs[name] for name in names]), names, strict=True)]


def _idle_and_waiting(findings: Sequence[Finding]) -> list[str]:
    """Returns a line for each pool that jobs wait for, with the GPUs that are idle there."""
    idle: dict[str | None, float] = defaultdict(float)
    for finding in findings:
        idle[finding.node_pool] += sum(finding.idle_gpus_by_node.values())
    idle[None] = sum(idle.values())
    waiting = waiting_by_pool(findings)
    return [
        f"{pool or 'Any pool'}: {count(idle[pool], 'GPU')} idle, {count(jobs, 'job')} waiting"
        for pool, jobs in waiting.most_common()
    ]


def _reclaimable(findings: Sequence[Finding]) -> dict[str | None, float]:
    """Returns the GPUs that workloads held without using, by pool and averaged over the week, as the queues are.

    GPUs that nobody has requested do not count, since a job can have them already.
    """
    idle: dict[str | None, float] = defaultdict(float)
    for finding in findings:
        if finding.kind in (FindingKind.IDLE, FindingKind.OVERSIZED):
            idle[finding.node_pool] += finding.weekly_gpu_hours / finding.costed_hours
    return idle


def _decisions(events: Sequence[AuditEvent]) -> str:
    """Counts the week's decisions by kind."""
    done = Counter(event.what for event in events)
    counts = [f"{done[what]} {what}" for what in DECISIONS if done[what]]
    return f"{listing(counts, len(counts))}." if counts else "None was taken."


def _savings(events: Sequence[AuditEvent]) -> list[str]:
    """Returns a line for each merge whose saving was measured, the largest first."""
    return [
        f"{event.title}: {gpu_hours(event.freed_gpu_hours or 0)} ({dollars(event.freed_usd or 0)}) freed in the "
        f"{duration(event.observed_hours or 0)} after its merge"
        for event in sorted(events, key=lambda event: -(event.freed_usd or 0))
        if event.what is AuditKind.MEASURED
    ]
