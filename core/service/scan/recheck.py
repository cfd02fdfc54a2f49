"""Scans afresh only what one remedy reaches, which takes about as long in a large fleet as in a small one.

It may fail to confirm a remedy that a whole scan would, since it lacks the neighbours. So only its yes is final.
"""

from datetime import datetime

from core.actions import ACTIONS
from core.actions.cull_idle_notebook import KUBEFLOW
from core.miner.history_needed import history_needed
from core.model.base import replace
from core.model.cluster.focus import Focus
from core.model.remedies.proposals import Remedy
from core.model.waste.findings import FindingKind, ScanResult
from core.service.scan.scanner import Scanner, no_progress


def scan_what_it_reaches(scanner: Scanner, remedy: Remedy, at: datetime) -> ScanResult:
    """Returns a scan that has judged a remedy's workloads and pools without the cache, and perhaps nothing else."""
    focus = focus_of(remedy)
    # A focus cannot name all the namespaces of a hub that gives one to each user.
    spans_users = remedy.target.object_kind == "JupyterHub" and len(focus.namespaces) > 1
    reader = (None if spans_users else scanner.open_part(focus, at)) or scanner.open(at)
    inventory = reader.inventory

    keys = {finding.key for finding in remedy.findings}
    keys.update(workload.key for workload in ACTIONS[remedy.action].reach(remedy.target, inventory))
    reached = {key: workload for key, workload in inventory.workloads.items() if key in keys}
    request = history_needed(replace(inventory, workloads=reached), scanner.miner)
    nodes = frozenset(name for name in request.nodes if inventory.nodes[name].pool in focus.pools)
    return scanner.judge(reader.snapshot(replace(request, nodes=nodes), None, no_progress))


def focus_of(remedy: Remedy) -> Focus:
    target = remedy.target
    namespaces = {target.namespace, *(finding.namespace for finding in remedy.findings)}
    is_on_a_pool = target.namespace is None and target != KUBEFLOW
    pools = {one.node_pool for one in remedy.findings if is_on_a_pool or one.kind is FindingKind.PENDING}
    return Focus(
        namespaces=frozenset(filter(None, namespaces)),
        pools=frozenset(filter(None, pools)),
        has_kubeflow=target == KUBEFLOW,
    )
