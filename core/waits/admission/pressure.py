"""How full each pool is, and whether it may grow. Most autoscalers cannot be seen, so doubt counts as growth."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from core.model.cluster.inventory import Inventory, Node
from core.model.cluster.scheduling import PodRequest

# How labels start on nodes that come from a group which something could resize.
GROUP_LABELS = (
    "karpenter_sh_",
    "kubernetes_azure_com_",
    "doks_digitalocean_com_",
    "kops_k8s_io_",
    "cluster_x_k8s_io_",
    "machine_openshift_io_",
)
# Every cloud's controller sets it, and so do these two distributions on any machine.
INSTANCE_TYPE, NO_CLOUD = "node_kubernetes_io_instance_type", (None, "k3s", "rke2")


@dataclass(frozen=True)
class PoolPressure:
    inventory: Inventory
    fixed: Collection[str]

    @cached_property
    def _nodes(self) -> dict[str, list[Node]]:
        pools = defaultdict(list)
        for node in self.inventory.nodes.values():
            pools[node.pool].append(node)
        return dict(pools)

    @cached_property
    def _growing(self) -> set[str]:
        in_cloud = {pool for pool, nodes in self._nodes.items() if any(map(_is_in_a_cloud, nodes))}
        return (in_cloud - set(self.fixed)) | set(filter(self.inventory.is_autoscaled, self._nodes))

    def load(self, pool: str, resource: str) -> float:
        hosts = [node.host for node in self._nodes[pool]]
        return sum(h.requested.get(resource, 0) for h in hosts) / sum(h.allocatable.get(resource, 0) for h in hosts)

    def may_grow(self, pool: str) -> bool:
        return pool in self._growing

    def may_start(self, request: PodRequest, named: str | None) -> bool:
        """Whether an autoscaled pool with no GPU node now could take it. `named` is the pool that it asks for."""
        return any(
            pool not in self._nodes and named in (None, pool) and all(limit.amounts.get(r, 1) for r in request.gpus)
            for pool, limit in self.inventory.pool_limits.items()
        )

    def may_bring_another_kind(self, request: PodRequest, named: str | None) -> bool:
        """Of node. A cloud's group that is scaled to zero leaves no trace, and may be all that has GPUs."""
        if named in self._nodes:
            return named in self._growing
        return bool(named or self._growing or not self._nodes) or self.may_start(request, None)


def _is_in_a_cloud(node: Node) -> bool:
    labels = node.host.labels
    return bool(node.manager) or labels.get(INSTANCE_TYPE) not in NO_CLOUD or any(map(_names_a_group, labels))


def _names_a_group(label: str) -> bool:
    return label.startswith(GROUP_LABELS)
