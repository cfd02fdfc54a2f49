"""A report for a person at a terminal: the headline, then the findings by kind and action."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta

from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from core.model.waste.findings import LEAVE_ALONE, Finding, FindingKind, Report, SkippedSubject
from core.model.words import count, dollars, listing, lower_first, number, rounded
from gpuwaste.output import summary
from gpuwaste.output.terminal import NO_SAMPLES, NO_WORK, bar, indented, terminal, text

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
# The indent, the figures and their gaps.
BESIDE_THE_NAME = 31
LEGEND = f"Week: how busy its GPUs were each day ({NO_WORK} no work, {NO_SAMPLES} no samples)."


def print_table(report: Report) -> None:
    console = terminal()
    console.print(text(report.headline, "bold"))
    for sentence in summary.introduction(report):
        console.print(text(sentence, "dim"))
    for caveat in summary.caveats(report):
        console.print(text(caveat, "yellow"))
    groups: dict[tuple[FindingKind, str], list[Finding]] = defaultdict(list)
    for finding in sorted(report.findings, key=lambda finding: list(FindingKind).index(finding.kind)):
        groups[finding.kind, finding.action].append(finding)
    for (kind, action), findings in groups.items():
        console.print(Text("\n") + _heading(kind, action, findings))
        for part in _rows(findings, report, console.width):
            console.print(part)
        for note in _notes(findings):
            console.print(indented(text(note, "dim")))
    _print_unlisted(console, "Kept", report.kept)
    _print_unlisted(console, "Could not be judged", report.unjudged)
    if any(finding.evidence.days for finding in report.findings):
        console.print(Text(f"\n{LEGEND}", "dim"))


def _heading(kind: FindingKind, action: str, findings: Sequence[Finding]) -> Text:
    facts = [count(sum(finding.gpus for finding in findings), "GPU")]
    facts += [dollars(sum(finding.weekly_cost_usd for finding in findings))] * (kind is not FindingKind.PENDING)
    return Text.assemble(
        (kind.capitalize(), f"bold {COLOURS[kind]}"),
        f"  {', '.join(facts)}  ",
        (f"→ {action}", "dim" if action == LEAVE_ALONE else "green"),
    )


def _rows(findings: Sequence[Finding], report: Report, width: int) -> Iterator[RenderableType]:
    """Every group's columns are as wide as the whole report needs, so that they line up."""
    names, teams, pools = zip(*((f.label, f.team, f.node_pool) for f in report.findings), strict=True)
    if width >= WIDE:
        whose = _column("Name", names, 44), _column("Team", teams, 16), _column("Pool", pools, 20)
        table = _table([*whose, *_figure_columns(), Column("Evidence")], gap=2)
        for f in findings:
            table.add_row(
                *map(text, (f.label, f.team, f.node_pool)), *_figures(f, report), text(str(f.evidence.summary))
            )
        yield indented(table)
        return
    name = _column("Name", names, max(12, width - BESIDE_THE_NAME))
    for n, finding in enumerate(findings):
        table = _table([name.copy(), *_figure_columns()], gap=1, show_header=not n)
        table.add_row(text(finding.label), *_figures(finding, report))
        facts = filter(None, [finding.team, finding.node_pool, lower_first(str(finding.evidence.summary))])
        yield from (indented(table), indented(text(" · ".join(facts), "dim"), 4))


def _table(columns: Sequence[Column], gap: int, show_header: bool = True) -> Table:
    return Table(
        *columns, box=None, padding=(0, gap, 0, 0), pad_edge=False, header_style="dim", show_header=show_header
    )


def _column(title: str, cells: Sequence[str | None], most: int) -> Column:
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
    shares = {day.day: day.busy / day.held for day in finding.evidence.days if day.held}
    days = (shares.get(report.at.date() - timedelta(days=ago)) for ago in range(7, -1, -1))
    return "".join(NO_SAMPLES if share is None else bar(share) if share else NO_WORK for share in days)


def _notes(findings: Sequence[Finding]) -> list[str]:
    """Each once, with the names that it is about unless it is about all."""
    about: dict[str, list[str]] = defaultdict(list)
    for finding in findings:
        refusals = finding.refused_actions if finding.action == LEAVE_ALONE else {}
        reasons = [f"Nothing is proposed, because {reason}." for reason in list(refusals.values())[-1:]]
        by_model = [finding.decision_note] if finding.decision_note and finding.decided_by != "rules" else []
        for note in (*map(str, finding.evidence.notes), *(by_model or reasons)):
            about[note].append(finding.name)
    return [note if len(names) == len(findings) else f"{listing(names)}: {note}" for note, names in about.items()]


def _print_unlisted(console: Console, title: str, subjects: Sequence[SkippedSubject]) -> None:
    if subjects:
        console.print(Text(f"\n{title}", "bold"))
    for subject in subjects:
        console.print(Text("  ") + text(subject.label) + text(f"  {subject.reason}", "dim"))
