"""How many pods of a given shape would fit now, pool by pool, and how many more once an autoscaler has acted."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, datetime

from core.fleet.settings import FitSettings
from core.model.base import Frozen
from core.model.cluster.inventory import Inventory, Node
from core.model.cluster.scheduling import (
    CPU,
    MEMORY,
    PODS,
    LabelRequirement,
    PlacementRules,
    PodRequest,
    Toleration,
    is_gpu,
    metric_label_name,
    resource_name,
)
from core.model.words import count, listing, model_words
from core.placement.capacity import Capacity
from core.placement.growth import room_to_grow
from core.placement.pending import PendingJob, PendingQueue

SIZES = (1, 2, 4, 8)
NOT_MODELLED = (
    "NVLink and NUMA topology",
    "affinity between pods",
    "topology spread",
    "volumes",
    "host ports",
    "quotas",
    "preemption",
    "DRA claims",
)


class PoolFit(Frozen):
    node_pool: str
    nodes: int
    free_gpus: int
    eligible_nodes: int
    slots: int
    autoscaled: bool
    growth_slots: int | None
    """How many more would fit on the nodes that it may still add. None if that has no known limit."""
    growth: str | None


class Size(Frozen):
    gpus: int
    eligible_nodes: int
    slots: int
    fits: bool
    """Whether all of the pods do, now."""
    growth_slots: int | None
    pools: tuple[PoolFit, ...]
    ruled_out: dict[str, int]

    @property
    def growth(self) -> str | None:
        known = sum(pool.growth_slots or 0 for pool in self.pools)
        if self.growth_slots is None:
            return f"{known:,} or more" if known else "an unknown number more"
        return f"{known:,} more" if known else None


class Fit(Frozen):
    at: datetime
    resource: str
    pods: int
    free_gpus: int
    """On the nodes that such a pod may use."""
    sizes: tuple[Size, ...]
    pending: tuple[PendingJob, ...]
    not_modelled: tuple[str, ...] = NOT_MODELLED
    notes: tuple[str, ...]

    @property
    def headline(self) -> str:
        free = f"{count(self.free_gpus, 'GPU')} free"
        if self.sizes[1:]:
            largest = max((size.gpus for size in self.sizes if size.fits), default=0)
            return (
                f"{free}, and room for {self._gang(largest)}" if largest else f"{free}, and no room for {self._gang(1)}"
            )
        size = self.sizes[0]
        slots = f"{count(size.slots, 'slot')} for {count(size.gpus, 'GPU')}"
        slots += f" on {count(size.eligible_nodes, 'node')}" * bool(size.slots)
        verdict = f", so {self.pods:,} pods {'fit' if size.fits else 'do not fit'}" * (self.pods > 1)
        return f"{free}: {slots}{verdict}"

    def _gang(self, gpus: int) -> str:
        return f"{'a pod' if self.pods == 1 else count(self.pods, 'pod')} of {count(gpus, 'GPU')}"


def fit(inventory: Inventory, wish: FitSettings, gpus: int | None, idle: Collection[str]) -> Fit:
    """`idle` are the keys of the workloads that may be released."""
    nodes = [node for node in inventory.nodes.values() if _is_of_model(node, wish.model)]
    room, pools = Capacity.on(nodes), _by_pool(nodes)
    sizes = [_size(_request(wish, n), wish, room, pools, inventory) for n in ([gpus] if gpus else SIZES)]
    return Fit(
        at=datetime.fromtimestamp(inventory.at, UTC),
        resource=wish.resource,
        pods=wish.pods,
        free_gpus=sum(pool.free_gpus for pool in sizes[0].pools),
        sizes=tuple(sizes),
        pending=tuple(PendingQueue(inventory).explain(idle)),
        notes=tuple(_notes(inventory, nodes, wish)),
    )


def _request(wish: FitSettings, gpus: int) -> PodRequest:
    amounts = {metric_label_name(wish.resource): gpus, CPU: wish.cpu, MEMORY: wish.memory, PODS: 1}
    # Clusters that taint their GPU nodes give every GPU pod this toleration.
    keys = {"nvidia.com/gpu", wish.resource, *wish.tolerate}
    return PodRequest(
        amounts=tuple((resource, amount) for resource, amount in amounts.items() if amount),
        rules=PlacementRules(
            selector=tuple(
                LabelRequirement(key=metric_label_name(key), values=(value,))
                for key, value in wish.node_selector.items()
            ),
            tolerations=tuple(Toleration(key=key, operator="Exists") for key in sorted(keys)),
        ),
    )


def _is_of_model(node: Node, model: str | None) -> bool:
    known = f"{node.model} {node.host.labels.get('nvidia_com_gpu_product', '')}"
    return not model or model_words(model) <= model_words(known)


def _by_pool(nodes: list[Node]) -> dict[str, list[int]]:
    pools = defaultdict(list)
    for n, node in enumerate(nodes):
        pools[node.pool].append(n)
    return dict(sorted(pools.items()))


def _size(
    request: PodRequest, wish: FitSettings, room: Capacity, pools: dict[str, list[int]], inventory: Inventory
) -> Size:
    ((resource, gpus),) = request.gpus.items()
    slots, free = room.slots(request), room.free(resource).clip(0) * room.nodes.admitted(request.rules)
    by_pool = [
        PoolFit(
            node_pool=pool,
            nodes=len(members),
            free_gpus=int(free[members].sum()),
            eligible_nodes=int((slots[members] > 0).sum()),
            slots=int(slots[members].sum()),
            autoscaled=inventory.is_autoscaled(pool),
            growth_slots=growth_slots,
            growth=growth,
        )
        for pool, members in pools.items()
        for growth_slots, growth in [room_to_grow(request, [room.nodes.all[n] for n in members], inventory)]
    ]
    growths = [pool.growth_slots for pool in by_pool]
    return Size(
        gpus=int(gpus),
        eligible_nodes=int((slots > 0).sum()),
        slots=int(slots.sum()),
        fits=bool(slots.sum() >= wish.pods),
        growth_slots=None if None in growths else sum(filter(None, growths)),
        pools=tuple(by_pool),
        ruled_out=room.obstacles(request),
    )


def _notes(inventory: Inventory, nodes: list[Node], wish: FitSettings) -> Iterator[str]:
    resource, every = metric_label_name(wish.resource), inventory.nodes.values()
    if wish.model and not nodes:
        models = listing(sorted({node.model for node in every}), 10) or "no GPUs"
        yield f"No node has the model {wish.model}. The cluster has {models}."
    parts = {n.pool for n in nodes if n.gpus < n.host.allocatable.get(resource, 0)}
    if parts:
        yield f"In {listing(sorted(parts))}, each {wish.resource} is a slice or a time share, and not a whole card."
    if others := {r for node in nodes for r, n in node.host.allocatable.items() if n and is_gpu(r)} - {resource}:
        yield f"Not counted, unless asked for by name: {listing(sorted(map(resource_name, others)))}."
    if any(CPU not in node.host.allocatable for node in nodes):
        yield "Some nodes' CPU and memory cannot be seen, and were taken to be enough."
    pools = {node.pool for node in every}
    for pool, limit in sorted(inventory.pool_limits.items()):
        if pool not in pools and (most := limit.amounts.get(resource)):
            yield f"{pool} has no node now, and may grow to {count(most, 'GPU')} by {limit.source}."
