"""What the two ways to share a pool's cards have in common: every workload there must be small."""

from core.actions.action import Action
from core.actions.pools import pool_of
from core.model.cluster.inventory import Inventory, Workload, WorkloadClass
from core.model.remedies.proposals import Remedy
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject
from core.model.words import percent

# Four workloads under these limits fit one card.
SHARERS = 4
MEAN_LIMIT = 0.20
MEMORY_LIMIT = 0.25


class SharePool(Action):
    purpose = "an underutilized workload"
    needs_everyone = True

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is FindingKind.UNDERUTILIZED

    def target(self, finding: Finding, scan_result: ScanResult) -> Subject:
        return pool_of(finding)

    def reach(self, target: Subject, scan_result: ScanResult) -> list[Workload]:
        nodes = scan_result.inventory.nodes
        return [
            workload
            for workload in scan_result.inventory.workloads.values()
            if any(nodes[pod.node].pool == target.name for pod in workload.pods)
            or any(waiter.pool == target.name for waiter in workload.pending_pods)
        ]

    def gpus_held(self, remedy: Remedy, inventory: Inventory) -> float:
        """The same pods then hold parts of cards. One that has gone is no saving of this change's."""
        now = ((finding, inventory.workloads.get(finding.key)) for finding in remedy.findings)
        return sum(f.gpus * (w.gpus / len(w.pods) if w and w.pods else 1) for f, w in now)

    def refusal(self, target: Subject, scan_result: ScanResult) -> str | None:
        workloads = self.reach(target, scan_result)
        for workload in workloads:
            if objection := _objection(workload, scan_result):
                return f"{workload.label} {objection}"
        if visitor := scan_result.visitors.get(target.name):
            return f"{visitor}, which was batch work or took several GPUs, has run in the pool lately"
        if sum(len(workload.pods) for workload in workloads) < 2:
            return "nothing else in the pool could share its card"
        return None


def _objection(workload: Workload, scan_result: ScanResult) -> str | None:
    usage = scan_result.usage.get(workload.key)
    if workload.kept_by or workload.keep_unknown:
        return "is kept, or may be"
    if workload.category not in (WorkloadClass.SERVICE, WorkloadClass.NOTEBOOK):
        return "is neither a service nor a notebook"
    if any(pod.units > 1 for pod in workload.pods) or any(waiter.gpus_each > 1 for waiter in workload.pending_pods):
        return "takes more than one GPU"
    if any(pod.shared for pod in workload.pods):
        return "shares a card already"
    if not workload.pods:
        return None  # it waits for one GPU, which sharing would give it
    if usage is None or usage.memory_peak_share is None:
        return "is busy, or could not be measured"
    if usage.mean >= MEAN_LIMIT:
        return f"averages {percent(usage.mean)}"
    if usage.memory_peak_share >= MEMORY_LIMIT:
        return f"peaks at {percent(usage.memory_peak_share)} of a card's memory"
    return None
