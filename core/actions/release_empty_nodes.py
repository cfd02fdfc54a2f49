"""Lets a pool give back the nodes on which nothing has asked for a GPU."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from core.actions.action import Action
from core.actions.changes import Caution, Change, DeclinedError, DefinitionFinder, SetField, plain_number
from core.actions.targets.pools import PoolDefinition, find_pool, pool_of
from core.model.base import HOUR
from core.model.cluster.inventory import Inventory, Workload
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Advice, Remedy
from core.model.trees import dig, flag_at, list_at, nested, text_at
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject
from core.model.words import count

DISRUPTION = ("spec", "disruption")
# Long enough for the next job of a batch to find the node still there.
EMPTY_FOR = "30m"
UNIT_SECONDS = {"s": 1, "m": 60, "h": HOUR}
# A budget that is narrowed to these goes on blocking everything but the removal of empty nodes.
OTHER_DISRUPTIONS = ["Drifted", "Underutilized"]
MOST_BLOCKERS_NAMED = 3
BY_HAND = "Lower the pool's minimum size. Under Karpenter, look for `consolidateAfter: Never` or a budget of 0."


class ReleaseCaution(Wording):
    COLD_START = "The next GPU pod will wait for a node to start."
    PINNED = "{node} stays because of {annotation}."
    OTHER_POD = "{node} also runs {pod}, and stays until that moves."
    FIXED_SIZE = "This pool has a fixed size, so it will not grow again by itself."
    SCHEDULED_BUDGET = "A budget of 0 keeps the nodes while its schedule is active."
    RUN_EKSCTL = (
        "After the merge, someone must run eksctl scale nodegroup on the cluster {cluster}, "
        "and an autoscaler must remove the nodes."
    )


class ReleaseDecline(Wording):
    ALL_PINNED = "an annotation or another pod keeps these nodes, and no setting of the pool overrules it"
    BUDGET_IS_MEANT = "{path} has a budget of 0 for empty nodes in particular, which looks meant"
    KEPT_BY_SCHEDULE = "{path} already lets Karpenter remove an empty node, so look for its budget's schedule"
    KEPT_BY_A_POD = (
        "{path} already lets Karpenter remove an empty node, "
        "so look for a do-not-disrupt annotation, or another pod on the node"
    )
    MINIMUM_IS_LOW = (
        "in {path}, the group's minimum of {minimum} is not what keeps them. "
        "Unless an autoscaler runs, its desiredCapacity does, and eksctl scale nodegroup lowers that"
    )


class ReleaseEmptyNodes(Action):
    purpose = "an empty node"

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is FindingKind.UNALLOCATED and finding.evidence.empty_node is True

    def target(self, finding: Finding, inventory: Inventory) -> Subject:
        return pool_of(finding)

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        inventory = scan_result.inventory
        blockers = []
        for finding in findings:
            node = inventory.nodes[finding.name]
            if node.pinned_by:
                blockers.append(Reason(ReleaseCaution.PINNED, node=node.name, annotation=node.pinned_by))
            elif node.unevictable_pod:
                blockers.append(Reason(ReleaseCaution.OTHER_POD, node=node.name, pod=node.unevictable_pod))
        going = len(findings) - len(blockers)
        return Advice(
            title=f"Release {count(going or len(findings), 'empty node')} from {target.name}",
            how=BY_HAND if going else "Remove what keeps them.",
            risks=(Reason(ReleaseCaution.COLD_START), *blockers[:MOST_BLOCKERS_NAMED]),
            sizes={"staying": len(inventory.nodes_in(target.name)) - going},
        )

    def gpus_held(self, remedy: Remedy, inventory: Inventory) -> float:
        """Returns the whole pool's GPUs, since a node that is only replaced has freed nothing."""
        return sum(node.gpus for node in inventory.nodes_in(remedy.target.name))

    def snippet(self, remedy: Remedy, inventory: Inventory) -> list[dict[str, Any]]:
        if any(node.manager == "Karpenter" for node in inventory.nodes_in(remedy.target.name)):
            return [nested(DISRUPTION, {"consolidationPolicy": "WhenEmpty", "consolidateAfter": EMPTY_FOR})]
        return [{"minSize": 0}]

    def changes(self, remedy: Remedy, finder: DefinitionFinder, inventory: Inventory) -> Iterator[Change]:
        staying = remedy.advice.sizes["staying"]
        if staying >= len(inventory.nodes_in(remedy.target.name)):
            raise DeclinedError(ReleaseDecline.ALL_PINNED)
        pool = find_pool(remedy.target.name, finder, inventory)
        if pool.eksctl_group:
            return _lower_eksctl_minimum(pool, staying)
        if dig(pool.content, "spec", "replicas") is not None:
            return _shrink_static_pool(pool, staying)
        return _let_karpenter_consolidate(pool, max(finding.evidence.hours or 0 for finding in remedy.findings))


