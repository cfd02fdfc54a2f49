"""Each pool as someone about to submit a job needs to know it, and what they had best do."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from core.model.base import HOUR
from core.model.cluster.inventory import Inventory, Node, PendingPods, WorkloadClass
from core.model.cluster.scheduling import GPU, PODS, PlacementRules, PodRequest, Toleration, is_gpu
from core.model.fleet.outlook import PoolState
from core.model.fleet.waits import GpuJob
from core.model.words import count, length, listing, model_words
from core.placement.capacity import TAINTS, Capacity
from core.placement.growth import can_grow

USUAL = PodRequest(
    amounts=((GPU, 1), (PODS, 1)),
    rules=PlacementRules(tolerations=(Toleration(key="nvidia.com/gpu", operator="Exists"),)),
)


def pool_states(inventory: Inventory, jobs: Iterable[GpuJob]) -> Iterator[PoolState]:
    nodes: dict[str, list[Node]] = defaultdict(list)
    for node in inventory.nodes.values():
        nodes[node.pool].append(node)
    waiting: dict[str, list[PendingPods]] = defaultdict(list)
    held: Counter[tuple[str, WorkloadClass]] = Counter()
    for workload in inventory.workloads.values():
        held.update((inventory.nodes[pod.node].pool, workload.category) for pod in workload.pods)
        for waiter in workload.pending_pods[:1]:  # one that names no pool waits for each that it could use
            for pool in [waiter.pool] if waiter.pool else {inventory.nodes[name].pool for name in waiter.nodes}:
                waiting[pool].append(waiter)
    for name, members in sorted(nodes.items()):
        room = Capacity.on(node for node in members if node.gpus == node.host.allocatable.get(GPU))
        yield PoolState(
            name=name,
            gpus=round(sum(node.gpus for node in members), 4),
            is_autoscaled=can_grow(name, inventory),
            is_interactive=held[name, WorkloadClass.NOTEBOOK] + held[name, WorkloadClass.SERVICE]
            > held[name, WorkloadClass.BATCH],
            model=Counter(node.model for node in members).most_common(1)[0][0],
            largest_node=max(node.gpus for node in members),
            free=tuple(sorted(map(int, room.free(GPU)[room.slots(USUAL) > 0]), reverse=True)),
            also_free=_also_free(members),
            **_line(waiting[name], inventory.at),
        )
    gone = [job for job in jobs if job.ran_in in inventory.pool_limits and job.ran_in not in nodes]
    for name in sorted({job.ran_in or "" for job in gone}):  # scaled to zero, and known only by its jobs
        own = [job for job in gone if job.ran_in == name]
        model, largest = next((job.gpu_type for job in own if job.gpu_type), name), max(job.gpus for job in own)
        line = _line(waiting[name], inventory.at)
        yield PoolState(
            name=name, gpus=0, is_autoscaled=True, model=model, largest_node=largest, free=(), also_free="", **line
        )


def _line(pending_pods: list[PendingPods], now: float) -> dict[str, Any]:
    return {
        "waiting": len(pending_pods),
        "held_by_kueue": sum(waiter.request.held_by == "Kueue" for waiter in pending_pods),
        "longest_wait_hours": round(max([0, *(now - waiter.since for waiter in pending_pods)]) / HOUR, 2),
    }


def _also_free(nodes: list[Node]) -> str:
    free: Counter[tuple[str, str]] = Counter()
    for node in nodes:
        units = {resource: n for resource, n in node.host.allocatable.items() if is_gpu(resource)}
        taint, is_whole = USUAL.rules.barred_by(node.host), sum(units.values()) == node.gpus
        if taint.key not in TAINTS if taint else not is_whole:
            what = "GPU" if is_whole else "shared GPU unit", f" for pods that tolerate {taint.key}" if taint else ""
            free[what] += int(sum(max(0, n - node.host.requested.get(r, 0)) for r, n in units.items()))
    return listing([f"{count(n, noun)}{whom}" for (noun, whom), n in free.most_common() if n])


def matching(pools: Sequence[PoolState], name: str | None) -> list[PoolState]:
    """A pool's own name will do too."""
    named = [pool for pool in pools if name and pool.name.lower() == name.lower()]
    return named or [pool for pool in pools if not name or model_words(name) <= model_words(pool.model)]


def recommend(gpus: float, wanted: Sequence[PoolState], every: Sequence[PoolState]) -> str:
    """By GPUs alone: `fit` knows of CPU and memory."""
    if free := [pool.name for pool in wanted if pool.most_free >= gpus]:
        if queued := max(pool.held_by_kueue for pool in wanted):
            return (
                f"{free[0]} has room, but Kueue holds back {count(queued, 'job')}, and its quota may hold this one too."
            )
        return f"To start now, choose {' or '.join(free[:3])}: {count(gpus, 'GPU')} free on one node."
    if all(pool.largest_node < gpus for pool in wanted):
        largest, total = max(pool.largest_node for pool in wanted), max(sum(pool.free) for pool in wanted)
        return f"No node has more than {count(largest, 'GPU')}, so split it into pods; {total:,} are free in one pool."
    if special := [f"{pool.name} has {pool.also_free}" for pool in wanted if pool.also_free]:
        return f"For a plain request there is no room, but {listing(special)}."
    if others := [f"{pool.name} ({pool.model})" for pool in every if pool.most_free >= gpus]:
        return f"If another model will do, {listing(others)} {'has' if len(others) == 1 else 'have'} room now."
    if growing := [pool.name for pool in wanted if pool.is_autoscaled and pool.largest_node >= gpus]:
        return f"Nothing is free, but {listing(growing)} may add a node once the job is submitted."
    if (best := max(wanted, key=lambda pool: pool.most_free)).most_free:
        return f"A smaller job could start now: {best.name} has {count(best.most_free, 'GPU')} free on one node."
    if not (ahead := max(pool.waiting for pool in wanted)):
        return "Nothing is free, but nobody is waiting for it. Submit now to be next."
    longest = length(max(pool.longest_wait_hours for pool in wanted))
    return f"Nothing is free, with {count(ahead, 'job')} waiting, the longest for {longest}. Submit now to be in line."
