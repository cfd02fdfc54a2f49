"""Lets a pool give back the nodes on which nothing has asked for a GPU."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from core.actions.action import Action
from core.actions.changes import (
    BadValue,
    Caution,
    Change,
    DeclinedError,
    DefinitionFinder,
    NotFoundError,
    SetField,
    number_at,
)
from core.actions.targets.node_groups import Manager, NodeGroup
from core.actions.targets.pools import find_pool, group_name, groups_like, label_of, manager_of, pool_of
from core.model.base import HOUR
from core.model.cluster.inventory import Inventory, Node, Workload
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Advice, Remedy
from core.model.trees import dig, flag_at, list_at, nested, text_at, walk
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject
from core.model.words import count

DISRUPTION = ("spec", "disruption")
# Long enough for the next job of a batch to find the node still there.
EMPTY_FOR = "30m"
UNIT_SECONDS = {"s": 1, "m": 60, "h": HOUR}
# A budget that is narrowed to these goes on blocking everything but the removal of empty nodes.
OTHER_DISRUPTIONS = ["Drifted", "Underutilized"]
MOST_BLOCKERS_NAMED = 3
RESERVATION = re.compile(r"capacity_?reservation|reservation_affinity", re.IGNORECASE)
BY_HAND = {
    Manager.KARPENTER: "In the NodePool, look for `consolidateAfter: Never` or a budget of 0.",
    Manager.EKS: "Lower the node group's minimum to 0, as with `eksctl scale nodegroup --nodes-min 0`.",
    Manager.GKE: "Lower the pool's minimum to 0: `min_node_count` in Terraform, or `--min-nodes` with gcloud.",
    Manager.AKS: "Lower the pool's minimum to 0: `min_count` in Terraform, or `az aks nodepool update --min-count 0`.",
    Manager.OPENSHIFT: "Lower `minReplicas` in its MachineAutoscaler, or with none, `replicas` in its MachineSet.",
    None: "Remove the nodes, or lower the minimum of whatever scales their pool.",
}
ASK_THE_AUTOSCALER = "See why the autoscaler keeps them: its events on the nodes say so."
REMOVE_BY_HAND = "Drain the empty nodes, and remove those very machines from the pool."


class ReleaseCaution(Wording):
    COLD_START = "The next GPU pod will wait for a node to start."
    PINNED = "{node} stays because of {annotation}."
    OTHER_POD = "{node} also runs {pod}, and stays until that moves."
    FIXED_SIZE = "This pool has a fixed size, so it will not grow again by itself."
    SCHEDULED_BUDGET = "A budget of 0 keeps the nodes while its schedule is active."
    RESERVED = "These nodes use a capacity reservation, which is paid for until it ends, with or without them."
    AUTOSCALER_MINIMUM = "Cluster Autoscaler keeps at least {nodes:count node} in this pool."
    NEEDS_AUTOSCALER = "No Cluster Autoscaler is seen to manage this group. Without one, a lower minimum frees nothing."
    RUN_EKSCTL = (
        "After the merge, someone must run eksctl scale nodegroup --cluster {cluster} --name {group} --nodes-min 0. "
        "Never run it with -f, which resizes the group, busy nodes and all."
    )
    NEEDS_TAGS = (
        "To grow from zero, the autoscaler needs this group's labels and taints as node-template tags on its Auto "
        "Scaling group. Add them by hand, since propagateASGTags does nothing once a group exists."
    )


class Keeper(Wording):
    """What keeps an empty node, where its pool's minimum does not."""

    DESIRED_SIZE = "No autoscaler is seen to manage it, so its desiredCapacity, or desired size, keeps them"
    OLD_MINIMUM = "Cluster Autoscaler still has a minimum of {minimum}, so that has not been applied"
    AUTOSCALER = "Its autoscaler keeps them for another reason, such as scale-down being off or a cluster-wide minimum"


