"""Finds work that waits for GPUs, and says whether it would fit on the idle ones. Waiting wastes no GPU-hours."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import numpy as np

from core.model.base import HOUR, replace
from core.model.cluster.inventory import Inventory, PendingPods, Workload
from core.model.reasons import Reason, Wording
from core.model.waste.findings import Evidence, Finding, FindingKind
from core.placement.capacity import Amounts, Capacity, gang_of
from core.pricing.rates import PricingSettings, price_of

# Idle GPUs are placed like one more resource, counted in whole GPUs.
IDLE = "idle"
# Sevenths of a GPU do not quite add up.
ROUNDING = 1e-6


class Pending(Wording):
    SUMMARY = "Waiting {hours:duration}; {fit}"
    NO_IDLE_GPU = "no idle GPU is where it can run"
    FITS = "it {would} fit in {idle:count idle GPU}"
    FITS_WITH_FREE_GPUS = "it {would} fit in {idle:count idle GPU} and what else is free"
    TOO_FEW = "the {idle:count idle GPU} that it could use would not be enough"


def find_pending(inventory: Inventory, waste: Sequence[Finding], pricing: PricingSettings) -> list[Finding]:
    """Returns a finding for each workload with waiting pods. `waste` are the findings that say which GPUs are idle."""
    waiting = [workload for workload in inventory.workloads.values() if workload.pending_pods]
    if not waiting:
        return []
    capacity = _capacity_without(waste, inventory)
    return [_finding(workload, inventory, capacity, pricing) for workload in waiting]


def _finding(workload: Workload, inventory: Inventory, capacity: Capacity, pricing: PricingSettings) -> Finding:
    oldest = min(workload.pending_pods, key=lambda pending: pending.since)
    hours = max(0, inventory.at - oldest.since) / HOUR
    node = inventory.nodes[oldest.nodes[0]] if oldest.nodes else None
    return Finding(
        kind=FindingKind.PENDING,
        namespace=workload.namespace,
        name=workload.name,
        object_kind=workload.kind,
        node_pool=oldest.pool,
        team=workload.team,
        user=workload.user,
        gpus=round(workload.pending_gpus, 4),
        gpu_model=node.model if node and oldest.pool else None,
        price=price_of(node, pricing),
        evidence=Evidence(
            summary=Reason(Pending.SUMMARY, hours=hours, fit=_fit_on_idle_gpus(workload.pending_pods, capacity)),
            since=datetime.fromtimestamp(round(oldest.since), UTC),
            hours=round(hours, 2),
        ),
    )


def _capacity_without(waste: Sequence[Finding], inventory: Inventory) -> Capacity:
    """Returns what the nodes would have left if every idle GPU were given back."""
    capacity = Capacity.on(inventory.nodes.values())
    idle_gpus = np.zeros(len(inventory.nodes))
    freed: list[tuple[str, Amounts]] = []
    for finding in waste:
        for node, gpus in finding.idle_gpus_by_node.items():
            idle_gpus[capacity.nodes.index[node]] += gpus
        if workload := inventory.workloads.get(finding.key):
            freed += _given_back(finding, workload)
    return capacity.freeing(freed).with_free(IDLE, idle_gpus)


def _given_back(finding: Finding, workload: Workload) -> Iterator[tuple[str, Amounts]]:
    """Yields what each pod would give back, with its node. A pod that goes on working keeps its CPU and memory."""
    held = workload.gpus_by_node
    for pod in workload.pods:
        idle_share = round(finding.idle_gpus_by_node.get(pod.node, 0) / held[pod.node], 9)
        if idle_share >= 1:
            yield pod.node, pod.request.amounts
        elif idle_share:
            yield pod.node, [(resource, units * idle_share + ROUNDING) for resource, units in pod.request.gpus.items()]


def _fit_on_idle_gpus(pending_pods: Sequence[PendingPods], capacity: Capacity) -> Reason:
    """Says whether waiting pods would fit on the idle GPUs.

    It places them as the scheduler would, so idle GPUs that are tainted, or spread over many nodes, may not do.
    """
    gang = gang_of(pending_pods)
    usable_nodes = np.full(len(capacity.nodes.all), False)
    for request, _ in gang:
        offers_its_gpus = np.all([capacity.nodes.allocatable(resource) > 0 for resource in request.gpus], axis=0)
        usable_nodes |= capacity.nodes.admitted(request.rules) & offers_its_gpus
    idle = capacity.free(IDLE)[usable_nodes].sum()
    if not idle:
        return Reason(Pending.NO_IDLE_GPU)

    would = "may" if any(request.unmodelled for request, _ in gang) else "would"
    if capacity.fits(gang_of(map(_asking_for_idle_gpus, pending_pods))):
        return Reason(Pending.FITS, would=would, idle=idle)
    if all(request.gpus for request, _ in gang) and capacity.fits(gang):
        return Reason(Pending.FITS_WITH_FREE_GPUS, would=would, idle=idle)
    return Reason(Pending.TOO_FEW, idle=idle)


def _asking_for_idle_gpus(pending: PendingPods) -> PendingPods:
    """Returns the same pods, with the further demand that their GPUs be idle ones."""
    amounts = (*pending.request.amounts, (IDLE, pending.gpus_each - ROUNDING))
    return replace(pending, request=replace(pending.request, amounts=amounts))
