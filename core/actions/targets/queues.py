"""Works out whether a Kueue queue would ever admit some jobs, and makes a new one that would.

This has to be checked, since Kueue accepts a queue that can admit nothing, and then leaves its jobs suspended for good.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from core.actions.changes import DeclinedError
from core.model.cluster.scheduling import Taint, Toleration
from core.model.cluster.selectors import selector_matches
from core.model.reasons import Wording
from core.model.trees import dig, list_at, mapping_at, text_at

LATEST_KUEUE_API = "kueue.x-k8s.io/v1beta2"
COHORT = "gpu-teams"
# Kueue admits nothing that asks for a resource without a quota, but only the GPUs are to be rationed.
AMPLE_BYTES = "1000Ti"
AMPLE_COUNT = 100_000


class QueueDecline(Wording):
    KIND_NOT_QUEUED = "Kueue does not queue this kind of {kind}"
    IN_A_CHART = "the values in {path} do not show how their chart labels a job"
    LASTING_RAY_JOB = "Kueue refuses a RayJob that has a clusterSelector, or no shutdownAfterJobFinishes"
    PART_OF_A_GPU = "it asks for a part of a GPU, which a quota of whole ones would not cover"
    OTHER_GPUS = "it asks for {resource}, and the queue is for {queued}"
    NAME_TAKEN = "the {kind} {name} exists, but would not admit these jobs. Check its quota"


@dataclass(frozen=True)
class QueueDemand:
    """What a queue must allow for one namespace's waiting jobs."""

    namespace: str
    namespace_labels: Mapping[str, str]
    gpu_resource: str
    gpus: int
    """The GPUs of the largest job, which needs them all at once."""
    resources: frozenset[str]
    """Every resource that the jobs ask for."""
    node_selectors: Sequence[Mapping[str, Any]]
    tolerations: Sequence[Sequence[Toleration]] = ()
    """The tolerations of each kind of pod in the jobs."""


class NewQueue(NamedTuple):
    name: str
    """The name of the LocalQueue."""
    objects: list[dict[str, Any]]
    """The LocalQueue, with the ClusterQueue and any flavor that it needs."""


@dataclass(frozen=True)
class Queues:
    """Kueue's flavors and queues, from the cluster or from Git."""

    objects: Sequence[Any]

    def that_would_admit(self, demand: QueueDemand) -> str | None:
        """Returns the name of a LocalQueue in the jobs' namespace that would admit them, if there is one."""
        cluster_queues = self._specs("ClusterQueue")
        for name, local in sorted(self._specs("LocalQueue", demand.namespace).items()):
            cluster_queue = cluster_queues.get(text_at(local, "clusterQueue"))
            if cluster_queue and _is_open(local) and _is_open(cluster_queue) and self._admits(cluster_queue, demand):
                return name
        return None

    def new_queue(self, demand: QueueDemand, quota: int, api_version: str) -> NewQueue:
        """Makes a queue with a quota of GPUs, which may borrow as many again. It reuses a flavor that fits any node."""
        objects: list[dict[str, Any]] = []
        flavors = self._specs("ResourceFlavor")
        general = sorted(name for name, spec in flavors.items() if not dig(spec, "nodeLabels") and _suits(spec, demand))
        if general:
            flavor = general[0]
        else:
            flavor = self._unused_name("ResourceFlavor", ["default-flavor", "any-node"])
            objects.append({"kind": "ResourceFlavor", "metadata": {"name": flavor}})

        cluster_queue = self._unused_name("ClusterQueue", [f"{demand.namespace}-gpu", f"{demand.namespace}-gpu-jobs"])
        spec = _cluster_queue_spec(demand, quota, flavor, api_version)
        objects.append({"kind": "ClusterQueue", "metadata": {"name": cluster_queue}, "spec": spec})

        name = self._unused_name("LocalQueue", ["gpu", "gpu-jobs"], demand.namespace)
        metadata = {"name": name, "namespace": demand.namespace}
        objects.append({"kind": "LocalQueue", "metadata": metadata, "spec": {"clusterQueue": cluster_queue}})
        return NewQueue(name, [{"apiVersion": api_version, **content} for content in objects])

    def _specs(self, kind: str, namespace: str | None = None) -> dict[str, Any]:
        """Returns the spec of each object of a kind, by name."""
        specs = {}
        for content in self.objects:
            if content["kind"] == kind and namespace in (None, text_at(content, "metadata", "namespace")):
                specs[text_at(content, "metadata", "name")] = mapping_at(content, "spec")
        return specs

    def _unused_name(self, kind: str, names: list[str], namespace: str | None = None) -> str:
        """Returns the first of some names that no object of a kind has, or declines."""
        for name in names:
            if name not in self._specs(kind, namespace):
                return name
        raise DeclinedError(QueueDecline.NAME_TAKEN, kind=kind, name=names[0])

    def _admits(self, cluster_queue: Any, demand: QueueDemand) -> bool:
        """Whether a ClusterQueue would admit the largest job, once its cohort is idle."""
        if not selector_matches(dig(cluster_queue, "namespaceSelector"), demand.namespace_labels):
            return False
        if not all(_has_some(cluster_queue, resource) for resource in demand.resources):
            return False
        flavors = self._specs("ResourceFlavor")
        for group in list_at(cluster_queue, "resourceGroups"):
            # One missing flavor makes the whole queue inactive.
            if not all(text_at(flavor, "name") in flavors for flavor in list_at(group, "flavors")):
                return False
        for flavor, quota in _quotas(cluster_queue, demand.gpu_resource):
            if self._most_gpus(cluster_queue, flavor, quota) >= demand.gpus and _suits(flavors[flavor], demand):
                return True
        return False

    def _most_gpus(self, cluster_queue: Any, flavor: str, quota: Any) -> int:
        """Returns a queue's own quota of one flavor's GPUs, plus what it could borrow if its cohort were idle."""
        in_cohort = 0
        for member in self._specs("ClusterQueue").values():
            if _cohort(member) and _cohort(member) == _cohort(cluster_queue):
                quotas = [own for name, own in _quotas(member, text_at(quota, "name")) if name == flavor]
                in_cohort += sum(_amount(own, "nominalQuota") for own in quotas)
        own_quota = _amount(quota, "nominalQuota")
        if text_at(quota, "borrowingLimit"):
            in_cohort = min(in_cohort, own_quota + _amount(quota, "borrowingLimit"))
        return max(own_quota, in_cohort)