def _shrink_static_pool(pool: PoolDefinition, staying: int) -> Iterator[Change]:
    """Lowers the replicas of a Karpenter pool with a fixed size, which ignores consolidation."""
    replicas = plain_number(text_at(pool.content, "spec", "replicas"), "replicas", pool.source)
    yield SetField(pool.source, ("spec", "replicas"), min(staying, replicas))
    yield Caution(ReleaseCaution.FIXED_SIZE)


def _let_karpenter_consolidate(pool: PoolDefinition, empty_hours: float) -> Iterator[Change]:
    """Removes what keeps Karpenter from deleting nodes that have been empty for so long: a delay, or a budget of 0."""
    changes: list[Change] = []
    delay = text_at(pool.content, *DISRUPTION, "consolidateAfter")
    if delay == "Never" or _seconds_in(delay) > empty_hours * HOUR:
        # With any other policy, a shorter delay would start to evict running pods as well.
        changes.append(SetField(pool.source, (*DISRUPTION, "consolidationPolicy"), "WhenEmpty"))
        changes.append(SetField(pool.source, (*DISRUPTION, "consolidateAfter"), EMPTY_FOR))
    changes += _unblock_budgets(pool)

    if not changes:
        raise DeclinedError(ReleaseDecline.KEPT_BY_A_POD, path=pool.source.path)
    if all(isinstance(change, Caution) for change in changes):
        raise DeclinedError(ReleaseDecline.KEPT_BY_SCHEDULE, path=pool.source.path)
    yield from changes


def _unblock_budgets(pool: PoolDefinition) -> Iterator[Change]:
    """Narrows each disruption budget of 0 so that it leaves empty nodes out. One with a schedule is only mentioned."""
    for position, budget in enumerate(list_at(pool.content, *DISRUPTION, "budgets")):
        reasons = list_at(budget, "reasons")
        covers_empty_nodes = not reasons or "Empty" in reasons
        if text_at(budget, "nodes") not in ("0", "0%") or not covers_empty_nodes:
            continue
        if dig(budget, "schedule"):
            yield Caution(ReleaseCaution.SCHEDULED_BUDGET)
        elif reasons:
            raise DeclinedError(ReleaseDecline.BUDGET_IS_MEANT, path=pool.source.path)
        else:
            yield SetField(pool.source, (*DISRUPTION, "budgets", position, "reasons"), OTHER_DISRUPTIONS)


def _seconds_in(text: str) -> int:
    """Reads a duration such as 1h30m."""
    return sum(int(amount) * UNIT_SECONDS[unit] for amount, unit in re.findall(r"(\d{1,9})([smh])", text))


def _lower_eksctl_minimum(pool: PoolDefinition, staying: int) -> Iterator[Change]:
    """Lets an eksctl node group shrink to nothing."""
    group = pool.content
    sizes = ("scalingConfig",) if dig(group, "scalingConfig") else ()
    # With no minimum, a group's is its desired capacity, or else 2.
    written = text_at(group, *sizes, "minSize") or text_at(group, *sizes, "desiredCapacity") or "2"
    minimum = plain_number(written, "minSize", pool.source)
    if minimum <= staying:
        raise DeclinedError(ReleaseDecline.MINIMUM_IS_LOW, path=pool.source.path, minimum=minimum)
    yield SetField(pool.source, (*pool.eksctl_group, *sizes, "minSize"), 0)
    if (dig(group, "labels") or dig(group, "taints")) and not flag_at(group, "propagateASGTags"):
        # Without this, an autoscaler would not know its labels, and could never grow it from zero.
        yield SetField(pool.source, (*pool.eksctl_group, "propagateASGTags"), True)
    yield Caution(ReleaseCaution.RUN_EKSCTL, cluster=pool.eksctl_cluster)


ACTION = ReleaseEmptyNodes()
