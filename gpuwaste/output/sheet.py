"""Sentences and tables that are written once, and printed for a terminal or as Markdown."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.table import Column, Table

from core.model.words import code_span, markdown_text, printable
from gpuwaste.output.formats import as_text
from gpuwaste.output.terminal import indented, terminal, text

HEADING = "bold"
INDENT = GAP = 2
# Sentences that are folded any narrower than this are hard to read.
LEAST_PROSE = 20


class Say(NamedTuple):
    words: str
    style: str = ""


class Grid(NamedTuple):
    title: str
    headings: Sequence[str]
    """One that starts with > is for figures."""
    rows: Sequence[Sequence[str]]


class Snippet(NamedTuple):
    title: str
    yaml: str


Part = str | Say | Grid | Snippet


def print_sheet(headline: str, parts: Iterable[Part], format_: str) -> None:
    pieces = [Say(part) if isinstance(part, str) else part for part in (Say(headline, HEADING), *parts)]
    if format_ == "markdown":
        print("\n\n".join(text for piece in pieces for text in _markdown(piece)))
        return
    console = terminal()
    for before, part in zip([None, *pieces], pieces, strict=False):
        if before and not (isinstance(before, Say) and isinstance(part, Say) and part.style != HEADING):
            console.print()
        if part[0]:
            console.print(text(*part) if isinstance(part, Say) else text(part.title, HEADING))
        if isinstance(part, Grid):
            console.print(indented(_table(part) if _fits(part, console.width) else _records(part)))
        elif isinstance(part, Snippet):
            print(part.yaml)


def print_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]], caveats: Iterable[str] = ()) -> None:
    csv.writer(sys.stdout).writerows([columns, *([_cell(row[name]) for name in columns] for row in rows)])
    for caveat in caveats:
        print(printable(caveat), file=sys.stderr)


def _cell(value: object) -> object:
    value = " ".join(value) if isinstance(value, list | tuple) else value
    return as_text(value) if isinstance(value, str) else str(value).lower() if isinstance(value, bool) else value


def _fits(grid: Grid, width: int) -> bool:
    """Whether sentences in the last column have room beside the others. A table of figures stays a table."""
    *others, last = (max(map(len, cells)) for cells in zip(grid.headings, *grid.rows, strict=True))
    longest_word = max((len(word) for row in grid.rows for word in row[-1].split()), default=0)
    room = width - INDENT - sum(column + GAP for column in others)
    return grid.headings[-1].startswith(">") or room >= min(last, max(LEAST_PROSE, longest_word))


def _table(grid: Grid) -> Table:
    columns = [
        Column(heading[1:], justify="right", no_wrap=True) if heading[:1] == ">" else Column(heading, overflow="fold")
        for heading in grid.headings
    ]
    if not grid.headings[-1].startswith(">"):
        for column in columns[:-1]:
            column.no_wrap = True
    table = Table(*columns, box=None, padding=(0, GAP, 0, 0), pad_edge=False, header_style="dim")
    for row in grid.rows:
        table.add_row(*(text(cell or " ") for cell in row))
    return table


def _records(grid: Grid) -> Table:
    """A cell to a line, so that no name is chopped up."""
    table = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, GAP, 0, 0))
    for n, row in enumerate(grid.rows):
        if n:
            table.add_row()
        for heading, cell in zip(grid.headings, row, strict=True):
            if cell:
                table.add_row(heading.lstrip(">"), text(cell))
    return table


def _markdown(part: Say | Grid | Snippet) -> Iterator[str]:
    if isinstance(part, Say):
        yield "## " * (part.style == HEADING) + _inert(part.words)
        return
    if part.title:
        yield f"### {_inert(part.title)}"
    if isinstance(part, Snippet):
        yield f"```yaml\n{part.yaml}\n```"
    else:
        rule = ["--:" if heading[:1] == ">" else "---" for heading in part.headings]
        rows = [[heading.lstrip(">") for heading in part.headings], rule, *(map(_inert, row) for row in part.rows)]
        yield "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _inert(words: str) -> str:
    """From inside a code span, an @name notifies nobody and an address is no link."""
    return " ".join(code_span(w) if re.search(r"@|://|www\.", w) else markdown_text(w) for w in words.split(" "))
