"""Reads the words after /gpuwaste showback, fit and wait, which are the command's flags in brief."""

import re
from collections.abc import Mapping
from typing import TypeVar

from pydantic import Field, ValidationError

from core.fleet.settings import ShowbackSettings
from core.model.base import SettingsGroup
from core.model.errors import GpuWasteError, why_invalid
from core.model.fleet.waits import MOST_GPUS_A_JOB
from core.service.scan.fit_settings import FitSettings

Asked = TypeVar("Asked", bound=SettingsGroup)


class FitQuestion(FitSettings):
    gpus: int | None = Field(default=None, ge=1, le=1_000_000)


class WaitQuestion(SettingsGroup):
    gpu_count: float = Field(default=1, gt=0, le=MOST_GPUS_A_JOB)
    gpu_type: str | None = Field(default=None, max_length=100)


def showback_question(text: str) -> ShowbackSettings:
    """Reads words such as "pool 2026-01"."""
    values, bare_words = _split_options(text, ShowbackSettings)
    for word in bare_words:
        values["month" if word[0].isdigit() else "by"] = word
    return checked(ShowbackSettings, values)


def fit_question(text: str) -> FitQuestion:
    return checked(FitQuestion, _gpu_request(text, FitQuestion, count_field="gpus", model_field="model"))


def wait_question(text: str) -> WaitQuestion:
    return checked(WaitQuestion, _gpu_request(text, WaitQuestion, count_field="gpu_count", model_field="gpu_type"))


def checked(group: type[Asked], values: Mapping[str, str], hint: str = "See /gpuwaste help.") -> Asked:
    """Validates a question's values, and raises an error that names the first bad one."""
    try:
        return group.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        why = "there is no such option" if first["type"] == "extra_forbidden" else why_invalid(error)
        raise GpuWasteError(f"{first['loc'][0]} is not valid: {why}. {hint}") from None


def _gpu_request(text: str, group: type[SettingsGroup], count_field: str, model_field: str) -> dict[str, str]:
    """Reads a number of GPUs, a model and options, as in "4 a100 cpu=32", "4xa100", "a100 4" or "--gpus 4"."""
    values, bare_words = _split_options(re.sub(r"^(\d+) ?[x\u00d7] ?", r"\1 ", text), group)
    bare_words = [word for word in bare_words if word.lower() not in ("gpu", "gpus")]
    if bare_words and count_field not in values:
        if re.fullmatch(r"-?[\d.]{1,9}", bare_words[0]):
            values[count_field] = bare_words.pop(0)
        elif re.fullmatch(r"\d{1,3}", bare_words[-1]):  # a longer number is part of a model, as in "rtx 6000"
            values[count_field] = bare_words.pop()
    if bare_words:
        values[model_field] = " ".join(bare_words)
    return values


def _split_options(text: str, group: type[SettingsGroup]) -> tuple[dict[str, str], list[str]]:
    """Returns the options in some text by name, and the words that are left."""
    # These two are plain words as often as they are options.
    option_names = group.model_fields.keys() - {"model", "gpus"}
    options = {}
    bare_words = []
    words = iter(text.split())
    for word in words:
        name, equals, value = word.lstrip("-\u2014").partition("=")  # a phone makes a dash of two hyphens
        name = name.lower().replace("-", "_")
        if equals:
            options[name] = value
        elif name in option_names or word.startswith(("--", "\u2014")):
            options[name] = next(words, "")
        else:
            bare_words.append(word)
    return options, bare_words
