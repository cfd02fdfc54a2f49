"""Chooses without a model: the first allowed action, in the order in which they are listed."""

from collections.abc import Callable, Collection

from core.model.base import replace
from core.model.waste.findings import Finding, ScanResult

Decider = Callable[[ScanResult, Collection[str]], ScanResult]
"""May choose again for a survey's findings, but for the workloads that are snoozed or kept."""


def choose(finding: Finding) -> Finding:
    return replace(finding, action=finding.allowed_actions[0])


def as_chosen(scan_result: ScanResult, held: Collection[str]) -> ScanResult:
    return scan_result
