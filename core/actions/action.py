"""What every action answers. The defaults suit one that changes a single workload."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from core.model.cluster import Workload
from core.model.findings import Finding, Subject, Survey
from core.model.proposals import Advice, Remedy

FieldChanges = dict[tuple[str, ...], str]
"""The new text of each field, by its path in the object."""


class DeclinedError(Exception):
    """No edit would be both safe and effective. The text tells the team why."""


class Action(ABC):
    name: ClassVar[str]
    purpose: ClassVar[str]
    """What it answers, to follow "only for"."""
    edits_files: ClassVar[bool] = False

    @abstractmethod
    def answers(self, finding: Finding, workload: Workload | None) -> bool:
        """Whether this is the sort of finding that the action is for. A node has no workload."""

    def target(self, finding: Finding, survey: Survey) -> Subject:
        """What would be changed. Findings with one target make one remedy."""
        return Subject(namespace=finding.namespace, name=finding.name, object_kind=finding.object_kind)

    def refusal(self, target: Subject, survey: Survey) -> str | None:
        """The guardrail: why changing the target is unsafe, if it is."""
        return None

    def reach(self, target: Subject, survey: Survey) -> list[Workload]:
        """Workloads that the change touches besides those of its findings."""
        return []

    def stake(self, remedy: Remedy) -> float:
        """The dollars that are held against the threshold for a card."""
        return remedy.weekly_cost_usd

    @abstractmethod
    def advise(self, target: Subject, findings: Sequence[Finding], survey: Survey) -> Advice: ...

    def changes(self, remedy: Remedy, source: Mapping[str, Any], survey: Survey) -> FieldChanges:
        """Given the target's object as the repository has it, with every scalar as text."""
        return {}
