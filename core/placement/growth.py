"""How much further an autoscaler may take a pool."""

import math

from core.model.base import replace
from core.model.cluster.inventory import Inventory, Node
from core.model.cluster.scheduling import PodRequest, PoolLimit
from core.model.words import count
from core.placement.capacity import Capacity


def room_to_grow(request: PodRequest, nodes: list[Node], inventory: Inventory) -> tuple[int | None, str | None]:
    """The slots, and the same in words. A new node is taken to be like the largest, with only its DaemonSets."""
    pool, largest = nodes[0].pool, max(nodes, key=lambda node: node.gpus)
    if not inventory.is_autoscaled(pool):
        return 0, None
    lasting = tuple(taint for taint in largest.host.taints if all(taint in node.host.taints for node in nodes))
    lasting = tuple(taint for taint in lasting if not taint.key.startswith("node.kubernetes.io/"))
    new = replace(largest.host, requested=largest.host.daemons, taints=lasting)
    if not (each := int(Capacity.on([replace(largest, host=new)]).slots(request)[0])):
        return 0, "none, as it would not fit a new node"
    if not (limit := inventory.pool_limits.get(pool)):
        return None, f"{count(each, 'slot')} for each new node, up to a limit that cannot be seen"
    more = _nodes_to_come(limit, largest, [node for node in inventory.nodes.values() if node.pool == pool])
    if more is None:
        return None, f"{count(each, 'slot')} for each new node, with no limit in {limit.source}"
    room = f"{count(more * each, 'slot')} on {count(more, 'more node')}"
    return more * each, room if more else f"none, by {limit.source}"


def can_grow(pool: str, inventory: Inventory) -> bool:
    if not (limit := inventory.pool_limits.get(pool)):
        return inventory.is_autoscaled(pool)
    nodes = [node for node in inventory.nodes.values() if node.pool == pool]
    return _nodes_to_come(limit, min(nodes, key=lambda node: node.gpus), nodes) != 0


def _nodes_to_come(limit: PoolLimit, new: Node, nodes: list[Node]) -> int | None:
    counts = []
    for resource, most in limit.amounts.items():
        sizes = [(node.host.allocatable | {"nodes": 1}).get(resource, 0) for node in (new, *nodes)]
        if sizes[0]:
            counts.append(max(0, math.floor((most - limit.used.get(resource, sum(sizes[1:]))) / sizes[0])))
    return min(counts, default=None)
