"""Tables of figures for a person, in the terminal or as Markdown, and records as CSV."""

import csv
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rich.table import Column, Table

from core.model.words import code_span, duration, markdown_text, number
from gpuwaste.output.formats import as_text
from gpuwaste.output.terminal import indented, terminal, text


@dataclass(frozen=True)
class Heading:
    words: str


@dataclass(frozen=True)
class Grid:
    """The first column names the row, and the others are figures."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


Part = Heading | Grid | str


def print_parts(parts: Sequence[Part], format_: str) -> None:
    if format_ == "markdown":
        print("\n\n".join(map(_markdown, parts)))
        return
    console = terminal()
    for previous, part in zip([None, *parts], parts, strict=False):
        if previous and (isinstance(previous, Grid) or not isinstance(part, str)):
            console.print()
        if isinstance(part, Grid):
            console.print(indented(_table(part)))
        else:
            console.print(text(part.words, "bold") if isinstance(part, Heading) else text(part))


def print_records(columns: Sequence[str], records: Sequence[Mapping[str, object]]) -> None:
    rows = ([_cell(record[column]) for column in columns] for record in records)
    csv.writer(sys.stdout).writerows([columns, *rows])


def chance(share: float | None) -> str:
    """Rounding never makes a thing look certain."""
    if share is None:
        return "-"
    return "under 0.1%" if 0 < share < 0.001 else "over 99.9%" if 0.999 < share < 1 else f"{share:,.1%}"


def length(hours: float | None) -> str:
    if hours is None:
        return "-"
    if hours < 1 / 60:
        return f"{hours * 3600:.0f} s"
    return f"{number(hours)} h" if 1 <= hours < 10 else duration(hours)


def _cell(value: object) -> object:
    value = " ".join(value) if isinstance(value, list | tuple) else value
    return as_text(value) if isinstance(value, str) else str(value).lower() if isinstance(value, bool) else value


def _table(grid: Grid) -> Table:
    first, *others = grid.headings
    columns = [Column(first, overflow="fold"), *(Column(name, justify="right", overflow="fold") for name in others)]
    table = Table(*columns, box=None, pad_edge=False, header_style="dim", show_header=any(grid.headings))
    for row in grid.rows:
        table.add_row(*map(text, row))
    return table


def _markdown(part: Part) -> str:
    if isinstance(part, Grid):
        head, *rows = (f"| {' | '.join(map(_markdown_words, row))} |" for row in (part.headings, *part.rows))
        return "\n".join([head, "|---" + "|--:" * (len(part.headings) - 1) + "|", *rows])
    return f"## {_markdown_words(part.words)}" if isinstance(part, Heading) else _markdown_words(part)


def _markdown_words(words: str) -> str:
    """A name with an @ in it notifies nobody from inside a code span."""
    return " ".join(code_span(word) if "@" in word else markdown_text(word) for word in words.split(" "))
