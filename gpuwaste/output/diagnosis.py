"""Prints `doctor`'s checks at a terminal. A mend is never folded, so that it can be pasted."""

from collections import Counter
from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from core.model.checks import Check, Status
from core.model.words import count
from gpuwaste.output.terminal import indented, terminal, text

MARKS = {
    Status.OK: ("✓", "green"),
    Status.GAP: ("!", "yellow"),
    Status.FAILED: ("✗", "red"),
    Status.SKIPPED: ("-", "dim"),
}


def print_section(title: str, checks: Sequence[Check]) -> None:
    """Prints each check with its mark, and under a gap what is lost and how to mend it."""
    console = terminal()
    console.print(Text(title, "bold"))
    for check in checks:
        mark, colour = MARKS[check.status]
        lines = Table.grid(padding=(0, 1))
        lines.add_row(Text(mark, colour), text(check.seen, "" if check.status is Status.OK else colour))
        if check.mend:
            lines.add_row("", text(check.lost))
            lines.add_row("", text(f"{check.where}:", "dim"))
        console.print(indented(lines))
        for line in check.mend.splitlines():
            console.print(text(f"      {line}", "cyan"), soft_wrap=True)
    console.print()


def print_verdict(checks: Sequence[Check]) -> None:
    """Prints the closing line, which says whether a scan would work."""
    counts = Counter(check.status for check in checks)
    if counts[Status.FAILED]:
        verdict = f"{count(counts[Status.FAILED], 'check')} failed."
    elif counts[Status.GAP]:
        verdict = f"Ready to scan, with {count(counts[Status.GAP], 'gap')}."
    else:
        verdict = "Ready to scan."
    terminal().print(Text(verdict, "bold"))
