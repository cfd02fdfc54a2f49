"""Decides whose history a scan has to read. The last four hours clear most GPUs, which is what keeps a scan fast."""

from collections.abc import Iterable

from core.miner.measured import is_plainly_busy
from core.miner.settings import MinerSettings
from core.model.base import replace
from core.model.cluster.history import HistoryRequest
from core.model.cluster.inventory import Inventory, Workload
from core.model.waste.sharing import has_a_shareable_shape


def history_needed(inventory: Inventory, settings: MinerSettings) -> HistoryRequest:
    """Returns the history that is needed to judge a whole cluster."""
    visible = [workload for workload in inventory.workloads.values() if _is_visible(workload)]
    in_doubt = [workload for workload in visible if not (workload.kept_by or is_plainly_busy(workload, inventory.at))]

    # A culler reaches busy and kept notebooks too, so their runs bound its timeout.
    hubs = frozenset(workload.namespace for workload in in_doubt if workload.hub)
    kubeflow = inventory.kubeflow_namespaces if any(one.is_kubeflow_notebook for one in in_doubt) else frozenset()
    keys = {workload.key for workload in in_doubt}
    for workload in visible:
        if (workload.hub and workload.namespace in hubs) or (workload.is_kubeflow_notebook and kubeflow):
            keys.add(workload.key)

    unshareable = [workload for workload in visible if not has_a_shareable_shape(workload)]
    unqueued = frozenset(workload.namespace for workload in inventory.workloads.values() if workload.waits_unqueued)
    return HistoryRequest(
        workloads=frozenset(keys),
        nodes=frozenset(name for name, node in inventory.nodes.items() if node.free_gpus > 0),
        hubs=hubs,
        kubeflow=kubeflow,
        queues=unqueued if inventory.kueue else frozenset(),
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

    if _is_visible(workload):
        request = replace(request, workloads=request.workloads | {workload.key})
    # Free GPUs matter only to a workload that waits for some.
    nodes = [name for name in request.nodes if workload.pending_pods and inventory.nodes[name].pool in pools]
    return replace(request, nodes=frozenset(nodes))


def _pools_of(workloads: Iterable[Workload], inventory: Inventory) -> frozenset[str]:
    return frozenset(pool for workload in workloads for pool in inventory.pools_of(workload))


def _is_visible(workload: Workload) -> bool:
    """Whether a workload holds GPUs, and all of them have fresh samples."""
    return bool(workload.pods) and all(pod.devices for pod in workload.pods)
