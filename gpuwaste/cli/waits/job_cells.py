"""Reads the cells of a history of jobs as numbers and times. A ValueError says what is wrong with one, and the fix."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

from core.model.fleet.waits import MOST_GPUS_A_JOB

# How databases, schedulers, data frames and people write that there is no value.
NOTHING = {"", "-", "\\n", "#n/a", "<na>", "n/a", "na", "nan", "nat", "none", "null", "unknown"}
PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
# A number with thousands separators. `mark` is the first, `more` the further groups, and `rest` the decimals.
GROUPED = re.compile(
    r"[1-9]\d{0,2}(?P<mark>[,.'\u2019\s])\d{3}(?P<more>((?P=mark)\d{3})*)(?P<rest>(?!(?P=mark))[.,]\d+)?"
)
# As seconds this is in the year 5138, and as milliseconds in 1973.
LATEST_SECOND = 10**11
# The years 2000 to 2050, as a spreadsheet stores a date.
FIRST_DAY = 36_526
LAST_DAY = 55_153


def is_nothing(cell: str) -> bool:
    """Whether a cell says that there is no value."""
    return cell.lower() in NOTHING


def gpus(cell: str, delimiter: str) -> float:
    """Reads a job's number of GPUs, which may be a fraction."""
    amount = _number(cell, delimiter)
    if amount is None or not 0 < float(amount) <= MOST_GPUS_A_JOB:
        raise ValueError(f"give a number above 0 and up to {MOST_GPUS_A_JOB:,}, and leave out jobs with no GPU")
    return float(amount)


def seconds(cell: str, delimiter: str) -> float:
    """Reads a time that is given in seconds or as ISO 8601."""
    if (amount := _number(cell, delimiter)) is None:
        return _iso_8601(cell)
    if abs(amount) >= LATEST_SECOND:
        raise ValueError("it is too large for seconds; if it is in milliseconds, divide it by 1000")
    if int(amount.as_tuple().exponent) > 0:
        raise ValueError("it may have been rounded; save the column with all its digits")
    return float(amount)


def look_like_days(times: list[float]) -> bool:
    """Whether times that were read as seconds are more likely a spreadsheet's dates, which count days."""
    return all(FIRST_DAY <= time <= LAST_DAY for time in times) and any(time % 1 for time in times)


def _iso_8601(cell: str) -> float:
    """Reads a date with its time of day as Unix seconds. It is in UTC unless it says otherwise."""
    with suppress(ValueError):
        padded = re.sub(r"(?<=[ T])(?=\d:)", "0", cell.upper())  # a spreadsheet writes 9:05
        time = datetime.fromisoformat(re.sub(r" ?(UTC|GMT|Z)$", "Z", padded))
        if ":" in cell or "T" in cell.upper():  # a day alone cannot show a wait
            return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    raise ValueError("give seconds, or ISO 8601 with the time of day, such as 2026-01-31T09:00:00Z")


def _number(cell: str, delimiter: str) -> Decimal | None:
    """Reads a number in any country's notation, or returns None if the cell is no number.

    "1,234" could be either of two numbers, so it is refused unless the file's delimiter settles it.
    """
    if grouped := GROUPED.fullmatch(cell):
        mark = grouped["mark"]
        surely_marks_thousands = grouped["more"] or grouped["rest"] or mark not in ",."
        # Between commas the decimal mark is a point. Files have semicolons where it may be a comma.
        if surely_marks_thousands or mark == delimiter:
            cell = cell.replace(mark, "")
        elif mark == "," or delimiter == ";":
            raise ValueError(f"the '{mark}' may mark thousands or decimals; save numbers without thousands separators")
    cell = cell.replace(",", ".")
    return Decimal(cell) if PLAIN.fullmatch(cell) else None
