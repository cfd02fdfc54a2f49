"""Nodes and pods as manifests, for the tests of placement, which need no metrics."""

from datetime import UTC, datetime

from core.sources.objects import manifests
from core.sources.objects.manifests import add_requests
from core.sources.objects.types import ClusterObjects, Meta, Tags
from core.sources.source import inventory_without_metrics
from gpuwaste.settings import Settings

GPU = "nvidia.com/gpu"
NOW = 1_800_000_000  # 2027-01-15T08:00Z


def node(name, gpus, cpu="64", memory="512Gi", pods=110, labels=None, resource=GPU, **spec):
    room = {"cpu": cpu, "memory": memory, "pods": str(pods), resource: str(gpus)}
    metadata = {"name": name, "labels": labels or {}}
    status = {"allocatable": room, "capacity": room}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def container(gpus=0, cpu="1", memory="1Gi", name="main", resource=GPU, **more):
    resources = {"requests": {"cpu": cpu, "memory": memory}, "limits": {resource: str(gpus)} if gpus else {}}
    return {"name": name, "image": "example.com/simulated:1", "resources": resources, **more}


def pod(name, gpus, on=None, cpu="1", memory="1Gi", owner=None, hours=5, annotations=None, **spec):
    """`owner` is a kind and a name."""
    metadata = {"namespace": "default", "name": name, "annotations": annotations or {}}
    if owner:
        version = "batch/v1" if owner[0] == "Job" else "apps/v1"
        reference = {"apiVersion": version, "kind": owner[0], "name": owner[1], "uid": owner[1], "controller": True}
        metadata["ownerReferences"] = [reference]
    spec = {"containers": [container(gpus, cpu, memory)], **({"nodeName": on} if on else {}), **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "hours": hours}


def inventory(nodes, pods, limits=None, **settings):
    """What would be read from an API server that has them."""
    raw, held = {item["metadata"]["name"]: manifests.parse_node(item) for item in nodes}, []
    for item in pods:
        stamp = datetime.fromtimestamp(NOW - item["hours"] * 3600, UTC).isoformat()
        stored = item | {"metadata": item["metadata"] | {"uid": "", "creationTimestamp": stamp}, "status": {}}
        if on := item["spec"].get("nodeName"):
            add_requests(raw[on], stored)
        held += filter(None, [manifests.parse_gpu_pod(stored, {})])
    seen = Meta(annotations=Tags())
    owners = {("default", *one.meta.owner[:2]): seen for one in held if one.meta.owner}
    objects = ClusterObjects(
        True, raw, held, {"default": seen}, owners, {}, [], set(), set(), None, pool_limits=limits or {}
    )
    return inventory_without_metrics(objects, Settings(**settings), NOW)
