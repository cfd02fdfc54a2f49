"""Adds what kube-state-metrics shows of the scheduler's view to the nodes and pods that were read from it.

It never shows affinity or priority, and only newer versions show tolerations.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from core.model.cluster.scheduling import (
    CORDON,
    CPU,
    NOT_READY,
    PODS,
    PlacementRules,
    PodRequest,
    Taint,
    Toleration,
    Unmodelled,
)
from core.model.cluster.selectors import requiring
from core.sources.allocators import is_gpu
from core.sources.metrics.gpu_requests import ALLOCATABLE, REQUESTS, finished
from core.sources.objects.scheduling import pod_request
from core.sources.objects.types import RawNode, RawPod
from core.sources.store.prometheus import Labels, Prometheus

Samples = list[tuple[Labels, float]]


def add_node_resources(nodes: Mapping[str, RawNode], pods: Sequence[RawPod], prometheus: Prometheus, at: float) -> None:
    """Fills in what each node has, what is requested of it, and its taints."""
    select = prometheus.select

    def ask(query: str) -> Iterator[tuple[RawNode, Labels, float]]:
        for row, value in prometheus.instant(query, at):
            if row.get("node") in nodes:
                yield nodes[row["node"]], row, value

    for node, row, amount in ask(select(ALLOCATABLE)):
        node.allocatable[row["resource"]] = _in_our_units(row["resource"], amount)

    unless_finished = f"unless on (namespace,pod) {finished(prometheus)}"
    by_container = f"max by (node,resource,namespace,pod,container) ({select(REQUESTS)})"
    for node, row, amount in ask(f"sum by (node,resource) ({by_container} {unless_finished})"):
        if not is_gpu(row["resource"]):
            node.requested[row["resource"]] = _in_our_units(row["resource"], amount)
    by_pod = f"group by (node,namespace,pod) ({select('kube_pod_info')})"
    for node, _, pod_count in ask(f"count by (node) ({by_pod} {unless_finished})"):
        node.requested[PODS] = pod_count
    # GPUs are added from the pods, which know of their init containers' GPUs too.
    for pod in pods:
        if pod.node and pod.node in nodes:
            for resource, amount in pod.requests.items():
                nodes[pod.node].requested[resource] += amount

    for node, _, _ in ask(f"{select('kube_node_spec_unschedulable')} == 1"):
        node.taints.append(Taint(key=CORDON))
    for node, _, _ in ask(select("kube_node_status_condition", 'condition="Ready"', 'status="true"') + " == 0"):
        node.taints.append(Taint(key=NOT_READY))
    for node, row, _ in ask(select("kube_node_spec_taint")):
        node.taints.append(Taint.model_validate(row))


def add_pod_details(pods: Sequence[RawPod], samples_of: Callable[[str], Samples]) -> None:
    """Fills in each pod's request, images and service account. `samples_of` reads a metric for these pods."""

    def by_pod(metric: str) -> dict[tuple[str, str], Samples]:
        found = defaultdict(list)
        for row, value in samples_of(metric):
            found[row["namespace"], row["pod"]].append((row, value))
        return found

    requests = by_pod(REQUESTS)
    tolerations = by_pod("kube_pod_tolerations")
    containers = by_pod("kube_pod_container_info")
    accounts = by_pod("kube_pod_service_account")
    for pod in pods:
        name = (pod.namespace, pod.name)
        pod.request = _request(pod, requests[name], [row for row, _ in tolerations[name]])
        pod.images = _gpu_images(containers[name], requests[name])
        pod.gpu_containers = tuple(
            sorted({row.get("container", "") for row, _ in requests[name] if is_gpu(row["resource"])})
        )
        pod.service_account = next((row.get("service_account") for row, _ in accounts[name]), None)


def _request(pod: RawPod, requests: Samples, toleration_rows: list[Labels]) -> PodRequest:
    # Duplicate scrapes of one container overwrite each other.
    by_container = {(row.get("container"), row["resource"]): amount for row, amount in requests}
    amounts: dict[str, float] = defaultdict(float)
    for (_, resource), amount in by_container.items():
        amounts[resource] += _in_our_units(resource, amount)

    unmodelled = [Unmodelled.UNSEEN_AFFINITY]
    tolerations = [Toleration.model_validate(row) for row in toleration_rows]
    if not tolerations:
        # Every pod has some, so they are not exported. It is then taken to tolerate everything.
        unmodelled.append(Unmodelled.UNSEEN_TOLERATIONS)
        tolerations = [Toleration(operator="Exists")]
    rules = PlacementRules(selector=requiring(pod.node_selector.by_key), tolerations=tuple(tolerations))
    return pod_request(amounts | pod.requests | {PODS: 1}, rules, unmodelled)


def _gpu_images(containers: Samples, requests: Samples) -> tuple[str, ...]:
    """Returns the images of a pod's containers that request GPUs, or of all of them if none does."""
    with_gpus = {row.get("container") for row, _ in requests if is_gpu(row["resource"])}
    images = set()
    for row, _ in containers:
        image = row.get("image_spec") or row.get("image")
        if image and (not with_gpus or row.get("container") in with_gpus):
            images.add(image)
    return tuple(sorted(images))


def _in_our_units(resource: str, value: float) -> float:
    """Turns cores into millicores, and leaves any other resource as it is."""
    return round(value * 1000) if resource == CPU else value
