"""Lets Claude choose among the actions that code has already found safe. It can add none, and it sets no number."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, cast

import anthropic
import structlog
from anthropic.types import ToolParam

from core.decision.answer import ModelChoice, check
from core.decision.question import DEFINITION, SYSTEM, TOOL, Question
from core.decision.remedies import group, is_worth_a_card
from core.decision.settings import DecisionSettings
from core.model.base import replace
from core.model.cache import Cache
from core.model.errors import UnavailableError, root_cause
from core.model.remedies.proposals import Remedy
from core.model.waste.findings import LEAVE_ALONE, Finding, ScanResult
from core.model.words import count

log = structlog.get_logger()

# Thinking counts against it.
MAX_TOKENS = 4096
HINTS = {401: "; check ANTHROPIC_API_KEY", 403: "; check ANTHROPIC_API_KEY", 404: "; check claude_model"}


@dataclass(frozen=True)
class Claude:
    client: anthropic.Anthropic
    settings: DecisionSettings
    cache: Callable[[], Cache | None]

    def decide(self, scan_result: ScanResult, held: Collection[str]) -> ScanResult:
        """`scan_result` has the rules' choices. The costliest come first, in case the calls run out."""
        remedies = group((finding for finding in scan_result.findings if finding.key not in held), scan_result)
        worthy = [r for r in remedies if r.action != LEAVE_ALONE and is_worth_a_card(r, self.settings)]
        questions = [Question(remedy, scan_result) for remedy in sorted(worthy, key=lambda r: -r.weekly_cost_usd)]
        decided = {(finding.key, finding.kind): finding for finding in self._decided(questions)}
        fallbacks = sorted({f.decision_note for f in decided.values() if f.decided_by == "rules" and f.decision_note})
        findings = tuple(decided.get((finding.key, finding.kind), finding) for finding in scan_result.findings)
        return replace(scan_result, findings=findings, notes=(*scan_result.notes, *fallbacks))

    def _decided(self, questions: list[Question]) -> Iterator[Finding]:
        cache, calls, outage = self.cache(), self.settings.claude_max_calls, None
        keys = [question.cache_key(self.settings.claude_model) for question in questions]
        for question, key, kept in zip(
            questions, keys, cache.get_many(keys) if cache else [None] * len(keys), strict=True
        ):
            verdict = ModelChoice.model_validate_json(kept) if kept else None
            if not (verdict or outage) and calls:
                calls -= 1
                try:
                    verdict = check(self._ask(question), question)
                except UnavailableError as error:  # and is not asked again in this scan
                    log.warning("the rules decide", cause=str(error))
                    outage = str(error)
                if verdict and cache:
                    cache.set_many({key: verdict.model_dump_json().encode()})
            limit = f"a scan asks Claude {count(self.settings.claude_max_calls, 'question')} at most"
            yield from _as_chosen(question.remedy, verdict, outage or limit)

    def _ask(self, question: Question) -> object:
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
            raise UnavailableError(
                f"Claude's API answered {error.status_code}{HINTS.get(error.status_code, '')}"
            ) from None
        except (anthropic.APIError, ValueError) as error:
            raise UnavailableError(f"Claude could not be reached ({root_cause(error)})") from None
        if not isinstance(getattr(message, "content", None), list):
            raise UnavailableError("ANTHROPIC_BASE_URL does not answer like Claude's API")
        calls = [block.input for block in message.content if block.type == "tool_use" and block.name == TOOL]
        return calls[0] if message.stop_reason == "tool_use" and len(calls) == 1 else None


def _as_chosen(remedy: Remedy, verdict: ModelChoice | None, why_not: str) -> Iterator[Finding]:
    changes: dict[str, Any] = {"decision_note": f"The rules decided, because {why_not}."}
    if verdict:
        changes = {"action": verdict.action, "decided_by": "claude", "decision_note": verdict.note}
    if verdict and verdict.action == LEAVE_ALONE:
        changes["referred_about"] = remedy.target
        changes["decision_note"] = f"{verdict.note} The rules would propose: {remedy.advice.title}."
    return (finding.model_copy(update=changes) for finding in remedy.findings)
