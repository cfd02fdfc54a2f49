"""The Kubernetes objects of a simulated cluster, as they stand at the end of its history.

An API server stamps creationTimestamp itself, so ages are told by start times and conditions.
"""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from sandbox.cluster.description import CONTAINER, GPU, POOL_LABEL, Namespace, Node, Pod
from sandbox.cluster.inventory import Inventory, Owner

if TYPE_CHECKING:
    from sandbox.apiserver import ApiServer

Object = dict[str, Any]

BUILT_IN = {
    "ReplicaSet": "apps/v1",
    "Deployment": "apps/v1",
    "StatefulSet": "apps/v1",
    "DaemonSet": "apps/v1",
    "Job": "batch/v1",
    "CronJob": "batch/v1",
}
ADD_ONS = {
    "Notebook": "kubeflow.org/v1",
    "PyTorchJob": "kubeflow.org/v1",
    "TFJob": "kubeflow.org/v1",
    "InferenceService": "serving.kserve.io/v1beta1",
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
    "Model": "kubeai.org/v1",
    "RayCluster": "ray.io/v1",
    "RayJob": "ray.io/v1",
    "SparkApplication": "sparkoperator.k8s.io/v1beta2",
    "Workflow": "argoproj.io/v1alpha1",
}
MADE_UP = "example.com/v1"  # for any other kind


def create_objects(api: "ApiServer", inventory: Inventory, end: int) -> dict[Pod, str]:
    """Creates everything that still exists, and returns the uids that the server gave the pods."""
    for namespace in map(_namespace, inventory.namespaces):
        if api.exists(namespace):  # such as "default"
            api.patch(namespace, namespace)
        else:
            api.create(namespace)
    for limited in inventory.namespaces:
        if limited.gpu_quota is None:
            continue
        head = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"namespace": limited.name, "name": "gpus"}}
        api.create(head | {"spec": {"hard": {f"requests.{GPU}": str(limited.gpu_quota)}}})
    for node in inventory.nodes.values():
        if node.ended is None:
            api.create(_node(node, end))
    references = _create_owners(api, inventory)
    uids = {}
    for pod in inventory.pods:
        if pod.deleted is not None:
            continue
        owners = [references[pod.namespace, *pod.owners[0]]] if pod.owners else []
        uids[pod] = api.create(_pod(pod, owners, inventory, end))["metadata"]["uid"]
    return uids


def _create_owners(api: "ApiServer", inventory: Inventory) -> dict[tuple[str, str, str], Object]:
    """Creates the owners that still exist, and returns an ownerReference to each, by namespace, kind and name."""
    references: dict[tuple[str, str, str], Object] = {}
    for owner in inventory.owners:
        if owner.deleted is not None:
            continue
        version = (BUILT_IN | ADD_ONS).get(owner.kind, MADE_UP)
        if owner.kind not in BUILT_IN:
            group, served = version.split("/")
            api.define(group, served, owner.kind)
        parent = owner.parent
        metadata = {
            "namespace": owner.namespace,
            "name": owner.name,
            "annotations": owner.annotations,
            "ownerReferences": [references[parent.namespace, parent.kind, parent.name]] if parent else [],
        }
        head = {"apiVersion": version, "kind": owner.kind}
        stored = api.create({**head, "metadata": metadata, "spec": _owner_spec(owner, inventory)})
        reference = {**head, "name": owner.name, "uid": stored["metadata"]["uid"], "controller": True}
        references[owner.namespace, owner.kind, owner.name] = reference
    return references


def _namespace(namespace: Namespace) -> Object:
    metadata = {"name": namespace.name, "labels": namespace.all_labels, "annotations": namespace.annotations}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def _node(node: Node, end: int) -> Object:
    ordinary = _amounts(node.cpu, node.memory_gib) | {"pods": "110"}
    capacity = ordinary | {name: str(units) for name, units in node.capacity.items()}
    allocatable = ordinary | {name: str(units - node.withdrawn) for name, units in node.capacity.items()}
    taints = [{"key": key, "value": value, "effect": "NoSchedule"} for key, value in node.taints.items()]
    ready = _condition("Ready", True, _time(end, node.age))
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node.name, "labels": node.all_labels, "annotations": node.annotations},
        "spec": {"taints": taints, "unschedulable": node.cordoned},
        "status": {"capacity": capacity, "allocatable": allocatable, "conditions": [ready]},
    }


def _owner_spec(owner: Owner, inventory: Inventory) -> Object:
    spec = _usual_spec(owner, inventory)
    if owner.parent is None:
        for pod in owner.pods:
            spec |= pod.owner_spec
    return spec


def _usual_spec(owner: Owner, inventory: Inventory) -> Object:
    """Returns a minimal spec for the owner's kind, with its newest pod as the template where one is needed."""
    newest = owner.pods[-1]
    template: Object = {"metadata": {"labels": newest.all_labels}, "spec": _pod_spec(newest, inventory)}
    selector = {"matchLabels": {"app": newest.all_labels["app"]}}
    live = sum(pod.ended is None for pod in owner.pods)
    if owner.kind in ("Job", "CronJob"):
        template["spec"]["restartPolicy"] = "Never"
        job = {"template": template, "parallelism": max(live, 1)}
        return job if owner.kind == "Job" else {"schedule": "@daily", "jobTemplate": {"spec": job}}
    if owner.kind == "DaemonSet":
        return {"selector": selector, "template": template}
    if owner.kind in BUILT_IN:
        return {"replicas": live, "selector": selector, "template": template}
    return {"template": template} if owner.kind == "Notebook" else {}


def _pod(pod: Pod, owners: list[Object], inventory: Inventory, end: int) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "namespace": pod.namespace,
            "name": pod.name,
            "labels": pod.all_labels,
            "annotations": pod.annotations,
            "ownerReferences": owners,
        },
        "spec": _pod_spec(pod, inventory) | ({"nodeName": pod.node} if pod.node else {}),
        "status": _pod_status(pod, end),
    }


def _pod_spec(pod: Pod, inventory: Inventory) -> Object:
    limits = {name: str(units) for name, units in inventory.limits(pod).items()}
    resources = {"requests": _amounts(pod.cpu, pod.memory_gib), "limits": limits}
    return {
        "containers": [{"name": CONTAINER, "image": pod.image, "resources": resources}],
        "nodeSelector": {POOL_LABEL: pod.pool} if pod.pool else {},
        "tolerations": [{"key": key, "operator": "Exists"} for key in pod.tolerates],
        "serviceAccountName": pod.service_account,
        **pod.spec,
    }


def _amounts(cpu: float, memory_gib: float) -> Object:
    return {"cpu": f"{cpu:g}", "memory": f"{round(memory_gib * 1024)}Mi"}


def _pod_status(pod: Pod, end: int) -> Object:
    born = _time(end, pod.age)
    if pod.node is None:
        waiting = _condition("PodScheduled", False, born) | {"reason": "Unschedulable"}
        return {"phase": "Pending", "conditions": [waiting]}
    changed = born if pod.ended is None else _time(end, pod.ended)
    ready = _condition("Ready", pod.phase == "Running", changed)
    conditions = [_condition("PodScheduled", True, born), ready]
    return {"phase": pod.phase, "startTime": born, "conditions": conditions}


def _condition(name: str, holds: bool, since: str) -> Object:
    return {"type": name, "status": str(holds), "lastTransitionTime": since}


def _time(end: int, hours_ago: float) -> str:
    return datetime.fromtimestamp(round(end - hours_ago * 3600), UTC).isoformat().replace("+00:00", "Z")
