"""Writes figures and lists as text, so that the terminal, Slack and a pull request all say them alike."""

import math
from collections.abc import Sequence
from datetime import datetime


def dollars(amount: float) -> str:
    """Writes a sum of money, with cents only under $10."""
    return f"${amount:,.2f}" if 0 < amount < 10 else f"${amount:,.0f}"


def adding_up(amounts: Sequence[float]) -> list[int]:
    """Rounds amounts to whole numbers that add up to their rounded total. Those nearest the next number go up."""
    wholes = [math.floor(amount) for amount in amounts]
    nearest_first = sorted(range(len(wholes)), key=lambda position: wholes[position] - amounts[position])
    for position in nearest_first[: round(sum(amounts)) - sum(wholes)]:
        wholes[position] += 1
    return wholes


def dollar_rows(amounts: Sequence[float]) -> list[str]:
    """Writes sums of money so that they add up to their total as `dollars` writes it."""
    if sum(amounts) < 10:
        return [dollars(cents / 100) for cents in adding_up([100 * amount for amount in amounts])]
    return [f"${whole:,}" for whole in adding_up(amounts)]


def number(amount: float) -> str:
    """Writes a number with no trailing zeros. Whole numbers stay whole, and a part of a GPU keeps two decimals."""
    decimals = 2 if amount < 1 else 1
    return f"{amount:,.{decimals}f}".rstrip("0").rstrip(".")


def count(amount: float, noun: str) -> str:
    """Writes "1 pod" or "3 pods"."""
    figure = number(amount)
    return f"{figure} {noun}" if figure == "1" else f"{figure} {noun}s"


def rounded(hours: float) -> float:
    """Rounds GPU-hours to a whole number, unless there is less than one."""
    return round(hours) if hours >= 1 else hours


def gpu_hours(hours: float) -> str:
    return count(rounded(hours), "GPU-hour")


def percent(share: float | None, decimals: int = 0) -> str:
    """Writes a share from 0 to 1 as a percentage. Rounding never makes a little look like none, or most like all."""
    if share is None:
        return "-"
    step = 10**-decimals
    if 0 < 100 * share < step:
        return f"under {step:g}%"
    figure = round(100 * share, decimals)
    if figure == 100 and round(share, 6) < 1:
        return f"over {100 - step:g}%"
    return f"{figure:,g}%"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def duration(hours: float) -> str:
    """Writes a length of time in minutes, hours or days."""
    if hours < 1:
        return f"{hours * 60:.0f} min"
    return f"{hours:.0f} h" if hours < 48 else count(hours / 24, "day")


def length(hours: float | None) -> str:
    """Writes the length of a wait or a job. Unlike `duration`, it keeps seconds and tenths of an hour."""
    if hours is None:
        return "-"
    if hours < 1 / 60:
        return f"{hours * 3600:.0f} s"
    return f"{number(hours)} h" if 1 <= hours < 10 else duration(hours)


def wait(seconds: float) -> str:
    """Writes the length of a wait that is given in seconds."""
    return length(seconds / 3600)


def listing(names: Sequence[object], most: int = 3) -> str:
    """Lists names as a person would: "a, b and c", or "a, b, c and 4 more"."""
    shown = [str(name) for name in names[:most]]
    if len(names) > most:
        shown.append(f"{len(names) - most} more")
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def lower_first(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]


def upper_first(sentence: str) -> str:
    return sentence[:1].upper() + sentence[1:]


def printable(text: str) -> str:
    """Returns text as one line with no control characters, which could otherwise drive a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
