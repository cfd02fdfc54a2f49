"""Reads the options in a command's words, and the words after /gpuwaste showback."""

import calendar
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, timedelta
from typing import TypeVar, get_args

from pydantic import Field, ValidationError

from core.fleet.settings import Grouping, ShowbackSettings
from core.model.base import SettingsGroup, replace
from core.model.errors import QuestionError, why_invalid
from core.model.fleet.waits import MOST_GPUS_A_JOB
from core.model.words import listing

Asked = TypeVar("Asked", bound=SettingsGroup)

MONTHS = {name.lower(): n for names in (calendar.month_name, calendar.month_abbr) for n, name in enumerate(names) if n}
# Words that change nothing about the bill, whose headline says what period it covers.
FILLER = re.compile("for|in|of|the|per|this|last|past|week")
# More such words, which may also be someone's name or a pool's.
BILL_WORDS = re.compile("gpus?|bill|costs?|spend")
GROUPINGS = get_args(Grouping)


class WaitQuestion(SettingsGroup):
    """The parameters of /predict."""

    gpu_count: float = Field(default=1, gt=0, le=MOST_GPUS_A_JOB)
    gpu_type: str | None = Field(default=None, max_length=100)


class ShowbackQuestion(ShowbackSettings):
    name: str = Field(default="", max_length=600)
    """Whose part of the bill is wanted, if not all of it."""
    possible_names: tuple[str, ...] = ()
    """The command's own words that stand where a name would. A pool may be called "gpu", and a namespace "models"."""


def showback_question(text: str, today: date) -> ShowbackQuestion:
    """Reads words such as "pool 2026-01", "vision last month" or "by model for december"."""
    last_month = today.replace(day=1) - timedelta(days=1)
    text = re.sub(r"(?i)\b(last|previous) month\b", f"{last_month:%Y-%m}", text.rstrip("?."))
    text = re.sub(r"(?i)\b(this|current) month\b", f"{today:%Y-%m}", text)
    values, words = split_options(text, {"by", "month"})
    if "by" in values:
        values["by"] = _grouping(values["by"])

    possible_names = tuple(_possible_names(words))
    names = []
    while words:
        word = words.pop(0)
        if word.lower() in MONTHS:
            month = MONTHS[word.lower()]
            latest_year = today.year if month <= today.month else today.year - 1
            year = words.pop(0) if words and re.fullmatch(r"\d{4}", words[0]) else latest_year
            set_once(values, "month", f"{year}-{month:02}")
        elif re.fullmatch(r"[\d/-]+", word):
            set_once(values, "month", word)
        elif word.lower().removesuffix("s") in GROUPINGS:
            values.setdefault("by", _grouping(word))
        elif not FILLER.fullmatch(word.lower()) and not BILL_WORDS.fullmatch(word.lower()):
            names.append(without_possessive(word))
    asked = checked(ShowbackQuestion, {"name": " ".join(names), **values})
    return replace(asked, possible_names=possible_names)


def _possible_names(words: Sequence[str]) -> Iterator[str]:
    """Yields each of the command's own words that is not part of a phrase such as "the gpu bill" or "per team"."""
    padded = ["", *(word.lower() for word in words), ""]
    for before, word, after in zip(padded, padded[1:], padded[2:], strict=False):
        if word in GROUPINGS:
            stands_as_a_name = before in ("for", "in", "of") and not after
        elif BILL_WORDS.fullmatch(word) or word.removesuffix("s") in GROUPINGS:
            ends_a_phrase = before in ("the", "per", "gpu", "gpus") and after not in GROUPINGS
            stands_as_a_name = not ends_a_phrase and not BILL_WORDS.fullmatch(after)
        else:
            continue
        if stands_as_a_name:
            yield word


def _grouping(word: str) -> str:
    grouping = word.lower().removesuffix("s")
    if grouping not in GROUPINGS:
        raise QuestionError(f"After by, give one of {listing(GROUPINGS, len(GROUPINGS))}.")
    return grouping


def without_possessive(word: str) -> str:
    """Drops an apostrophe and s, whether typed on a keyboard or curled by a phone."""
    return re.sub("['\u2019]s$", "", word)


def set_once(values: dict[str, str], name: str, value: str) -> None:
    """Adds a value to a question, and raises if it already has another, since either might be the one meant."""
    if values.setdefault(name, value) != value:
        raise QuestionError(f"That gives both {values[name]} and {value} for {name}. See /gpuwaste help.")


def checked(group: type[Asked], values: Mapping[str, str], hint: str = "See /gpuwaste help.") -> Asked:
    """Validates a question's values, and raises an error that names the first bad one."""
    try:
        return group.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        why = "there is no such option" if first["type"] == "extra_forbidden" else why_invalid(error)
        raise QuestionError(f"{first['loc'][0]} is not valid: {why}. {hint}") from None


def split_options(text: str, without_dashes: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """Returns the options in some text by name, and the words that are left.

    An option is NAME=VALUE or --NAME VALUE. The names in `without_dashes` are options wherever they stand.
    """
    options: dict[str, str] = {}
    bare_words = []
    words = iter(text.split())
    for word in words:
        name, equals, value = word.lstrip("-\u2014").partition("=")  # a phone makes a dash of two hyphens
        name = name.lower().replace("-", "_")
        if equals:
            set_once(options, name, value)
        elif name in without_dashes or word.startswith(("--", "\u2014")):
            set_once(options, name, next(words, ""))
        else:
            bare_words.append(word)
    return options, bare_words
