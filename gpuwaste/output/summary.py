"""The sentences around a report's findings, shared by the table and Markdown."""

from core.model.findings import Kind, Report
from core.model.prices import cash_or_capacity, priced_at
from core.model.words import count, dollars, duration


def scope(report: Report) -> str:
    totals = report.totals
    return (
        f"{count(round(totals.wasted_gpu_hours), 'GPU-hour')} wasted on {count(totals.fleet_gpus, 'GPU')} "
        f"in the {duration(report.window_hours)} to {report.at:%Y-%m-%d %H:%M} UTC."
    )


def outlook(report: Report) -> list[str]:
    totals = report.totals
    if not totals.weekly_rate_usd:
        return []
    return [
        f"If nothing changes, {dollars(totals.weekly_rate_usd)} a week. "
        + cash_or_capacity(totals.weekly_rate_usd, totals.weekly_cash_usd),
        priced_at([finding.price for finding in report.findings if finding.kind is not Kind.PENDING]),
    ]


def caveats(report: Report) -> list[str]:
    """Before the findings, so that a half-blind scan is never read as a clean one."""
    blind = [f"{len(report.unjudged)} could not be judged, and may hide more; see below."]
    return [*(blind if report.unjudged else ()), *report.notes]
