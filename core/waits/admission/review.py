"""What an AdmissionReview's request asks of the GPUs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from core.model.base import replace
from core.model.cluster.scheduling import PodRequest, Toleration, resource_name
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
KUEUE = "kueue.x-k8s.io/"


@dataclass(frozen=True)
class Submission:
    namespace: str
    kind: str
    name: str
    request: PodRequest
    pods: int = 1
    """How many it wants now, which is none for a CronJob or a suspended Job."""
    priority: int | None = 0
    """None if its class is not known."""
    is_new: bool = True
    is_queued: bool = False
    pool: str | None = None
    """The one that its node selector names."""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.kind}/{self.name}"

    @property
    def gpus(self) -> float:
        """Cards, slices or time shares, over all of its pods."""
        return sum(self.request.gpus.values()) * max(self.pods, 1)


def template_of(item: Json) -> Json:
    return mapping_at(item, *TEMPLATES[item["kind"]])


def submission_of(review: Json, read: Callable[[Json], PodRequest], priorities: Mapping[str, int]) -> Submission | None:
    """None if there is nothing to judge. `read` takes a pod's spec, and `priorities` has the default under ""."""
    item, old = mapping_at(review, "object"), mapping_at(review, "oldObject")
    if item.get("kind") not in TEMPLATES or _is_a_consequence(item):
        return None
    spec = template_of(item)["spec"]
    request, pods = read(spec), _pods(item)
    if not request.gpus or spec.get("nodeName"):  # one that names its node never meets the scheduler
        return None
    if old and request == read(template_of(old)["spec"]) and pods <= _pods(old):
        return None
    demand = Submission(
        namespace=review["namespace"],
        kind=item["kind"],
        name=text_at(item, "metadata", "name"),
        request=request,
        pods=pods,
        priority=spec.get("priority", priorities.get(spec.get("priorityClassName", ""))),
        is_new=review["operation"] == "CREATE",
        is_queued=request.held_by == "Kueue" or _names_kueue(item),
    )
    return replace(demand, request=tolerating(request, *_tolerations_to_come(demand)))


def tolerating(request: PodRequest, *keys: str) -> PodRequest:
    """An empty key stands for every taint."""
    more = tuple(Toleration(key=key, operator="Exists") for key in keys)
    rules = replace(request.rules, tolerations=request.rules.tolerations + more)
    return replace(request, rules=rules)


def _is_a_consequence(item: Json) -> bool:
    """What a controller makes was decided with its owner, and may replace a running pod. A CronJob's run is new."""
    owners = list_at(item, "metadata", "ownerReferences")
    return any(owner.get("controller") and owner["kind"] != "CronJob" for owner in owners)


def _pods(item: Json) -> int:
    spec = item["spec"]
    if item["kind"] == "CronJob" or (spec.get("suspend") and not _names_kueue(item)):
        return 0
    at_once = spec.get("replicas", spec.get("parallelism", 1))
    return int(min(at_once, spec.get("completions", at_once)))


def _names_kueue(item: Json) -> bool:
    """Kueue's own webhook has run by now, so a namespace's default queue shows here too."""
    holders = (item, dig(item, "spec", "jobTemplate"), template_of(item))
    tags = (mapping_at(holder, "metadata", part) for holder in holders for part in ("labels", "annotations"))
    return any(key.startswith(KUEUE) for keys in tags for key in keys)


def _tolerations_to_come(demand: Submission) -> list[str]:
    """Kueue adds its flavor's, and many clusters give each pod one for its GPU, which a template does not show."""
    if demand.is_queued:
        return [""]
    return [] if demand.kind == "Pod" else ["nvidia.com/gpu", *map(resource_name, demand.request.gpus)]
