"""Reasons, cautions and endings as values, so that code never has to read a sentence.

A module lists what it can say in a `Wording`, and pairs one entry with its facts in a `Reason`:

    class Refusal(Wording):
        TOO_SOON = "it has been quiet for only {quiet_hours:duration}"

    reason = Reason(Refusal.TOO_SOON, quiet_hours=30)

Code and tests look at `reason.kind` and `reason.facts`. Only what writes for people calls `str(reason)`.
"""

from collections.abc import Callable
from enum import Enum
from functools import cache, cached_property
from string import Formatter
from typing import Any

from pydantic_core import core_schema

from core.model import words

# What may follow the colon in a template. `{pods:count pod}` also works, and gives "1 pod" or "3 pods".
FIGURE_STYLES: dict[str, Callable[[Any], str]] = {
    "dollars": words.dollars,
    "duration": words.duration,
    "gpu_hours": words.gpu_hours,
    "length": words.length,
    "listing": words.listing,
    "moment": words.moment,
    "number": words.number,
    "percent": words.percent,
    "Percent": lambda share: words.upper_first(words.percent(share)),
    "wait": words.wait,
}


class Wording(Enum):
    """A list of things that gpuwaste can say on one subject. Each member's value is a `str.format` template."""

    def __str__(self) -> str:
        """Returns the words of an entry that needs no facts. Any other has no words by itself, and gives its name."""
        return super().__str__() if _facts_named_by(self) else str(Reason(self))


class Verbatim(Wording):
    """Text that is already in words: what was read back from Redis, or what another program said."""

    TEXT = "{text}"


class Reason:
    """One entry of a `Wording`, with the facts that its template names.

    JSON and Redis hold only the words, so a reason that was read back has the kind `Verbatim.TEXT`. Two reasons
    are equal when they read the same, which keeps a stored value equal to the one that it was made from.
    """

    def __init__(self, kind: Wording, /, **facts: Any) -> None:
        expected = _facts_named_by(kind)
        if facts.keys() != expected:
            raise TypeError(f"{kind.name} needs the facts {sorted(expected)}, and was given {sorted(facts)}")
        self.kind = kind
        self.facts = facts

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Reason({type(self.kind).__name__}.{self.kind.name}, {self.facts})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reason) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    @cached_property
    def _text(self) -> str:
        return _FigureFormatter().format(self.kind.value, **self.facts)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        """Lets a model's field be a reason: it is dumped as its words, and plain text loads as `Verbatim`."""
        as_words = core_schema.plain_serializer_function_ser_schema(str)
        return core_schema.no_info_plain_validator_function(_load_reason, serialization=as_words)


def verbatim(text: str) -> Reason:
    """Wraps text that gpuwaste did not word itself, such as another program's error."""
    return Reason(Verbatim.TEXT, text=text)


def _load_reason(value: object) -> Reason:
    if isinstance(value, Reason):
        return value
    if isinstance(value, str):
        return verbatim(value)
    raise ValueError("must be a reason or text")


@cache
def _facts_named_by(kind: Wording) -> set[str]:
    """Returns the names that a template needs. `{node.name}` needs the fact `node`."""
    names = set()
    for _, field, _, _ in Formatter().parse(kind.value):
        if field:
            names.add(field.partition(".")[0])
    return names


class _FigureFormatter(Formatter):
    """Fills a template, and writes its figures in the styles that all of gpuwaste's output shares."""

    def format_field(self, value: Any, format_spec: str) -> str:
        style, _, noun = format_spec.partition(" ")
        if style == "count":
            return words.count(value, noun)
        if style in FIGURE_STYLES:
            return FIGURE_STYLES[style](value)
        return format(value, format_spec)
