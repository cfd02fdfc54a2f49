"""What kube-state-metrics shows of the scheduler's view: not affinity or priority, and tolerations only of late."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from core.model.cluster.scheduling import (
    CORDON,
    CPU,
    NOT_READY,
    PODS,
    UNSEEN,
    PlacementRules,
    PodRequest,
    Taint,
    Toleration,
    is_gpu,
)
from core.sources.metrics.gpu_requests import ALLOCATABLE, REQUESTS, finished
from core.sources.metrics.prometheus import Labels, Prometheus
from core.sources.objects.types import RawNode, RawPod

Rows = list[tuple[Labels, float]]


def describe_nodes(nodes: Mapping[str, RawNode], pods: Sequence[RawPod], prometheus: Prometheus, at: float) -> None:
    def ask(query: str) -> list[tuple[RawNode, Labels, float]]:
        return [(nodes[row["node"]], row, n) for row, n in prometheus.instant(query, at) if row.get("node") in nodes]

    select = prometheus.select
    for node, row, amount in ask(select(ALLOCATABLE)):
        node.allocatable[row["resource"]] = _amount(row["resource"], amount)
    unfinished = f"unless on (namespace,pod) {finished(prometheus)}"
    each = f"max by (node,resource,namespace,pod,container) ({select(REQUESTS)})"
    for node, row, amount in ask(f"sum by (node,resource) ({each} {unfinished})"):
        node.requested[row["resource"]] = 0 if is_gpu(row["resource"]) else _amount(row["resource"], amount)
    for node, _, amount in ask(
        f"count by (node) (group by (node,namespace,pod) ({select('kube_pod_info')}) {unfinished})"
    ):
        node.requested[PODS] = amount
    for pod in (pod for pod in pods if pod.node in nodes):  # they know of init containers' GPUs too
        for resource, amount in pod.requests.items():
            nodes[pod.node or ""].requested[resource] += amount
    is_down = select("kube_node_status_condition", 'condition="Ready"', 'status="true"') + " == 0"
    for key, query in {CORDON: f"{select('kube_node_spec_unschedulable')} == 1", NOT_READY: is_down}.items():
        for node, _, _ in ask(query):
            node.taints.append(Taint(key=key))
    for node, row, _ in ask(select("kube_node_spec_taint")):
        node.taints.append(Taint.model_validate(row))


def describe_pods(pods: Sequence[RawPod], values: Callable[[str], Rows]) -> None:
    """`values` gives a metric's series for these pods."""

    def by_pod(metric: str) -> dict[tuple[str, str], Rows]:
        found = defaultdict(list)
        for row, value in values(metric):
            found[row["namespace"], row["pod"]].append((row, value))
        return found

    requests, tolerations = by_pod(REQUESTS), by_pod("kube_pod_tolerations")
    containers, accounts = by_pod("kube_pod_container_info"), by_pod("kube_pod_service_account")
    for pod in pods:
        name = pod.namespace, pod.name
        pod.request = _request(pod, requests[name], [row for row, _ in tolerations[name]])
        with_gpus = {row.get("container") for row, _ in requests[name] if is_gpu(row["resource"])}
        rows = (row for row, _ in containers[name] if not with_gpus or row.get("container") in with_gpus)
        pod.images = tuple(sorted({image for row in rows if (image := row.get("image_spec") or row.get("image"))}))
        pod.service_account = next((row.get("service_account") for row, _ in accounts[name]), None)


def _request(pod: RawPod, requests: Rows, tolerations: list[Labels]) -> PodRequest:
    amounts: dict[str, float] = defaultdict(float)
    for (_, resource), amount in {(row.get("container"), row["resource"]): n for row, n in requests}.items():
        amounts[resource] += _amount(resource, amount)
    # Every pod has some tolerations, so none means that they are not exported.
    allowed = list(map(Toleration.model_validate, tolerations)) or [Toleration(operator="Exists")]
    return PodRequest(
        amounts=tuple(sorted((amounts | pod.requests | {PODS: 1}).items())),
        rules=PlacementRules(selector=pod.node_selector.terms, tolerations=tuple(allowed)),
        unmodelled=(UNSEEN, *["its tolerations, which are not exported"] * (not tolerations)),
    )


def _amount(resource: str, value: float) -> float:
    return round(value * 1000) if resource == CPU else value
