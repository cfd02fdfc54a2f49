"""A sheet is a list of sentences and tables that is written once, and printed for a terminal or as Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rich.console import Console
from rich.table import Column, Table

from core.model.markdown import code_span, markdown_table, markdown_text
from core.model.reasons import Reason
from gpuwaste.output.terminal import indented, terminal, text

HEADING = "bold"
INDENT = 2
GAP = 2
# Sentences that are folded any narrower than this are hard to read.
LEAST_PROSE = 20


class Say(NamedTuple):
    """A sentence, in one of Rich's styles."""

    words: str | Reason
    style: str = ""


class Grid(NamedTuple):
    """A table. A heading that starts with ">" is for figures, which are aligned right."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


class Snippet(NamedTuple):
    """YAML that is printed as it is, so that it can be pasted."""

    title: str
    yaml: str


Part = str | Say | Grid | Snippet


def print_sheet(headline: str, parts: Iterable[Part], format_: str) -> None:
    """Prints a headline and its parts as Markdown, or else for a terminal."""
    pieces = [Say(part) if isinstance(part, str) else part for part in (Say(headline, HEADING), *parts)]
    if format_ == "markdown":
        print("\n\n".join(paragraph for piece in pieces for paragraph in _markdown(piece)))
        return
    console = terminal()
    _print_part(console, pieces[0])
    for before, part in pairwise(pieces):
        continues_a_paragraph = isinstance(before, Say) and isinstance(part, Say) and part.style != HEADING
        if not continues_a_paragraph:
            console.print()
        _print_part(console, part)


def _print_part(console: Console, part: Say | Grid | Snippet) -> None:
    if isinstance(part, Say):
        if part.words:
            console.print(text(str(part.words), part.style))
        return
    if part.title:
        console.print(text(part.title, HEADING))
    if isinstance(part, Snippet):
        print(part.yaml)
    elif _fits(part, console.width):
        console.print(indented(_as_table(part)))
    else:
        console.print(indented(_as_records(part)))


def _fits(grid: Grid, width: int) -> bool:
    """Whether sentences in the last column have room beside the other columns. A table of figures always does."""
    if _is_for_figures(grid.headings[-1]):
        return True
    *other_widths, last_width = (max(map(len, column)) for column in zip(grid.headings, *grid.rows, strict=True))
    longest_word = max((len(word) for row in grid.rows for word in row[-1].split()), default=0)
    room = width - INDENT - sum(other + GAP for other in other_widths)
    return room >= min(last_width, max(LEAST_PROSE, longest_word))


def _is_for_figures(heading: str) -> bool:
    return heading.startswith(">")


def _as_table(grid: Grid) -> Table:
    """Lays out a grid in columns. If the last column is prose, only that one is folded."""
    columns = []
    for heading in grid.headings:
        if _is_for_figures(heading):
            columns.append(Column(heading[1:], justify="right", no_wrap=True))
        else:
            columns.append(Column(heading, overflow="fold"))
    if not _is_for_figures(grid.headings[-1]):
        for column in columns[:-1]:
            column.no_wrap = True
    table = Table(*columns, box=None, padding=(0, GAP, 0, 0), pad_edge=False, header_style="dim")
    for row in grid.rows:
        table.add_row(*(text(cell or " ") for cell in row))
    return table


def _as_records(grid: Grid) -> Table:
    """Lays out a grid with one cell to a line, so that a narrow terminal chops up no name."""
    table = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, GAP, 0, 0))
    for index, row in enumerate(grid.rows):
        if index > 0:
            table.add_row()
        for heading, cell in zip(grid.headings, row, strict=True):
            if cell:
                table.add_row(heading.lstrip(">"), text(cell))
    return table


def _markdown(part: Say | Grid | Snippet) -> Iterator[str]:
    """Yields a part's paragraphs."""
    if isinstance(part, Say):
        words = _inert(str(part.words))
        yield f"## {words}" if part.style == HEADING else words
        return
    if part.title:
        yield f"### {_inert(part.title)}"
    if isinstance(part, Snippet):
        yield f"```yaml\n{part.yaml}\n```"
    else:
        yield markdown_table(part.headings, ([_inert(cell) for cell in row] for row in part.rows))


def _inert(sentence: str) -> str:
    """Escapes a sentence for Markdown.

    An @name or an address goes in a code span, where it neither notifies nor links.
    """
    words = sentence.split(" ")
    return " ".join(code_span(word) if re.search(r"@|://|www\.", word) else markdown_text(word) for word in words)
