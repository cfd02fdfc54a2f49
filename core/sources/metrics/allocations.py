"""What kube-state-metrics remembers of each node's GPUs and of who had them, in unit-hours.

It is sampled each minute, and Prometheus' lookback fills the gaps, so the scrape interval does not matter.
"""

from dataclasses import dataclass

import numpy as np

from core.model.history import Values
from core.sources.metrics.bucketed import per_bucket
from core.sources.metrics.gpu_requests import FINISHED, GPUS, GpuRequests
from core.sources.metrics.prometheus import Labels
from core.sources.metrics.promql import batches, one_of
from core.sources.metrics.scopes import Key

ALLOCATABLE = "kube_node_status_allocatable"
OBSERVED = " "


@dataclass(frozen=True)
class Allocations:
    requests: GpuRequests

    def by_node(self, nodes: list[str], span: range) -> dict[Key, Values]:
        """Rows are "namespace/pod resource", " resource" for what the node offered, and OBSERVED for its hours."""
        where, select = one_of("node", nodes), self.requests.prometheus.select
        offered = select(ALLOCATABLE, where, GPUS)
        rows = self._hours(f"group by (node) ({offered}) or max by (node,resource) ({offered})", span)
        rows |= self._hours(self.requests.by_pod(where), span)
        # Requests outlive their pod's end.
        for pods in batches(sorted({labels["pod"] for labels in self.requests.ended_on(nodes, span)})):
            named = one_of("pod", pods)
            over = f"{select('kube_pod_status_phase', FINISHED, named)} == 1"
            for key, hours in self._hours(
                f"({self.requests.by_pod(named)}) and on (namespace,pod) {over}", span
            ).items():
                if key in rows:
                    rows[key] -= np.nan_to_num(hours)
        return rows

    def peaks(self, namespaces: list[str], span: range) -> dict[Key, Values]:
        """By namespace and resource."""
        where, prometheus = one_of("namespace", namespaces), self.requests.prometheus
        scheduled, over = (
            self.requests.by_pod(f'{where},node!=""'),
            prometheus.select("kube_pod_status_phase", FINISHED, where),
        )
        total = f"sum by (namespace,resource) (({scheduled}) unless on (namespace,pod) {over} == 1)"
        return per_bucket(
            prometheus,
            lambda seconds: [f"max_over_time({_each_minute(total, seconds)})"],
            lambda row: (row["namespace"], row["resource"]),
            self.requests.buckets,
            span,
        )

    def _hours(self, query: str, span: range) -> dict[Key, Values]:
        return per_bucket(
            self.requests.prometheus,
            lambda seconds: [f"sum_over_time({_each_minute(query, seconds)}) / 60"],
            _key,
            self.requests.buckets,
            span,
        )


def _each_minute(query: str, seconds: int) -> str:
    """A millisecond less leaves out the left edge, as only Prometheus 3 does by itself."""
    return f"({query})[{seconds * 1000 - 1}ms:60s]"


def _key(row: Labels) -> Key:
    pod = f"{row['namespace']}/{row['pod']}" if "pod" in row else ""
    return row.get("node", ""), f"{pod} {row.get('resource', '')}"
