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
            console.print(indented(_table(part)))
        elif isinstance(part, Snippet):
            print(part.yaml)


def print_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]], caveats: Iterable[str] = ()) -> None:
    csv.writer(sys.stdout).writerows([columns, *([_cell(row[name]) for name in columns] for row in rows)])
    for caveat in caveats:
        print(printable(caveat), file=sys.stderr)


def _cell(value: object) -> object:
    value = " ".join(value) if isinstance(value, list | tuple) else value
    return as_text(value) if isinstance(value, str) else str(value).lower() if isinstance(value, bool) else value


def _table(grid: Grid) -> Table:
    columns = (
        Column(heading[1:], justify="right", no_wrap=True) if heading[:1] == ">" else Column(heading, overflow="fold")
        for heading in grid.headings
    )
    table = Table(*columns, box=None, padding=(0, 2, 0, 0), pad_edge=False, header_style="dim")
    for row in grid.rows:
        table.add_row(*(text(cell or " ") for cell in row))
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
