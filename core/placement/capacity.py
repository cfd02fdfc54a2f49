"""Tracks what each GPU node has left, and how many pods of one shape that would hold.

Values are arrays with one entry for each node, so that thousands of nodes are filtered at once.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from core.model.cluster.history import Mask, Values
from core.model.cluster.inventory import Node, PendingPods
from core.model.cluster.scheduling import (
    CORDON,
    CPU,
    MEMORY,
    NOT_READY,
    PODS,
    NodeResources,
    PlacementRules,
    PodRequest,
)
from core.model.reasons import Reason, Wording

Amounts = Iterable[tuple[str, float]]
"""Resources, each with an amount."""
Gang = tuple[tuple[PodRequest, int], ...]
"""The waiting pods of one job: each shape of pod with its number, the largest shape first."""

# Every node has these, so one that shows none has not been seen to lack them.
ON_EVERY_NODE = (CPU, MEMORY, PODS)
RESOURCE_NOUNS = {CPU: "CPU", MEMORY: "memory", PODS: "room for pods"}
UNREACHABLE = "node.kubernetes.io/unreachable"


class Obstacle(Wording):
    """Why a pod cannot run on a node."""

    NO_SUCH_RESOURCE = "no {resource}"
    NODE_SELECTOR = "outside its node selector"
    NODE_AFFINITY = "outside its node affinity"
    CORDONED = "cordoned"
    NOT_READY = "not ready"
    TAINTED = "tainted {key}"
    TOO_FEW_GPUS = "too few GPUs in all"
    TOO_LITTLE = "too little {resource} in all"
    TOO_FEW_GPUS_FREE = "too few GPUs free"
    TOO_LITTLE_FREE = "too little {resource} free"


@dataclass(frozen=True)
class NodeSet:
    """Some nodes as they are now. What is worked out about them is kept, since no placement changes it."""

    all: list[Node]
    _allocatable: dict[str, Values] = field(default_factory=dict)
    _free: dict[str, Values] = field(default_factory=dict)
    _excluded: dict[PlacementRules, dict[Reason, Mask]] = field(default_factory=dict)
    _admitted: dict[PlacementRules, Mask] = field(default_factory=dict)

    @cached_property
    def index(self) -> dict[str, int]:
        """Each node's position in the arrays, by name."""
        return {node.name: position for position, node in enumerate(self.all)}

    def allocatable(self, resource: str) -> Values:
        if resource not in self._allocatable:
            if_unseen = math.inf if resource in ON_EVERY_NODE else 0.0
            amounts = [node.resources.allocatable.get(resource, if_unseen) for node in self.all]
            self._allocatable[resource] = np.array(amounts)
        return self._allocatable[resource]

    def free(self, resource: str) -> Values:
        if resource not in self._free:
            requested = [node.resources.requested.get(resource, 0) for node in self.all]
            self._free[resource] = self.allocatable(resource) - requested
        return self._free[resource]

    def excluded(self, rules: PlacementRules) -> dict[Reason, Mask]:
        """Returns the nodes that a pod's rules exclude however empty they are, by obstacle, the nearest misses last."""
        if rules not in self._excluded:
            obstacles = [_excluded_by(rules, node.resources) for node in self.all]
            by_taint = sorted({obstacle for obstacle in obstacles if obstacle}, key=str, reverse=True)
            masks = {}
            for obstacle in [Reason(Obstacle.NODE_SELECTOR), Reason(Obstacle.NODE_AFFINITY), *by_taint]:
                masks[obstacle] = np.array([found == obstacle for found in obstacles], dtype=bool)
            self._excluded[rules] = masks
        return self._excluded[rules]

    def admitted(self, rules: PlacementRules) -> Mask:
        """Returns the nodes that a pod's selector, affinity and tolerations allow."""
        if rules not in self._admitted:
            allowed = [_excluded_by(rules, node.resources) is None for node in self.all]
            self._admitted[rules] = np.array(allowed, dtype=bool)
        return self._admitted[rules]


