"""The answer to /gpuwaste explain."""

from bot.blocks import evidence, kit
from bot.blocks.kit import Message
from core.model.explanation import Explanation
from core.model.words import lower_first


def explanation(why: Explanation) -> Message:
    findings = why.findings
    verdicts = [why.verdict, *(f"{f.kind.capitalize()}: {lower_first(f.evidence.summary)}." for f in findings)]
    measures = [
        f"{'● ' * bool(m.crosses)}{m.name}: {m.value}" + f" ({m.threshold})" * bool(m.threshold) for m in why.measures
    ]
    actions = [f"{name}: {fate}" for name, fate in why.actions.items() if not fate.startswith("only")]
    return kit.message(
        why.workload.label,
        [
            kit.header(why.workload.label),
            *(kit.section(kit.plain(verdict)) for verdict in verdicts if verdict),
            evidence.cost(findings) if any(finding.weekly_rate_usd for finding in findings) else None,
            evidence.chart(findings),
            kit.titled("Against the thresholds (● points to waste)", measures),
            kit.titled("Actions", actions),
            kit.small_print(*(note for finding in findings for note in finding.evidence.notes)),
        ],
    )
