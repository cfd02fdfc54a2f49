"""Finds and labels a node pool in a repository: a Karpenter NodePool, or a node group in eksctl's ClusterConfig."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from core.actions.changes import Caution, Change, DeclinedError, Definition, DefinitionFinder, Search, SetField
from core.model.cluster.inventory import Inventory, Node
from core.model.cluster.selectors import metric_label_name
from core.model.reasons import Wording
from core.model.trees import Keys, dig, list_at, text_at
from core.model.waste.findings import Finding, Subject

NO_GKE_PLUGIN = metric_label_name("gke-no-default-nvidia-gpu-device-plugin")


class PoolDecline(Wording):
    GKE = "GKE sets a pool's size and sharing itself, usually through Terraform"


class PoolCaution(Wording):
    REPLACE_THE_GROUP = (
        "eksctl cannot change a group's labels in place, so someone must replace the group and its nodes in the "
        "cluster {cluster}."
    )
    KARPENTER_REPLACES = (
        "Karpenter will replace every node of the pool, which restarts its pods. "
        "It still plans by whole GPUs, unless a NodeOverlay tells it of the shares."
    )


class PoolDefinition(NamedTuple):
    source: Definition
    eksctl_group: Keys = ()
    """Where in a ClusterConfig the node group is. It is empty for a Karpenter NodePool."""

    @property
    def content(self) -> Any:
        return dig(self.source.content, *self.eksctl_group)

    @property
    def eksctl_cluster(self) -> str:
        return text_at(self.source.content, "metadata", "name")


def pool_of(finding: Finding) -> Subject:
    return Subject(namespace=None, name=finding.node_pool or "", object_kind="NodePool")


def runs_gkes_plugin(nodes: list[Node]) -> bool:
    """Whether GKE's own device plugin runs on some nodes.

    The GPU operator's labels then do nothing, and a pool's GPUs are shared only as the pool was created.
    """
    return any(node.manager == "GKE" and node.resources.labels.get(NO_GKE_PLUGIN) != "true" for node in nodes)


def find_pool(name: str, finder: DefinitionFinder, inventory: Inventory) -> PoolDefinition:
    """Returns the definition of a pool. If both tools have one of that name, the nodes' labels say which is meant."""
    managers = {node.manager for node in inventory.nodes_in(name)}
    if "GKE" in managers:
        raise DeclinedError(PoolDecline.GKE)
    karpenter = _karpenter_pools(name, finder)
    eksctl = _eksctl_groups(name, finder)
    pools = (eksctl or karpenter) if "EKS" in managers else (karpenter or eksctl)
    source = finder.only([pool.source for pool in pools], Search(f"Karpenter NodePool or eksctl group {name}", name))
    return next(pool for pool in pools if pool.source is source)


def label_pool(pool: PoolDefinition, label: str, value: str) -> Iterator[Change]:
    """Yields the change that labels all of a pool's nodes. A label put on by hand is lost when a node is replaced."""
    if pool.eksctl_group:
        yield SetField(pool.source, (*pool.eksctl_group, "labels", label), value)
        yield Caution(PoolCaution.REPLACE_THE_GROUP, cluster=pool.eksctl_cluster)
    else:
        yield SetField(pool.source, ("spec", "template", "metadata", "labels", label), value)
        yield Caution(PoolCaution.KARPENTER_REPLACES)


def _karpenter_pools(name: str, finder: DefinitionFinder) -> list[PoolDefinition]:
    pools = []
    for pool in finder.objects("NodePool"):
        if pool.name == name and text_at(pool.content, "apiVersion").startswith("karpenter.sh/"):
            pools.append(PoolDefinition(pool))
    return pools


def _eksctl_groups(name: str, finder: DefinitionFinder) -> list[PoolDefinition]:
    groups = []
    for config in finder.objects("ClusterConfig"):
        for key in ("managedNodeGroups", "nodeGroups"):
            for position, group in enumerate(list_at(config.content, key)):
                if text_at(group, "name") == name:
                    groups.append(PoolDefinition(config, (key, position)))
    return groups
