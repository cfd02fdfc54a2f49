"""The part of a report that one name stands for, be it a workload's, an owner's, a team's, a pool's or a node's."""

from collections.abc import Collection
from typing import Self

from core.model.base import Frozen
from core.model.directory import Directory
from core.model.waste.findings import Finding, Report, SkippedSubject


class NamedPart(Frozen):
    name: str
    findings: tuple[Finding, ...] = ()
    kept: tuple[SkippedSubject, ...] = ()
    unjudged: tuple[SkippedSubject, ...] = ()
    also_elsewhere: tuple[str, ...] = ()
    """If the name is a node's, the workloads among the findings whose figures include GPUs on other nodes."""

    @classmethod
    def of(cls, report: Report, name: str, keys: Collection[str], directory: Directory) -> Self:
        """Returns what a report says of the workloads and nodes with some keys."""
        findings = tuple(finding for finding in report.findings if finding.key in keys)
        spread = {workload.key for workload in directory.workloads if name in workload.nodes and workload.nodes[1:]}
        return cls(
            name=directory.workload_of_pod(name) or name,  # the figures are never one pod's
            findings=findings,
            kept=tuple(subject for subject in report.kept if subject.key in keys),
            unjudged=tuple(subject for subject in report.unjudged if subject.key in keys),
            also_elsewhere=tuple(dict.fromkeys(finding.label for finding in findings if finding.key in spread)),
        )
