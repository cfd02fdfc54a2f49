"""The answer to /gpuwaste explain."""

from bot.blocks import evidence, kit
from bot.blocks.kit import Message
from core.model.remedies.footnotes import pricing
from core.model.waste.explanation import ActionOutcome, Explanation, ThresholdCheck
from core.model.words import lower_first


def explanation(why: Explanation) -> Message:
    findings = why.findings
    verdicts = [why.verdict, *(f"{f.kind.capitalize()}: {lower_first(str(f.evidence.summary))}." for f in findings)]
    actions = [f"{name}: {fate}" for name, fate in why.actions.items() if fate.kind is not ActionOutcome.DOES_NOT_APPLY]
    return kit.message(
        why.workload.label,
        [
            kit.header(why.workload.label),
            *(kit.section(kit.plain(str(verdict))) for verdict in verdicts if verdict),
            evidence.cost(findings),
            evidence.chart(findings),
            kit.titled("Points to waste", [_line(measure) for measure in why.measures if measure.crosses]),
            kit.titled("Also measured", [_line(measure) for measure in why.measures if not measure.crosses]),
            kit.titled("Actions", actions),
            kit.small_print(
                *(str(note) for finding in findings for note in finding.evidence.notes), *pricing(findings)
            ),
        ],
    )


def _line(measure: ThresholdCheck) -> str:
    return f"{measure.name}: {measure.value}" + f" ({measure.threshold})" * bool(measure.threshold)
