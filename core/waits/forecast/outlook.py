"""Describes each pool as someone about to submit a job needs to know it, and advises what they had best do."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from core.model.base import HOUR, replace
from core.model.cluster.inventory import Inventory, Node, PendingPods
from core.model.cluster.kinds import WorkloadClass
from core.model.cluster.scheduling import CORDON, HELD_BY_KUEUE, NOT_READY, PODS, PlacementRules, PodRequest, Toleration
from core.model.fleet.outlook import PoolState
from core.model.fleet.waits import GpuJob
from core.model.waste.sharing import is_interactive
from core.model.words import count, length, listing
from core.placement.capacity import UNREACHABLE, Capacity
from core.placement.growth import can_grow, room_to_grow

# A node with one of these taints is out of service, and its GPUs are free for nobody.
OUT_OF_SERVICE = (CORDON, NOT_READY, UNREACHABLE)


def pool_states(inventory: Inventory, jobs: Iterable[GpuJob]) -> Iterator[PoolState]:
    """Yields the state of each pool with nodes, and then of each autoscaled one that is at zero but has had jobs."""
    waiting = _waiting_by_pool(inventory)
    interactive = _interactive_pools(inventory)
    resource = inventory.usual_gpu_resource
    plain_pod = PodRequest(
        amounts=((resource, 1), (PODS, 1)),
        gpu_resources=frozenset({resource}),
        rules=PlacementRules(tolerations=(Toleration(key=resource, operator="Exists"),)),
    )

    pools = sorted({node.pool for node in inventory.nodes.values()})
    for name in pools:
        nodes = inventory.nodes_in(name)
        whole_gpus = Capacity.on(node for node in nodes if node.gpus == node.resources.allocatable.get(resource))
        free_by_node = whole_gpus.free(resource)[whole_gpus.slots(plain_pod) > 0]
        gpus = float(round(sum(node.gpus for node in nodes), 4))
        model, product = Counter((node.model, node.product) for node in nodes).most_common(1)[0][0]
        growth = room_to_grow(plain_pod, nodes, inventory).slots
        yield replace(
            _pool_at_zero(name, waiting[name], inventory.at),
            gpus=gpus,
            most_gpus=gpus + growth if growth else None,
            is_autoscaled=can_grow(name, inventory),
            is_interactive=name in interactive,
            model=model,
            product=product,
            largest_node=max(node.gpus for node in nodes),
            free=tuple(sorted(map(int, free_by_node), reverse=True)),
            also_free=_free_but_not_for(plain_pod.rules, nodes),
        )

    jobs_by_empty_pool = defaultdict(list)
    for job in jobs:
        if job.ran_in and job.ran_in in inventory.pool_limits and job.ran_in not in pools:
            jobs_by_empty_pool[job.ran_in].append(job)
    for name, past_jobs in sorted(jobs_by_empty_pool.items()):
        yield replace(
            _pool_at_zero(name, waiting[name], inventory.at),
            model=next((job.gpu_type for job in past_jobs if job.gpu_type), name),
            largest_node=max(job.gpus for job in past_jobs),
        )


def _pool_at_zero(name: str, waiting: list[PendingPods], now: float) -> PoolState:
    """Returns the state of an autoscaled pool that has a queue, and no nodes."""
    return PoolState(
        name=name,
        gpus=0,
        is_autoscaled=True,
        model=name,
        largest_node=0,
        free=(),
        also_free="",
        waiting=len(waiting),
        held_by_kueue=len([pending for pending in waiting if pending.request.held_by == HELD_BY_KUEUE]),
        longest_wait_hours=round(max([0, *(now - pending.since for pending in waiting)]) / HOUR, 2),
    )


def _waiting_by_pool(inventory: Inventory) -> dict[str, list[PendingPods]]:
    """Returns the first pods of each waiting workload by pool.

    One that names no pool waits for each that it could use.
    """
    waiting = defaultdict(list)
    for workload in inventory.workloads.values():
        for pending in workload.pending_pods[:1]:
            pools = {pending.pool} if pending.pool else {inventory.nodes[name].pool for name in pending.nodes}
            for pool in pools:
                waiting[pool].append(pending)
    return waiting


def _interactive_pools(inventory: Inventory) -> set[str]:
    """Returns the pools with more pods of notebooks and services than of batch work."""
    interactive: Counter[str] = Counter()
    batch: Counter[str] = Counter()
    for workload in inventory.workloads.values():
        pools = [inventory.nodes[pod.node].pool for pod in workload.pods]
        if is_interactive(workload):
            interactive.update(pools)
        elif workload.category is WorkloadClass.BATCH:
            batch.update(pools)
    return {pool for pool in interactive if interactive[pool] > batch[pool]}


def _free_but_not_for(plain_rules: PlacementRules, nodes: list[Node]) -> str:
    """Says in words what is free on some nodes that a plain pod cannot have: behind a taint, or as parts of GPUs."""
    free: Counter[tuple[str, str]] = Counter()
    for node in nodes:
        resources = node.resources
        taint = plain_rules.barred_by(resources)
        has_whole_gpus = resources.gpu_units == node.gpus
        if (taint and taint.key in OUT_OF_SERVICE) or (not taint and has_whole_gpus):
            continue
        noun = "GPU" if has_whole_gpus else "shared GPU unit"
        for_whom = f" for pods that tolerate {taint.key}" if taint else ""
        for name in resources.gpu_resources:
            free[noun, for_whom] += int(max(0, resources.allocatable.get(name, 0) - resources.requested.get(name, 0)))
    return listing([f"{count(units, noun)}{for_whom}" for (noun, for_whom), units in free.most_common() if units])


def recommend(gpus: float, pods: int, wanted: Sequence[PoolState], every: Sequence[PoolState]) -> str:
    """Advises someone who wants `pods` pods of `gpus` each in some pools. `every` has those that might do instead."""

    def has_room(pool: PoolState) -> bool:
        return sum(free // math.ceil(gpus) for free in pool.free) >= pods

    with_room = [pool.name for pool in wanted if has_room(pool)]
    if open_now := [pool.name for pool in wanted if has_room(pool) and not pool.held_by_kueue]:
        where = "on one node" if pods == 1 else "for each pod"
        return f"To start now, choose {' or '.join(open_now[:3])}: {count(gpus, 'GPU')} free {where}."
    queued = max(pool.held_by_kueue for pool in wanted)
    if with_room:
        held_back = count(queued, "job")
        return f"{with_room[0]} has room, but Kueue holds back {held_back}, and its quota may hold this one too."

    largest_node = max(pool.largest_node for pool in wanted)
    if largest_node < gpus and all(pool.gpus for pool in wanted):
        free = max(sum(pool.free) for pool in wanted)
        return (
            f"No node has more than {count(largest_node, 'GPU')}, so split it into pods; {free:,} are free in one pool."
        )
    if special := [f"{pool.name} has {pool.also_free}" for pool in wanted if pool.also_free]:
        return f"For a plain request there is no room, but {listing(special)}."
    if others := [f"{pool.name} ({pool.model})" for pool in every if has_room(pool)]:
        return f"If another pool will do, {listing(others)} {'has' if len(others) == 1 else 'have'} room now."
    if growing := [pool.name for pool in wanted if pool.is_autoscaled and (pool.largest_node >= gpus or not pool.gpus)]:
        return f"There is no room now, but {listing(growing)} may add a node once the job is submitted."

    emptiest = max(wanted, key=lambda pool: pool.most_free)
    if emptiest.most_free:
        return (
            f"A smaller job could start now: {emptiest.name} has {count(emptiest.most_free, 'GPU')} free on one node."
        )
    ahead = max(pool.waiting for pool in wanted)
    if not ahead:
        return "There is no room now, but nobody is waiting. Submit now to be next."
    longest = length(max(pool.longest_wait_hours for pool in wanted))
    return f"There is no room, with {count(ahead, 'job')} waiting, the longest for {longest}. Submit now to be in line."