@dataclass(frozen=True)
class Capacity:
    """What some nodes would have free after pods have come or gone. Each change returns a new capacity."""

    nodes: NodeSet
    changed: Mapping[str, Values]
    """What is free of each resource that differs from now."""

    @classmethod
    def on(cls, nodes: Iterable[Node]) -> "Capacity":
        """Returns the capacity of some nodes as they are now."""
        return cls(NodeSet(list(nodes)), {})

    def free(self, resource: str) -> Values:
        return self.changed[resource] if resource in self.changed else self.nodes.free(resource)

    def with_free(self, resource: str, free: Values) -> "Capacity":
        """Returns the capacity with other free amounts of one resource."""
        return Capacity(self.nodes, {**self.changed, resource: free})

    def slots(self, request: PodRequest) -> Values:
        """Returns how many such pods would fit on each node."""
        return self._slots(request, self.free)

    def slots_if_empty(self, request: PodRequest) -> Values:
        """Returns how many such pods would fit on each node if nothing else ran there."""
        return self._slots(request, self.nodes.allocatable)

    def _slots(self, request: PodRequest, available: Callable[[str], Values]) -> Values:
        by_resource = [available(resource) / amount for resource, amount in request.amounts if amount]
        slots = np.floor(np.min(by_resource, axis=0)).clip(0)
        return np.where(self.nodes.admitted(request.rules), slots, 0)

    def freeing(self, pods: Iterable[tuple[str, Amounts]]) -> "Capacity":
        """Returns the capacity after some pods have gone. Each is a node's name and what is given back there."""
        changed = {resource: free.copy() for resource, free in self.changed.items()}
        for node, amounts in pods:
            for resource, amount in amounts:
                if resource not in changed:
                    changed[resource] = self.nodes.free(resource).copy()
                changed[resource][self.nodes.index[node]] += amount
        return Capacity(self.nodes, changed)

    def taking(self, request: PodRequest, nodes: Iterable[str]) -> "Capacity":
        """Returns the capacity after one such pod has started on each of these nodes."""
        taken = [(resource, -amount) for resource, amount in request.amounts]
        return self.freeing((node, taken) for node in nodes)

    def placing(self, request: PodRequest, pods: int = 1) -> tuple["Capacity", list[str]]:
        """Places as many pods as fit, on the fullest nodes first. Returns what is left, and the node of each pod."""
        slots = self.slots(request)
        with_slots = np.flatnonzero(slots)
        fullest_first = with_slots[np.argsort(slots[with_slots], kind="stable")]
        placed: list[str] = []
        for position in fullest_first[:pods]:
            pods_here = int(min(slots[position], pods - len(placed)))
            placed += [self.nodes.all[position].name] * pods_here
        if not placed:
            return self, []
        return self.taking(request, placed), placed

    def placing_gang(self, gang: Gang) -> tuple["Capacity", PodRequest | None]:
        """Places those of a job's pods that fit. Returns what is left, and the first shape that did not all fit."""
        capacity = self
        unplaced = None
        for request, pods in gang:
            capacity, placed = capacity.placing(request, pods)
            if len(placed) < pods and unplaced is None:
                unplaced = request
        return capacity, unplaced

    def fits(self, gang: Gang) -> bool:
        """Whether all of a job's pods could be placed at once."""
        _, unplaced = self.placing_gang(gang)
        return unplaced is None

    def obstacles(self, request: PodRequest) -> dict[Reason, int]:
        """Counts the nodes that each obstacle rules out for a pod. A node counts only under the first that does."""
        remaining = np.full(len(self.nodes.all), True)
        counts = {}
        for obstacle, nodes in self._filters(request):
            ruled_out = int((remaining & nodes).sum())
            if ruled_out:
                counts[obstacle] = ruled_out
                remaining &= ~nodes
        return counts

    def _filters(self, request: PodRequest) -> Iterator[tuple[Reason, Mask]]:
        """Yields each obstacle with the nodes that it rules out, from the most lasting to the most passing."""
        gpus_first = sorted(request.amounts, key=lambda pair: pair[0] not in request.gpu_resources)
        for resource, _ in gpus_first:
            yield Reason(Obstacle.NO_SUCH_RESOURCE, resource=resource), self.nodes.allocatable(resource) == 0
        yield from self.nodes.excluded(request.rules).items()
        for available, of_gpus, of_others in (
            (self.nodes.allocatable, Obstacle.TOO_FEW_GPUS, Obstacle.TOO_LITTLE),
            (self.free, Obstacle.TOO_FEW_GPUS_FREE, Obstacle.TOO_LITTLE_FREE),
        ):
            for resource, amount in gpus_first:
                if resource in request.gpu_resources:
                    obstacle = Reason(of_gpus)
                else:
                    obstacle = Reason(of_others, resource=RESOURCE_NOUNS.get(resource, resource))
                yield obstacle, available(resource) < amount


def gang_of(pending_pods: Iterable[PendingPods]) -> Gang:
    """Groups a job's waiting pods by their shape."""
    shapes: Counter[PodRequest] = Counter()
    for pending in pending_pods:
        shapes[pending.request] += pending.pods
    return tuple(sorted(shapes.items(), key=lambda shape: -sum(shape[0].gpus.values())))


def _excluded_by(rules: PlacementRules, node: NodeResources) -> Reason | None:
    """Returns the rule of a pod's that keeps it off a node, if any does."""
    if not rules.selects(node):
        return Reason(Obstacle.NODE_SELECTOR)
    if not rules.has_affinity_for(node):
        return Reason(Obstacle.NODE_AFFINITY)
    taint = rules.barred_by(node)
    if taint is None:
        return None
    if taint.key == CORDON:
        return Reason(Obstacle.CORDONED)
    if taint.key in (NOT_READY, UNREACHABLE):
        return Reason(Obstacle.NOT_READY)
    return Reason(Obstacle.TAINTED, key=taint.key)
