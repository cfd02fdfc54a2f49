"""What the scheduler goes by: what a pod asks for, where it may run, and what a node has left.

Names of labels and resources are spelt as kube-state-metrics spells them, and CPU is in millicores.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

from core.model.base import Frozen

GPU, CPU, MEMORY, PODS = "nvidia_com_gpu", "cpu", "memory", "pods"
# Whole, time-sliced and MIG.
GPU_RESOURCE = "nvidia_com_(gpu|gpu_shared|mig_[0-9].*)"
# What `matchFields` asks for, among a node's labels.
NODE_NAME = "metadata.name"
CORDON, NOT_READY = "node.kubernetes.io/unschedulable", "node.kubernetes.io/not-ready"
# Constraints that are not modelled, and that seldom stop a pod.
VOLUMES, UNSEEN = "its volumes", "its affinity"


@lru_cache(maxsize=4096)
def metric_label_name(key: str) -> str:
    return re.sub(r"[^a-z0-9_]", "_", re.sub(r"([a-z0-9])([A-Z])", r"\1_\2", key).lower())


@lru_cache(maxsize=256)
def is_gpu(resource: str) -> bool:
    return re.fullmatch(GPU_RESOURCE, resource) is not None


def resource_name(resource: str) -> str:
    """As a manifest has it."""
    if not is_gpu(resource):
        return resource
    return "nvidia.com/" + resource.removeprefix("nvidia_com_").replace("mig_", "mig-").replace("_", ".")


class LabelRequirement(Frozen):
    key: str
    operator: str = "In"
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        if self.operator in ("Gt", "Lt"):
            if not all(re.fullmatch(r"[-+]?\d{1,18}", text or "") for text in (value, *self.values[:1])):
                return False
            return (int(value or 0) - int(self.values[0])) * (1 if self.operator == "Gt" else -1) > 0
        found = value in self.values if self.operator in ("In", "NotIn") else value is not None
        return found == (self.operator in ("In", "Exists"))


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
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    """A cordon is one, and so is not being ready."""
    allocatable: dict[str, float] = {}
    requested: dict[str, float] = {}
    daemons: dict[str, float] = {}
    """The part of what is requested that a new node would have too."""


class PlacementRules(Frozen):
    selector: tuple[LabelRequirement, ...] = ()
    affinity: tuple[tuple[LabelRequirement, ...], ...] = ()
    """Any one of these must hold."""
    tolerations: tuple[Toleration, ...] = ()

    def selects(self, host: NodeResources) -> bool:
        return all(term.holds(host.labels) for term in self.selector)

    def has_affinity_for(self, host: NodeResources) -> bool:
        matches = (bool(terms) and all(term.holds(host.labels) for term in terms) for terms in self.affinity)
        return not self.affinity or any(matches)

    def barred_by(self, host: NodeResources) -> Taint | None:
        hard = (taint for taint in host.taints if taint.effect != "PreferNoSchedule")
        return next((taint for taint in hard if not any(one.allows(taint) for one in self.tolerations)), None)


class PodRequest(Frozen):
    """One pod's."""

    amounts: tuple[tuple[str, float], ...] = ()
    rules: PlacementRules = PlacementRules()
    priority: int = 0
    unmodelled: tuple[str, ...] = ()
    """What else may decide where it runs."""
    held_by: str | None = None
    """What keeps it from the scheduler altogether."""

    @property
    def gpus(self) -> dict[str, float]:
        return {resource: amount for resource, amount in self.amounts if is_gpu(resource)}


class PoolLimit(Frozen):
    """How large an autoscaler may make a pool."""

    source: str
    amounts: dict[str, float] = {}
    """By resource, or `nodes`. With none, there is no limit."""
    used: dict[str, float] = {}


class UnblockedJob(Frozen):
    """The waiting job that a change would make room for."""

    job: str
    waited_hours: float
    unless: tuple[str, ...] = ()
    """What could still stop it."""
