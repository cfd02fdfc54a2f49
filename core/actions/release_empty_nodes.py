"""Let a pool give back the nodes on which nothing has asked for a GPU."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from core.actions.action import Action
from core.actions.changes import Caution, Change, DeclinedError, Set, Sources, plain_number
from core.actions.pools import Pool, find_pool, nodes_of, pool_of
from core.model.base import HOUR
from core.model.cluster.inventory import Inventory, Workload
from core.model.remedies.proposals import Advice, Remedy
from core.model.trees import dig, flag_at, list_at, text_at
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject
from core.model.words import count

DISRUPTION = ("spec", "disruption")
# Long enough for the next job of a batch to find the node still there.
EMPTY_FOR = "30m"
SECONDS = {"s": 1, "m": 60, "h": HOUR}
OTHER_REASONS = ["Drifted", "Underutilized"]
MOST_BLOCKERS = 3
BY_HAND = "Lower the pool's minimum size. Under Karpenter, look for `consolidateAfter: Never` or a budget of 0."


class ReleaseEmptyNodes(Action):
    purpose = "an empty node"

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is FindingKind.UNALLOCATED and finding.evidence.empty_node is True

    def target(self, finding: Finding, scan_result: ScanResult) -> Subject:
        return pool_of(finding)

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        nodes = [scan_result.inventory.nodes[finding.name] for finding in findings]
        blockers = [
            f"{node.name} stays because of {node.pinned_by}."
            if node.pinned_by
            else f"{node.name} also runs {node.unevictable_pod}, and stays until that moves."
            for node in nodes
            if node.pinned_by or node.unevictable_pod
        ]
        going = len(nodes) - len(blockers)
        return Advice(
            title=f"Release {count(going or len(nodes), 'empty node')} from {target.name}",
            how=BY_HAND if going else "Remove what keeps them.",
            risks=("The next GPU pod will wait for a node to start.", *blockers[:MOST_BLOCKERS]),
            sizes={"staying": len(nodes_of(target.name, scan_result.inventory)) - going},
        )

    def gpus_held(self, remedy: Remedy, inventory: Inventory) -> float:
        """The whole pool's, since a node that is only replaced has freed nothing."""
        return sum(node.gpus for node in nodes_of(remedy.target.name, inventory))

    def snippet(self, remedy: Remedy, scan_result: ScanResult) -> list[dict[str, Any]]:
        if any(node.manager == "Karpenter" for node in nodes_of(remedy.target.name, scan_result.inventory)):
            return [{"spec": {"disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": EMPTY_FOR}}}]
        return [{"minSize": 0}]

    def changes(self, remedy: Remedy, sources: Sources, scan_result: ScanResult) -> Iterator[Change]:
        staying = remedy.advice.sizes["staying"]
        if staying >= len(nodes_of(remedy.target.name, scan_result.inventory)):
            raise DeclinedError(
                "an annotation or another pod keeps these nodes, and no setting of the pool overrules it"
            )
        pool = find_pool(remedy.target.name, sources, scan_result.inventory)
        if pool.group:
            return _under_eksctl(pool, staying)
        if dig(pool.content, "spec", "replicas") is not None:
            return _static(pool, staying)
        return _under_karpenter(pool, max(finding.evidence.hours or 0 for finding in remedy.findings))


def _number(pool: Pool, *keys: str, default: str = "") -> int:
    return plain_number(text_at(pool.content, *keys) or default, keys[-1], pool.source)


def _static(pool: Pool, staying: int) -> Iterator[Change]:
    """Such a pool ignores consolidation."""
    yield Set(pool.source, ("spec", "replicas"), min(staying, _number(pool, "spec", "replicas")))
    yield Caution("This pool has a fixed size, so it will not grow again by itself.")


def _under_karpenter(pool: Pool, empty_hours: float) -> Iterator[Change]:
    disruption, path = dig(pool.content, *DISRUPTION), pool.source.path
    changes = [*_consolidation(pool, empty_hours)]
    for n, budget in enumerate(list_at(disruption, "budgets")):
        reasons = list_at(budget, "reasons")
        if text_at(budget, "nodes") not in ("0", "0%") or (reasons and "Empty" not in reasons):
            continue
        if dig(budget, "schedule"):
            changes.append(Caution("A budget of 0 keeps the nodes while its schedule is active."))
        elif reasons:
            raise DeclinedError(f"{path} has a budget of 0 for empty nodes in particular, which looks meant")
        else:
            changes.append(Set(pool.source, (*DISRUPTION, "budgets", n, "reasons"), OTHER_REASONS))
    if not any(isinstance(change, Set) for change in changes):
        blocker = "its budget's schedule" if changes else "a do-not-disrupt annotation, or another pod on the node"
        raise DeclinedError(f"{path} already lets Karpenter remove an empty node, so look for {blocker}")
    yield from changes


def _consolidation(pool: Pool, empty_hours: float) -> Iterator[Change]:
    after = text_at(pool.content, *DISRUPTION, "consolidateAfter")
    seconds = sum(int(amount) * SECONDS[unit] for amount, unit in re.findall(r"(\d{1,9})([smh])", after))
    if after == "Never" or seconds > empty_hours * HOUR:
        # The other policies would now start to evict running pods as well.
        yield Set(pool.source, (*DISRUPTION, "consolidationPolicy"), "WhenEmpty")
        yield Set(pool.source, (*DISRUPTION, "consolidateAfter"), EMPTY_FOR)


def _under_eksctl(pool: Pool, staying: int) -> Iterator[Change]:
    """With no minimum, a group's is its desired capacity, or else 2."""
    group, path = pool.content, pool.source.path
    keys = ("scalingConfig",) if dig(group, "scalingConfig") else ()
    minimum = _number(pool, *keys, "minSize", default=text_at(group, *keys, "desiredCapacity") or "2")
    if minimum <= staying:
        raise DeclinedError(
            f"in {path}, the group's minimum of {minimum} is not what keeps them. "
            "Unless an autoscaler runs, its desiredCapacity does, and eksctl scale nodegroup lowers that"
        )
    yield Set(pool.source, (*pool.group, *keys, "minSize"), 0)
    if (dig(group, "labels") or dig(group, "taints")) and not flag_at(group, "propagateASGTags"):
        yield Set(pool.source, (*pool.group, "propagateASGTags"), True)  # or it could never grow from zero
    yield Caution(
        f"After the merge, someone must run eksctl scale nodegroup on the cluster "
        f"{text_at(pool.source.content, 'metadata', 'name')}, and an autoscaler must remove the nodes."
    )


ACTION = ReleaseEmptyNodes()
