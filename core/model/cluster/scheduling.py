"""What the scheduler goes by: what a pod asks for, where it may run, and what a node has left.

GPU resources are named as in a manifest. Other resources, and labels, are spelt as kube-state-metrics spells them.
CPU is in millicores.
"""

from core.model.base import Frozen
from core.model.cluster.selectors import LabelRequirement
from core.model.reasons import Reason, Wording

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
# A node's name is kept among its labels under this key, since `matchFields` can select by it.
NODE_NAME = "metadata.name"
CORDON = "node.kubernetes.io/unschedulable"
NOT_READY = "node.kubernetes.io/not-ready"
HELD_BY_KUEUE = "Kueue"


class Unmodelled(Wording):
    """A constraint on a pod that the scheduler follows, and that gpuwaste cannot see or does not work out."""

    VOLUMES = "its volumes"
    UNSEEN_AFFINITY = "its affinity"
    UNSEEN_TOLERATIONS = "its tolerations, which are not exported"
    POD_AFFINITY = "its affinity to other pods"
    TOPOLOGY_SPREAD = "its topology spread"
    HOST_PORTS = "its host ports"
    RESOURCE_CLAIMS = "its resource claims"
    OWN_SCHEDULER = "its own scheduler"


class Taint(Frozen):
    key: str
    value: str = ""
    effect: str = "NoSchedule"


class Toleration(Frozen):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def allows(self, taint: Taint) -> bool:
        is_about_it = self.key in ("", taint.key) and self.effect in ("", taint.effect)
        return is_about_it and (self.operator == "Exists" or self.value == taint.value)


class NodeResources(Frozen):
    """A node as the scheduler sees it."""

    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    """Its taints, which include a cordon and not being ready."""
    allocatable: dict[str, float] = {}
    gpu_resources: frozenset[str] = frozenset()
    """The names in `allocatable` under which it offers GPUs."""
    requested: dict[str, float] = {}
    requested_by_daemons: dict[str, float] = {}
    """The part of `requested` that a new node would have too."""

    @property
    def gpu_units(self) -> float:
        """How many GPUs, slices or time-slices it offers in all."""
        return sum(self.allocatable.get(resource, 0) for resource in self.gpu_resources)


class PlacementRules(Frozen):
    """A pod's rules on which nodes it may run."""

    selector: tuple[LabelRequirement, ...] = ()
    affinity: tuple[tuple[LabelRequirement, ...], ...] = ()
    """The terms of its required node affinity. A node must meet all requirements of any one term."""
    tolerations: tuple[Toleration, ...] = ()

    def selects(self, node: NodeResources) -> bool:
        """Whether the node selector admits a node."""
        return all(requirement.holds(node.labels) for requirement in self.selector)

    def has_affinity_for(self, node: NodeResources) -> bool:
        """Whether the node affinity admits a node. An empty term admits none."""
        for term in self.affinity:
            if term and all(requirement.holds(node.labels) for requirement in term):
                return True
        return not self.affinity

    def barred_by(self, node: NodeResources) -> Taint | None:
        """Returns the first taint that keeps the pod off a node."""
        for taint in node.taints:
            is_tolerated = any(toleration.allows(taint) for toleration in self.tolerations)
            if taint.effect != "PreferNoSchedule" and not is_tolerated:
                return taint
        return None


class PodRequest(Frozen):
    """All that one pod asks of the scheduler."""

    amounts: tuple[tuple[str, float], ...] = ()
    """How much it needs of each resource."""
    gpu_resources: frozenset[str] = frozenset()
    """The names in `amounts` that stand for GPUs."""
    rules: PlacementRules = PlacementRules()
    priority: int = 0
    unmodelled: tuple[Unmodelled, ...] = ()
    """What else may decide where it runs."""
    held_by: str | None = None
    """What keeps it from reaching the scheduler, such as Kueue."""

    @property
    def gpus(self) -> dict[str, float]:
        """How many GPUs it asks for, by resource."""
        return {resource: amount for resource, amount in self.amounts if resource in self.gpu_resources}


class PoolLimit(Frozen):
    """How large an autoscaler may make a pool."""

    source: str
    """Where the limit is set, in words."""
    amounts: dict[str, float] = {}
    """The most of each resource, or of `nodes`. With no entry, there is no limit."""
    used: dict[str, float] = {}


class UnblockedJob(Frozen):
    """The waiting job that a change would make room for."""

    job: str
    waited_hours: float
    unless: tuple[Reason, ...] = ()
    """What could still stop it."""