class ReleaseDecline(Wording):
    ALL_PINNED = "an annotation or another pod keeps these nodes, and no setting of the pool overrules it"
    BUDGET_IS_MEANT = "{path} has a budget of 0 for empty nodes in particular, which looks meant"
    KEPT_BY_SCHEDULE = "{path} already lets Karpenter remove an empty node, so look for its budget's schedule"
    KEPT_BY_A_POD = (
        "{path} already lets Karpenter remove an empty node, "
        "so look for a do-not-disrupt annotation, or another pod on the node"
    )
    MINIMUM_IS_LOW = "in {path}, the minimum is {minimum} already. {keeper}"
    LIVE_MINIMUM_IS_LOW = "Cluster Autoscaler's minimum for it is {minimum} already, whatever Git says. {keeper}"
    ALL_ALIKE_ARE_LOW = "every {kind} that could be theirs has a minimum of 0 already, as in {path}. {keeper}"
    CLOUD_CHOOSES = "in {path} the pool has a fixed size, and if that were lowered, the cloud might remove a busy node"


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
        nodes = inventory.nodes_in(target.name)
        risks = [Reason(ReleaseCaution.COLD_START), *blockers[:MOST_BLOCKERS_NAMED]]
        if minimum := _live_minimum(nodes, inventory):
            risks.append(Reason(ReleaseCaution.AUTOSCALER_MINIMUM, nodes=minimum))
        if any(inventory.nodes[finding.name].reserved for finding in findings):
            risks.append(Reason(ReleaseCaution.RESERVED))
        return Advice(
            title=f"Release {count(going or len(findings), 'empty node')} from {target.name}",
            how=BY_HAND[manager_of(nodes)] if going else "Remove what keeps them.",
            risks=tuple(risks),
            sizes={"staying": len(nodes) - going},
            what=f"This lets the pool {target.name} shrink from {count(len(nodes), 'node')} to {len(nodes) - going}, "
            f"because no pod has asked for the GPUs of {count(going, 'node')}.",
        )

    def gpus_held(self, remedy: Remedy, inventory: Inventory) -> float:
        """Returns the whole pool's GPUs, since a node that is only replaced has freed nothing."""
        return sum(node.gpus for node in inventory.nodes_in(remedy.target.name))

    def snippet(self, remedy: Remedy, inventory: Inventory) -> list[dict[str, Any]]:
        if manager_of(inventory.nodes_in(remedy.target.name)) is Manager.KARPENTER:
            return [nested(DISRUPTION, {"consolidationPolicy": "WhenEmpty", "consolidateAfter": EMPTY_FOR})]
        return []

    def changes(self, remedy: Remedy, finder: DefinitionFinder, inventory: Inventory) -> Iterator[Change]:
        nodes = inventory.nodes_in(remedy.target.name)
        staying = remedy.advice.sizes["staying"]
        if staying >= len(nodes):
            raise DeclinedError(ReleaseDecline.ALL_PINNED)
        if len({group_name(node, inventory) for node in nodes}) > 1:
            nodes, staying = _emptiest_group(nodes, remedy, inventory)

        pool = _find_pool_or_say_why_not(nodes, finder, inventory)
        if not pool.size:
            yield from _let_karpenter_consolidate(pool, max(finding.evidence.hours or 0 for finding in remedy.findings))
        elif pool.is_fixed:
            yield from _lower_fixed_size(pool, staying)
        else:
            yield from _lower_minimum(pool, nodes, staying, inventory)
        if pool.unchangeable:
            raise DeclinedError(pool.unchangeable, path=pool.source.place_of(*pool.size)).advising(
                "Move the GPUs to a pool of their own, which can go to zero."
            )
        if any(RESERVATION.search(str(keys[-1])) for keys, value in walk(pool.source.content) if value):
            yield Caution(ReleaseCaution.RESERVED)


def _emptiest_group(nodes: list[Node], remedy: Remedy, inventory: Inventory) -> tuple[list[Node], int]:
    """Returns the nodes of the MachineSet in a pool that has the most to release, and how many of them stay."""
    empty = {finding.name for finding in remedy.findings}
    going = [node for node in nodes if node.name in empty and not node.pinned_by and not node.unevictable_pod]
    name, released = Counter(group_name(node, inventory) for node in going or nodes).most_common(1)[0]
    members = [node for node in nodes if group_name(node, inventory) == name]
    return members, len(members) - released if going else len(members)


def _find_pool_or_say_why_not(nodes: list[Node], finder: DefinitionFinder, inventory: Inventory) -> NodeGroup:
    """Finds a pool. No hint is asked for if every definition that it could be has a minimum of 0 already."""
    try:
        return find_pool(nodes, finder, inventory)
    except NotFoundError:
        alike = groups_like(nodes, finder, inventory)
        if len(alike) < 2 or any(one.is_fixed or text_at(one.source.content, *one.size) != "0" for one in alike):
            raise
    first = alike[0]
    keeper, how = _keeper(first, _live_minimum(nodes, inventory), staying=0)
    kind = text_at(first.source.content, "kind") or "pool"
    path = first.source.place_of(*first.size)
    raise DeclinedError(ReleaseDecline.ALL_ALIKE_ARE_LOW, kind=kind, path=path, keeper=keeper).advising(how)


def _live_minimum(nodes: list[Node], inventory: Inventory) -> int | None:
    """Returns the fewest nodes that Cluster Autoscaler keeps in a pool, or None if it is not seen to manage it.

    It knows the cloud's groups, of which a pool may have one in each zone, and each has the pool's name in its own.
    """
    name = re.escape(group_name(nodes[0], inventory)) if nodes else ""
    pattern = re.compile(
        rf"(^|/)(gke-.+-{name}-[0-9a-f]{{8}}-grp|aks-{name}-\d+-vmss|eks-{name}-[0-9a-f-]{{36}}|{name})$"
    )
    minimums = [minimum for group, minimum in inventory.platform.group_minimums.items() if pattern.search(group)]
    return sum(minimums) if minimums else None


