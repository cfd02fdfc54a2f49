"""Work that waits for GPUs, beside the idle GPUs that it would fit. Waiting wastes no GPU-hours."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from core.model.base import HOUR
from core.model.cluster import Inventory, Workload
from core.model.findings import Evidence, Finding, Kind
from core.model.words import count, duration
from core.pricing.rates import PricingSettings, price_of


def find(inventory: Inventory, waste: Sequence[Finding], pricing: PricingSettings) -> Iterator[Finding]:
    idle: dict[str, float] = defaultdict(float)
    for finding in waste:
        for node, gpus in finding.idle_gpus_by_node.items():
            idle[node] += gpus
    for workload in inventory.workloads.values():
        if workload.waiters:
            yield _finding(workload, inventory, idle, pricing)


def _finding(workload: Workload, inventory: Inventory, idle: Mapping[str, float], pricing: PricingSettings) -> Finding:
    first = min(workload.waiters, key=lambda waiter: waiter.since)
    gpus = sum(waiter.pods * waiter.gpus_each for waiter in workload.waiters)
    hours = max(0, inventory.at - first.since) / HOUR
    node = inventory.nodes[first.nodes[0]] if first.nodes else None
    return Finding(
        kind=Kind.PENDING,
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
            summary=f"Waiting {duration(hours)}; {_fit(workload, idle)}",
            since=datetime.fromtimestamp(round(first.since), UTC),
            hours=round(hours, 2),
        ),
    )


def _fit(workload: Workload, idle: Mapping[str, float]) -> str:
    """By GPUs and node selector alone. Idle GPUs spread over many nodes may fit no large pod."""
    largest = max(workload.waiters, key=lambda waiter: waiter.gpus_each)
    near = [idle[node] for node in largest.nodes if idle.get(node)]
    if not near:
        return "no idle GPU is where it can run"
    slots = sum(int(round(gpus / largest.gpus_each, 6)) for gpus in near)
    if slots >= sum(waiter.pods for waiter in workload.waiters):
        return f"it would fit in {count(sum(near), 'idle GPU')}"
    return f"{count(sum(near), 'idle GPU')} where it can run would not fit it"
