"""A report for a person at a terminal: the headline, then the findings by kind and action."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from core.model.findings import LEAVE_ALONE, Finding, Kind, Report, Unlisted
from core.model.words import count, dollars, listing, number
from gpuwaste.output import summary
from gpuwaste.output.terminal import NO_SAMPLES, NO_WORK, bar, indented, terminal, text

COLOURS = {
    Kind.IDLE: "red",
    Kind.STALLED: "magenta",
    Kind.OVERSIZED: "yellow",
    Kind.UNDERUTILIZED: "yellow",
    Kind.UNALLOCATED: "cyan",
    Kind.PENDING: "blue",
}
# Narrower than this, the evidence and the pool go under the name and the team.
WIDE = 132
LEGEND = f"Week: how busy its GPUs were each day ({NO_WORK} no work, {NO_SAMPLES} no samples)."


def print_table(report: Report) -> None:
    console = terminal()
    console.print(text(report.headline, "bold"))
    for sentence in (summary.scope(report), *summary.outlook(report)):
        console.print(text(sentence, "dim"))
    for caveat in summary.caveats(report):
        console.print(text(caveat, "yellow"))
    groups: dict[tuple[Kind, str], list[Finding]] = defaultdict(list)
    for finding in sorted(report.findings, key=lambda finding: list(Kind).index(finding.kind)):
        groups[finding.kind, finding.action].append(finding)
    for (kind, action), findings in groups.items():
        console.print(Text("\n") + _heading(kind, action, findings))
        console.print(indented(_table(findings, report, console.width)))
        for note in _notes(findings):
            console.print(indented(text(note, "dim")))
    _print_unlisted(console, "Kept", report.kept)
    _print_unlisted(console, "Could not be judged", report.unjudged)
    if any(finding.evidence.days for finding in report.findings):
        console.print(Text(f"\n{LEGEND}", "dim"))


def _heading(kind: Kind, action: str, findings: Sequence[Finding]) -> Text:
    facts = [count(sum(finding.gpus for finding in findings), "GPU")]
    facts += [dollars(sum(finding.weekly_cost_usd for finding in findings))] * (kind is not Kind.PENDING)
    return Text.assemble(
        (kind.capitalize(), f"bold {COLOURS[kind]}"),
        f"  {', '.join(facts)}  ",
        (f"→ {action}", "dim" if action == LEAVE_ALONE else "green"),
    )


def _table(findings: Sequence[Finding], report: Report, width: int) -> Table:
    """Every group's columns are as wide as the whole report needs, so that they line up."""

    def column(title: str, cells: Sequence[str | None], most: int) -> Column:
        return Column(title, width=min(most, max(len(cell or "") for cell in [title, *cells])), overflow="fold")

    names, teams, pools = zip(*((f.label, f.team, f.node_pool) for f in report.findings), strict=True)
    figures = [Column(title, justify="right", width=n) for title, n in (("GPUs", 4), ("GPU-h", 6), ("Cost", 7))]
    figures.append(Column("Week", width=8))
    if wide := width >= WIDE:
        columns = [
            column("Name", names, 44),
            column("Team", teams, 16),
            column("Pool", pools, 20),
            *figures,
            Column("Evidence"),
        ]
    else:
        whose = column("Team, pool", teams + pools, 16)
        columns = [
            Column("Name, evidence", width=max(12, width - 37 - (whose.width or 0)), overflow="fold"),
            whose,
            *figures,
        ]
    table = Table(*columns, box=None, padding=(0, 1 + wide, 0, 0), pad_edge=False, header_style="dim")
    for finding in findings:
        name, team, pool = map(text, (finding.label, finding.team, finding.node_pool))
        if wide:
            table.add_row(name, team, pool, *_figures(finding, report), text(finding.evidence.summary))
        else:
            under = text(finding.evidence.summary, "dim"), text(finding.node_pool, "dim")
            table.add_row(name + "\n" + under[0], team + "\n" + under[1], *_figures(finding, report))
    return table


def _figures(finding: Finding, report: Report) -> list[Text]:
    if finding.kind is Kind.PENDING:
        return [Text(number(finding.gpus)), Text(), Text(), Text()]
    return [
        Text(number(finding.gpus)),
        Text(f"{finding.wasted_gpu_hours:,.0f}"),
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
        for note in (*finding.evidence.notes, *(by_model or reasons)):
            about[note].append(finding.name)
    return [note if len(names) == len(findings) else f"{listing(names)}: {note}" for note, names in about.items()]


def _print_unlisted(console: Console, title: str, subjects: Sequence[Unlisted]) -> None:
    if subjects:
        console.print(Text(f"\n{title}", "bold"))
    for subject in subjects:
        console.print(Text("  ") + text(subject.label) + text(f"  {subject.reason}", "dim"))
