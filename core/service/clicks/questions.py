"""Reads the words after /gpuwaste showback, fit and wait, which are the command's flags in brief."""

import re
from collections.abc import Mapping
from typing import TypeVar

from pydantic import Field, ValidationError

from core.fleet.settings import FitSettings, ShowbackSettings
from core.model.base import SettingsGroup
from core.model.errors import GpuWasteError
from core.model.fleet.waits import MOST_GPUS_A_JOB

Asked = TypeVar("Asked", bound=SettingsGroup)


class FitQuestion(FitSettings):
    gpus: int | None = Field(default=None, ge=1, le=1_000_000)


class WaitQuestion(SettingsGroup):
    gpu_count: float = Field(default=1, gt=0, le=MOST_GPUS_A_JOB)
    gpu_type: str | None = Field(default=None, max_length=100)


def showback_question(text: str) -> ShowbackSettings:
    values, plain = _options(text, ShowbackSettings)
    for word in plain:
        values["month" if word[0].isdigit() else "by"] = word
    return checked(ShowbackSettings, values)


def fit_question(text: str) -> FitQuestion:
    return checked(FitQuestion, _request(text, FitQuestion, "gpus", "model"))


def wait_question(text: str) -> WaitQuestion:
    return checked(WaitQuestion, _request(text, WaitQuestion, "gpu_count", "gpu_type"))


def _request(text: str, group: type[SettingsGroup], count: str, model: str) -> dict[str, str]:
    """As in "4 a100 cpu=32", "4xa100", "a100 4" or "--gpus 4 --model a100"."""
    values, plain = _options(re.sub(r"^(\d+) ?[x\u00d7] ?", r"\1 ", text), group)
    plain = [word for word in plain if word.lower() not in ("gpu", "gpus")]
    for n in (0, -1):
        if plain and count not in values and re.fullmatch(r"-?[\d.]{1,9}" if n == 0 else r"\d{1,3}", plain[n]):
            values[count] = plain.pop(n)
    return values | ({model: " ".join(plain)} if plain else {})


def _options(text: str, group: type[SettingsGroup]) -> tuple[dict[str, str], list[str]]:
    values, plain, words = {}, [], iter(text.split())
    for word in words:
        name, equals, value = word.lstrip("-\u2014").partition("=")  # a phone makes a dash of two hyphens
        name = name.lower().replace("-", "_")
        if equals or name in group.model_fields.keys() - {"model", "gpus"} or word.startswith(("--", "\u2014")):
            values[name] = value if equals else next(words, "")
        else:
            plain.append(word)
    return values, plain


def checked(group: type[Asked], values: Mapping[str, str], hint: str = "See /gpuwaste help.") -> Asked:
    try:
        return group.model_validate(values)
    except ValidationError as failure:
        error = failure.errors()[0]
        why = "there is no such option" if error["type"] == "extra_forbidden" else error["msg"]
        why = why.removeprefix("Value error, ").replace("Input should", "it should")
        raise GpuWasteError(f"{error['loc'][0]} is not valid: {why}. {hint}") from None
