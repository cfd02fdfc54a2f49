"""The questions that every action answers. The defaults suit one that changes a single workload."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from core.actions.changes import Change, DefinitionFinder
from core.model.cluster.inventory import Inventory, Workload
from core.model.reasons import Reason
from core.model.remedies.proposals import Advice, Remedy
from core.model.waste.findings import Finding, ScanResult, Subject

Freed = list[tuple[str, dict[str, float]]]
"""What a change gives back to the scheduler: for each pod, its node and an amount of each resource."""


class Action(ABC):
    """One kind of change to a cluster's manifests."""

    purpose: ClassVar[str]
    """The findings that it is for, in words that can follow "only for"."""
    frees_gpus: ClassVar[bool] = True
    """Whether it frees GPUs. If not, its pull request outlives its findings, and has no saving to measure."""
    measured_hours: ClassVar[int] = 24
    """For how long after a merge its saving is measured.

    A day is long enough for a rollout, and for a culler to act.
    """
    needs_everyone: ClassVar[bool] = False
    """Whether a Snooze or Keep of any workload that it reaches holds back the whole change."""
    needs_platform_approval: ClassVar[bool] = False
    """Whether the platform team approves it, even where its findings are one team's and in one namespace."""
    is_standing_rule: ClassVar[bool] = False
    """Whether it sets a rule for future workloads too, so that an approval holds when they come and go."""
    gentler_label: ClassVar[str] = ""
    """The button for its lesser form, if it has one."""

    @abstractmethod
    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        """Whether this is the sort of finding that the action is for. A finding about a node has no workload."""

    def target(self, finding: Finding, inventory: Inventory) -> Subject:
        """Returns what would be changed. Findings with the same target make one remedy."""
        return finding.subject

    def refusal(self, target: Subject, scan_result: ScanResult) -> Reason | None:
        """Returns why changing the target is unsafe, if it is. Neither the rules nor a model can overrule this."""
        return None

    def reach(self, target: Subject, inventory: Inventory) -> list[Workload]:
        """Returns the workloads that the change touches, whether or not they have a finding."""
        return []

    def stake(self, remedy: Remedy) -> float:
        """Returns the dollars that must reach the threshold for the remedy to get a card."""
        return remedy.weekly_cost_usd

    @abstractmethod
    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        """Works out the change's sizes, and words its title, its risks and how to do it by hand."""

    def gentler(self, remedy: Remedy, inventory: Inventory) -> Advice | None:
        """Returns the advice for a lesser change that may be approved in the remedy's place, if there is one."""
        return None

    def changes(self, remedy: Remedy, finder: DefinitionFinder, inventory: Inventory) -> Iterator[Change]:
        """Yields the fields to set. Raises DeclinedError if no edit would be both safe and effective."""
        yield from ()

    def snippet(self, remedy: Remedy, inventory: Inventory) -> list[dict[str, Any]]:
        """Returns the YAML documents to paste by hand, for when the source cannot be found."""
        return []

    def has_outgrown(self, approved: Mapping[str, int], fresh: Mapping[str, int]) -> bool:
        """Whether the sizes in an open pull request have become unsafe, going by those of a fresh scan."""
        return any(size > approved.get(name, size) for name, size in fresh.items())

    def is_superseded(self, approved: Remedy, inventory: Inventory) -> bool:
        """Whether the settings now call for another sort of edit than the one in an open pull request."""
        return False

    def frees(self, remedy: Remedy, inventory: Inventory) -> Freed:
        """Returns what the change is sure to give back, from which a waiting job could start."""
        return []

    def gpus_held(self, remedy: Remedy, inventory: Inventory) -> float:
        """Returns the number of GPUs that a merge should bring down. Its fall is the measured saving."""
        workloads = [inventory.workloads.get(finding.key) for finding in remedy.counted]
        return sum(workload.gpus for workload in workloads if workload)


def freed_by_stopping(findings: Iterable[Finding], inventory: Inventory) -> Freed:
    """Returns what is given back if all pods of some findings' workloads stop."""
    freed = []
    for finding in findings:
        for pod in inventory.workloads[finding.key].pods:
            freed.append((pod.node, dict(pod.request.amounts)))
    return freed
