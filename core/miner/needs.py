"""Whose history a scan has to read. A short look at the last hours clears most GPUs."""

from collections.abc import Iterable
from itertools import filterfalse

from core.miner import holders, underused
from core.miner.settings import MinerSettings
from core.model.base import replace
from core.model.cluster.history import HistoryRequest
from core.model.cluster.inventory import Inventory, Workload


def needs(inventory: Inventory, settings: MinerSettings) -> HistoryRequest:
    visible = list(filter(_is_visible, inventory.workloads.values()))
    doubtful = [w for w in visible if not w.kept_by and not holders.is_plainly_busy(w, inventory.at)]
    hubs = {w.namespace for w in doubtful if w.hub}
    # The culler reaches busy and kept notebooks too, so their runs bound its timeout.
    kubeflow = inventory.kubeflow_namespaces if any(w.is_kubeflow_notebook for w in doubtful) else frozenset()
    neighbours = [w for w in visible if (w.hub and w.namespace in hubs) or (w.is_kubeflow_notebook and kubeflow)]
    return HistoryRequest(
        workloads=frozenset(w.key for w in doubtful + neighbours),
        nodes=frozenset(name for name, node in inventory.nodes.items() if node.free_gpus > 0),
        hubs=frozenset(hubs),
        kubeflow=kubeflow,
        queues=frozenset(w.namespace for w in inventory.workloads.values() if inventory.kueue and w.waits_unqueued),
        pools=_pools(inventory, doubtful)
        - _pools(inventory, filterfalse(underused.takes_one_gpu_interactively, visible)),
        lookback_from=inventory.at - settings.lookback,
        window_from=inventory.at - settings.window,
        noise_floor=settings.noise_floor,
    )


def needs_about(workload: Workload, inventory: Inventory, settings: MinerSettings) -> HistoryRequest:
    """Its own history, however busy it is, and that of whatever shares a pool or a namespace with it."""
    nodes = inventory.nodes
    places = [
        *(pod.node for pod in workload.pods),
        *(node for waiter in workload.pending_pods for node in waiter.nodes),
    ]
    pools = {nodes[name].pool for name in places}
    near = {
        key: other
        for key, other in inventory.workloads.items()
        if other.namespace == workload.namespace or any(nodes[pod.node].pool in pools for pod in other.pods)
    }
    wanted = needs(replace(inventory, workloads=near), settings)
    return replace(
        wanted,
        workloads=wanted.workloads | ({workload.key} if _is_visible(workload) else set()),
        nodes=frozenset(name for name in wanted.nodes if workload.pending_pods and nodes[name].pool in pools),
    )


def _pools(inventory: Inventory, workloads: Iterable[Workload]) -> frozenset[str]:
    return frozenset(inventory.nodes[pod.node].pool for workload in workloads for pod in workload.pods)


def _is_visible(workload: Workload) -> bool:
    return bool(workload.pods) and all(pod.devices for pod in workload.pods)