def _keeper(pool: NodeGroup, live_minimum: int | None, staying: int) -> tuple[Reason, str]:
    """Returns what keeps the empty nodes of a pool whose minimum in Git does not, and what to do about that."""
    if live_minimum is not None and live_minimum > staying:
        return Reason(Keeper.OLD_MINIMUM, minimum=live_minimum), "Apply what Git says."
    if live_minimum is None and pool.manager is Manager.EKS:
        return Reason(Keeper.DESIRED_SIZE), REMOVE_BY_HAND
    return Reason(Keeper.AUTOSCALER), ASK_THE_AUTOSCALER


def _lower_fixed_size(pool: NodeGroup, staying: int) -> Iterator[Change]:
    """Lowers the size of a pool with no autoscaler. Only Karpenter can be relied on to remove the empty nodes first."""
    size = number_at(pool.source, pool.size, pool.default_size)
    if staying and pool.manager is not Manager.KARPENTER:
        raise DeclinedError(ReleaseDecline.CLOUD_CHOOSES, path=pool.source.place_of(*pool.size)).advising(
            REMOVE_BY_HAND
        )
    yield SetField(pool.source, pool.size, min(staying, size))
    yield Caution(ReleaseCaution.FIXED_SIZE)


def _lower_minimum(pool: NodeGroup, nodes: list[Node], staying: int, inventory: Inventory) -> Iterator[Change]:
    """Lets an autoscaled pool shrink to nothing."""
    minimum = number_at(pool.source, pool.size, pool.default_size)
    zones = len({label_of(node, "topology.kubernetes.io/zone") for node in nodes}) if pool.is_per_zone else 1
    live_minimum = _live_minimum(nodes, inventory)
    keeper, how = _keeper(pool, live_minimum, staying)
    if minimum * zones <= staying:
        path = pool.source.place_of(*pool.size)
        raise DeclinedError(ReleaseDecline.MINIMUM_IS_LOW, path=path, minimum=minimum, keeper=keeper).advising(how)
    if live_minimum is not None and live_minimum <= staying:
        raise DeclinedError(ReleaseDecline.LIVE_MINIMUM_IS_LOW, minimum=live_minimum, keeper=keeper).advising(how)

    yield SetField(pool.source, pool.size, 0)
    if pool.eksctl_list:
        yield Caution(ReleaseCaution.RUN_EKSCTL, cluster=pool.cluster, group=pool.name)
    if pool.manager is Manager.EKS and live_minimum is None:
        yield Caution(ReleaseCaution.NEEDS_AUTOSCALER)
    # The autoscaler can read a managed group's labels and taints from EKS itself.
    group = pool.source.content
    has_marks = dig(group, "labels") or dig(group, "taints")
    if pool.eksctl_list == "nodeGroups" and has_marks and not flag_at(group, "propagateASGTags"):
        yield Caution(ReleaseCaution.NEEDS_TAGS)


def _let_karpenter_consolidate(pool: NodeGroup, empty_hours: float) -> Iterator[Change]:
    """Removes what keeps Karpenter from deleting nodes that have been empty for so long: a delay, or a budget of 0."""
    changes: list[Change] = []
    delay = text_at(pool.source.content, *DISRUPTION, "consolidateAfter")
    if "${" in delay or "{{" in delay:
        raise DeclinedError(BadValue.NOT_A_NUMBER, path=pool.source.place_of(*DISRUPTION), name="consolidateAfter")
    if delay == "Never" or _seconds_in(delay) > empty_hours * HOUR:
        # With any other policy, a shorter delay would start to evict running pods as well.
        changes.append(SetField(pool.source, (*DISRUPTION, "consolidationPolicy"), "WhenEmpty"))
        changes.append(SetField(pool.source, (*DISRUPTION, "consolidateAfter"), EMPTY_FOR))
    changes += _unblock_budgets(pool)

    if not changes:
        raise DeclinedError(ReleaseDecline.KEPT_BY_A_POD, path=pool.source.place_of(*DISRUPTION)).advising(
            ASK_THE_AUTOSCALER
        )
    if all(isinstance(change, Caution) for change in changes):
        raise DeclinedError(ReleaseDecline.KEPT_BY_SCHEDULE, path=pool.source.place_of(*DISRUPTION)).advising(
            "Shorten the budget's schedule, or leave `Empty` out of its reasons."
        )
    yield from changes


def _unblock_budgets(pool: NodeGroup) -> Iterator[Change]:
    """Narrows each disruption budget of 0 so that it leaves empty nodes out. One with a schedule is only mentioned."""
    for position, budget in enumerate(list_at(pool.source.content, *DISRUPTION, "budgets")):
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


ACTION = ReleaseEmptyNodes()
