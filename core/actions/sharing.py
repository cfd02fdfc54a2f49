"""What time-slicing and MIG have in common. Both change a whole pool, so every workload there must be small."""

import math
from collections.abc import Sequence

from core.actions.action import Action
from core.actions.targets.pools import pool_of
from core.model.cluster.inventory import Inventory, Workload
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Remedy
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject, Usage
from core.model.waste.sharing import LIGHT_MEAN, SMALL_MEMORY, is_interactive, takes_one_gpu_a_pod
from core.model.words import count


class SharingRefusal(Wording):
    OTHER_PLUGIN = "the pool's GPUs are not handed out by NVIDIA's device plugin, whose sharing this would set up"
    KEPT = "{workload} is kept, or may be"
    NOT_INTERACTIVE = "{workload} is neither a service nor a notebook"
    SEVERAL_GPUS = "{workload} takes more than one GPU"
    SHARES_ALREADY = "{workload} shares a GPU already"
    UNMEASURED = "{workload} is busy, or could not be measured"
    TOO_BUSY = "{workload} averages {mean:percent}"
    TOO_LARGE = "{workload} peaks at {share:percent} of a GPU's memory"
    RECENT_BATCH_WORK = "{pod}, which was batch work or took several GPUs, has run in the pool lately"
    ALONE = "nothing else in the pool could share its GPU"


class SharePool(Action):
    """An action that puts several pods on each of a pool's GPUs."""

    purpose = "an underutilized workload"
    needs_everyone = True

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is FindingKind.UNDERUTILIZED

    def target(self, finding: Finding, inventory: Inventory) -> Subject:
        return pool_of(finding)

    def reach(self, target: Subject, inventory: Inventory) -> list[Workload]:
        nodes = {node.name for node in inventory.nodes_in(target.name)}
        reached = {}
        for key, workload in inventory.workloads.items():
            for pod in workload.pods:
                if pod.node in nodes:
                    reached[key] = workload
            for pending in workload.pending_pods:
                if pending.pool == target.name:
                    reached[key] = workload
        return list(reached.values())

    def gpus_held(self, remedy: Remedy, inventory: Inventory) -> float:
        """Returns what the same number of pods would hold now. A workload that has gone is no saving of this change."""
        gpus = 0.0
        for finding in remedy.findings:
            workload = inventory.workloads.get(finding.key)
            gpus_a_pod = workload.gpus / len(workload.pods) if workload and workload.pods else 1
            gpus += finding.gpus * gpus_a_pod
        return gpus

    def refusal(self, target: Subject, scan_result: ScanResult) -> Reason | None:
        if not all(node.takes_nvidia_sharing for node in scan_result.inventory.nodes_in(target.name)):
            return Reason(SharingRefusal.OTHER_PLUGIN)
        workloads = self.reach(target, scan_result.inventory)
        for workload in workloads:
            if reason := _why_it_cannot_share(workload, scan_result.usage.get(workload.key)):
                return reason
        if pod := scan_result.unshareable_pods.get(target.name):
            return Reason(SharingRefusal.RECENT_BATCH_WORK, pod=pod)
        if sum(len(workload.pods) for workload in workloads) < 2:
            return Reason(SharingRefusal.ALONE)
        return None

    def usages_in(self, pool: Subject, scan_result: ScanResult) -> list[Usage]:
        """Returns the usage of every workload that runs in a pool. The guardrail has shown that each was measured."""
        running = [workload for workload in self.reach(pool, scan_result.inventory) if workload.pods]
        return [scan_result.usage[workload.key] for workload in running]


def freed_by_sharing(findings: Sequence[Finding], pods_a_gpu: int) -> float:
    """Returns the GPUs that some findings' pods would no longer need. The findings themselves assume four to a GPU."""
    gpus = sum(finding.gpus for finding in findings)
    return gpus - math.ceil(gpus / pods_a_gpu)


def what_sharing_changes(pool: Subject, findings: Sequence[Finding], pods_a_gpu: int, means: str) -> str:
    gpus = sum(finding.gpus for finding in findings)
    return (
        f"This takes each GPU in the pool {pool.name} from one pod to {pods_a_gpu}, by {means}, because "
        f"{count(gpus, 'lightly used GPU')} there would then fit on {math.ceil(gpus / pods_a_gpu)}."
    )


def _why_it_cannot_share(workload: Workload, usage: Usage | None) -> Reason | None:
    if workload.kept_by or workload.keep_unknown:
        return Reason(SharingRefusal.KEPT, workload=workload.label)
    if not is_interactive(workload):
        return Reason(SharingRefusal.NOT_INTERACTIVE, workload=workload.label)
    if not takes_one_gpu_a_pod(workload) or any(pending.gpus_each > 1 for pending in workload.pending_pods):
        return Reason(SharingRefusal.SEVERAL_GPUS, workload=workload.label)
    if workload.has_shared_gpus:
        return Reason(SharingRefusal.SHARES_ALREADY, workload=workload.label)
    if not workload.pods:
        return None  # it waits for one GPU, which sharing would give it
    if usage is None or usage.memory_peak_share is None:
        return Reason(SharingRefusal.UNMEASURED, workload=workload.label)
    if usage.mean >= LIGHT_MEAN:
        return Reason(SharingRefusal.TOO_BUSY, workload=workload.label, mean=usage.mean)
    if usage.memory_peak_share >= SMALL_MEMORY:
        return Reason(SharingRefusal.TOO_LARGE, workload=workload.label, share=usage.memory_peak_share)
    return None
