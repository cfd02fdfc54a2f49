"""Who had which node's GPUs, hour by hour, pods and nodes that have since gone included."""

from dataclasses import dataclass

from core.model.base import Frozen
from core.model.cluster.history import Mask, Values
from core.model.cluster.inventory import Node, WorkloadClass


class Tenant(Frozen):
    workload: str
    """Its key."""
    namespace: str
    team: str
    category: WorkloadClass
    is_kept: bool


@dataclass(frozen=True, slots=True)
class PodGpuHours:
    """One pod's name on one node. The arrays are GPU-hours by bucket, each a part of the one before."""

    tenant: Tenant
    held: Values
    seen: Values
    active: Values
    worked: Mask
    """Whether any signal showed any work, however little."""
    unused: Values
    """What was seen on those of its GPUs that never worked."""


@dataclass(frozen=True)
class NodeGpuHours:
    node: Node
    available: Values
    stays: list[PodGpuHours]
    is_apportioned: bool
    """Whether some activity had to be shared out among pods that DCGM does not tell apart."""
    is_guessed: bool
    """Whether the node has gone, and left no word of its pool or of being spot."""
