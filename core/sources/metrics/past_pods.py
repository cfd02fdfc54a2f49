"""Which pods that have ended belonged to a workload or a hub, from the store's index alone."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from core.sources.metrics.dialect import Dialect
from core.sources.metrics.prometheus import Labels, Prometheus, concurrently
from core.sources.metrics.promql import batches, literal, matches, one_of
from core.sources.objects.types import HUB_POD_PREFIX, Ref

# How controllers name their pods, for stores with no kube_pod_owner.
POD_SUFFIXES = {"Deployment": "-[a-z0-9]{6,10}-[a-z0-9]{5}", "StatefulSet": "-[0-9]+"}


@dataclass(frozen=True)
class Family:
    """A workload's controllers and present pods."""

    namespace: str
    owners: frozenset[Ref]
    pod_uids: frozenset[str]


@dataclass(frozen=True)
class PastPods:
    prometheus: Prometheus
    dialect: Dialect
    start: float
    end: float

    def of_workloads(self, families: Mapping[str, Family]) -> dict[str, set[str]]:
        """Pod names by workload key. A present pod's name is there if an earlier pod had it too."""
        owners = {
            (family.namespace, owner.kind, owner.name): key
            for key, family in families.items()
            for owner in family.owners
        }
        found: dict[str, set[str]] = defaultdict(set)
        rows = self._owner_rows(sorted({f"{namespace}/{name}" for namespace, _, name in owners}))
        for labels in rows:
            namespace, kind, name = (labels.get(label, "") for label in ("namespace", "owner_kind", "owner_name"))
            deployment = (namespace, "Deployment", name.rpartition("-")[0]) if kind == "ReplicaSet" else None
            key = owners.get((namespace, kind, name)) or (deployment and owners.get(deployment))
            if key and labels.get("uid") not in families[key].pod_uids:
                found[key].add(labels["pod"])
        return dict(found) if rows else self._by_name(owners)

    def of_hubs(self, namespaces: Sequence[str]) -> dict[str, set[str]]:
        held = self._holders([f"{namespace}/{HUB_POD_PREFIX}" for namespace in namespaces])
        return {name: {pod for pod in held[name] if pod.startswith(HUB_POD_PREFIX)} for name in namespaces}

    def _owner_rows(self, prefixes: list[str]) -> list[Labels]:
        return list(self._series("kube_pod_owner", "namespace", "owner_name", prefixes))

    def _by_name(self, owners: Mapping[tuple[str, str, str], str]) -> dict[str, set[str]]:
        named = {owner: key for owner, key in owners.items() if owner[1] in POD_SUFFIXES}
        held = self._holders(sorted({f"{namespace}/{name}" for namespace, _, name in named}))
        found: dict[str, set[str]] = defaultdict(set)
        for (namespace, kind, name), key in named.items():
            found[key].update(filter(re.compile(re.escape(name) + POD_SUFFIXES[kind]).fullmatch, held[namespace]))
        return dict(found)

    def _holders(self, prefixes: list[str]) -> dict[str, set[str]]:
        held: dict[str, set[str]] = defaultdict(set)
        for metric in self.dialect.metrics_of_every_gpu:
            for namespace, pod in self.dialect.holder_labels:
                for labels in self._series(metric.name, namespace, pod, prefixes):
                    held[labels[namespace]].add(labels[pod])
        return held

    def _series(self, metric: str, namespace_label: str, name_label: str, prefixes: list[str]) -> Iterator[Labels]:
        """`prefixes` are "namespace/start of a name"."""

        def ask(batch: list[str]) -> list[Labels]:
            namespaces, names = zip(*(prefix.split("/", 1) for prefix in batch), strict=True)
            starts = matches(name_label, (f"{literal(name)}.*" for name in names))
            selector = self.prometheus.select(metric, one_of(namespace_label, namespaces), starts)
            return self.prometheus.series(selector, self.start, self.end)

        for rows in concurrently(ask, batches(prefixes)):
            yield from rows
