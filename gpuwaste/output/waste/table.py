"""Prints a report for a person at a terminal: the headline, then the findings by kind and action."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta

from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from core.model.remedies.footnotes import pricing
from core.model.waste.findings import LEAVE_ALONE, Finding, FindingKind, Report, SkippedSubject
from core.model.words import count, dollars, listing, lower_first, number, rounded
from gpuwaste.output.terminal import NO_SAMPLES, NO_WORK, bar, indented, terminal, text
from gpuwaste.output.waste import summary

COLOURS = {
    FindingKind.IDLE: "red",
    FindingKind.STALLED: "magenta",
    FindingKind.OVERSIZED: "yellow",
    FindingKind.UNDERUTILIZED: "yellow",
    FindingKind.UNALLOCATED: "cyan",
    FindingKind.PENDING: "blue",
}
# Narrower than this, the team, the pool and the evidence go on a line under the name.
WIDE = 132
# The width of the indent, the figures and their gaps.
BESIDE_THE_NAME = 31
LEGEND = f"Week: how busy its GPUs were each day ({NO_WORK} next to no work, {NO_SAMPLES} no samples)."


def print_table(report: Report) -> None:
    console = terminal()
    console.print(text(report.headline, "bold"))
    for sentence in summary.introduction(report):
        console.print(text(sentence, "dim"))
    for caveat in summary.caveats(report):
        console.print(text(caveat, "yellow"))
    _print_groups(console, report)
    _print_unlisted(console, "Kept", report.kept)
    _print_unlisted(console, "Could not be judged", report.unjudged)
    _print_legend(console, report)


def print_findings_of(name: str, report: Report, what_next: str) -> None:
    """Prints one team's, pool's or node's findings. The report has only those, so its totals are left out."""
    console = terminal()
    console.print(text(f"{name}: {count(len(report.findings), 'finding')}", "bold"))
    for sentence in pricing(report.findings):
        console.print(text(sentence, "dim"))
    for caveat in summary.caveats(report):
        console.print(text(caveat, "yellow"))
    _print_groups(console, report)
    _print_legend(console, report)
    console.print(Text("\n") + text(what_next))


def _print_groups(console: Console, report: Report) -> None:
    """Prints the findings by kind and action, each group with its notes."""
    groups: dict[tuple[FindingKind, str], list[Finding]] = defaultdict(list)
    for finding in sorted(report.findings, key=lambda finding: list(FindingKind).index(finding.kind)):
        groups[finding.kind, finding.action].append(finding)
    for (kind, action), findings in groups.items():
        console.print(Text("\n") + _heading(kind, action, findings))
        if console.width >= WIDE:
            console.print(_wide_rows(findings, report))
        else:
            for part in _narrow_rows(findings, report, console.width):
                console.print(part)
        for note in _notes(findings):
            console.print(indented(text(note, "dim")))


def _print_legend(console: Console, report: Report) -> None:
    if any(finding.evidence.days for finding in report.findings):
        console.print(Text(f"\n{LEGEND}", "dim"))


def _heading(kind: FindingKind, action: str, findings: Sequence[Finding]) -> Text:
    """Returns the line above a group: its kind, its GPUs and dollars, and its action."""
    facts = [count(sum(finding.gpus for finding in findings), "GPU")]
    if kind is not FindingKind.PENDING:
        facts.append(dollars(sum(finding.weekly_cost_usd for finding in findings)))
    return Text.assemble(
        (kind.capitalize(), f"bold {COLOURS[kind]}"),
        f"  {', '.join(facts)}  ",
        (f"→ {action}", "dim" if action == LEAVE_ALONE else "green"),
    )


def _wide_rows(findings: Sequence[Finding], report: Report) -> RenderableType:
    """Returns a line for each finding. The columns are as wide as the whole report needs, so that groups line up."""
    columns = [
        _column("Name", [finding.label for finding in report.findings], 44),
        _column("Team", [finding.team for finding in report.findings], 16),
        _column("Pool", [finding.node_pool for finding in report.findings], 20),
    ]
    table = _table([*columns, *_figure_columns(), Column("Evidence")], gap=2)
    for finding in findings:
        names = map(text, (finding.label, finding.team, finding.node_pool))
        table.add_row(*names, *_figures(finding, report), text(str(finding.evidence.summary)))
    return indented(table)


