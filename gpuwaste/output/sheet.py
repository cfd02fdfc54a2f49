"""Sentences and tables that are written once, and printed for a terminal or as Markdown."""

import csv
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.table import Column, Table

from core.model.words import code_span, markdown_text, printable
from gpuwaste.output.formats import as_text
from gpuwaste.output.terminal import indented, terminal, text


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


Part = Say | Grid | Snippet


def print_sheet(headline: str, parts: Iterable[Part], format_: str) -> None:
    if format_ == "markdown":
        print("\n\n".join([f"## {markdown_text(headline)}", *(piece for part in parts for piece in _markdown(part))]))
        return
    console = terminal()
    console.print(text(headline, "bold"))
    was_a_block = False
    for part in parts:
        if was_a_block or not isinstance(part, Say):
            console.print()
        console.print(text(*part) if isinstance(part, Say) else text(part.title, "bold"))
        if isinstance(part, Grid):
            console.print(indented(_table(part)))
        elif isinstance(part, Snippet):
            print(part.yaml)
        was_a_block = not isinstance(part, Say)


def print_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]], caveats: Iterable[str]) -> None:
    cells = ([as_text(cell) if isinstance(cell := row[name], str) else cell for name in columns] for row in rows)
    csv.writer(sys.stdout).writerows([columns, *cells])
    for caveat in caveats:
        print(printable(caveat), file=sys.stderr)


def _table(grid: Grid) -> Table:
    columns = (
        Column(heading[1:], justify="right", no_wrap=True) if heading[:1] == ">" else Column(heading, overflow="fold")
        for heading in grid.headings
    )
    table = Table(*columns, box=None, padding=(0, 2, 0, 0), pad_edge=False, header_style="dim")
    for row in grid.rows:
        table.add_row(*(text(cell or " ") for cell in row))
    return table


def _markdown(part: Part) -> Iterator[str]:
    yield markdown_text(part.words) if isinstance(part, Say) else f"### {markdown_text(part.title)}"
    if isinstance(part, Snippet):
        yield f"```yaml\n{part.yaml}\n```"
    elif isinstance(part, Grid):
        is_figure = [heading[:1] == ">" for heading in part.headings]
        rows = [
            [" ".join(heading.lstrip(">").split()) for heading in part.headings],
            ["--:" if figure else "---" for figure in is_figure],
            *(
                [c if figure or not c else code_span(c) for c, figure in zip(row, is_figure, strict=True)]
                for row in part.rows
            ),
        ]
        yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
