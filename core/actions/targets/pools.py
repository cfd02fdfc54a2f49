"""Finds the definition of a live node pool, and labels its nodes there."""

import re
from collections.abc import Iterator, Sequence

from core.actions.changes import Caution, Change, DeclinedError, DefinitionFinder, NotFoundError, Search, SetField
from core.actions.targets.node_groups import READERS, VARIABLE, Manager, NodeGroup
from core.actions.targets.stages import are_other_stages
from core.model.cluster.inventory import Inventory, Node
from core.model.cluster.selectors import metric_label_name
from core.model.reasons import Reason, Wording
from core.model.trees import dig, list_at, text_at
from core.model.waste.findings import Finding, Subject

NO_GKE_PLUGIN = "gke-no-default-nvidia-gpu-device-plugin"
# A label that each manager puts on its nodes. Karpenter's comes first, since it also runs in the others' clusters.
MANAGER_LABELS = {
    "karpenter.sh/nodepool": Manager.KARPENTER,
    "eks.amazonaws.com/nodegroup": Manager.EKS,
    "alpha.eksctl.io/nodegroup-name": Manager.EKS,
    "cloud.google.com/gke-nodepool": Manager.GKE,
    "kubernetes.azure.com/agentpool": Manager.AKS,
    "node.openshift.io/os_id": Manager.OPENSHIFT,
}
DEFINED_AS = {
    Manager.KARPENTER: "Karpenter NodePool",
    Manager.EKS: "eksctl or Terraform node group",
    Manager.GKE: "Terraform pool",
    Manager.AKS: "Terraform pool",
    Manager.OPENSHIFT: "MachineSet or MachineAutoscaler",
    None: "definition",
}
# GKE cuts a cluster's name short in the names of its nodes, but not to fewer characters than this.
GKE_KEEPS = 10
LONGEST_LABEL = 63


class PoolDoubt(Wording):
    OTHER_CLUSTER = "it is for the cluster {cluster}, and the nodes are in another"
    VARIABLE_NAME = "its name has a variable that no file sets"
    ONLY_THE_MACHINE_TYPE = "only its machine type shows that, since the nodes do not name their MachineSet"


class PoolDecline(Wording):
    UNNAMED = "no label on these nodes names a pool to look for. If they have such a label, give it as pool_label"
    NEEDS_A_NEW_POOL = "{cloud} fixes how a pool's GPUs are shared when it makes the pool, so an edit would replace it"
    LABEL_MAY_REPLACE = "on AKS a new node label may replace the pool, depending on the provider's version"
    NO_LABELS = "a new label in {path} may replace the pool, or miss the nodes that exist"
    UNKNOWN_SWITCH = "in {path}, {name} comes from a value that no file sets, so it is not known how the pool scales"
    INHERITS_LABELS = "the group at {path} takes the module's default labels, which a label of its own would drop"
    BUDGET_BLOCKS = "{path} has a disruption budget of 0, so Karpenter would never replace the nodes to label them"


class PoolCaution(Wording):
    REPLACE_THE_GROUP = (
        "eksctl cannot change an unmanaged group's labels in place, so someone must replace the group and its nodes in "
        "the cluster {cluster}."
    )
    SET_LABELS = (
        "After the merge, someone must run eksctl set labels --cluster {cluster} --nodegroup {group} --labels {label}"
    )
    KARPENTER_REPLACES = (
        "Karpenter will replace every node of the pool, which restarts its pods. "
        "It still plans by whole GPUs, unless a NodeOverlay tells it of the shares."
    )


def pool_of(finding: Finding) -> Subject:
    return Subject(namespace=None, name=finding.node_pool or "", object_kind="NodePool")


def label_of(node: Node, label: str) -> str:
    return node.resources.labels.get(metric_label_name(label), "")


def manager_of(nodes: Sequence[Node]) -> Manager | None:
    """Returns what runs some nodes, where their labels tell."""
    for label, manager in MANAGER_LABELS.items():
        if any(label_of(node, label) for node in nodes):
            return manager
    return None


def runs_gkes_plugin(nodes: list[Node]) -> bool:
    """Whether GKE's own device plugin runs on some nodes.

    The GPU operator's labels then do nothing, and a pool's GPUs are shared only as the pool was created.
    """
    return any(node.manager == "GKE" and label_of(node, NO_GKE_PLUGIN) != "true" for node in nodes)


def group_name(node: Node, inventory: Inventory) -> str:
    """Returns the name under which a node's pool is defined. OpenShift has no label for it."""
    return inventory.platform.machine_sets.get(node.name, node.pool)


