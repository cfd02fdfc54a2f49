"""Decides whose history a scan has to read. Most GPUs were plainly busy lately and need none, so a scan is fast."""

from collections.abc import Iterable

from core.miner.measured import is_plainly_busy
from core.miner.settings import MinerSettings
from core.model.base import replace
from core.model.cluster.history import HistoryRequest
from core.model.cluster.inventory import Inventory, Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.waste.sharing import has_a_shareable_shape


def history_needed(inventory: Inventory, settings: MinerSettings) -> HistoryRequest:
    """Returns the history that is needed to judge a whole cluster."""
    visible = [workload for workload in inventory.workloads.values() if _has_fresh_samples(workload)]
    in_doubt = [workload for workload in visible if not (workload.kept_by or is_plainly_busy(workload, inventory.at))]

    # An idle timeout applies to every notebook of a hub, so choosing one needs the history of them all.
    hubs = inventory.notebooks.served_with((one.namespace for one in in_doubt if one.hub), inventory.namespaces)
    doubts_kubeflow = any(workload.is_kubeflow_notebook for workload in in_doubt)
    keys = {workload.key for workload in in_doubt}
    for workload in visible:
        if (workload.hub and workload.namespace in hubs) or (workload.is_kubeflow_notebook and doubts_kubeflow):
            keys.add(workload.key)

    # One workload that needs whole GPUs rules out sharing its pool.
    unshareable = [workload for workload in visible if not has_a_shareable_shape(workload)]
    namespaces_to_queue = frozenset(one.namespace for one in inventory.workloads.values() if one.waits_unqueued)
    return HistoryRequest(
        workloads=frozenset(keys),
        nodes=frozenset(name for name, node in inventory.nodes.items() if node.free_gpus > 0),
        services=frozenset(workload.key for workload in visible if _might_be_autoscaled(workload)),
        hubs=hubs,
        kubeflow=inventory.kubeflow_namespaces if doubts_kubeflow else frozenset(),
        queues=namespaces_to_queue if inventory.kueue else frozenset(),
        pools=_pools_of(in_doubt, inventory) - _pools_of(unshareable, inventory),
        lookback_from=inventory.at - settings.lookback,
        window_from=inventory.at - settings.window,
        noise_floor=settings.noise_floor,
    )


def history_needed_for(workload: Workload, inventory: Inventory, settings: MinerSettings) -> HistoryRequest:
    """Returns the history that is needed to explain one workload.

    That is its own, however busy it is, and that of whatever shares a pool or a namespace with it.
    """
    pools = inventory.pools_of(workload)
    for pending in workload.pending_pods:
        pools.update(inventory.nodes[name].pool for name in pending.nodes)

    neighbours = {}
    for key, other in inventory.workloads.items():
        if other.namespace == workload.namespace or pools & inventory.pools_of(other):
            neighbours[key] = other
    request = history_needed(replace(inventory, workloads=neighbours), settings)

    if _has_fresh_samples(workload):
        request = replace(request, workloads=request.workloads | {workload.key})
    # Free GPUs matter only to a workload that waits for some.
    nodes = [name for name in request.nodes if workload.pending_pods and inventory.nodes[name].pool in pools]
    return replace(request, nodes=frozenset(nodes), services=request.services & {workload.key})


def _might_be_autoscaled(workload: Workload) -> bool:
    """Whether a workload is a service with replicas to spare, of a kind that can be given an autoscaler."""
    existing = workload.scaling.autoscaler
    has_several = len(workload.pods) > 1 or bool(existing and existing.maximum > 1)
    is_possible = workload.category is WorkloadClass.SERVICE and workload.kind_traits.scaler is not None
    return has_several and is_possible and not (workload.kept_by or workload.scaling.blocker)


def _pools_of(workloads: Iterable[Workload], inventory: Inventory) -> frozenset[str]:
    return frozenset(pool for workload in workloads for pool in inventory.pools_of(workload))


def _has_fresh_samples(workload: Workload) -> bool:
    """Whether a workload holds GPUs, and all of them have fresh samples."""
    return bool(workload.pods) and all(pod.devices for pod in workload.pods)
