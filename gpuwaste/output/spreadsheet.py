"""Prints CSV that is safe to open in a spreadsheet."""

import csv
import sys
from collections.abc import Iterable, Mapping, Sequence

from core.model.reasons import Reason
from core.model.words import printable


def print_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]], caveats: Iterable[object] = ()) -> None:
    """Prints the named columns of each row. The caveats go to standard error, so that the CSV holds only data."""
    writer = csv.writer(sys.stdout)
    writer.writerow(columns)
    for row in rows:
        writer.writerow([_cell(row[name]) for name in columns])
    for caveat in caveats:
        print(printable(str(caveat)), file=sys.stderr)


def as_text(cell: str) -> str:
    """Puts an apostrophe before text that starts like a formula, which a spreadsheet would otherwise run."""
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _cell(value: object) -> object:
    if isinstance(value, list | tuple):
        return as_text(" ".join(map(str, value)))
    if isinstance(value, str | Reason):
        return as_text(str(value))
    if isinstance(value, bool):
        return str(value).lower()
    return value