def _cluster_queue_spec(demand: QueueDemand, quota: int, flavor: str, api_version: str) -> dict[str, Any]:
    others = sorted({"cpu", "memory", *demand.resources} - {demand.gpu_resource})
    quotas: list[dict[str, Any]] = [{"name": demand.gpu_resource, "nominalQuota": quota, "borrowingLimit": quota}]
    for resource in others:
        is_bytes = resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
        quotas.append({"name": resource, "nominalQuota": AMPLE_BYTES if is_bytes else AMPLE_COUNT})
    cohort_key = "cohort" if api_version.endswith("v1beta1") else "cohortName"
    return {
        cohort_key: COHORT,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": demand.namespace}},
        "preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"},
        "resourceGroups": [
            {"coveredResources": [demand.gpu_resource, *others], "flavors": [{"name": flavor, "resources": quotas}]}
        ],
    }


def _texts(mapping: Any) -> dict[str, str]:
    return {key: value for key, value in mapping_at(mapping).items() if isinstance(value, str)}


def _is_open(spec: Any) -> bool:
    return text_at(spec, "stopPolicy") in ("", "None")


def _cohort(spec: Any) -> str:
    return text_at(spec, "cohortName") or text_at(spec, "cohort")


def _amount(quota: Any, key: str) -> int:
    text = text_at(quota, key)
    return int(text) if text.isdecimal() else 0


def _quotas(cluster_queue: Any, resource: str) -> Iterator[tuple[str, Any]]:
    """Yields the name of each flavor in which a ClusterQueue has a quota for a resource, with that quota."""
    for group in list_at(cluster_queue, "resourceGroups"):
        if resource not in list_at(group, "coveredResources"):
            continue
        for flavor in list_at(group, "flavors"):
            for quota in list_at(flavor, "resources"):
                if text_at(quota, "name") == resource:
                    yield text_at(flavor, "name"), quota


def _has_some(cluster_queue: Any, resource: str) -> bool:
    """Whether a ClusterQueue has any of a resource, of its own or perhaps to borrow."""
    may_borrow = bool(_cohort(cluster_queue))
    return any(may_borrow or text_at(quota, "nominalQuota") != "0" for _, quota in _quotas(cluster_queue, resource))


def _suits(flavor: Any, demand: QueueDemand) -> bool:
    """Whether the jobs tolerate a flavor's taints, and its node labels contradict none of their node selectors."""
    added = [Toleration.model_validate(_texts(one)) for one in list_at(flavor, "tolerations")]
    for taint in [Taint.model_validate({"key": "", **_texts(one)}) for one in list_at(flavor, "nodeTaints")]:
        for own in demand.tolerations or [()]:
            if taint.effect != "PreferNoSchedule" and not any(one.allows(taint) for one in [*own, *added]):
                return False
    labels = mapping_at(flavor, "nodeLabels")
    return all(labels.get(key, value) == value for selector in demand.node_selectors for key, value in selector.items())
