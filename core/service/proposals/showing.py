"""Adds to a proposal what a reader needs and no decision does: where its lines are, and how far its times go back."""

from core.artifacts.plan import PlannedProposal
from core.miner.rules.quiet import Quiet
from core.model.base import replace
from core.model.reasons import Reason, Wording
from core.model.remedies.outline import Outline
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
        if usage and summary.kind in OPEN_SPELLS and not usage.longest_run_hours:
            started = scan_result.inventory.workloads[finding.key].started
            if started < usage.quiet_since:
                summary = Reason(OPEN_SPELLS[summary.kind], **summary.facts)
                finding = replace(finding, evidence=replace(finding.evidence, summary=summary))
        findings.append(finding)
    return replace(scan_result, findings=tuple(findings))


def with_context(planned: PlannedProposal) -> PlannedProposal:
    """Gives each edit the keys that it is under, and marks those that are a whole new file."""
    edits = []
    for file in planned.files:
        lines = file.after.replace("\r\n", "\n").split("\n")
        outline = Outline(lines)
        lines_gained = 0
        for edit in planned.proposal.edits:
            if edit.path == file.path:
                position = min(edit.line - 1 + lines_gained, len(lines) - 1)
                parents = tuple(lines[parent] for parent in outline.parents(position))
                edits.append(replace(edit, parents=parents, is_new_file=file.before is None))
                lines_gained += len(edit.added) - len(edit.removed)
    return replace(planned, proposal=replace(planned.proposal, edits=tuple(edits)))
