"""Checks the model's answer against the question. One that fails in any way leaves the finding to a person."""

import re
from collections import defaultdict
from typing import Any

from pydantic import Field, ValidationError

from core.decision.question import MOST_REASON, Question
from core.model.base import Frozen
from core.model.trees import walk
from core.model.waste.findings import LEAVE_ALONE
from core.model.words import printable

LEAST_CONFIDENCE = 0.7
NUMBER = re.compile(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?")
NAMED = re.compile(r"\W*(?:[\w\[\]]+\.)*(\w+)\W*?[:=]\s*(.+)", re.DOTALL)


class ModelChoice(Frozen):
    action: str
    note: str


class _Answer(Frozen):
    action: str
    reason: str
    evidence_cited: list[str]
    confidence: float = Field(ge=0, le=1, strict=True)


def check(arguments: object, question: Question) -> ModelChoice:
    """`arguments` are those of its tool call, or None if it made none."""
    if arguments is None:
        return _to_a_person("it proposed nothing")
    try:
        answer = _Answer.model_validate(arguments)
    except ValidationError as error:
        return _to_a_person(f"its {next(iter(error.errors()[0]['loc']), 'answer')} was missing or malformed")
    action, reason = answer.action.strip().lower(), " ".join(printable(answer.reason).split())
    if action not in question.allowed:
        return _to_a_person(f"it chose {printable(action[:40])}, which is not allowed here")
    if not 0 < len(reason) <= MOST_REASON:
        return _to_a_person(f"its reason was empty, or over {MOST_REASON} characters")
    if invented := [cited for cited in answer.evidence_cited if not _is_in(cited[:1000], question.candidate)]:
        return _to_a_person(f'it cited "{printable(invented[0][:80])}", which is not in the evidence')
    if answer.confidence < LEAST_CONFIDENCE:
        return _to_a_person(f"its confidence was only {answer.confidence:.0%}")
    lead = "Claude would have a person look first" if action == LEAVE_ALONE else "Chosen by Claude"
    return ModelChoice(action=action, note=f"{lead}: {reason}")


def _to_a_person(fault: str) -> ModelChoice:
    return ModelChoice(action=LEAVE_ALONE, note=f"Claude's answer was not taken, because {fault}.")


def _is_in(cited: str, candidate: dict[str, Any]) -> bool:
    """A value that is given under a field's name must be that field's. Words around a figure do not matter."""
    fields: dict[str, list[str]] = defaultdict(list)
    for keys, value in walk(candidate):
        if not isinstance(value, dict | list):
            for key in keys:
                fields[str(key)].append(f"{value:f}" if isinstance(value, float) else str(value))
    named = NAMED.fullmatch(cited)
    name, value = named.groups() if named else ("", cited)
    everything = [*fields, *(text for texts in fields.values() for text in texts)]
    text = "\n".join([*fields[name], *fields.keys() & {value}] if name in fields else everything).lower()
    value = value.strip(" \"'.,[]").lower()
    figures = _figures(value)
    return figures <= _figures(text) if figures else value in text


def _figures(text: str) -> set[float]:
    return {float(figure.replace(",", "")) for figure in NUMBER.findall(text)}
