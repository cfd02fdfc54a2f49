"""Checks the model's answer against the question. An answer that fails in any way leaves the finding to a person."""

import re
from collections import defaultdict
from typing import Any

from pydantic import Field, ValidationError

from core.decision.question import MOST_REASON_CHARS, Question
from core.model.base import Frozen
from core.model.reasons import Reason, Wording
from core.model.trees import walk
from core.model.waste.findings import LEAVE_ALONE
from core.model.words import printable

LEAST_CONFIDENCE = 0.7
NUMBER = re.compile(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?")
# A citation of the form "field: value", where the field may have a path before it.
NAMED = re.compile(r"\W*(?:[\w\[\]]+\.)*(\w+)\W*?[:=]\s*(.+)", re.DOTALL)


class ModelChoice(Frozen):
    """What comes of an answer: the action that is taken, and the note that says who chose it and why."""

    action: str
    note: str


class _Answer(Frozen):
    action: str
    reason: str
    evidence_cited: list[str]
    confidence: float = Field(ge=0, le=1, strict=True)


class Fault(Wording):
    """What was wrong with an answer."""

    NO_CALL = "it proposed nothing"
    UNFINISHED = "it stopped before the end ({stop_reason})"
    MALFORMED = "its {field} was missing or malformed"
    NOT_ALLOWED = "it chose {action}, which is not allowed here"
    BAD_REASON = "its reason was empty, or over {most} characters"
    INVENTED = 'it cited "{citation}", which is not in the evidence'
    UNSURE = "its confidence was only {confidence:.0%}"


def check_answer(arguments: object, question: Question) -> ModelChoice:
    """Returns the choice to act on. `arguments` are those of the model's tool call, or None if it made none."""
    if arguments is None:
        return _to_a_person(Reason(Fault.NO_CALL))
    try:
        answer = _Answer.model_validate(arguments)
    except ValidationError as error:
        return _to_a_person(Reason(Fault.MALFORMED, field=next(iter(error.errors()[0]["loc"]), "answer")))

    action = answer.action.strip().lower()
    if action not in question.allowed:
        return _to_a_person(Reason(Fault.NOT_ALLOWED, action=printable(action[:40])))
    reason = " ".join(printable(answer.reason).split())
    if not 0 < len(reason) <= MOST_REASON_CHARS:
        return _to_a_person(Reason(Fault.BAD_REASON, most=MOST_REASON_CHARS))
    for citation in answer.evidence_cited:
        if not _is_in_the_evidence(citation[:1000], question.candidate):
            return _to_a_person(Reason(Fault.INVENTED, citation=printable(citation[:80])))
    if answer.confidence < LEAST_CONFIDENCE:
        return _to_a_person(Reason(Fault.UNSURE, confidence=answer.confidence))

    lead = "Claude would have a person look first" if action == LEAVE_ALONE else "Chosen by Claude"
    return ModelChoice(action=action, note=f"{lead}: {reason}")


def unfinished(stop_reason: str) -> ModelChoice:
    """Returns the choice to act on when the model was cut off, or refused."""
    return _to_a_person(Reason(Fault.UNFINISHED, stop_reason=printable(stop_reason[:40])))


def _to_a_person(fault: Reason) -> ModelChoice:
    return ModelChoice(action=LEAVE_ALONE, note=f"Claude's answer was not taken, because {fault}.")


def _is_in_the_evidence(citation: str, candidate: dict[str, Any]) -> bool:
    """Whether a citation repeats something that the model was sent.

    A value that is given under a field's name must be that field's. The words around a figure do not matter.
    """
    values_by_field = _values_by_field(candidate)
    named = NAMED.fullmatch(citation)
    name, value = named.groups() if named else ("", citation)
    if name in values_by_field:
        # A value may itself be a key, as an allowed action is.
        sent = [*values_by_field[name], *values_by_field.keys() & {value}]
    else:
        sent = [*values_by_field, *(text for texts in values_by_field.values() for text in texts)]
    sent_text = "\n".join(sent).lower()

    value = value.strip(" \"'.,[]").lower()
    figures = _figures(value)
    return figures <= _figures(sent_text) if figures else value in sent_text


def _values_by_field(candidate: dict[str, Any]) -> dict[str, list[str]]:
    """Returns every scalar as text, under each of the keys that lead to it."""
    values: dict[str, list[str]] = defaultdict(list)
    for keys, value in walk(candidate):
        if not isinstance(value, dict | list):
            for key in keys:
                values[str(key)].append(f"{value:f}" if isinstance(value, float) else str(value))
    return values


def _figures(text: str) -> set[float]:
    return {float(figure.replace(",", "")) for figure in NUMBER.findall(text)}
