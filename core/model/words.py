"""How figures are written, so that the terminal, Slack and a pull request all say them alike."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if 0 < amount < 10 else f"${amount:,.0f}"


def number(amount: float) -> str:
    """Whole numbers stay whole; a slice of a card keeps its decimals."""
    return f"{amount:,.{2 if amount < 1 else 1}f}".rstrip("0").rstrip(".")


def count(amount: float, noun: str) -> str:
    figure = number(amount)
    return f"{figure} {noun}" if figure == "1" else f"{figure} {noun}s"


def rounded(hours: float) -> float:
    """GPU-hours are given whole, unless there is less than one."""
    return round(hours) if hours >= 1 else hours


def gpu_hours(hours: float) -> str:
    return count(rounded(hours), "GPU-hour")


def percent(share: float | None, decimals: int = 0) -> str:
    """Rounding never makes a little look like none, or most like all."""
    if share is None:
        return "-"
    step, figure = 10**-decimals, round(100 * share, decimals)
    if 0 < 100 * share < step:
        return f"under {step:g}%"
    return f"over {100 - step:g}%" if figure == 100 and round(share, 6) < 1 else f"{figure:,g}%"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def duration(hours: float) -> str:
    if hours < 1:
        return f"{hours * 60:.0f} min"
    return f"{hours:.0f} h" if hours < 48 else count(hours / 24, "day")


def length(hours: float | None) -> str:
    """Of a wait or a job, where seconds and tenths of an hour matter."""
    if hours is None:
        return "-"
    if hours < 1 / 60:
        return f"{hours * 3600:.0f} s"
    return f"{number(hours)} h" if 1 <= hours < 10 else duration(hours)


def wait(seconds: float) -> str:
    return length(seconds / 3600)


def listing(names: Sequence[str], most: int = 3) -> str:
    """Names as a person would list them: "a, b and c", or "a, b, c and 4 more"."""
    shown = [*names[:most], f"{len(names) - most} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def lower_first(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]


def printable(text: str) -> str:
    """One line with no control characters, which could otherwise drive a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~&#])", r"\\\1", printable(text))


def code_span(text: str) -> str:
    """For names in Markdown, table cells included: inside one, even an @name notifies nobody."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * (len(fence) > 1)
    return fence + padding + printable(text).replace("|", r"\|") + padding + fence


def model_words(name: str) -> set[str]:
    """A GPU model is matched by whole words, so that L4 never means an L40S."""
    return set(re.findall(r"[a-z0-9]+", name.lower())) - {"nvidia", "tesla"}


def by_model(table: Mapping[str, float], model: str) -> float | None:
    """The entry that shares the most words with the model."""
    matches = [name for name in table if model_words(name) and model_words(name) <= model_words(model)]
    return table[max(matches, key=lambda name: len(model_words(name)))] if matches else None
