"""The series that kube-state-metrics would have produced for a simulated cluster."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sandbox.cluster.activity import Mask
from sandbox.cluster.description import CONTAINER, GPU, POOL_LABEL, Node, Pod, StateMetrics
from sandbox.cluster.inventory import Inventory, Owner
from sandbox.cluster.series import Labels, Series, Timeline

TARGET = {"job": "kube-state-metrics", "instance": "kube-state-metrics:8080"}
# The hours of history for series of which only the present value is ever read. Keeping it short keeps loading quick.
LATELY = 26
PHASES = ("Pending", "Running", "Succeeded", "Failed", "Unknown")
# The label that holds an object's name, for the kinds that have series of their own.
OWNED_KINDS = {"ReplicaSet": "replicaset", "Job": "job_name"}
ANNOTATED_KINDS = {"Deployment": "deployment", "StatefulSet": "statefulset", "Job": "job_name", "CronJob": "cronjob"}


def state_series(inventory: Inventory, settings: StateMetrics, timeline: Timeline) -> Iterator[Series]:
    """Yields the series that kube-state-metrics would export with these settings."""
    found = list(_default_series(inventory, timeline))
    if settings.allowlist:
        found += _allowlisted_series(inventory, timeline)
    return (replace(one, labels=one.labels | TARGET) for one in found if one.metric not in settings.drop)


def _default_series(inventory: Inventory, timeline: Timeline) -> Iterator[Series]:
    for node in inventory.nodes.values():
        yield from _node_series(node, timeline)
    for pod in inventory.pods:
        yield from _pod_series(pod, inventory, timeline)
        yield from _pod_status_series(pod, inventory, timeline)
    for owner in inventory.owners:
        if owner.kind in OWNED_KINDS:
            yield _owner_series(owner, timeline)
    for namespace in inventory.namespaces:
        if namespace.gpu_quota is None:
            continue
        quota = {"namespace": namespace.name, "resourcequota": "gpus", "resource": f"requests.{GPU}", "type": "hard"}
        yield Series("kube_resourcequota", quota, timeline.lifetime(np.inf), namespace.gpu_quota)


def _node_series(node: Node, timeline: Timeline) -> Iterator[Series]:
    exists = timeline.lifetime(node.age, node.ended)
    yield Series("kube_node_info", {"node": node.name}, exists)
    for resource, units in node.capacity.items():
        gpus = {"node": node.name, "resource": _sanitize(resource), "unit": "integer"}
        yield Series("kube_node_status_capacity", gpus, exists, units)
        yield Series("kube_node_status_allocatable", gpus, exists, units - node.withdrawn)
    name = {"node": node.name}
    lately = exists & timeline.lifetime(LATELY)
    for resource, amount in {"cpu": node.cpu, "memory": node.memory_gib * 2**30, "pods": 110}.items():
        yield Series("kube_node_status_allocatable", name | {"resource": resource}, lately, amount)
    yield Series("kube_node_spec_unschedulable", name, lately, node.cordoned)
    for key, value in node.taints.items():
        yield Series("kube_node_spec_taint", name | {"key": key, "value": value, "effect": "NoSchedule"}, lately)


def _pod_series(pod: Pod, inventory: Inventory, timeline: Timeline) -> Iterator[Series]:
    identity = _pod_identity(pod, inventory)
    exists = timeline.lifetime(pod.age, pod.deleted)
    placed = identity | {"node": pod.node or ""}
    kind, name = pod.owners[0] if pod.owners else ("", "")
    yield Series("kube_pod_info", placed | {"created_by_kind": kind, "created_by_name": name}, exists)
    yield Series("kube_pod_owner", identity | _owner_labels(kind, name), exists)
    for resource, units in inventory.limits(pod).items():
        asked = placed | {"container": CONTAINER, "resource": _sanitize(resource), "unit": "integer"}
        yield Series("kube_pod_container_resource_requests", asked, exists, units)
        if pod.waited:
            waiting = timeline.lifetime(pod.age + pod.waited, pod.age)
            yield Series("kube_pod_container_resource_requests", asked | {"node": ""}, waiting, units)
        yield Series("kube_pod_container_resource_limits", asked, exists, units)
    lately = exists & timeline.lifetime(LATELY)
    if lately.any():
        yield from _pod_spec_series(pod, identity, lately)


def _pod_spec_series(pod: Pod, identity: Labels, exists: Mask) -> Iterator[Series]:
    container = identity | {"container": CONTAINER}
    for resource, amount in {"cpu": pod.cpu, "memory": pod.memory_gib * 2**30}.items():
        asked = container | {"node": pod.node or "", "resource": resource}
        yield Series("kube_pod_container_resource_requests", asked, exists, amount)
    yield Series("kube_pod_container_info", container | {"image_spec": pod.image}, exists)
    yield Series("kube_pod_service_account", identity | {"service_account": pod.service_account}, exists)
    for key in ("node.kubernetes.io/not-ready", *pod.tolerates):  # admission gives every pod the first
        yield Series("kube_pod_tolerations", identity | {"key": key, "operator": "Exists"}, exists)


def _pod_status_series(pod: Pod, inventory: Inventory, timeline: Timeline) -> Iterator[Series]:
    identity = _pod_identity(pod, inventory)
    exists = timeline.lifetime(pod.age, pod.deleted)
    born = round(timeline.end - pod.age * 3600)
    yield Series(
        "kube_pod_created",
        identity,
        timeline.lifetime(pod.age + pod.waited, pod.deleted),
        born - round(pod.waited * 3600),
    )
    if pod.node:
        yield Series("kube_pod_status_scheduled_time", identity, exists, born)
        yield Series("kube_pod_start_time", identity, exists, born)
    else:
        yield Series("kube_pod_status_unschedulable", identity, exists)
    alive = timeline.lifetime(pod.age, pod.ended)
    for phase in PHASES:
        current = np.where(alive, float(phase == pod.live_phase), float(phase == "Succeeded"))
        yield Series("kube_pod_status_phase", identity | {"phase": phase}, exists, current)


def _owner_series(owner: Owner, timeline: Timeline) -> Series:
    parent = _owner_labels(owner.parent.kind, owner.parent.name) if owner.parent else {}
    labels = {"namespace": owner.namespace, OWNED_KINDS[owner.kind]: owner.name} | parent
    return Series(f"kube_{owner.kind.lower()}_owner", labels, timeline.lifetime(owner.age, owner.deleted))


def _allowlisted_series(inventory: Inventory, timeline: Timeline) -> Iterator[Series]:
    """Yields the series of labels, annotations and node selectors, which are exported only if allowlisted."""
    for node in inventory.nodes.values():
        labels = {"node": node.name} | _prefixed("label", node.all_labels)
        yield Series("kube_node_labels", labels, timeline.lifetime(node.age, node.ended))
    for namespace in inventory.namespaces:
        name = {"namespace": namespace.name}
        always = timeline.lifetime(np.inf)
        annotations = _prefixed("annotation", namespace.annotations)
        yield Series("kube_namespace_labels", name | _prefixed("label", namespace.all_labels), always)
        yield Series("kube_namespace_annotations", name | annotations, always)
    for pod in inventory.pods:
        yield from _allowlisted_pod_series(pod, inventory, timeline)
    for owner in inventory.owners:
        if owner.kind in ANNOTATED_KINDS:
            name = {"namespace": owner.namespace, ANNOTATED_KINDS[owner.kind]: owner.name}
            labels = name | _prefixed("annotation", owner.annotations)
            exists = timeline.lifetime(owner.age, owner.deleted)
            yield Series(f"kube_{owner.kind.lower()}_annotations", labels, exists)


def _allowlisted_pod_series(pod: Pod, inventory: Inventory, timeline: Timeline) -> Iterator[Series]:
    identity = _pod_identity(pod, inventory)
    exists = timeline.lifetime(pod.age, pod.deleted)
    yield Series("kube_pod_labels", identity | _prefixed("label", pod.all_labels), exists)
    yield Series("kube_pod_annotations", identity | _prefixed("annotation", pod.annotations), exists)
    if pod.pool:
        selector = _prefixed("nodeselector", {POOL_LABEL: pod.pool})
        yield Series(
            "kube_pod_nodeselectors", identity | selector, timeline.lifetime(pod.age + pod.waited, pod.deleted)
        )


def _pod_identity(pod: Pod, inventory: Inventory) -> Labels:
    return {"namespace": pod.namespace, "pod": pod.name, "uid": inventory.uids[pod]}


def _owner_labels(kind: str, name: str) -> Labels:
    return {"owner_kind": kind, "owner_name": name, "owner_is_controller": "true"} if kind else {}


def _prefixed(prefix: str, pairs: dict[str, str]) -> Labels:
    """Returns Kubernetes labels or annotations under prefixed, snake-cased Prometheus label names.

    Keys that end up alike are numbered, as kube-state-metrics numbers them.
    """
    alike = defaultdict(list)
    for key, value in sorted(pairs.items()):
        snake = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", _sanitize(key)).lower()
        alike[f"{prefix}_{snake}"].append(value)
    labels = {}
    for name, values in alike.items():
        if len(values) == 1:
            labels[name] = values[0]
        else:
            for number, value in enumerate(values, start=1):
                labels[f"{name}_conflict{number}"] = value
    return labels


def _sanitize(key: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_]", "_", key)
