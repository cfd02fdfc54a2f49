"""Whether a Kueue queue would ever admit some jobs, and a new one that would.

Kueue accepts a queue that can admit nothing, and then leaves its jobs suspended for good.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from core.actions.changes import GPU, DeclinedError
from core.model.trees import dig, list_at, mapping_at, text_at

LATEST = "kueue.x-k8s.io/v1beta2"
COHORT = "gpu-teams"
FLAVOR = "default-flavor"
# Kueue admits nothing that asks for a resource without a quota, but only the GPUs are to be rationed.
AMPLE = {"memory": "1000Ti", "ephemeral-storage": "1000Ti"}
AMPLE_COUNT = 100_000


@dataclass(frozen=True)
class QueueDemand:
    namespace: str
    namespace_labels: Mapping[str, str]
    gpus: int
    """Of the largest job, which needs them all at once."""
    resources: frozenset[str]
    node_selectors: Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Queues:
    objects: Sequence[Any]

    def working(self, demand: QueueDemand) -> str | None:
        """The name of a LocalQueue."""
        clusters = self._named("ClusterQueue")
        for name, queue in sorted(self._named("LocalQueue", demand.namespace).items()):
            cluster = clusters.get(text_at(queue, "clusterQueue"))
            if cluster and _is_open(queue) and _is_open(cluster) and self._admits(cluster, demand):
                return name
        return None

    def new(self, demand: QueueDemand, quota: int, version: str) -> tuple[str, list[dict[str, Any]]]:
        """The new LocalQueue's name, and all that has to come with it."""
        plain = sorted(name for name, spec in self._named("ResourceFlavor").items() if not dig(spec, "nodeLabels"))
        flavor = plain[0] if plain else self._free("ResourceFlavor", [FLAVOR, "any-node"])
        cluster = self._free("ClusterQueue", [f"{demand.namespace}-gpu", f"{demand.namespace}-gpu-jobs"])
        local = self._free("LocalQueue", ["gpu", "gpu-jobs"], demand.namespace)
        others = sorted({"cpu", "memory", *demand.resources} - {GPU})
        quotas = [
            {"name": GPU, "nominalQuota": quota, "borrowingLimit": quota},
            *({"name": name, "nominalQuota": _ample(name)} for name in others),
        ]
        spec = {
            "cohort" if version.endswith("v1beta1") else "cohortName": COHORT,
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": demand.namespace}},
            "preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"},
            "resourceGroups": [
                {"coveredResources": [GPU, *others], "flavors": [{"name": flavor, "resources": quotas}]}
            ],
        }
        objects: list[dict[str, Any]] = [
            *([] if plain else [{"kind": "ResourceFlavor", "metadata": {"name": flavor}}]),
            {"kind": "ClusterQueue", "metadata": {"name": cluster}, "spec": spec},
            {"kind": "LocalQueue", "metadata": {"name": local, "namespace": demand.namespace}}
            | {"spec": {"clusterQueue": cluster}},
        ]
        return local, [{"apiVersion": version, **one} for one in objects]

    def _named(self, kind: str, namespace: str | None = None) -> dict[str, Any]:
        """The spec of each."""
        return {
            text_at(one, "metadata", "name"): mapping_at(one, "spec")
            for one in self.objects
            if one["kind"] == kind and namespace in (None, text_at(one, "metadata", "namespace"))
        }

    def _free(self, kind: str, names: list[str], namespace: str | None = None) -> str:
        if free := [name for name in names if name not in self._named(kind, namespace)]:
            return free[0]
        raise DeclinedError(f"the {kind} {names[0]} exists, but would not admit these jobs. Check its quota")

    def _admits(self, cluster: Any, demand: QueueDemand) -> bool:
        groups, flavors = list_at(cluster, "resourceGroups"), self._named("ResourceFlavor")
        used = [text_at(flavor, "name") for group in groups for flavor in list_at(group, "flavors")]
        return (
            all(_has_some(cluster, resource) for resource in demand.resources)
            and all(name in flavors for name in used)
            and _selects(dig(cluster, "namespaceSelector"), demand.namespace_labels)
            and any(
                self._room(cluster, flavor, quota) >= demand.gpus and _suits(flavors[flavor], demand)
                for flavor, quota in _quotas(cluster, GPU)
            )
        )

    def _room(self, cluster: Any, flavor: str, quota: Any) -> int:
        """Its own quota, and what it could borrow if the rest of its cohort were idle."""
        cohort = [
            one for one in self._named("ClusterQueue").values() if _cohort(one) and _cohort(one) == _cohort(cluster)
        ]
        everyones = sum(_amount(q, "nominalQuota") for one in cohort for f, q in _quotas(one, GPU) if f == flavor)
        own = _amount(quota, "nominalQuota")
        limit = own + _amount(quota, "borrowingLimit") if text_at(quota, "borrowingLimit") else everyones
        return max(own, min(limit, everyones))


def _ample(resource: str) -> str | int:
    return AMPLE["memory"] if resource.startswith("hugepages-") else AMPLE.get(resource, AMPLE_COUNT)


def _is_open(spec: Any) -> bool:
    return text_at(spec, "stopPolicy") in ("", "None")


def _cohort(spec: Any) -> str:
    return text_at(spec, "cohortName") or text_at(spec, "cohort")


def _amount(quota: Any, key: str) -> int:
    return int(text) if (text := text_at(quota, key)).isdecimal() else 0


def _quotas(cluster: Any, resource: str) -> Iterator[tuple[str, Any]]:
    """Each with its flavor's name."""
    groups = (group for group in list_at(cluster, "resourceGroups") if resource in list_at(group, "coveredResources"))
    for flavor in (flavor for group in groups for flavor in list_at(group, "flavors")):
        quotas = (quota for quota in list_at(flavor, "resources") if text_at(quota, "name") == resource)
        yield from ((text_at(flavor, "name"), quota) for quota in quotas)


def _has_some(cluster: Any, resource: str) -> bool:
    """Of its own, or perhaps to borrow."""
    return any(text_at(quota, "nominalQuota") != "0" or _cohort(cluster) for _, quota in _quotas(cluster, resource))


def _suits(flavor: Any, demand: QueueDemand) -> bool:
    labels = mapping_at(flavor, "nodeLabels")
    return all(labels.get(key, value) == value for selector in demand.node_selectors for key, value in selector.items())


def _selects(selector: Any, labels: Mapping[str, str]) -> bool:
    """No selector admits nobody, and an empty one everybody."""

    def meets(term: Any) -> bool:
        value, operator = labels.get(text_at(term, "key")), text_at(term, "operator")
        found = value is not None if "Exist" in operator else value in list_at(term, "values")
        return found == (operator in ("In", "Exists"))

    has_labels = all(labels.get(key) == value for key, value in mapping_at(selector, "matchLabels").items())
    return selector is not None and has_labels and all(map(meets, list_at(selector, "matchExpressions")))