def _narrow_rows(findings: Sequence[Finding], report: Report, width: int) -> Iterator[RenderableType]:
    """Yields two lines for each finding: its name and figures, and under them its team, pool and evidence."""
    name = _column("Name", [finding.label for finding in report.findings], max(12, width - BESIDE_THE_NAME))
    for index, finding in enumerate(findings):
        table = _table([name.copy(), *_figure_columns()], gap=1, show_header=index == 0)
        table.add_row(text(finding.label), *_figures(finding, report))
        yield indented(table)
        facts = filter(None, [finding.team, finding.node_pool, lower_first(str(finding.evidence.summary))])
        yield indented(text(" · ".join(facts), "dim"), 4)


def _table(columns: Sequence[Column], gap: int, show_header: bool = True) -> Table:
    return Table(
        *columns, box=None, padding=(0, gap, 0, 0), pad_edge=False, header_style="dim", show_header=show_header
    )


def _column(title: str, cells: Sequence[str | None], most: int) -> Column:
    """Returns a column as wide as its longest cell, but no wider than `most`."""
    return Column(title, width=min(most, max(len(cell or "") for cell in [title, *cells])), overflow="fold")


def _figure_columns() -> list[Column]:
    figures = [Column(title, justify="right", width=n) for title, n in (("GPUs", 4), ("GPU-h", 6), ("Wasted", 7))]
    return [*figures, Column("Week", width=8)]


def _figures(finding: Finding, report: Report) -> list[Text]:
    if finding.kind is FindingKind.PENDING:
        return [Text(number(finding.gpus)), Text(), Text(), Text()]
    return [
        Text(number(finding.gpus)),
        Text(number(rounded(finding.wasted_gpu_hours))),
        Text(dollars(finding.weekly_cost_usd), "bold"),
        Text(_week(finding, report), "cyan"),
    ]


def _week(finding: Finding, report: Report) -> str:
    """Returns a character for each of the last eight days, which shows how busy the GPUs were."""
    shares = {day.day: day.busy / day.held for day in finding.evidence.days if day.held}
    marks = []
    for days_ago in range(7, -1, -1):
        share = shares.get(report.at.date() - timedelta(days=days_ago))
        if share is None:
            marks.append(NO_SAMPLES)
        else:
            marks.append(bar(share) if share else NO_WORK)
    return "".join(marks)


def _notes(findings: Sequence[Finding]) -> list[str]:
    """Returns each note of a group once, led by the names that it is about unless it is about all of them."""
    names_by_note: dict[str, list[str]] = defaultdict(list)
    for finding in findings:
        for note in _notes_of(finding):
            names_by_note[note].append(finding.label)
    return [
        note if len(names) == len(findings) else f"{listing(names)}: {note}" for note, names in names_by_note.items()
    ]


def _notes_of(finding: Finding) -> Iterator[str]:
    """Yields a finding's own notes, and then the model's reason for its choice or why nothing is proposed."""
    yield from map(str, finding.evidence.notes)
    if finding.decision_note and finding.decided_by != "rules":
        yield finding.decision_note
    elif finding.action == LEAVE_ALONE and finding.refused_actions:
        *_, last_refusal = finding.refused_actions.values()
        yield f"Nothing is proposed, because {last_refusal}."


def _print_unlisted(console: Console, title: str, subjects: Sequence[SkippedSubject]) -> None:
    """Prints the workloads that have no finding because they were kept or could not be judged, each with its reason."""
    if subjects:
        console.print(Text(f"\n{title}", "bold"))
    for subject in subjects:
        console.print(Text("  ") + text(subject.label) + text(f"  {subject.reason}", "dim"))