def groups_like(nodes: Sequence[Node], finder: DefinitionFinder, inventory: Inventory) -> list[NodeGroup]:
    """Returns the definitions that have the name of some nodes' pool, or else those that only resemble it."""
    name = group_name(nodes[0], inventory)
    manager = manager_of(nodes)
    groups = [group for its in ([manager] if manager else READERS) for read in READERS[its] for group in read(finder)]
    if named := [group for group in groups if group.is_named(name)]:
        return _in_this_cluster(named, nodes[0], finder.cluster)
    alike = [group for group in groups if group.may_be_named(name)]
    partly_named = [group for group in alike if not group.has_a_wholly_unknown_name]
    with_gpus = [group for group in alike if re.search("gpu|nvidia", str(group.source.content), re.IGNORECASE)]
    if partly_named or with_gpus:
        return [_doubted(group, Reason(PoolDoubt.VARIABLE_NAME)) for group in partly_named or with_gpus]
    machine_type = label_of(nodes[0], "node.kubernetes.io/instance-type")
    if manager is not Manager.OPENSHIFT or not machine_type or name != nodes[0].pool:
        return []
    alike = [group for group in groups if machine_type in str(group.source.content)]
    return [_doubted(group, Reason(PoolDoubt.ONLY_THE_MACHINE_TYPE)) for group in alike]


def find_pool(nodes: Sequence[Node], finder: DefinitionFinder, inventory: Inventory) -> NodeGroup:
    """Returns the one definition of the pool that some nodes are in."""
    groups = groups_like(nodes, finder, inventory)
    what = f"{DEFINED_AS[manager_of(nodes)]} for {group_name(nodes[0], inventory)}"
    search = Search(what, nodes[0].pool, is_applied_by_hand=any(group.eksctl_list for group in groups))
    if not groups and not manager_of(nodes) and nodes[0].pool == nodes[0].model:
        raise NotFoundError(PoolDecline.UNNAMED, search._replace(takes_hints=False))
    source = finder.only([group.source for group in groups], search)
    pool = next(group._replace(source=source) for group in groups if group.source.content is source.content)
    for switch in pool.switches:
        if VARIABLE.search(text_at(source.content, switch)):
            raise DeclinedError(PoolDecline.UNKNOWN_SWITCH, path=source.place_of(switch), name=switch)
    return pool


def label_pool(pool: NodeGroup, label: str, value: str) -> Iterator[Change]:
    """Yields the change that labels all of a pool's nodes. A label put on by hand is lost when a node is replaced."""
    if not pool.labels:
        raise DeclinedError(PoolDecline.NO_LABELS, path=pool.source.place_of())
    if pool.inherits_labels:
        raise DeclinedError(PoolDecline.INHERITS_LABELS, path=pool.source.place_of()).advising(
            "Give the group `labels` of its own that repeat the defaults, and gpuwaste will offer the edit."
        )
    if pool.manager is Manager.KARPENTER:
        _require_that_nodes_may_drift(pool)
        yield Caution(PoolCaution.KARPENTER_REPLACES)
    yield SetField(pool.source, (*pool.labels, label), value)
    if pool.eksctl_list == "managedNodeGroups":
        yield Caution(PoolCaution.SET_LABELS, cluster=pool.cluster, group=pool.name, label=f"{label}={value}")
    elif pool.eksctl_list:
        yield Caution(PoolCaution.REPLACE_THE_GROUP, cluster=pool.cluster)


def _require_that_nodes_may_drift(pool: NodeGroup) -> None:
    keys = ("spec", "disruption", "budgets")
    for position, budget in enumerate(list_at(pool.source.content, *keys)):
        covers_drift = "Drifted" in (list_at(budget, "reasons") or ["Drifted"])
        if text_at(budget, "nodes") in ("0", "0%") and covers_drift and not dig(budget, "schedule"):
            error = DeclinedError(PoolDecline.BUDGET_BLOCKS, path=pool.source.place_of(*keys, position))
            raise error.advising("Let the pool's budget allow `Drifted`, and gpuwaste will offer the edit.")


def _doubted(group: NodeGroup, doubt: Reason) -> NodeGroup:
    return group._replace(source=group.source.doubted(doubt))


def _in_this_cluster(groups: list[NodeGroup], node: Node, cluster_setting: str) -> list[NodeGroup]:
    """Keeps the groups that are written for a node's cluster. Failing that, it doubts those that are for another."""
    if own := [group for group in groups if _is_in(node, group.cluster)]:
        return own
    possible = [group for group in groups if _is_in(node, group.cluster) is None]
    possible = [group for group in possible if not are_other_stages(group.cluster, cluster_setting)]
    named = [group for group in possible if group.cluster == cluster_setting]
    return (
        named
        or possible
        or [_doubted(group, Reason(PoolDoubt.OTHER_CLUSTER, cluster=group.cluster)) for group in groups]
    )


def _is_in(node: Node, cluster: str) -> bool | None:
    """Whether a node is in the cluster of some name, or None if that cannot be told."""
    if not re.fullmatch(r"[\w.-]+", cluster):
        return None
    if by_eksctl := label_of(node, "alpha.eksctl.io/cluster-name"):
        return by_eksctl == cluster
    resource_group = label_of(node, "kubernetes.azure.com/cluster")
    if resource_group.startswith("MC_"):
        # It is MC_GROUP_CLUSTER_REGION, cut to the length of a label.
        if resource_group.lower().rpartition("_")[0].endswith(f"_{cluster.lower()}"):
            return True
        return None if len(resource_group) >= LONGEST_LABEL else False
    if node.name.startswith(f"gke-{cluster}-{node.pool[:GKE_KEEPS]}"):
        return True
    if node.name.startswith("gke-") and not node.name.startswith(f"gke-{cluster[:GKE_KEEPS]}"):
        return False
    return None
