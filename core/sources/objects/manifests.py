"""What we need from each kind of object, as the API server serialises it."""

from collections.abc import Mapping
from datetime import datetime

from core.model.cluster.inventory import Suspect
from core.model.cluster.scheduling import is_gpu
from core.model.trees import dig, list_at
from core.sources.objects import scheduling
from core.sources.objects.api_server import Json
from core.sources.objects.types import POD_PINS, Budget, Meta, RawNode, RawPod, Ref, Tags

DRA_DRIVER = "gpu.nvidia.com"
# Often as large as the object itself, and never read.
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
NODE_PINS = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}


def identity(item: Json) -> tuple[str, str]:
    return item["metadata"].get("namespace", ""), item["metadata"]["name"]


def meta(item: Json) -> Meta:
    metadata = item["metadata"]
    owner = next((ref for ref in metadata.get("ownerReferences") or () if ref.get("controller")), None)
    retention = item.get("spec", {}).get("persistentVolumeClaimRetentionPolicy") or {}
    return Meta(
        labels=Tags(metadata.get("labels")),
        annotations=Tags({k: v for k, v in (metadata.get("annotations") or {}).items() if k != LAST_APPLIED}),
        owner=owner and Ref(owner["kind"], owner["name"], owner["apiVersion"]),
        deletes_volumes=retention.get("whenScaled") == "Delete",
    )


def node(item: Json) -> RawNode:
    pin = _pin(item, NODE_PINS)
    labels, allocatable = Tags(item["metadata"].get("labels")), scheduling.amounts(item["status"].get("allocatable"))
    pinned_by = pin and f"its annotation {pin}"
    return RawNode(labels, gpus_among(allocatable), pinned_by, taints=scheduling.taints(item), allocatable=allocatable)


def pin_of(pod: Json) -> str | None:
    pin = _pin(pod, POD_PINS)
    return pin and f"the annotation {pin} of the pod {'/'.join(identity(pod))}"


def is_unevictable(pod: Json) -> bool:
    """Whether it keeps a node from being empty. A DaemonSet's pods and static pods go with their node."""
    return not any(ref["kind"] in ("DaemonSet", "Node") for ref in pod["metadata"].get("ownerReferences") or ())


def suspects(pod: Json) -> list[Suspect]:
    """Itself, if it is given GPUs without asking. The GPU operator's DaemonSets all are."""
    spec, (namespace, name) = pod["spec"], identity(pod)
    for container in (spec.get("containers") or ()) if is_unevictable(pod) else ():
        visible = {e.get("value") for e in container.get("env") or () if e["name"] == "NVIDIA_VISIBLE_DEVICES"}
        is_privileged = (container.get("securityContext") or {}).get("privileged")
        if visible - {None, "", "void", "none"} or is_privileged or spec.get("runtimeClassName") == "nvidia":
            account = spec.get("serviceAccountName") or "default"
            return [Suspect(namespace=namespace, pod=name, image=container.get("image", ""), service_account=account)]
    return []


def _pin(item: Json, pins: Mapping[str, str]) -> str | None:
    annotations = item["metadata"].get("annotations") or {}
    return next((key for key, value in pins.items() if annotations.get(key) == value), None)


def gpu_pod(item: Json, claims: Mapping[tuple[str, str], float] | None) -> RawPod | None:
    spec, status, (namespace, name) = item["spec"], item["status"], identity(item)
    requests = gpus_among(scheduling.requested(spec))
    claimed = None if claims is None else sum(claims.get((namespace, claim), 0) for claim in _claim_names(item))
    if not requests and claimed == 0:
        return None
    # A pod holds its GPUs from scheduling, and waits from its creation or first failure to be scheduled.
    scheduled = [c.get("lastTransitionTime") for c in status.get("conditions") or () if c["type"] == "PodScheduled"]
    created = item["metadata"]["creationTimestamp"]
    times = [*scheduled, status.get("startTime"), None if spec.get("nodeName") else created]
    return RawPod(
        namespace=namespace,
        name=name,
        uid=item["metadata"]["uid"],
        meta=meta(item),
        node=spec.get("nodeName"),
        since=min(map(seconds, filter(None, times)), default=seconds(created)),
        requests=requests,
        claimed=claimed,
        node_selector=Tags(spec.get("nodeSelector")),
        created=min(seconds(stamp) for stamp in (*times, created) if stamp),
        request=scheduling.request(spec),
        images=_images(spec),
        service_account=spec.get("serviceAccountName") or "default",
    )


def claimed_cards(claim: Json) -> float:
    """For each pod that the claim is reserved for; before allocation, what it asks for."""
    status = claim.get("status") or {}
    if allocation := status.get("allocation"):
        results = (allocation.get("devices") or {}).get("results") or ()
        return sum(r["driver"] == DRA_DRIVER for r in results) / max(1, len(status.get("reservedFor") or ()))
    asked = [request.get("exactly") or request for request in claim["spec"].get("devices", {}).get("requests") or ()]
    return float(sum(r.get("count", 1) for r in asked if r.get("deviceClassName") == DRA_DRIVER))


def budget(item: Json) -> Budget:
    """An empty selector covers its whole namespace, and a missing one nothing."""
    selector = dig(item, "spec", "selector")
    terms = [*Tags(dig(selector, "matchLabels")).terms, *map(scheduling.term, list_at(selector, "matchExpressions"))]
    return Budget(*identity(item), lambda labels: selector is not None and all(t.holds(labels.by_key) for t in terms))


def scale_target(autoscaler: Json) -> tuple[str, str, str]:
    target = autoscaler["spec"]["scaleTargetRef"]
    return identity(autoscaler)[0], target["kind"], target["name"]


def is_kedas(autoscaler: Json) -> bool:
    owner = meta(autoscaler).owner
    return bool(owner and owner.kind == "ScaledObject")


def _images(spec: Json) -> tuple[str, ...]:
    """Of the containers that have the GPUs."""
    every = [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]
    with_gpus = [container for container in every if gpus_among(scheduling.requested({"containers": [container]}))]
    return tuple(dict.fromkeys(container.get("image", "") for container in with_gpus or every))


def gpus_among(amounts: Mapping[str, float]) -> dict[str, float]:
    return {resource: amount for resource, amount in amounts.items() if amount and is_gpu(resource)}


def _claim_names(pod: Json) -> set[str]:
    entries = [*(pod["spec"].get("resourceClaims") or ()), *(pod["status"].get("resourceClaimStatuses") or ())]
    return {entry["resourceClaimName"] for entry in entries if entry.get("resourceClaimName")}


def seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
