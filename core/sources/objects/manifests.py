"""Takes what gpuwaste needs from each kind of object, as the API server serialises it."""

from collections.abc import Mapping
from datetime import datetime

from core.model.cluster.inventory import Suspect
from core.model.cluster.selectors import metric_label_name
from core.model.trees import dig, list_at, mapping_at
from core.sources.allocators import ALLOCATORS, allocators_annotations, asks_by_annotation, gpus_among
from core.sources.objects.scaling import fewest_replicas_under, sign_of_other_work, startup_seconds
from core.sources.objects.scheduling import (
    container_amounts,
    parse_amounts,
    parse_pod_request,
    parse_taints,
    requested_amounts,
)
from core.sources.objects.types import POD_PINS, DisruptionBudget, Json, Meta, ObjectKey, RawNode, RawPod, Ref, Tags

# This annotation is often as large as the object itself, and is never read.
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# What a pod is taken to request whose claims are on no GPU driver that is known.
UNKNOWN_CLAIM = "unknown_claim"
# The annotations that forbid an autoscaler to remove a node.
NODE_PINS = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}


def identity(item: Json) -> tuple[str, str]:
    """Returns an object's namespace and name."""
    return item["metadata"].get("namespace", ""), item["metadata"]["name"]


def unix_time(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def parse_meta(item: Json) -> Meta:
    annotations = mapping_at(item, "metadata", "annotations")
    controller = next((ref for ref in list_at(item, "metadata", "ownerReferences") if ref.get("controller")), None)
    return Meta(
        labels=Tags(mapping_at(item, "metadata", "labels")),
        annotations=Tags({key: value for key, value in annotations.items() if key != LAST_APPLIED}),
        owner=Ref(controller["kind"], controller["name"], controller["apiVersion"]) if controller else None,
        deletes_volumes=dig(item, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") == "Delete",
    )


def parse_node(item: Json) -> RawNode:
    allocatable = parse_amounts(item["status"].get("allocatable"))
    pin = _pinning_annotation(item, NODE_PINS)
    return RawNode(
        installed=gpus_among(parse_amounts(item["status"].get("capacity"))),
        annotations=_annotations_for_allocators(item),
        spellings={metric_label_name(name): name for name in mapping_at(item, "status", "allocatable")},
        labels=Tags(mapping_at(item, "metadata", "labels")),
        offered=gpus_among(allocatable),
        pinned_by=f"its annotation {pin}" if pin else None,
        taints=parse_taints(item),
        allocatable=allocatable,
    )


def add_requests(node: RawNode, pod: Json) -> None:
    """Adds what a pod requests to the totals of the node that it runs on."""
    for resource, amount in requested_amounts(pod["spec"]).items():
        node.requested[resource] += amount
        if _goes_with_its_node(pod):
            node.requested_by_daemons[resource] += amount


def note_pod_without_gpus(node: RawNode, pod: Json) -> None:
    """Notes on its node whether a pod keeps an autoscaler from removing it, or could use its GPUs unasked."""
    label = "/".join(identity(pod))
    pin = _pinning_annotation(pod, POD_PINS)
    if pin and not node.pinned_by:
        node.pinned_by = f"the annotation {pin} of the pod {label}"
    # The GPU operator's DaemonSets can all reach the GPUs, and are no suspects.
    if not _goes_with_its_node(pod):
        node.unevictable_pod = node.unevictable_pod or label
        if pod["spec"].get("resourceClaims"):
            node.requested[UNKNOWN_CLAIM] += 1
            node.spellings[UNKNOWN_CLAIM] = "devices of another DRA driver"
        if suspect := _as_suspect(pod):
            node.suspects.append(suspect)


def parse_gpu_pod(item: Json, claims: Mapping[tuple[str, str], float] | None) -> RawPod | None:
    """Returns a pod that holds or awaits GPUs, or None for any other. `claims` is None if they cannot be read."""
    spec = item["spec"]
    namespace, name = identity(item)
    requests = gpus_among(requested_amounts(spec))
    claimed = None if claims is None else sum(claims.get((namespace, claim), 0) for claim in _claim_names(item))
    gpu_annotations = _annotations_for_allocators(item)
    if not requests and claimed == 0 and not asks_by_annotation(gpu_annotations):
        return None
    containers = _gpu_containers(spec)

    # A pod holds its GPUs from scheduling, and waits from its creation or its first failure to be scheduled.
    created = unix_time(item["metadata"]["creationTimestamp"])
    stamps = [item["status"].get("startTime")]
    for condition in list_at(item, "status", "conditions"):
        if condition["type"] == "PodScheduled":
            stamps.append(condition.get("lastTransitionTime"))
    times = [unix_time(stamp) for stamp in stamps if stamp]
    earliest = min([created, *times])
    return RawPod(
        namespace=namespace,
        name=name,
        uid=item["metadata"]["uid"],
        meta=parse_meta(item),
        node=spec.get("nodeName"),
        since=min(times, default=created) if spec.get("nodeName") else earliest,
        requests=requests,
        claimed=claimed,
        node_selector=Tags(spec.get("nodeSelector")),
        created=earliest,
        request=parse_pod_request(spec),
        images=tuple(dict.fromkeys(container.get("image", "") for container in containers)),
        gpu_containers=tuple(container.get("name", "") for container in containers),
        gpu_annotations=gpu_annotations,
        sees_every_gpu=any(map(_sees_every_gpu, list_at(spec, "containers"))),
        service_account=spec.get("serviceAccountName") or "default",
        startup_seconds=startup_seconds(item),
        sign_of_other_work=sign_of_other_work(containers),
    )


def claimed_gpus(claim: Json) -> float:
    """Returns the GPUs that a ResourceClaim gives each pod that shares it, or before allocation, what it asks for."""
    drivers = {driver for allocator in ALLOCATORS for driver in allocator.claim_drivers}
    if allocation := dig(claim, "status", "allocation"):
        devices = [result for result in list_at(allocation, "devices", "results") if result["driver"] in drivers]
        return len(devices) / max(1, len(list_at(claim, "status", "reservedFor")))
    gpus = 0.0
    for request in list_at(claim, "spec", "devices", "requests"):
        exact = request.get("exactly") or request  # older API versions have no such wrapper
        if exact.get("deviceClassName") in drivers:
            gpus += exact.get("count", 1)
    return gpus


def parse_budget(item: Json) -> DisruptionBudget:
    return DisruptionBudget(
        *identity(item), selector=dig(item, "spec", "selector"), fewest_replicas=fewest_replicas_under(item)
    )


def scale_target(autoscaler: Json) -> ObjectKey:
    """Returns the workload that a HorizontalPodAutoscaler scales."""
    namespace, _ = identity(autoscaler)
    target = autoscaler["spec"]["scaleTargetRef"]
    return namespace, target["kind"], target["name"]


def belongs_to_keda(autoscaler: Json) -> bool:
    owner = parse_meta(autoscaler).owner
    return owner is not None and owner.kind == "ScaledObject"


def _goes_with_its_node(pod: Json) -> bool:
    """Whether a pod is a DaemonSet's or a static one. Every node has those, and they never keep one from going."""
    return any(ref["kind"] in ("DaemonSet", "Node") for ref in list_at(pod, "metadata", "ownerReferences"))


def _as_suspect(pod: Json) -> Suspect | None:
    """Returns a pod as a suspect if any of its containers is given the node's GPUs without asking for them."""
    spec = pod["spec"]
    namespace, name = identity(pod)
    for container in list_at(spec, "containers"):
        if _sees_every_gpu(container) or any(spec.get("runtimeClassName") in one.runtimes for one in ALLOCATORS):
            account = spec.get("serviceAccountName") or "default"
            return Suspect(namespace=namespace, pod=name, image=container.get("image", ""), service_account=account)
    return None


def _pinning_annotation(item: Json, pins: Mapping[str, str]) -> str | None:
    annotations = mapping_at(item, "metadata", "annotations")
    return next((key for key, value in pins.items() if annotations.get(key) == value), None)


def _gpu_containers(spec: Json) -> list[Json]:
    """Returns the containers that request GPUs, or all containers if none does."""
    containers = [*list_at(spec, "containers"), *list_at(spec, "initContainers")]
    return [container for container in containers if gpus_among(container_amounts(container))] or containers


def _sees_every_gpu(container: Json) -> bool:
    """Whether a container can reach GPUs that the scheduler has not given to it."""
    is_privileged = bool(dig(container, "securityContext", "privileged"))
    return is_privileged or any(allocator.exposes_gpus_to(container) for allocator in ALLOCATORS)


def _annotations_for_allocators(item: Json) -> Tags:
    annotations = mapping_at(item, "metadata", "annotations")
    return Tags({key: annotations[key] for key in allocators_annotations() if key in annotations})


def _claim_names(pod: Json) -> set[str]:
    """Returns the names of a pod's ResourceClaims. One made from a template is named only in its status."""
    entries = [*list_at(pod, "spec", "resourceClaims"), *list_at(pod, "status", "resourceClaimStatuses")]
    return {entry["resourceClaimName"] for entry in entries if entry.get("resourceClaimName")}
