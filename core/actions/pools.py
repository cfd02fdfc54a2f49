"""A node pool as a repository has it: a Karpenter NodePool, or a node group in eksctl's ClusterConfig."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from core.actions.changes import Caution, Change, DeclinedError, Definition, Set, Sources, Wanted
from core.model.cluster.inventory import Inventory, Node
from core.model.cluster.scheduling import metric_label_name
from core.model.trees import Keys, dig, list_at, text_at
from core.model.waste.findings import Finding, Subject

NO_GKE_PLUGIN = metric_label_name("gke-no-default-nvidia-gpu-device-plugin")


class Pool(NamedTuple):
    source: Definition
    group: Keys = ()
    """Where the node group is, for eksctl."""

    @property
    def content(self) -> Any:
        return dig(self.source.content, *self.group)


def pool_of(finding: Finding) -> Subject:
    return Subject(namespace=None, name=finding.node_pool or "", object_kind="NodePool")


def nodes_of(name: str, inventory: Inventory) -> list[Node]:
    return [node for node in inventory.nodes.values() if node.pool == name]


def runs_gkes_plugin(name: str, inventory: Inventory) -> bool:
    """Then the GPU operator's labels do nothing, and a pool's cards are shared only as it was created."""
    nodes = nodes_of(name, inventory)
    return any(node.manager == "GKE" and node.host.labels.get(NO_GKE_PLUGIN) != "true" for node in nodes)


def find_pool(name: str, sources: Sources, inventory: Inventory) -> Pool:
    managers = {node.manager for node in nodes_of(name, inventory)}
    if "GKE" in managers:
        raise DeclinedError("GKE sets a pool's size and sharing itself, usually through Terraform")
    karpenter = [
        Pool(one)
        for one in sources.objects("NodePool")
        if one.name == name and text_at(one.content, "apiVersion").startswith("karpenter.sh/")
    ]
    eksctl = [
        Pool(config, (key, n))
        for config in sources.objects("ClusterConfig")
        for key in ("managedNodeGroups", "nodeGroups")
        for n, group in enumerate(list_at(config.content, key))
        if text_at(group, "name") == name
    ]
    pools = (eksctl or karpenter) if "EKS" in managers else (karpenter or eksctl)
    source = sources.only([pool.source for pool in pools], Wanted(f"Karpenter NodePool or eksctl group {name}", name))
    return next(pool for pool in pools if pool.source is source)


def label_pool(pool: Pool, label: str, value: str) -> Iterator[Change]:
    """On the pool, since a label put on a node by hand is lost when that node is replaced."""
    if pool.group:
        yield Set(pool.source, (*pool.group, "labels", label), value)
        yield Caution(
            "eksctl cannot change a group's labels in place, so someone must replace the group and its nodes in the "
            f"cluster {text_at(pool.source.content, 'metadata', 'name')}."
        )
    else:
        yield Set(pool.source, ("spec", "template", "metadata", "labels", label), value)
        yield Caution(
            "Karpenter will replace every node of the pool, which restarts its pods. "
            "It still plans by whole cards, unless a NodeOverlay tells it of the shares."
        )
