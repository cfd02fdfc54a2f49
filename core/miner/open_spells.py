"""Marks the quiet spells that began before the history does, so that no reader takes their length for exact."""

from core.miner.rules.quiet import Quiet
from core.model.base import replace
from core.model.reasons import Reason, Wording
from core.model.waste.findings import ScanResult


class OpenSpell(Wording):
    SUMMARY = "No GPU work for {hours:duration} or more"
    ONLY_PROBES = "No GPU work for {hours:duration} or more but {server}'s health probes, and no request"


OPEN_SPELLS: dict[Wording, Wording] = {Quiet.SUMMARY: OpenSpell.SUMMARY, Quiet.ONLY_PROBES: OpenSpell.ONLY_PROBES}


def with_open_spells(scan_result: ScanResult) -> ScanResult:
    """Says "or more" of each quiet spell that is as long as the history, of a workload that is older than that."""
    findings = []
    for finding in scan_result.findings:
        summary = finding.evidence.summary
        usage = scan_result.usage.get(finding.key)
        if usage and summary.kind in OPEN_SPELLS:
            started = scan_result.inventory.workloads[finding.key].started
            if usage.is_open_ended(started):
                summary = Reason(OPEN_SPELLS[summary.kind], **summary.facts)
                finding = replace(finding, evidence=replace(finding.evidence, summary=summary, is_open_ended=True))
        findings.append(finding)
    return replace(scan_result, findings=tuple(findings))
