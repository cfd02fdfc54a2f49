"""Chooses an action without a model: the first that is allowed, in the order in which the actions are listed."""

from collections.abc import Callable, Collection

from core.model.base import replace
from core.model.waste.findings import Finding, ScanResult

Decider = Callable[[ScanResult, Collection[str]], ScanResult]
"""A function that may choose again for a scan's findings, except those of the workloads whose keys it is given."""


def choose_by_rules(finding: Finding) -> Finding:
    return replace(finding, action=finding.allowed_actions[0])


def keep_the_rules_choices(scan_result: ScanResult, settled: Collection[str]) -> ScanResult:
    """The decider for when no model is set up. It changes nothing."""
    return scan_result
