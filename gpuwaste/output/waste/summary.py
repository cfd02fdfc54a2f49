"""The sentences around a report's findings, shared by the table and Markdown."""

from core.model.remedies.footnotes import pricing
from core.model.waste.findings import Report
from core.model.words import count, dollars, duration, gpu_hours, moment


def introduction(report: Report) -> list[str]:
    """Returns the sentences under the headline: what was wasted, what goes on being wasted, and at which prices."""
    totals = report.totals
    sentences = [
        f"{gpu_hours(totals.wasted_gpu_hours)} wasted on {count(totals.fleet_gpus, 'GPU')} "
        f"in the {duration(report.window_hours)} to {moment(report.at)}."
    ]
    if totals.weekly_rate_usd:
        sentences.append(f"If nothing changes: {dollars(totals.weekly_rate_usd)} a week.")
    return sentences + pricing(report.findings, totals.weekly_cash_usd)


def caveats(report: Report) -> list[str]:
    """Returns what the scan could not see. It goes before the findings, so that a half-blind scan never looks clean."""
    sentences = [str(note) for note in report.notes]
    if report.unjudged:
        sentences.insert(0, f"{len(report.unjudged)} could not be judged, and may hide more.")
    return sentences
