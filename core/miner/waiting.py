"""Work that waits for GPUs, beside the idle GPUs that it would fit. Waiting wastes no GPU-hours."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import numpy as np

from core.model.base import HOUR, replace
from core.model.cluster.inventory import Inventory, PendingPods, Workload
from core.model.waste.findings import Evidence, Finding, FindingKind
from core.model.words import count, duration
from core.placement.capacity import Amounts, Capacity, gang_of
from core.pricing.rates import PricingSettings, price_of

# Idle GPUs are placed like one more resource, in whole cards.
IDLE = "idle"
# Sevenths of a card do not quite add up.
ROUNDING = 1e-6


def find(inventory: Inventory, waste: Sequence[Finding], pricing: PricingSettings) -> Iterator[Finding]:
    if waiting := [workload for workload in inventory.workloads.values() if workload.pending_pods]:
        room = _room_without(waste, inventory)
        yield from (_finding(workload, inventory, room, pricing) for workload in waiting)


def _finding(workload: Workload, inventory: Inventory, room: Capacity, pricing: PricingSettings) -> Finding:
    first = min(workload.pending_pods, key=lambda waiter: waiter.since)
    gpus = sum(waiter.pods * waiter.gpus_each for waiter in workload.pending_pods)
    hours = max(0, inventory.at - first.since) / HOUR
    node = inventory.nodes[first.nodes[0]] if first.nodes else None
    return Finding(
        kind=FindingKind.PENDING,
        namespace=workload.namespace,
        name=workload.name,
        object_kind=workload.kind,
        node_pool=first.pool,
        team=workload.team,
        user=workload.user,
        gpus=round(gpus, 4),
        gpu_model=node.model if node and first.pool else None,
        price=price_of(node, pricing),
        evidence=Evidence(
            summary=f"Waiting {duration(hours)}; {_fit(workload.pending_pods, room)}",
            since=datetime.fromtimestamp(round(first.since), UTC),
            hours=round(hours, 2),
        ),
    )


def _room_without(waste: Sequence[Finding], inventory: Inventory) -> Capacity:
    """What the nodes would have left if every idle GPU were given back."""
    room = Capacity.on(inventory.nodes.values())
    idle = np.zeros(len(inventory.nodes))
    freed: list[tuple[str, Amounts]] = []
    for finding in waste:
        for node, gpus in finding.idle_gpus_by_node.items():
            idle[room.nodes.index[node]] += gpus
        if workload := inventory.workloads.get(finding.key):
            freed += _given_back(finding, workload)
    return Capacity(room.nodes, {**room.freeing(freed).changed, IDLE: idle})


def _given_back(finding: Finding, workload: Workload) -> Iterator[tuple[str, Amounts]]:
    """Where it goes on working, it keeps its CPU and memory."""
    held = workload.gpus_by_node
    for pod in workload.pods:
        if (share := round(finding.idle_gpus_by_node.get(pod.node, 0) / held[pod.node], 9)) >= 1:
            yield pod.node, pod.request.amounts
        elif share:
            yield pod.node, [(resource, units * share + ROUNDING) for resource, units in pod.request.gpus.items()]


def _fit(pending_pods: Sequence[PendingPods], room: Capacity) -> str:
    """It places the pods as `fit` does, so idle GPUs that are tainted, or spread over many nodes, may not do."""
    usable = np.full(len(room.nodes.all), False)
    for request, _ in (gang := gang_of(pending_pods)):
        has_them = np.all([room.nodes.allocatable(resource) > 0 for resource in request.gpus], axis=0)
        usable |= room.nodes.admitted(request.rules) & has_them
    if not (near := room.free(IDLE)[usable].sum()):
        return "no idle GPU is where it can run"
    idle, would = count(near, "idle GPU"), "may" if any(request.unmodelled for request, _ in gang) else "would"
    if not room.placing_gang(gang_of(map(_on_idle_gpus, pending_pods)))[1]:
        return f"it {would} fit in {idle}"
    if all(request.gpus for request, _ in gang) and not room.placing_gang(gang)[1]:
        return f"it {would} fit in {idle} and what else is free"
    return f"the {idle} that it could use would not be enough"


def _on_idle_gpus(waiter: PendingPods) -> PendingPods:
    amounts = (*waiter.request.amounts, (IDLE, waiter.gpus_each - ROUNDING))
    return replace(waiter, request=replace(waiter.request, amounts=amounts))
