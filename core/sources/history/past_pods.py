"""Finds which ended pods belonged to a workload or to a hub. It asks only for labels, which the index has."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from core.sources.metrics.dialect import Dialect
from core.sources.metrics.gpu_requests import REQUESTS, of_gpus
from core.sources.objects.types import HUB_POD_PREFIX, Ref
from core.sources.store.batching import batches, concurrently
from core.sources.store.prometheus import Labels, Prometheus
from core.sources.store.promql import literal, matches, one_of

# Kinds are compared in lower case, since Azure's store may give them so.
# What is added to a name for each rollout (under Knative, each revision too) and for each run of a CronJob.
GENERATED_ENDINGS = {"replicaset": r"(-\d{5}-deployment)?-[a-z0-9]+$", "job": r"-\d{8,}$"}
# Kubernetes leaves vowels out of the parts of names that it makes up.
MADE_UP = re.compile("[bcdfghjklmnpqrstvwxz2456789]{5,10}")


@dataclass(frozen=True)
class WorkloadFamily:
    """A workload's controllers and present pods."""

    top: Ref
    namespace: str
    owners: frozenset[Ref]
    pod_uids: Mapping[str, str]
    """The uid of each present pod, by name."""


class _NamePattern(NamedTuple):
    """The form of a pod's name, which all pods of one workload share."""

    namespace: str
    workload_name: str
    made_up_parts: tuple[bool, ...]
    """For each further part of the name, whether Kubernetes made it up."""


@dataclass(frozen=True)
class PastPods:
    """Finds the pods that there were between two times."""

    prometheus: Prometheus
    dialect: Dialect
    start: float
    end: float
    workload_names: frozenset[tuple[str, str]]
    """The namespace and name of every present workload, which show that `app-db-0` is not a pod of `app`."""

    def of_workloads(self, families: Mapping[str, WorkloadFamily]) -> dict[str, set[str]]:
        """Returns pod names by workload key. A present pod's name is there if an earlier pod may have had it too."""
        key_by_owner = {}
        key_by_stem = {}
        prefixes = set()
        for key, family in families.items():
            prefixes.add(f"{family.namespace}/{family.top.name}")
            for owner in family.owners:
                kind = owner.kind.lower()
                key_by_owner[family.namespace, kind, owner.name] = key
                if (owner.kind, owner.name) != (family.top.kind, family.top.name):
                    # Earlier ReplicaSets and Jobs differ from the present one only in their ending.
                    stem = _without_generated_ending(kind, owner.name)
                    key_by_stem[family.namespace, kind, stem] = key
                    prefixes.add(f"{family.namespace}/{stem}")

        rows = list(self._series("kube_pod_owner", "namespace", "owner_name", sorted(prefixes)))
        if not rows:
            return self._named_alike(families)

        found: dict[str, set[str]] = defaultdict(set)
        for labels in rows:
            namespace = labels.get("namespace", "")
            kind = labels.get("owner_kind", "").lower()
            name = labels.get("owner_name", "")
            stem = _without_generated_ending(kind, name)
            workload = key_by_owner.get((namespace, kind, name)) or key_by_stem.get((namespace, kind, stem))
            if workload and labels.get("uid") != families[workload].pod_uids.get(labels["pod"], ""):
                found[workload].add(labels["pod"])
        return dict(found)

    def of_notebooks(self, hubs: Collection[str], kubeflow: Collection[str]) -> dict[str, set[str]]:
        """Returns the names of notebook pods in some namespaces of JupyterHub and of Kubeflow, by namespace.

        Any StatefulSet's first pod passes for a Kubeflow notebook, which can only lengthen a culler's timeout.
        """
        namespaces = sorted({*hubs, *kubeflow})
        prefixes = [f"{name}/" if name in kubeflow else f"{name}/{HUB_POD_PREFIX}" for name in namespaces]
        holders = self._gpu_holders(prefixes)
        notebooks: dict[str, set[str]] = {namespace: set() for namespace in namespaces}
        for namespace in namespaces:
            for pod in holders[namespace]:
                if pod.startswith(HUB_POD_PREFIX) or (namespace in kubeflow and pod.endswith("-0")):
                    notebooks[namespace].add(pod)
        return notebooks

    def _named_alike(self, families: Mapping[str, WorkloadFamily]) -> dict[str, set[str]]:
        """Finds a workload's pods as those named the way its present ones are, for a store with no kube_pod_owner."""
        key_by_pattern = {}
        for key, family in families.items():
            for pod in family.pod_uids:
                if pod.startswith(f"{family.top.name}-"):
                    key_by_pattern[self._pattern_of(family.namespace, pod)] = key

        prefixes = sorted({f"{pattern.namespace}/{pattern.workload_name}" for pattern in key_by_pattern})
        found: dict[str, set[str]] = defaultdict(set)
        for namespace, pods in self._gpu_holders(prefixes).items():
            for pod in pods:
                if workload := key_by_pattern.get(self._pattern_of(namespace, pod)):
                    found[workload].add(pod)
        return dict(found)

    def _pattern_of(self, namespace: str, pod: str) -> _NamePattern:
        """Returns the form of a pod's name, going by the longest workload name that it starts with."""
        parts = pod.split("-")
        for length in range(len(parts) - 1, 0, -1):
            name = "-".join(parts[:length])
            if (namespace, name) in self.workload_names:
                return _NamePattern(namespace, name, tuple(bool(MADE_UP.fullmatch(part)) for part in parts[length:]))
        return _NamePattern(namespace, "", ())

    def _gpu_holders(self, prefixes: list[str]) -> dict[str, set[str]]:
        """Returns the pods with some prefixes that the GPU metrics named or that requested GPUs, by namespace."""
        holders: dict[str, set[str]] = defaultdict(set)
        for metric in self.dialect.metrics_of_every_gpu:
            for namespace_label, pod_label in self.dialect.holder_labels:
                for labels in self._series(metric.name, namespace_label, pod_label, prefixes):
                    holders[labels[namespace_label]].add(labels[pod_label])
        for labels in self._series(REQUESTS, "namespace", "pod", prefixes, of_gpus()):
            holders[labels["namespace"]].add(labels["pod"])
        return holders

    def _series(
        self, metric: str, namespace_label: str, name_label: str, prefixes: list[str], *matchers: str
    ) -> Iterator[Labels]:
        """Yields a metric's series for some prefixes, each of which is "namespace/start of a name"."""

        def ask(batch: list[str]) -> list[Labels]:
            namespaces, names = zip(*(prefix.split("/", 1) for prefix in batch), strict=True)
            starting_so = matches(name_label, (f"{literal(name)}.*" for name in names))
            selector = self.prometheus.select(metric, one_of(namespace_label, namespaces), starting_so, *matchers)
            return self.prometheus.series(selector, self.start, self.end)

        for rows in concurrently(ask, batches(prefixes)):
            yield from rows


def _without_generated_ending(kind: str, name: str) -> str:
    return re.sub(GENERATED_ENDINGS[kind], "", name) if kind in GENERATED_ENDINGS else name
