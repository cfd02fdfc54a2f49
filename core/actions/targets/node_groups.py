"""The ways in which a repository can define a node pool, each read into one shape. A new way is one more function."""

import fnmatch
import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from core.actions.changes import Definition, DefinitionFinder
from core.model.reasons import Reason, Wording
from core.model.trees import Keys, dig, entries, flag_at, list_at, text_at

GKE_MODULE = re.compile(r"terraform-google-modules/(kubernetes-engine/google|terraform-google-kubernetes-engine)")
EKS_MODULE = re.compile(r"terraform-aws-modules/(eks/aws|terraform-aws-eks)")
AKS_MODULE = re.compile(r"Azure/(aks/azurerm|terraform-azurerm-aks)", re.IGNORECASE)
VARIABLE = re.compile(r"\$\{.*?\}|\{\{.*?\}\}")
# What a provider or a module adds to a name that is only a prefix.
GENERATED_SUFFIX = r"-?[0-9a-f]{8,}"
GKE_MODULE_SUFFIX = r"-[0-9a-f]{4}"
AKS_MODULE_SUFFIX = r"[0-9a-f]{4}"


class Manager(Enum):
    """What runs a pool's nodes."""

    KARPENTER = auto()
    EKS = auto()
    GKE = auto()
    AKS = auto()
    OPENSHIFT = auto()


class Unchangeable(Wording):
    INLINE_POOL = "{path} has the pool inside its cluster's resource, where a change may replace the whole cluster"
    SYSTEM_POOL = "in {path} it is a system pool, which AKS does not let go below one node"


class GroupDoubt(Wording):
    NOT_CREATED = "its create is false, going by the files"


class NodeGroup(NamedTuple):
    """One pool as a repository defines it."""

    source: Definition
    manager: Manager
    name: str
    size: Keys = ()
    """The field with its minimum, or with its fixed number of nodes. A Karpenter pool may have neither."""
    default_size: int = 1
    is_fixed: bool = False
    is_per_zone: bool = False
    suffix: str = ""
    """A pattern for what the live pool may have after `name`."""
    cluster: str = ""
    labels: Keys = ()
    """Where its nodes' labels go. It is empty where a new label is not known to leave the pool in place."""
    eksctl_list: str = ""
    """The list in eksctl's ClusterConfig that has it."""
    unchangeable: Unchangeable | None = None
    switches: tuple[str, ...] = ()
    """The fields that decide which other field has its size, or whether that may be 0."""
    inherits_labels: bool = False
    """Whether it gets default labels, all of which a map of its own would replace."""

    def is_named(self, live_name: str) -> bool:
        ending = live_name.removeprefix(self.name)
        return (
            bool(self.name)
            and live_name.startswith(self.name)
            and (not ending or bool(re.fullmatch(self.suffix, ending)))
        )

    def may_be_named(self, live_name: str) -> bool:
        """Whether its name would fit, given the right values for the variables in it."""
        pattern = VARIABLE.sub("*", self.name)
        return "*" in pattern and fnmatch.fnmatchcase(live_name, f"{pattern}*" if self.suffix else pattern)

    @property
    def has_a_wholly_unknown_name(self) -> bool:
        return not VARIABLE.sub("", self.name).strip("-")


def _karpenter(finder: DefinitionFinder) -> Iterator[NodeGroup]:
    for pool in finder.objects("NodePool"):
        if text_at(pool.content, "apiVersion").startswith("karpenter.sh/"):
            is_static = dig(pool.content, "spec", "replicas") is not None
            size = ("spec", "replicas") if is_static else ()
            labels = ("spec", "template", "metadata", "labels")
            yield NodeGroup(pool, Manager.KARPENTER, pool.name, size, is_fixed=is_static, labels=labels)


def _eksctl(finder: DefinitionFinder) -> Iterator[NodeGroup]:
    for config in finder.objects("ClusterConfig"):
        for key in ("managedNodeGroups", "nodeGroups"):
            for position, group in enumerate(list_at(config.content, key)):
                sizes = ("scalingConfig",) if dig(group, "scalingConfig") else ()
                desired = text_at(group, *sizes, "desiredCapacity")
                yield NodeGroup(
                    config.at(key, position),
                    Manager.EKS,
                    text_at(group, "name"),
                    (*sizes, "minSize"),
                    default_size=int(desired) if desired.isdecimal() else 2,
                    cluster=config.name,
                    labels=("labels",),
                    eksctl_list=key,
                )


def _eks_in_terraform(finder: DefinitionFinder) -> Iterator[NodeGroup]:
    for resource in finder.objects("aws_eks_node_group"):
        name = text_at(resource.content, "node_group_name")
        prefix = text_at(resource.content, "node_group_name_prefix")
        group = _eks_group(resource, name or prefix, text_at(resource.content, "cluster_name"))
        yield group._replace(size=("scaling_config", "min_size"), suffix="" if name else GENERATED_SUFFIX)
    for module in _modules(finder, EKS_MODULE):
        content = module.content
        if "eks-managed-node-group" in text_at(content, "source"):
            yield _eks_group(module, text_at(content, "name"), text_at(content, "cluster_name"))
        defaults = dig(content, "eks_managed_node_group_defaults")
        shared_minimum = text_at(defaults, "min_size")
        may_have_default_labels = isinstance(defaults, str) or bool(dig(defaults, "labels"))
        for key, settings in entries(dig(content, "eks_managed_node_groups")):
            cluster = text_at(content, "cluster_name") or text_at(content, "name")
            group = _eks_group(
                module.at("eks_managed_node_groups", key), text_at(settings, "name") or str(key), cluster
            )
            if flag_at(content, "create") is False:
                group = group._replace(source=group.source.doubted(Reason(GroupDoubt.NOT_CREATED)))
            yield group._replace(
                default_size=int(shared_minimum) if shared_minimum.isdecimal() else 1,
                inherits_labels=may_have_default_labels and dig(settings, "labels") is None,
            )


