"""Works out how much further an autoscaler may grow a pool."""

import math
from typing import NamedTuple

from core.model.base import replace
from core.model.cluster.inventory import Inventory, Node
from core.model.cluster.scheduling import PodRequest, PoolLimit
from core.model.words import count
from core.placement.capacity import Capacity


class Growth(NamedTuple):
    """How many more pods would fit on the nodes that a pool may still get."""

    slots: int | None
    """The number of pods, or None if no limit is known."""
    in_words: str | None
    """The same for people, or None for a pool that is not autoscaled."""


def room_to_grow(request: PodRequest, nodes: list[Node], inventory: Inventory) -> Growth:
    """Returns how many such pods a pool could take by growing.

    `nodes` are the pool's nodes that the pod would accept.
    """
    pool = nodes[0].pool
    if not inventory.is_autoscaled(pool):
        return Growth(0, None)
    new_node = _new_node_like(nodes)
    slots_each = int(Capacity.on([new_node]).slots(request)[0])
    if not slots_each:
        return Growth(0, "none, as it would not fit a new node")

    limit = inventory.pool_limits.get(pool)
    if not limit:
        return Growth(None, f"{count(slots_each, 'slot')} for each new node, up to a limit that cannot be seen")
    more_nodes = _nodes_to_come(limit, new_node, inventory.nodes_in(pool))
    if more_nodes is None:
        return Growth(None, f"{count(slots_each, 'slot')} for each new node, with no limit in {limit.source}")
    if not more_nodes:
        return Growth(0, f"none, by {limit.source}")
    slots = more_nodes * slots_each
    return Growth(slots, f"{count(slots, 'slot')} on {count(more_nodes, 'more node')}")


def can_grow(pool: str, inventory: Inventory) -> bool:
    """Whether an autoscaler may add at least one more of a pool's smallest nodes."""
    limit = inventory.pool_limits.get(pool)
    if not limit:
        return inventory.is_autoscaled(pool)
    nodes = inventory.nodes_in(pool)
    return _nodes_to_come(limit, min(nodes, key=lambda node: node.gpus), nodes) != 0


def emptied(node: Node) -> Node:
    """Returns a node as it would be with only its DaemonSets, and with no passing taint such as a cordon."""
    taints = tuple(taint for taint in node.resources.taints if not taint.key.startswith("node.kubernetes.io/"))
    return replace(
        node, resources=replace(node.resources, requested=node.resources.requested_by_daemons, taints=taints)
    )


def _new_node_like(nodes: list[Node]) -> Node:
    """Returns what a new node is taken to be: like the largest, with only its DaemonSets and the pool's own taints."""
    largest = emptied(max(nodes, key=lambda node: node.gpus))
    on_all = tuple(taint for taint in largest.resources.taints if all(taint in node.resources.taints for node in nodes))
    return replace(largest, resources=replace(largest.resources, taints=on_all))


def _nodes_to_come(limit: PoolLimit, new_node: Node, nodes: list[Node]) -> int | None:
    """Returns how many more nodes like `new_node` fit under a pool's limit, or None if it limits nothing of theirs."""

    def amount_on(node: Node, resource: str) -> float:
        return 1 if resource == "nodes" else node.resources.allocatable.get(resource, 0)

    counts = []
    for resource, most in limit.amounts.items():
        each = amount_on(new_node, resource)
        if each:
            used = limit.used.get(resource, sum(amount_on(node, resource) for node in nodes))
            counts.append(max(0, math.floor((most - used) / each)))
    return min(counts, default=None)
