"""Each pool as someone about to submit a job needs to know it, and what they had best do."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from core.fleet.fit import can_grow
from core.fleet.room import Room
from core.model.base import HOUR
from core.model.cluster import Category, Inventory, Node
from core.model.outlook import PoolState
from core.model.placement import GPU, PODS, Request, Rules, Toleration
from core.model.words import count, length, listing, model_words

USUAL = Request(
    amounts=((GPU, 1), (PODS, 1)), rules=Rules(tolerations=(Toleration(key="nvidia.com/gpu", operator="Exists"),))
)


def pool_states(inventory: Inventory) -> Iterator[PoolState]:
    nodes: dict[str, list[Node]] = defaultdict(list)
    for node in inventory.nodes.values():
        nodes[node.pool].append(node)
    workloads = inventory.workloads.values()
    waiting = defaultdict(list)
    for workload in workloads:
        for pool, since in {waiter.pool: waiter.since for waiter in workload.waiters}.items():
            waiting[pool].append(max(0, inventory.at - since) / HOUR)
    held: Counter[tuple[str, Category]] = Counter()
    for workload in workloads:
        held.update((inventory.nodes[pod.node].pool, workload.category) for pod in workload.pods)
    for name, members in sorted(nodes.items()):
        whole = [node for node in members if node.gpus == node.host.allocatable.get(GPU)]
        room = Room.on(whole)
        free = room.free(GPU)[room.slots(USUAL) > 0]
        yield PoolState(
            name=name,
            gpus=round(sum(node.gpus for node in members), 4),
            is_autoscaled=can_grow(name, inventory),
            is_interactive=held[name, Category.NOTEBOOK] + held[name, Category.SERVICE] > held[name, Category.BATCH],
            model=Counter(node.model for node in members).most_common(1)[0][0],
            largest_node=max(node.gpus for node in members),
            free=tuple(sorted(map(int, free), reverse=True)),
            waiting=len(waiting[name]),
            longest_wait_hours=round(max(waiting[name], default=0), 2),
        )


def matching(pools: Sequence[PoolState], name: str | None) -> list[PoolState]:
    """A pool's own name will do too."""
    named = [pool for pool in pools if name and pool.name.lower() == name.lower()]
    return named or [pool for pool in pools if not name or model_words(name) <= model_words(pool.model)]


def recommend(gpus: float, wanted: Sequence[PoolState], every: Sequence[PoolState]) -> str:
    """By GPUs alone: `fit` knows of CPU and memory."""
    if free := [pool.name for pool in wanted if pool.most_free >= gpus]:
        return f"To start now, choose {' or '.join(free[:3])}: {count(gpus, 'GPU')} free on one node."
    if all(pool.largest_node < gpus for pool in wanted):
        largest, total = max(pool.largest_node for pool in wanted), max(sum(pool.free) for pool in wanted)
        return f"No node has more than {count(largest, 'GPU')}, so split it into pods; {total:,} are free in one pool."
    if others := [f"{pool.name} ({pool.model})" for pool in every if pool.most_free >= gpus]:
        return f"If another model will do, {listing(others)} {'has' if len(others) == 1 else 'have'} room now."
    if growing := [pool.name for pool in wanted if pool.is_autoscaled and pool.largest_node >= gpus]:
        return f"Nothing is free, but {listing(growing)} may add a node once the job is submitted."
    if (best := max(wanted, key=lambda pool: pool.most_free)).most_free:
        return f"A smaller job could start now: {best.name} has {count(best.most_free, 'GPU')} free on one node."
    if not (ahead := sum(pool.waiting for pool in wanted)):
        return "Nothing is free, but nobody is waiting for it. Submit now to be next."
    longest = length(max(pool.longest_wait_hours for pool in wanted))
    return f"Nothing is free, with {count(ahead, 'job')} waiting, the longest for {longest}. Submit now to be in line."
