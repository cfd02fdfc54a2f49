"""The audit trail, oldest first. Its JSON fields and CSV columns are public, and are only ever added to."""

import csv
import json
import sys
from collections.abc import Sequence

from rich.table import Column, Table

from core.model.decisions import Deed
from core.model.words import code_span, count, listing
from gpuwaste.output.formats import as_text
from gpuwaste.output.terminal import terminal, text
from gpuwaste.settings import Settings

HEADINGS = ("When (UTC)", "Who", "What", "About", "Why")


def print_trail(deeds: Sequence[Deed], settings: Settings) -> None:
    entries = [deed.model_dump(mode="json") for deed in deeds]
    if settings.format == "json":
        print(json.dumps({"decisions": entries}, indent=2))
    elif settings.format == "csv":
        csv.writer(sys.stdout).writerows([Deed.model_fields, *(map(_cell, entry.values()) for entry in entries)])
    elif not deeds:
        print(f"Nothing has been decided in the cluster {settings.cluster}.", file=sys.stderr)
    elif settings.format == "markdown":
        rows = [HEADINGS, ["---"] * len(HEADINGS), *([cell and code_span(cell) for cell in _row(d)] for d in deeds)]
        print("\n".join(f"| {' | '.join(row)} |" for row in rows))
    else:
        columns = (Column(heading, overflow="fold", no_wrap=heading == HEADINGS[0]) for heading in HEADINGS)
        table = Table(*columns, box=None, pad_edge=False, header_style="dim")
        for deed in deeds:
            table.add_row(*map(text, _row(deed)))
        terminal().print(table)


def _cell(value: object) -> object:
    value = "; ".join(value) if isinstance(value, list) else value
    return as_text(value) if isinstance(value, str) else value


def _row(deed: Deed) -> list[str]:
    what = f"{deed.what} until {deed.until:%Y-%m-%d}" if deed.until else deed.what
    freed = "" if deed.freed_gpu_hours is None else f"freed {count(deed.freed_gpu_hours, 'GPU-hour')}"
    why = deed.why or freed or deed.pull_url or ""
    return [f"{deed.at:%Y-%m-%d %H:%M}", deed.who_name or "", what, deed.title or listing(deed.workloads), why]
