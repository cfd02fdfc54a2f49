"""Every GPU workload and node that a scan saw, wasteful or not, so that commands know their names between scans."""

from collections.abc import Collection
from typing import Self

from core.model.base import Frozen
from core.model.cluster.inventory import Inventory, Workload
from core.model.names import as_model, own_names
from core.model.waste.findings import Subject


class ListedWorkload(Subject):
    team: str
    user: str | None
    pods: tuple[str, ...]
    nodes: tuple[str, ...]

    @classmethod
    def of(cls, workload: Workload) -> Self:
        return cls(
            namespace=workload.namespace,
            name=workload.name,
            object_kind=workload.kind,
            team=workload.team,
            user=workload.user,
            pods=tuple(pod.name for pod in workload.pods),
            nodes=tuple(workload.gpus_by_node),
        )

    @property
    def own_names(self) -> set[str]:
        """Its long and short names, its owner's, and its pods'."""
        return own_names(self, self.user) | {*self.pods, *(f"{self.namespace}/{pod}" for pod in self.pods)}

    @property
    def group_names(self) -> set[str]:
        """The names of its team, its namespace and its nodes."""
        return set(filter(None, [self.team, self.namespace, *self.nodes]))


class Directory(Frozen):
    workloads: tuple[ListedWorkload, ...] = ()
    pool_of_node: dict[str, str] = {}
    model_of_node: dict[str, str] = {}

    @classmethod
    def of(cls, inventory: Inventory) -> Self:
        nodes = [*inventory.nodes.values(), *(unreached.node for unreached in inventory.out_of_reach)]
        return cls(
            workloads=tuple(map(ListedWorkload.of, inventory.workloads.values())),
            pool_of_node={node.name: node.pool for node in nodes},
            model_of_node={node.name: node.model for node in nodes},
        )

    def workload_of_pod(self, pod: str) -> str | None:
        """Returns the name of the workload that has a pod, whose name may start with its namespace."""
        for workload in self.workloads:
            if pod.removeprefix(f"{workload.namespace}/") in workload.pods and workload.object_kind != "Pod":
                return workload.name
        return None

    def hardware_names(self, nodes: Collection[str], typed: str) -> set[str]:
        """Returns the names of some nodes' pools, and what someone typed if it fits the model of their GPUs."""
        pools = {self.pool_of_node[node] for node in nodes if node in self.pool_of_node}
        return pools | as_model(typed, map(self.model_of_node.get, nodes))

    @property
    def names(self) -> set[str]:
        """Every name of a workload, a pod, an owner, a team, a namespace, a pool or a node."""
        names = {*self.pool_of_node, *self.pool_of_node.values()}
        for workload in self.workloads:
            names |= workload.own_names | workload.group_names
        return names