def _eks_group(source: Definition, name: str, cluster: str) -> NodeGroup:
    if flag_at(source.content, "create") is False:
        source = source.doubted(Reason(GroupDoubt.NOT_CREATED))
    return NodeGroup(
        source, Manager.EKS, name, ("min_size",), suffix=GENERATED_SUFFIX, cluster=cluster, labels=("labels",)
    )


def _gke_in_terraform(finder: DefinitionFinder) -> Iterator[NodeGroup]:
    for resource in finder.objects("google_container_node_pool"):
        yield _gke_pool(resource, text_at(resource.content, "cluster").rpartition("/")[2])
    for cluster in finder.objects("google_container_cluster"):
        for pool in _blocks(cluster, "node_pool"):
            yield _gke_pool(pool, cluster.name)._replace(unchangeable=Unchangeable.INLINE_POOL)
    for module in _modules(finder, GKE_MODULE):
        for pool in _blocks(module, "node_pools"):
            is_fixed = flag_at(pool.content, "autoscaling") is False
            has_total = dig(pool.content, "total_min_count") is not None
            size = "node_count" if is_fixed else "total_min_count" if has_total else "min_count"
            name = text_at(pool.content, "name")
            is_per_zone = size != "total_min_count"
            group = NodeGroup(
                pool, Manager.GKE, name, (size,), 1, is_fixed, is_per_zone, GKE_MODULE_SUFFIX, module.name
            )
            yield group._replace(switches=("autoscaling",))


def _gke_pool(pool: Definition, cluster: str) -> NodeGroup:
    name = text_at(pool.content, "name")
    suffix = "" if name else GENERATED_SUFFIX
    group = NodeGroup(pool, Manager.GKE, name or text_at(pool.content, "name_prefix"), suffix=suffix, cluster=cluster)
    if dig(pool.content, "autoscaling") is None:
        # A change to initial_node_count would replace the pool, so node_count is set even where only that is written.
        return group._replace(size=("node_count",), is_fixed=True, is_per_zone=True)
    if dig(pool.content, "autoscaling", "total_min_node_count") is not None:
        return group._replace(size=("autoscaling", "total_min_node_count"))
    return group._replace(size=("autoscaling", "min_node_count"), default_size=0, is_per_zone=True)


def _aks_in_terraform(finder: DefinitionFinder) -> Iterator[NodeGroup]:
    for resource in finder.objects("azurerm_kubernetes_cluster_node_pool"):
        is_system = text_at(resource.content, "mode") == "System"
        yield _aks_pool(resource, text_at(resource.content, "kubernetes_cluster_id").rpartition("/")[2], is_system)
    for cluster in finder.objects("azurerm_kubernetes_cluster"):
        for pool in _blocks(cluster, "default_node_pool"):
            yield _aks_pool(pool, cluster.name, is_system=True)
    for module in _modules(finder, AKS_MODULE):
        for key, settings in entries(dig(module.content, "node_pools")):
            is_system = text_at(settings, "mode") == "System"
            group = _aks_pool(module.at("node_pools", key), text_at(module.content, "cluster_name"), is_system)
            yield group._replace(suffix=AKS_MODULE_SUFFIX)


def _aks_pool(pool: Definition, cluster: str, is_system: bool) -> NodeGroup:
    switch = text_at(pool.content, "auto_scaling_enabled") or text_at(pool.content, "enable_auto_scaling")
    is_fixed = switch in ("", "false")
    return NodeGroup(
        pool,
        Manager.AKS,
        text_at(pool.content, "name"),
        ("node_count",) if is_fixed else ("min_count",),
        is_fixed=is_fixed,
        cluster=cluster,
        unchangeable=Unchangeable.SYSTEM_POOL if is_system else None,
        switches=("auto_scaling_enabled", "enable_auto_scaling", "mode"),
    )


def _openshift(finder: DefinitionFinder) -> Iterator[NodeGroup]:
    """Yields each MachineAutoscaler under the name of its MachineSet, and each MachineSet that has none."""
    autoscaled = set()
    for autoscaler in finder.objects("MachineAutoscaler"):
        name = text_at(autoscaler.content, "spec", "scaleTargetRef", "name")
        autoscaled.add(name)
        yield NodeGroup(autoscaler, Manager.OPENSHIFT, name, ("spec", "minReplicas"))
    for machines in finder.objects("MachineSet"):
        if machines.name not in autoscaled and text_at(machines.content, "apiVersion").startswith(
            "machine.openshift.io/"
        ):
            yield NodeGroup(machines, Manager.OPENSHIFT, machines.name, ("spec", "replicas"), is_fixed=True)


def _modules(finder: DefinitionFinder, source: re.Pattern[str]) -> list[Definition]:
    return [module for module in finder.objects("module") if source.search(text_at(module.content, "source"))]


def _blocks(parent: Definition, key: str) -> list[Definition]:
    """Returns each item of a list, or the one block that stands in its place."""
    content = dig(parent.content, key)
    if isinstance(content, dict):
        return [parent.at(key)]
    return [parent.at(key, position) for position in range(len(list_at(content)))]


READERS: dict[Manager, tuple[Callable[[DefinitionFinder], Iterator[NodeGroup]], ...]] = {
    Manager.KARPENTER: (_karpenter,),
    Manager.EKS: (_eksctl, _eks_in_terraform),
    Manager.GKE: (_gke_in_terraform,),
    Manager.AKS: (_aks_in_terraform,),
    Manager.OPENSHIFT: (_openshift,),
}
