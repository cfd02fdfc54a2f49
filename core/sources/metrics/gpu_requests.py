"""Reads what kube-state-metrics recorded of who asked for GPUs, on which node and when."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from core.model.cluster.history import Buckets, Values
from core.sources.allocators import gpu_resource_patterns
from core.sources.store.batching import batches, concurrently
from core.sources.store.bucketed import RowKey, per_bucket
from core.sources.store.prometheus import Labels, Prometheus
from core.sources.store.promql import in_pods, matches, one_of

ALLOCATABLE = "kube_node_status_allocatable"
REQUESTS = "kube_pod_container_resource_requests"
INIT_REQUESTS = "kube_pod_init_container_resource_requests"
FINISHED = 'phase=~"Succeeded|Failed"'
# A pod with any other owner than these, or none, is taken for batch work.
BATCH_OWNER = 'owner_kind!~"ReplicaSet|StatefulSet|DaemonSet|<none>|"'


def of_gpus() -> str:
    """Returns the matcher for the series that are about a GPU resource."""
    return matches("resource", gpu_resource_patterns())


def finished(prometheus: Prometheus, *matchers: str) -> str:
    """Returns a query for the pods that have run to their end. Their requests are exported until they are deleted."""
    return f"{prometheus.select('kube_pod_status_phase', FINISHED, *matchers)} == 1"


def requested_by_pod(
    prometheus: Prometheus,
    matchers: str,
    by: str = "node,resource,namespace,pod",
    of_series: Callable[[str], str] = str,
    of_containers: Callable[[str], str] = str,
) -> str:
    """Returns the query for how many GPU units each pod requests. Every reader of requests builds on this one.

    Duplicate scrapes of a container count once. Init containers count only where they alone ask for GPUs.
    `of_series` may wrap the raw series in more PromQL, and `of_containers` each container's merged series.
    """

    def by_container(metric: str) -> str:
        series = of_series(prometheus.select(metric, matchers, of_gpus()))
        return of_containers(f"max by ({by},container) ({series})")

    return f"sum by ({by}) ({by_container(REQUESTS)}) or max by ({by}) ({by_container(INIT_REQUESTS)})"


@dataclass(frozen=True)
class GpuRequests:
    """Reads GPU requests over some buckets of time."""

    prometheus: Prometheus
    buckets: Buckets
    running_uids: frozenset[str]
    """The uids of the GPU pods that exist now. Any other pod has ended."""

    @property
    def are_exported(self) -> bool:
        """Whether the store has requests at all. With every GPU free there are none for GPUs, so any will do.

        The last bucket is tried first, since a store with no index must read every pod's samples for the answer.
        """
        selectors = [self.prometheus.select(REQUESTS)]
        spans = (self.buckets.all[-1:], self.buckets.all)
        return any(self.prometheus.label_values("resource", selectors, *self._times(span)) for span in spans)

    def by_node(self, nodes: list[str], span: range) -> dict[RowKey, Values]:
        """Returns the units requested on each node: a row for each resource, and one named "" for being observed."""
        on_nodes = one_of("node", nodes)
        offered = self.prometheus.select(ALLOCATABLE, on_nodes, of_gpus())
        rows = self._by_resource(f"max by (node) ({offered})", span)
        rows |= self._by_resource(f"sum by (node,resource) ({requested_by_pod(self.prometheus, on_nodes)})", span)
        # Finished pods are taken off again. Naming the ended pods spares a week of every other pod's phases.
        for pods in batches(self.ended_pod_names(nodes, span)):
            named = one_of("pod", pods)
            requested = requested_by_pod(self.prometheus, named)
            query = f"sum by (node,resource) (({requested}) and on (namespace,pod) {finished(self.prometheus, named)})"
            for key, units in self._by_resource(query, span).items():
                if key in rows:
                    rows[key] -= np.nan_to_num(units)
        return rows

    def nodes_of_pods(self, pods: list[str], span: range) -> dict[RowKey, Values]:
        """Returns how many GPUs each "namespace/pod" asked for, with a row for each node that it was on."""
        asked = self.prometheus.select(REQUESTS, in_pods(pods), of_gpus(), 'node!=""')
        return per_bucket(
            self.prometheus,
            lambda seconds: [f"max by (namespace,pod,node) (max_over_time({asked}[{seconds}s]))"],
            lambda row: (f"{row['namespace']}/{row['pod']}", row["node"]),
            self.buckets,
            span,
        )

    def ended_unshareable_pod(self, nodes: Sequence[str]) -> str | None:
        """Returns an ended pod of these nodes that was batch work or took several GPUs.

        It may be back for whole ones.
        """
        start, end = self._times(self.buckets.all)
        ended: set[tuple[str, str]] = set()
        for batch in batches(nodes):
            ended.update((row["namespace"], row["pod"]) for row in self._ended_on(batch, self.buckets.all))

        for pods in batches(sorted(map("/".join, ended))):
            named = in_pods(pods)
            rows = self.prometheus.series(self.prometheus.select("kube_pod_owner", named, BATCH_OWNER), start, end)
            asked = self.prometheus.select(REQUESTS, named, of_gpus())
            large = self.prometheus.instant(f"max_over_time({asked}[{end - start:.0f}s]) > 1", end)
            rows += [labels for labels, _ in large]
            if found := ended & {(row["namespace"], row["pod"]) for row in rows}:
                return "/".join(min(found))
        return None

    def peaks(self, namespaces: list[str]) -> dict[str, float]:
        """Returns the most GPUs that each namespace's scheduled pods had requested at once."""

        def peak(namespace: str) -> float:
            rows = self._by_resource(f"sum({self.held_in([namespace])})", self.buckets.all)
            return max((float(np.nanmax(values)) for values in rows.values()), default=0)

        return dict(zip(namespaces, concurrently(peak, namespaces), strict=True))

    def held_in(self, namespaces: list[str]) -> str:
        """Returns a query for what each pod of some namespaces holds, from its scheduling until it has finished."""
        in_namespaces = one_of("namespace", namespaces)
        scheduled = requested_by_pod(self.prometheus, f'{in_namespaces},node!=""')
        return f"({scheduled}) unless on (namespace,pod) {finished(self.prometheus, in_namespaces)}"

    def ended_pod_names(self, nodes: list[str], span: range) -> list[str]:
        """Returns the names of the pods that requested GPUs on some nodes in a span, and no longer run."""
        return sorted({labels["pod"] for labels in self._ended_on(nodes, span)})

    def _ended_on(self, nodes: list[str], span: range) -> list[Labels]:
        series = []
        for metric in (REQUESTS, INIT_REQUESTS):
            selector = self.prometheus.select(metric, one_of("node", nodes), of_gpus())
            series += self.prometheus.series(selector, *self._times(span))
        return [labels for labels in series if labels.get("uid") not in self.running_uids]

    def _by_resource(self, query: str, span: range) -> dict[RowKey, Values]:
        def key(row: Labels) -> RowKey:
            return row.get("node", ""), row.get("resource", "")

        return per_bucket(self.prometheus, lambda _: [query], key, self.buckets, span)

    def _times(self, span: range) -> tuple[float, float]:
        return self.buckets.starts[span[0]], self.buckets.ends[span[-1]]
