"""What kube-state-metrics remembers of who asked for GPUs, on which node and when."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.model.cluster.history import Buckets, Values
from core.model.cluster.scheduling import GPU_RESOURCE
from core.sources.metrics.batching import batches, concurrently
from core.sources.metrics.bucketed import per_bucket
from core.sources.metrics.prometheus import Labels, Prometheus
from core.sources.metrics.promql import matches, one_of
from core.sources.metrics.scopes import Key

ALLOCATABLE = "kube_node_status_allocatable"
REQUESTS = "kube_pod_container_resource_requests"
INIT_REQUESTS = "kube_pod_init_container_resource_requests"
GPUS = matches("resource", [GPU_RESOURCE])
POD = "node,resource,namespace,pod"
FINISHED = 'phase=~"Succeeded|Failed"'
NOT_BATCH = 'owner_kind!~"ReplicaSet|StatefulSet|DaemonSet|<none>|"'


def finished(prometheus: Prometheus, *matchers: str) -> str:
    """A query for the pods that have run to their end, whose requests are exported until they are deleted."""
    return f"{prometheus.select('kube_pod_status_phase', FINISHED, *matchers)} == 1"


@dataclass(frozen=True)
class GpuRequests:
    prometheus: Prometheus
    buckets: Buckets
    running_uids: frozenset[str]

    @property
    def are_exported(self) -> bool:
        """With every GPU free there are no GPU requests, so any request will do as proof."""
        selectors = [self.prometheus.select(REQUESTS)]
        return bool(self.prometheus.label_values("resource", selectors, *self._times(range(len(self.buckets)))))

    def by_node(self, nodes: list[str], span: range) -> dict[Key, Values]:
        """A row for each resource, and one with no name that shows when the node was observed."""
        where = one_of("node", nodes)
        offered = self.prometheus.select(ALLOCATABLE, where, GPUS)
        rows = self._by_resource(f"max by (node) ({offered})", span)
        rows |= self._by_resource(f"sum by (node,resource) ({self._by_pod(where)})", span)
        # Naming the ended pods spares a week of every other pod's phases.
        for pods in batches(sorted({labels["pod"] for labels in self.ended_on(nodes, span)})):
            named = one_of("pod", pods)
            over = finished(self.prometheus, named)
            query = f"sum by (node,resource) (({self._by_pod(named)}) and on (namespace,pod) {over})"
            for key, units in self._by_resource(query, span).items():
                if key in rows:
                    rows[key] -= np.nan_to_num(units)
        return rows

    def whereabouts(self, targets: list[str], span: range) -> dict[Key, Values]:
        """By "namespace/pod" and node: how many GPUs it asked for, in each bucket that it was there."""
        namespaces, pods = zip(*(target.split("/", 1) for target in targets), strict=True)
        asked = self.prometheus.select(REQUESTS, one_of("namespace", namespaces), one_of("pod", pods), GPUS, 'node!=""')
        return per_bucket(
            self.prometheus,
            lambda seconds: [f"max by (namespace,pod,node) (max_over_time({asked}[{seconds}s]))"],
            lambda row: (f"{row['namespace']}/{row['pod']}", row["node"]),
            self.buckets,
            span,
        )

    def unsharing_visitor(self, nodes: Sequence[str]) -> str | None:
        """An ended pod on these nodes that was batch work or took several GPUs, and so may be back for whole cards."""
        span = range(len(self.buckets))
        start, end = self._times(span)
        ended = {(row["namespace"], row["pod"]) for batch in batches(nodes) for row in self.ended_on(batch, span)}
        for pods in batches(sorted({pod for _, pod in ended})):
            owners = self.prometheus.select("kube_pod_owner", one_of("pod", pods), NOT_BATCH)
            asked = self.prometheus.select(REQUESTS, one_of("pod", pods), GPUS)
            large = self.prometheus.instant(f"max_over_time({asked}[{end - start:.0f}s]) > 1", end)
            rows = [*self.prometheus.series(owners, start, end), *(labels for labels, _ in large)]
            if found := ended & {(row["namespace"], row["pod"]) for row in rows}:
                return "/".join(min(found))
        return None

    def peaks(self, namespaces: list[str]) -> dict[str, float]:
        """The most GPUs that each namespace's scheduled pods had requested at once."""

        def peak(namespace: str) -> float:
            rows = self._by_resource(f"sum({self.held_in([namespace])})", range(len(self.buckets)))
            return max((float(np.nanmax(values)) for values in rows.values()), default=0)

        return dict(zip(namespaces, concurrently(peak, namespaces), strict=True))

    def held_in(self, namespaces: list[str]) -> str:
        """A query for what each pod there holds, which it does from its scheduling until it has finished."""
        where = one_of("namespace", namespaces)
        scheduled = self._by_pod(f'{where},node!=""')
        return f"({scheduled}) unless on (namespace,pod) {finished(self.prometheus, where)}"

    def _by_pod(self, matcher: str) -> str:
        """The inner maximum merges duplicate scrapes. Init containers count where they alone ask."""
        main, init = (self.prometheus.select(metric, matcher, GPUS) for metric in (REQUESTS, INIT_REQUESTS))
        return f"sum by ({POD}) (max by ({POD},container) ({main})) or max by ({POD}) ({init})"

    def ended_on(self, nodes: list[str], span: range) -> list[Labels]:
        selector = self.prometheus.select(
            "", one_of("__name__", [REQUESTS, INIT_REQUESTS]), one_of("node", nodes), GPUS
        )
        series = self.prometheus.series(selector, *self._times(span))
        return [labels for labels in series if labels.get("uid") not in self.running_uids]

    def _by_resource(self, query: str, span: range) -> dict[Key, Values]:
        def key(row: Labels) -> Key:
            return row.get("node", ""), row.get("resource", "")

        return per_bucket(self.prometheus, lambda _: [query], key, self.buckets, span)

    def _times(self, span: range) -> tuple[float, float]:
        return self.buckets.starts[span[0]], self.buckets.ends[span[-1]]
