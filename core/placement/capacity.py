"""What each GPU node has left, and how many pods of one shape that would hold. It filters as the scheduler does."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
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
    is_gpu,
    resource_name,
)

Amounts = Iterable[tuple[str, float]]
Gang = tuple[tuple[PodRequest, int], ...]
"""A job's waiting pods: each shape with its number, the largest first."""

# Every node has these, so one that shows none has not been seen to lack them.
ON_EVERY_NODE = (CPU, MEMORY, PODS)
NOUNS = {CPU: "CPU", MEMORY: "memory", PODS: "room for pods"}
TAINTS = {CORDON: "cordoned", NOT_READY: "not ready", "node.kubernetes.io/unreachable": "not ready"}
SELECTOR, AFFINITY, ADMITTED = "outside its node selector", "outside its node affinity", ""
TOO_FEW_GPUS = "too few GPUs free"


@dataclass(frozen=True)
class Nodes:
    """What no placement changes, and so is worked out once."""

    all: list[Node]
    _allocatable: dict[str, Values] = field(default_factory=dict)
    _free: dict[str, Values] = field(default_factory=dict)
    _objections: dict[PlacementRules, dict[str, Mask]] = field(default_factory=dict)

    @cached_property
    def index(self) -> dict[str, int]:
        return {node.name: n for n, node in enumerate(self.all)}

    def allocatable(self, resource: str) -> Values:
        if resource not in self._allocatable:
            unseen = math.inf if resource in ON_EVERY_NODE else 0.0
            self._allocatable[resource] = np.array([n.host.allocatable.get(resource, unseen) for n in self.all])
        return self._allocatable[resource]

    def free(self, resource: str) -> Values:
        if resource not in self._free:
            self._free[resource] = self.allocatable(resource) - [n.host.requested.get(resource, 0) for n in self.all]
        return self._free[resource]

    def objections(self, rules: PlacementRules) -> dict[str, Mask]:
        """The nodes that are ruled out however empty, by the reason and with the nearest misses last."""
        if rules not in self._objections:
            each = [_objection(rules, node.host) for node in self.all]
            reasons = [SELECTOR, AFFINITY, *sorted(set(each), reverse=True), ADMITTED]
            self._objections[rules] = {why: np.array(each, dtype=str) == why for why in reasons}
        return self._objections[rules]

    def admitted(self, rules: PlacementRules) -> Mask:
        return self.objections(rules)[ADMITTED]


@dataclass(frozen=True)
class Capacity:
    """The nodes, after some pods have come or gone."""

    nodes: Nodes
    changed: Mapping[str, Values]

    @classmethod
    def on(cls, nodes: Iterable[Node]) -> "Capacity":
        return cls(Nodes(list(nodes)), {})

    def free(self, resource: str) -> Values:
        return self.changed[resource] if resource in self.changed else self.nodes.free(resource)

    def slots(self, request: PodRequest) -> Values:
        """By node."""
        return self._slots(request, [self.free(resource) for resource, _ in request.amounts])

    def slots_if_empty(self, request: PodRequest) -> Values:
        return self._slots(request, [self.nodes.allocatable(resource) for resource, _ in request.amounts])

    def _slots(self, request: PodRequest, free: list[Values]) -> Values:
        each = [left / amount for left, (_, amount) in zip(free, request.amounts, strict=True) if amount]
        most = np.min(each, axis=0)
        return np.where(self.nodes.admitted(request.rules), np.floor(most).clip(0), 0)

    def freeing(self, pods: Iterable[tuple[str, Amounts]], times: float = 1) -> "Capacity":
        """`pods` are each a node's name and what is given back there."""
        changed = {resource: values.copy() for resource, values in self.changed.items()}
        for node, amounts in pods:
            for resource, amount in amounts:
                if resource not in changed:
                    changed[resource] = self.nodes.free(resource).copy()
                changed[resource][self.nodes.index[node]] += amount * times
        return replace(self, changed=changed)

    def placing(self, request: PodRequest, pods: int = 1) -> tuple["Capacity", list[str]]:
        """As many as fit, on the tightest nodes first, and the node of each."""
        slots, placed = self.slots(request), list[str]()
        fitting = np.flatnonzero(slots)
        for n in fitting[np.argsort(slots[fitting], kind="stable")][:pods]:
            placed += [self.nodes.all[n].name] * int(min(slots[n], pods - len(placed)))
        return self.freeing(((node, request.amounts) for node in placed), -1) if placed else self, placed

    def placing_gang(self, gang: Gang) -> tuple["Capacity", PodRequest | None]:
        """What is left once those of its pods that fit are placed, and the first shape that did not all fit."""
        room, unplaced = self, None
        for request, pods in gang:
            room, placed = room.placing(request, pods)
            unplaced = unplaced or (request if len(placed) < pods else None)
        return room, unplaced

    def obstacles(self, request: PodRequest) -> dict[str, int]:
        """How many nodes each constraint rules out. A node counts under the first that does."""
        amounts = sorted(request.amounts, key=lambda pair: not is_gpu(pair[0]))
        has = {resource: self.nodes.allocatable(resource) for resource, _ in amounts}
        tests = [(f"no {resource_name(r)}", has[r] == 0) for r, _ in amounts]
        tests += [(why, nodes) for why, nodes in self.nodes.objections(request.rules).items() if why != ADMITTED]
        tests += [(_lack(r, "in all"), has[r] < amount) for r, amount in amounts]
        tests += [(_lack(r, "free"), self.free(r) < amount) for r, amount in amounts]
        left, counts = np.full(len(self.nodes.all), True), {}
        for why, fails in tests:
            if ruled_out := int((left & fails).sum()):
                counts[why], left = ruled_out, left & ~fails
        return counts


def gang_of(pending_pods: Iterable[PendingPods]) -> Gang:
    shapes: Counter[PodRequest] = Counter()
    for waiter in pending_pods:
        shapes[waiter.request] += waiter.pods
    return tuple(sorted(shapes.items(), key=lambda shape: -sum(shape[0].gpus.values())))


def _lack(resource: str, which: str) -> str:
    noun = NOUNS.get(resource, resource)
    return f"too few GPUs {which}" if is_gpu(resource) else f"too little {noun} {which}"


def _objection(rules: PlacementRules, host: NodeResources) -> str:
    if not rules.selects(host):
        return SELECTOR
    if not rules.has_affinity_for(host):
        return AFFINITY
    taint = rules.barred_by(host)
    return TAINTS.get(taint.key, f"tainted {taint.key}") if taint else ADMITTED
