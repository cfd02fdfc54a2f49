"""Lets Claude choose among the actions that code has already found safe. It can add none, and it sets no number."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import cast

import anthropic
import structlog
from anthropic.types import Message, ToolParam

from core.decision.answer import ModelChoice, check_answer, unfinished
from core.decision.question import DEFINITION, SYSTEM, TOOL, Question
from core.decision.remedies import card_remedies
from core.decision.settings import DecisionSettings
from core.model.base import replace
from core.model.cache import Cache
from core.model.errors import UnavailableError, root_cause
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Remedy
from core.model.trees import text_at
from core.model.waste.findings import LEAVE_ALONE, Finding, ScanResult
from core.model.words import count, printable

log = structlog.get_logger()

# The model's thinking counts against this too.
MAX_TOKENS = 4096
# What to check after each status of the API.
HINTS = {401: "; check ANTHROPIC_API_KEY", 403: "; check ANTHROPIC_API_KEY", 404: "; check claude_model"}
# The reasons for stopping with which the model has said all that it meant to.
FINISHED = ("tool_use", "end_turn")


class Fallback(Wording):
    RULES_DECIDED = "The rules decided, because {cause}."


@dataclass(frozen=True)
class Claude:
    """Asks Claude about each remedy that would get a card, and remembers its answers in the cache."""

    client: anthropic.Anthropic
    settings: DecisionSettings
    cache: Callable[[], Cache | None]

    def decide(self, scan_result: ScanResult, settled: Collection[str]) -> ScanResult:
        """Returns a scan with Claude's choices in place of the rules'. It is not asked about `settled` workloads."""
        remedies = [one for one in card_remedies(scan_result, settled, self.settings) if one.action != LEAVE_ALONE]
        # The costliest go first, in case the calls run out.
        remedies.sort(key=lambda remedy: -remedy.weekly_cost_usd)

        decided = {}
        fallbacks = set()
        for remedy, outcome in self._outcomes([Question(remedy, scan_result) for remedy in remedies]):
            if isinstance(outcome, Reason):
                fallbacks.add(outcome)
            for finding in remedy.findings:
                decided[finding.key, finding.kind] = _with_outcome(finding, remedy, outcome)
        return replace(
            scan_result,
            findings=tuple(decided.get((finding.key, finding.kind), finding) for finding in scan_result.findings),
            notes=(*scan_result.notes, *sorted(fallbacks, key=str)),
        )

    def _outcomes(self, questions: list[Question]) -> Iterator[tuple[Remedy, ModelChoice | Reason]]:
        """Yields each question's remedy with Claude's choice, or with the reason why the rules' choice stands."""
        cache = self.cache()
        keys = [question.cache_key(self.settings.claude_model) for question in questions]
        cached_answers = cache.get_many(keys) if cache else [None] * len(keys)
        calls_left = self.settings.claude_max_calls
        why_not_asked = f"a scan asks Claude {count(calls_left, 'question')} at most"

        for question, key, cached in zip(questions, keys, cached_answers, strict=True):
            choice = ModelChoice.model_validate_json(cached) if cached else None
            if not choice and calls_left:
                calls_left -= 1
                try:
                    choice = self._choose(question, key, cache)
                except UnavailableError as error:
                    log.warning("the rules decide", cause=str(error))
                    calls_left = 0  # so that a scan does not wait for an outage again and again
                    why_not_asked = str(error)
            yield question.remedy, choice or Reason(Fallback.RULES_DECIDED, cause=why_not_asked)

    def _choose(self, question: Question, key: str, cache: Cache | None) -> ModelChoice:
        """Asks one question, and caches what comes of it. An answer that was cut off or refused is no answer."""
        message = self._ask(question)
        if message.stop_reason not in FINISHED:
            return unfinished(str(message.stop_reason))
        calls = [block.input for block in message.content if block.type == "tool_use" and block.name == TOOL]
        choice = check_answer(calls[0] if message.stop_reason == "tool_use" and len(calls) == 1 else None, question)
        if cache:
            cache.set_many({key: choice.model_dump_json().encode()})
        return choice

    def _ask(self, question: Question) -> Message:
        try:
            message = self.client.messages.create(
                model=self.settings.claude_model,
                max_tokens=MAX_TOKENS,
                system=SYSTEM,
                messages=[{"role": "user", "content": question.text}],
                tools=[cast(ToolParam, DEFINITION)],
                tool_choice={"type": "auto", "disable_parallel_tool_use": True},  # newer models refuse a forced one
                output_config={"effort": "low"},
            )
        except anthropic.APIStatusError as error:
            raise UnavailableError(self._refusal(error)) from None
        except (anthropic.APIError, ValueError) as error:
            raise UnavailableError(f"Claude could not be reached ({root_cause(error)})") from None
        if not isinstance(getattr(message, "content", None), list):
            raise UnavailableError("ANTHROPIC_BASE_URL does not answer like Claude's API")
        return message

    def _refusal(self, error: anthropic.APIStatusError) -> str:
        """Says what the API answered, in its own words. Only those tell an empty account from a wrong request."""
        said = text_at(error.body, "error", "message")
        if self.client.api_key:  # a gateway may quote it, and this goes on cards
            said = said.replace(self.client.api_key, "[secret]")
        said = " ".join(printable(said).split())[:300].rstrip(".")
        quoted = f" ({said})" if said else ""
        return f"Claude's API answered {error.status_code}{quoted}{HINTS.get(error.status_code, '')}"


def _with_outcome(finding: Finding, remedy: Remedy, outcome: ModelChoice | Reason) -> Finding:
    """Records on a finding what came of asking about its remedy."""
    if isinstance(outcome, Reason):
        return replace(finding, decision_note=str(outcome))
    finding = replace(finding, action=outcome.action, decided_by="claude", decision_note=outcome.note)
    if outcome.action != LEAVE_ALONE:
        return finding
    note = f"{outcome.note} The rules would propose: {remedy.advice.title}."
    return replace(finding, referred_about=remedy.target, decision_note=note)
