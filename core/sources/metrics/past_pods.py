"""Which pods that have ended belonged to a workload or a hub, from the store's index alone."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from core.sources.metrics.batching import batches, concurrently
from core.sources.metrics.dialect import Dialect
from core.sources.metrics.gpu_requests import GPUS, REQUESTS
from core.sources.metrics.prometheus import Labels, Prometheus
from core.sources.metrics.promql import literal, matches, one_of
from core.sources.objects.types import HUB_POD_PREFIX, Ref

# What is added to a name for each rollout (under Knative, each revision too) and for each run of a CronJob.
GENERATED_ENDINGS = {"ReplicaSet": r"(-\d{5}-deployment)?-[a-z0-9]+$", "Job": r"-\d{8,}$"}
# Kubernetes leaves vowels out of the parts of names that it makes up.
MADE_UP = re.compile("[bcdfghjklmnpqrstvwxz2456789]{5,10}")


@dataclass(frozen=True)
class Family:
    """A workload's controllers and present pods."""

    top: Ref
    namespace: str
    owners: frozenset[Ref]
    pod_uids: Mapping[str, str]
    """By name."""


@dataclass(frozen=True)
class PastPods:
    prometheus: Prometheus
    dialect: Dialect
    start: float
    end: float
    workload_names: frozenset[tuple[str, str]]
    """Of every present workload, by namespace, since `app-db-0` is not a pod of `app`."""

    def of_workloads(self, families: Mapping[str, Family]) -> dict[str, set[str]]:
        """Pod names by workload key. A present pod's name is there if an earlier pod may have had it too."""
        by_name, by_stem = {}, {}
        for key, family in families.items():
            for kind, name, _ in family.owners:
                by_name[family.namespace, kind, name] = key
                if (kind, name) != family.top[:2]:
                    by_stem[family.namespace, kind, _stem(kind, name)] = key
        prefixes = {f"{namespace}/{name}" for namespace, _, name in by_stem}
        prefixes |= {f"{family.namespace}/{family.top.name}" for family in families.values()}
        found: dict[str, set[str]] = defaultdict(set)
        has_owners = False
        for labels in self._series("kube_pod_owner", "namespace", "owner_name", sorted(prefixes)):
            has_owners = True
            namespace, kind, name = (labels.get(label, "") for label in ("namespace", "owner_kind", "owner_name"))
            owner = by_name.get((namespace, kind, name)) or by_stem.get((namespace, kind, _stem(kind, name)))
            if owner and labels.get("uid") != families[owner].pod_uids.get(labels["pod"], ""):
                found[owner].add(labels["pod"])
        return dict(found) if has_owners else self._named_alike(families)

    def of_notebooks(self, hubs: Collection[str], kubeflow: Collection[str]) -> dict[str, set[str]]:
        """By namespace. Any StatefulSet's first pod passes for Kubeflow's, which can only lengthen a timeout."""
        names = sorted({*hubs, *kubeflow})
        held = self._holders([f"{name}/{'' if name in kubeflow else HUB_POD_PREFIX}" for name in names])
        return {
            name: {
                pod for pod in held[name] if pod.startswith(HUB_POD_PREFIX) or (name in kubeflow and pod.endswith("-0"))
            }
            for name in names
        }

    def _named_alike(self, families: Mapping[str, Family]) -> dict[str, set[str]]:
        """For stores with no kube_pod_owner: a workload's pods are those named the way its present ones are."""
        keys = {
            (family.namespace, *self._pattern(family.namespace, pod)): key
            for key, family in families.items()
            for pod in family.pod_uids
            if pod.startswith(f"{family.top.name}-")
        }
        found: dict[str, set[str]] = defaultdict(set)
        for namespace, pods in self._holders(sorted({f"{space}/{name}" for space, name, _ in keys})).items():
            for pod in pods:
                if owner := keys.get((namespace, *self._pattern(namespace, pod))):
                    found[owner].add(pod)
        return dict(found)

    def _pattern(self, namespace: str, pod: str) -> tuple[str, tuple[bool, ...]]:
        """The longest workload name that the pod's starts with, and which of the other parts are made up."""
        parts = pod.split("-")
        for length in range(len(parts) - 1, 0, -1):
            if (namespace, name := "-".join(parts[:length])) in self.workload_names:
                return name, tuple(bool(MADE_UP.fullmatch(part)) for part in parts[length:])
        return "", ()

    def _holders(self, prefixes: list[str]) -> dict[str, set[str]]:
        held: dict[str, set[str]] = defaultdict(set)
        for metric in self.dialect.metrics_of_every_gpu:
            for namespace, pod in self.dialect.holder_labels:
                for labels in self._series(metric.name, namespace, pod, prefixes):
                    held[labels[namespace]].add(labels[pod])
        for labels in self._series(REQUESTS, "namespace", "pod", prefixes, GPUS):  # those that DCGM never named
            held[labels["namespace"]].add(labels["pod"])
        return held

    def _series(
        self, metric: str, namespace_label: str, name_label: str, prefixes: list[str], *more: str
    ) -> Iterator[Labels]:
        """`prefixes` are "namespace/start of a name"."""

        def ask(batch: list[str]) -> list[Labels]:
            namespaces, names = zip(*(prefix.split("/", 1) for prefix in batch), strict=True)
            starts = matches(name_label, (f"{literal(name)}.*" for name in names))
            selector = self.prometheus.select(metric, one_of(namespace_label, namespaces), starts, *more)
            return self.prometheus.series(selector, self.start, self.end)

        for rows in concurrently(ask, batches(prefixes)):
            yield from rows


def _stem(kind: str, name: str) -> str:
    return re.sub(GENERATED_ENDINGS[kind], "", name) if kind in GENERATED_ENDINGS else name
