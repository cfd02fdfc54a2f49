"""The sentences around a report's findings, shared by the table and Markdown."""

from core.model.remedies.footnotes import pricing
from core.model.waste.findings import Report
from core.model.words import count, dollars, duration, gpu_hours, moment


def introduction(report: Report) -> list[str]:
    totals = report.totals
    scope = (
        f"{gpu_hours(totals.wasted_gpu_hours)} wasted on {count(totals.fleet_gpus, 'GPU')} "
        f"in the {duration(report.window_hours)} to {moment(report.at)}."
    )
    outlook = [f"If nothing changes: {dollars(totals.weekly_rate_usd)} a week."] * bool(totals.weekly_rate_usd)
    return [scope, *outlook, *pricing(report.findings, totals.weekly_cash_usd)]


def caveats(report: Report) -> list[str]:
    """Before the findings, so that a half-blind scan is never read as a clean one."""
    blind = [f"{len(report.unjudged)} could not be judged, and may hide more."]
    return [*(blind if report.unjudged else ()), *map(str, report.notes)]
