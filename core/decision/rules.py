"""Chooses without a model: the first allowed action, in the order in which they are listed."""

from core.model.findings import Finding


def choose(finding: Finding) -> Finding:
    return finding.model_copy(update={"action": finding.allowed_actions[0]})
