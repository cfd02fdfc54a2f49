"""What every action answers. The defaults suit one that changes a single workload."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from core.actions.changes import Change, Sources
from core.model.cluster.inventory import Inventory, Workload
from core.model.remedies.proposals import Advice, Remedy
from core.model.waste.findings import Finding, ScanResult, Subject


class Action(ABC):
    purpose: ClassVar[str]
    """What it answers, to follow "only for"."""
    frees_gpus: ClassVar[bool] = True
    """If not, its pull request stays good after its findings have gone, and has no saving to measure."""
    needs_everyone: ClassVar[bool] = False
    """Whether a Snooze or Keep of any workload that it reaches holds back the whole change."""
    is_platforms: ClassVar[bool] = False
    """Whether it is the platform team's to approve, even where it has one team's findings and a namespace."""

    @abstractmethod
    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        """Whether this is the sort of finding that the action is for. A node has no workload."""

    def target(self, finding: Finding, scan_result: ScanResult) -> Subject:
        """What would be changed. Findings with one target make one remedy."""
        return Subject(namespace=finding.namespace, name=finding.name, object_kind=finding.object_kind)

    def refusal(self, target: Subject, scan_result: ScanResult) -> str | None:
        """The guardrail: why changing the target is unsafe, if it is."""
        return None

    def reach(self, target: Subject, scan_result: ScanResult) -> list[Workload]:
        """Workloads that the change touches besides those of its findings."""
        return []

    def stake(self, remedy: Remedy) -> float:
        """The dollars that are held against the threshold for a card."""
        return remedy.weekly_cost_usd

    @abstractmethod
    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice: ...

    def changes(self, remedy: Remedy, sources: Sources, scan_result: ScanResult) -> Iterator[Change]:
        """Raises DeclinedError if no edit would be both safe and effective."""
        yield from ()

    def snippet(self, remedy: Remedy, scan_result: ScanResult) -> list[dict[str, Any]]:
        """What to paste, for when the source cannot be found."""
        return []

    def has_outgrown(self, approved: Mapping[str, int], fresh: Mapping[str, int]) -> bool:
        """Whether the sizes in an open pull request have become unsafe."""
        return any(size > approved.get(name, size) for name, size in fresh.items())

    def frees(self, remedy: Remedy, inventory: Inventory) -> list[tuple[str, dict[str, float]]]:
        """What the change is sure to give back, each with its node."""
        return []

    def gpus_held(self, remedy: Remedy, inventory: Inventory) -> float:
        """What a merge should bring down."""
        return sum(workload.gpus for f in remedy.findings if (workload := inventory.workloads.get(f.key)))


def all_of_their_pods(findings: Iterable[Finding], inventory: Inventory) -> list[tuple[str, dict[str, float]]]:
    return [(pod.node, dict(pod.request.amounts)) for f in findings for pod in inventory.workloads[f.key].pods]
