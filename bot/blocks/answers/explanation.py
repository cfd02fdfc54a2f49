"""The answer to /gpuwaste explain."""

from bot.blocks import kit
from bot.blocks.cards import evidence
from bot.blocks.kit import Message
from core.fleet.fit import name_in_slack
from core.model.reasons import Reason
from core.model.remedies.footnotes import pricing
from core.model.remedies.replays import alternatives
from core.model.waste.explanation import ActionOutcome, Explanation, ThresholdCheck
from core.model.words import lower_first


def explanation(why: Explanation) -> Message:
    """Returns the verdict on one workload, the measurements behind it, and what became of each action."""
    findings = why.findings
    verdicts = [str(why.verdict)] if why.verdict else []
    notes: list[Reason] = []
    for finding in findings:
        verdicts.append(f"{finding.kind.capitalize()}: {lower_first(str(finding.evidence.summary))}.")
        notes.extend(finding.evidence.notes)
    actions = []
    for name, outcome in why.actions.items():
        if outcome.kind is not ActionOutcome.DOES_NOT_APPLY:
            actions.append(f"{name}: {outcome}")
    name = name_in_slack(why.workload)
    return kit.message(
        name,
        [
            kit.header(name),
            *(kit.section(kit.plain(verdict)) for verdict in verdicts),
            evidence.cost(findings),
            *evidence.charts(findings),
            kit.titled("Points to waste", [_line(measure) for measure in why.measures if measure.crosses]),
            kit.titled("Also measured", [_line(measure) for measure in why.measures if not measure.crosses]),
            kit.titled("Autoscalers", [f"{setting}: {policy}" for setting, policy in alternatives(findings)]),
            kit.titled("Actions", actions),
            kit.small_print(*notes, *pricing(findings)),
        ],
    )


def _line(measure: ThresholdCheck) -> str:
    threshold = f" ({measure.threshold})" if measure.threshold else ""
    return f"{measure.name}: {measure.value}{threshold}"
