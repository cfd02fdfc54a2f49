"""Reads the words after /gpuwaste showback and /gpuwaste fit, which are the command's flags in brief."""

import re
from typing import TypeVar

from pydantic import Field, ValidationError

from core.fleet.settings import FitSettings, ShowbackSettings
from core.model.base import SettingsGroup
from core.model.errors import GpuWasteError

Asked = TypeVar("Asked", bound=SettingsGroup)


class FitQuestion(FitSettings):
    gpus: int | None = Field(default=None, ge=1, le=1_000_000)


def showback_question(text: str) -> ShowbackSettings:
    values, plain = _options(text, ShowbackSettings)
    for word in plain:
        values["month" if word[0].isdigit() else "by"] = word
    return _checked(ShowbackSettings, values)


def fit_question(text: str) -> FitQuestion:
    """As in "4 a100 cpu=32", "4xa100" or "--gpus 4 --model a100"."""
    values, plain = _options(re.sub(r"^(\d+) ?[x\u00d7] ?", r"\1 ", text), FitQuestion)
    plain = [word for word in plain if word.lower() not in ("gpu", "gpus")]
    if plain and re.fullmatch(r"[-\d.]+", plain[0]):
        values["gpus"] = plain.pop(0)
    return _checked(FitQuestion, values | ({"model": " ".join(plain)} if plain else {}))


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


def _checked(group: type[Asked], values: dict[str, str]) -> Asked:
    try:
        return group.model_validate(values)
    except ValidationError as failure:
        error = failure.errors()[0]
        why = "there is no such option" if error["type"] == "extra_forbidden" else error["msg"]
        why = why.removeprefix("Value error, ").replace("Input should", "it should")
        raise GpuWasteError(f"{error['loc'][0]} is not valid: {why}. See /gpuwaste help.") from None
