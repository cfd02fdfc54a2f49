"""Says how full each pool is, and whether it may grow. Most autoscalers cannot be seen, so doubt counts as growth."""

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
# Every cloud's controller sets this label, and so do two distributions on any machine.
INSTANCE_TYPE = "node_kubernetes_io_instance_type"
NOT_A_CLOUD = (None, "k3s", "rke2")


@dataclass(frozen=True)
class PoolPressure:
    inventory: Inventory
    fixed: Collection[str]
    """The pools that the settings say no autoscaler grows."""

    def load(self, pool: str, resource: str) -> float:
        """Returns the share of a resource in a pool that is requested."""
        nodes = [node.resources for node in self._nodes[pool]]
        requested = sum(node.requested.get(resource, 0) for node in nodes)
        return requested / sum(node.allocatable.get(resource, 0) for node in nodes)

    def may_grow(self, pool: str) -> bool:
        return pool in self._growing

    def may_start_from_zero(self, request: PodRequest, named_pool: str | None) -> bool:
        """Whether an autoscaled pool that has no GPU node now could take a pod, which may ask for one pool by name."""
        for pool, limit in self.inventory.pool_limits.items():
            allows_its_gpus = all(limit.amounts.get(resource) != 0 for resource in request.gpus)
            if pool not in self._nodes and named_pool in (None, pool) and allows_its_gpus:
                return True
        return False

    def may_bring_another_kind_of_node(self, request: PodRequest, named_pool: str | None) -> bool:
        """Whether a node unlike the present ones may yet come for a pod.

        A cloud's group that is scaled to zero leaves no trace, and may be the only one with GPUs.
        """
        if named_pool in self._nodes:
            return named_pool in self._growing
        return bool(named_pool or self._growing or not self._nodes) or self.may_start_from_zero(request, None)

    @cached_property
    def _nodes(self) -> dict[str, list[Node]]:
        """The nodes of each pool."""
        pools = defaultdict(list)
        for node in self.inventory.nodes.values():
            pools[node.pool].append(node)
        return dict(pools)

    @cached_property
    def _growing(self) -> set[str]:
        """The pools that are known to be autoscaled, and those in a cloud that are not said to be fixed."""
        growing = set()
        for pool, nodes in self._nodes.items():
            if self.inventory.is_autoscaled(pool) or (pool not in self.fixed and any(map(_is_in_a_cloud, nodes))):
                growing.add(pool)
        return growing


def _is_in_a_cloud(node: Node) -> bool:
    labels = node.resources.labels
    is_in_a_group = any(label.startswith(GROUP_LABELS) for label in labels)
    return bool(node.manager) or labels.get(INSTANCE_TYPE) not in NOT_A_CLOUD or is_in_a_group
