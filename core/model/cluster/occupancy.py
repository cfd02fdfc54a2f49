"""Who had which node's GPUs, hour by hour, for the bill. It includes pods and nodes that have since gone."""

from dataclasses import dataclass

from core.model.base import Frozen
from core.model.cluster.history import Mask, Values
from core.model.cluster.inventory import Node
from core.model.cluster.kinds import WorkloadClass


class Tenant(Frozen):
    """Whom a pod's GPU-hours are billed to."""

    workload: str
    """The key of the pod's workload."""
    namespace: str
    team: str
    category: WorkloadClass
    is_kept: bool


@dataclass(frozen=True, slots=True)
class PodGpuHours:
    """The GPU-hours of one pod name on one node, by bucket."""

    tenant: Tenant
    held: Values
    seen: Values
    """The part of `held` for which there are GPU metrics."""
    active: Values
    """The part of `seen` in which kernels ran."""
    worked: Mask
    """Whether any signal showed any work, however little."""
    unused: Values
    """The part of `seen` on those of its GPUs that never worked."""


@dataclass(frozen=True)
class NodeGpuHours:
    """The GPU-hours that one node offered, by bucket, and the pods that had them."""

    node: Node
    available: Values
    pods: list[PodGpuHours]
    is_apportioned: bool
    """Whether some activity had to be shared out among pods that the metrics do not tell apart."""
    is_guessed: bool
    """Whether the node has gone, and nothing tells its pool or whether it was spot."""
