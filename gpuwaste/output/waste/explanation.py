"""Prints an explanation at a terminal: the verdict first, then the chart, the numbers, the actions and the queries."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from core.model.reasons import Wording
from core.model.remedies.replays import alternatives
from core.model.waste.explanation import ActionOutcome, Explanation, HourlyActivity
from core.model.waste.findings import Finding, FindingKind
from core.model.waste.prices import priced_at
from core.model.words import count, dollars, duration, listing, lower_first
from gpuwaste.output.terminal import BARS, NO_SAMPLES, NO_WORK, bar, indented, terminal, text

OUTCOME_STYLES: dict[Wording, str] = {ActionOutcome.CHOSEN: "green", ActionOutcome.DOES_NOT_APPLY: "dim"}


def print_explanation(explanation: Explanation) -> None:
    console = terminal()
    console.print(text(explanation.workload.label, "bold"))
    console.print(text(_what_it_is(explanation), "dim"))
    for line in _verdicts(explanation):
        console.print(line)
    for title, body in _parts(explanation):
        console.print(Text(f"\n{title}", "bold"))
        console.print(indented(body))
    if explanation.queries:
        console.print(Text("\nPromQL, for Grafana", "bold"))
    for query in explanation.queries.values():
        console.print(text(f"  {query}", "cyan"), soft_wrap=True)  # never folded, so that it can be pasted


def _what_it_is(explanation: Explanation) -> str:
    workload = explanation.workload
    holds = f"{count(workload.gpus, 'GPU')} in {listing(explanation.node_pools)}" if workload.pods else "no GPU yet"
    return f"{workload.kind} ({workload.category}), team {workload.team}, {holds}"


def _verdicts(explanation: Explanation) -> Iterator[Text]:
    """Yields why the workload was not flagged, or else each of its findings with its cost and notes."""
    if explanation.verdict:
        yield Text("\n") + text(str(explanation.verdict), "bold green")
    for finding in explanation.findings:
        yield Text("\n") + text(
            f"{finding.kind.capitalize()}: {lower_first(str(finding.evidence.summary))}.", "bold yellow"
        )
        yield from map(text, [*_cost(finding), *map(str, finding.evidence.notes)])


def _cost(finding: Finding) -> list[str]:
    if finding.kind is FindingKind.PENDING:
        return []
    return [
        f"{dollars(finding.weekly_cost_usd)} wasted in the last {duration(finding.costed_hours)}, and "
        f"{dollars(finding.weekly_rate_usd)} a week if nothing changes. {priced_at([finding.price])}"
    ]


def _parts(explanation: Explanation) -> Iterator[tuple[str, RenderableType]]:
    """Yields the title and the body of each section that has something to show."""
    if explanation.hours:
        yield "Hour by hour, in UTC", Text("\n").join(_chart(explanation))
    if explanation.measures:
        measures = Table.grid(padding=(0, 2))
        for measure in explanation.measures:
            style = "yellow" if measure.crosses else ""
            mark = Text("●" if measure.crosses else "", style)
            measures.add_row(text(measure.name), text(measure.value, style), mark, text(measure.threshold, "dim"))
        yield "Against the thresholds (● points to waste)", measures
    if policies := list(alternatives(explanation.findings)):
        table = Table.grid(padding=(0, 2))
        for setting, policy in policies:
            table.add_row(text(setting, "bold"), text(policy))
        yield "Autoscalers, replayed on its last week, by the autoscaling setting", table
    if explanation.actions:
        actions = Table.grid(padding=(0, 2))
        for name, outcome in explanation.actions.items():
            style = OUTCOME_STYLES.get(outcome.kind, "")
            actions.add_row(text(name, style), text(str(outcome), style))
        yield "Actions", actions


def _chart(explanation: Explanation) -> Iterator[Text]:
    """Yields the lines of a chart of activity, with a row for each day and two characters for each hour."""
    hours = {hour.start: hour for hour in explanation.hours}
    day = datetime.combine(min(hours).date(), time(), UTC)
    yield Text(" " * 8 + "".join(f"{hour:02}".ljust(12) for hour in range(0, 24, 6)).rstrip(), "dim")
    while day < explanation.at:
        starts = [day + timedelta(hours=hour) for hour in range(24)]
        cells = [_cell(hours.get(start)) for start in starts if start < explanation.at]
        yield Text.assemble((f"{day:%a %d}  ", "dim"), *cells)
        day += timedelta(days=1)
    yield Text(f"{BARS} mean activity, in hours with any work   {NO_WORK} no work   {NO_SAMPLES} no samples", "dim")


def _cell(hour: HourlyActivity | None) -> tuple[str, str]:
    """Returns the characters and the style for one hour of the chart."""
    if hour is None:
        return NO_SAMPLES * 2, "dim"
    return (bar(hour.mean) * 2, "green") if hour.worked else (NO_WORK * 2, "yellow")
