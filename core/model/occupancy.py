"""Who had which node's GPUs, hour by hour, pods and nodes that have since gone included."""

from dataclasses import dataclass

from core.model.base import Frozen
from core.model.cluster import Category, Node
from core.model.history import Mask, Values


class Tenant(Frozen):
    workload: str
    """Its key."""
    namespace: str
    team: str
    category: Category
    is_kept: bool


@dataclass(frozen=True, slots=True)
class Stay:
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
class Occupancy:
    node: Node
    available: Values
    stays: list[Stay]
    is_apportioned: bool
    """Whether some activity had to be shared out among pods that DCGM does not tell apart."""
    is_guessed: bool
    """Whether the node has gone, and left no word of its pool or of being spot."""
