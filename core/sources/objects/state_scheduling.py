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
from core.sources.metrics.gpu_requests import ALLOCATABLE, FINISHED, REQUESTS
from core.sources.objects.scheduling import pod_request
from core.sources.objects.types import RawNode, RawPod
from core.sources.store.batching import SELECTOR_CHARS, batches, concurrently
from core.sources.store.prometheus import Labels, Prometheus
from core.sources.store.promql import one_of

Samples = list[tuple[Labels, float]]


def samples_where(
    prometheus: Prometheus, at: float, label: str, values: Sequence[str], metric: str, *matchers: str
) -> Samples:
    """Returns the samples of a metric that have one of some values for a label.

    They are picked by name, since for a join the store would read the series of every pod in the cluster.
    """

    def ask(batch: list[str]) -> Samples:
        return prometheus.instant(prometheus.select(metric, one_of(label, batch), *matchers), at)

    return [sample for answer in concurrently(ask, batches(values, 2 * SELECTOR_CHARS)) for sample in answer]


def add_node_resources(
    nodes: Mapping[str, RawNode], pods: Sequence[RawPod], gpu_nodes: list[str], prometheus: Prometheus, at: float
) -> None:
    """Fills in what each node has and its taints, and what is requested of those among `gpu_nodes`."""
    select = prometheus.select

    def ask(query: str) -> Iterator[tuple[RawNode, Labels, float]]:
        for row, value in prometheus.instant(query, at):
            if row.get("node") in nodes:
                yield nodes[row["node"]], row, value

    for node, row, amount in ask(select(ALLOCATABLE)):
        node.allocatable[row["resource"]] = _in_our_units(row["resource"], amount)

    for batch in batches(gpu_nodes):
        _add_requests({name: nodes[name] for name in batch if name in nodes}, prometheus, at)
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


def _add_requests(nodes: Mapping[str, RawNode], prometheus: Prometheus, at: float) -> None:
    """Adds up the unfinished pods on some nodes, and what they request apart from GPUs."""
    on_nodes = one_of("node", nodes)
    by_container = f"max by (node,resource,namespace,pod,container) ({prometheus.select(REQUESTS, on_nodes)})"
    requests = prometheus.instant(f"sum by (node,resource,namespace,pod) ({by_container})", at)
    pods = prometheus.instant(f"group by (node,namespace,pod) ({prometheus.select('kube_pod_info', on_nodes)})", at)
    names = sorted({row["pod"] for row, _ in (*requests, *pods)})
    phases = samples_where(prometheus, at, "pod", names, "kube_pod_status_phase", FINISHED)
    finished = {(row["namespace"], row["pod"]) for row, is_so in phases if is_so}

    for row, amount in (*requests, *pods):
        resource = row.get("resource", PODS)
        if row.get("node") in nodes and (row["namespace"], row["pod"]) not in finished and not is_gpu(resource):
            nodes[row["node"]].requested[resource] += _in_our_units(resource, amount)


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
