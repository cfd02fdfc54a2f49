"""Writes Markdown in which names from the cluster stay text, and can neither format, link nor notify."""

import re
from collections.abc import Iterable, Sequence

from core.model.words import printable


def markdown_text(text: str) -> str:
    """Escapes everything that Markdown would give a meaning to."""
    return re.sub(r"([\\`*_\[\]<>|~&#])", r"\\\1", printable(text))


def code_span(text: str) -> str:
    """Puts text between backticks, where even an @name notifies nobody. It is safe in a table's cell too."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * (longest_run + 1)
    padding = " " if longest_run else ""
    return fence + padding + printable(text).replace("|", r"\|") + padding + fence


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Writes a table of cells that are already escaped. A heading that starts with ">" aligns its column right."""
    rule = ["--:" if heading.startswith(">") else "---" for heading in headings]
    lines = [_row([heading.removeprefix(">") for heading in headings]), f"|{'|'.join(rule)}|"]
    lines.extend(_row(cells) for cells in rows)
    return "\n".join(lines)


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
