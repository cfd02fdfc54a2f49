"""Reads from an AdmissionReview what new work asks of the GPUs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from core.model.base import replace
from core.model.cluster.scheduling import HELD_BY_KUEUE, PodRequest, Toleration
from core.model.trees import Keys, dig, list_at, mapping_at, text_at

Json = dict[str, Any]

# The way to each kind's pod template. The chart's rules name the same kinds.
TEMPLATES: dict[str, Keys] = {
    "Pod": (),
    "Job": ("spec", "template"),
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
    "Deployment": ("spec", "template"),
    "StatefulSet": ("spec", "template"),
}
KUEUE_PREFIX = "kueue.x-k8s.io/"


@dataclass(frozen=True)
class Submission:
    """GPU work that is being created or changed."""

    namespace: str
    kind: str
    name: str
    request: PodRequest
    pods: int = 1
    """How many pods it wants now, which is none for a CronJob or a suspended Job."""
    priority: int | None = 0
    """Its priority, or None if its class is not known."""
    is_new: bool = True
    is_queued: bool = False
    pool: str | None = None
    """The pool that its node selector names."""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.kind}/{self.name}"

    @property
    def gpus(self) -> float:
        """The GPUs, slices or time-slices that it asks for, over all of its pods."""
        return sum(self.request.gpus.values()) * max(self.pods, 1)


def template_of(item: Json) -> Json:
    """Returns an object's pod template. A pod is its own."""
    return mapping_at(item, *TEMPLATES[item["kind"]])


def submission_of(
    review: Json, parse_spec: Callable[[Json], PodRequest], priorities: Mapping[str, int], usual_taint: str
) -> Submission | None:
    """Returns what a review's object asks for, or None if that is no new demand for GPUs.

    `priorities` has each priority class's value, with the default under "". `usual_taint` is that of GPU nodes.
    """
    item = mapping_at(review, "object")
    if item.get("kind") not in TEMPLATES or _is_made_by_a_controller(item):
        return None
    spec = template_of(item)["spec"]
    request = parse_spec(spec)
    pods = _pods_wanted(item)
    if not request.gpus or spec.get("nodeName"):  # a pod that names its node never meets the scheduler
        return None
    old = mapping_at(review, "oldObject")
    if old and request == parse_spec(template_of(old)["spec"]) and pods <= _pods_wanted(old):
        return None

    is_queued = request.held_by == HELD_BY_KUEUE or _names_kueue(item)
    if is_queued:
        request = tolerating(request, "")  # Kueue will add its flavor's tolerations
    elif item["kind"] != "Pod":
        # Many clusters give each pod a toleration for its GPU, which a template does not show yet.
        request = tolerating(request, usual_taint, *request.gpus)
    return Submission(
        namespace=review["namespace"],
        kind=item["kind"],
        name=text_at(item, "metadata", "name"),
        request=request,
        pods=pods,
        priority=spec.get("priority", priorities.get(spec.get("priorityClassName", ""))),
        is_new=review["operation"] == "CREATE",
        is_queued=is_queued,
    )


def tolerating(request: PodRequest, *keys: str) -> PodRequest:
    """Returns a request that also tolerates the taints with some keys. An empty key stands for every taint."""
    more = tuple(Toleration(key=key, operator="Exists") for key in keys)
    rules = replace(request.rules, tolerations=request.rules.tolerations + more)
    return replace(request, rules=rules)


def _is_made_by_a_controller(item: Json) -> bool:
    """Whether an object was decided with its owner, and may only replace a running pod. A CronJob's run is new work."""
    owners = list_at(item, "metadata", "ownerReferences")
    return any(owner.get("controller") and owner["kind"] != "CronJob" for owner in owners)


def _pods_wanted(item: Json) -> int:
    spec = item["spec"]
    if item["kind"] == "CronJob" or (spec.get("suspend") and not _names_kueue(item)):
        return 0
    at_once = spec.get("replicas", spec.get("parallelism", 1))
    return int(min(at_once, spec.get("completions", at_once)))


def _names_kueue(item: Json) -> bool:
    """Whether an object has a label or annotation of Kueue's. Kueue's webhook has run, so a default queue shows too."""
    for holder in (item, dig(item, "spec", "jobTemplate"), template_of(item)):
        keys = [*mapping_at(holder, "metadata", "labels"), *mapping_at(holder, "metadata", "annotations")]
        if any(key.startswith(KUEUE_PREFIX) for key in keys):
            return True
    return False
