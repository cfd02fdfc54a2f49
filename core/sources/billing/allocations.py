"""Reads from kube-state-metrics how many GPUs each node offered and each pod held, in unit-hours.

The queries sample by the clock, and Prometheus' lookback fills the gaps, so the scrape interval does not matter.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from core.model.base import HOUR
from core.model.cluster.history import Values
from core.sources.metrics.gpu_requests import ALLOCATABLE, GpuRequests, finished, of_gpus, requested_by_pod
from core.sources.store.batching import SELECTOR_CHARS, batches, concurrently
from core.sources.store.bucketed import RowKey, per_bucket
from core.sources.store.prometheus import Labels
from core.sources.store.promql import one_of, sampled

# A row is named "POD RESOURCE". One with no pod is what the node offered, and this one, with neither, is the hours
# in which the node was observed.
OBSERVED = " "
SAMPLE_STEP = 60
PEAK_STEP = 300
# Prometheus steps through every series of a query, ended or not, so a week of pods is much quicker in parts.
BUCKETS_AT_ONCE = 12
# One query names its pods four times.
NAMES_CHARS = SELECTOR_CHARS * 2 // 3


@dataclass(frozen=True)
class Allocations:
    requests: GpuRequests

    def by_node(self, nodes: list[str], span: range) -> dict[RowKey, Values]:
        """Returns each node's rows of unit-hours."""
        return _in_half_days(lambda part: self._by_node(nodes, part), span)

    def peaks(self, namespaces: list[str], span: range) -> dict[RowKey, Values]:
        """Returns the most units that were held at once in each bucket, by namespace and resource."""
        total = f"sum by (namespace,resource) ({self.requests.held_in(namespaces)})"

        def query(seconds: int) -> str:
            return f"max_over_time({sampled(total, seconds, min(seconds, PEAK_STEP))})"

        def key(row: Labels) -> RowKey:
            return row["namespace"], row["resource"]

        return _in_half_days(lambda part: self._ask(query, part, key), span)

    def _by_node(self, nodes: list[str], span: range) -> dict[RowKey, Values]:
        prometheus = self.requests.prometheus
        on_nodes = one_of("node", nodes)
        offered = prometheus.select(ALLOCATABLE, on_nodes, of_gpus())
        observed_and_offered = f"group by (node) ({offered}) or max by (node,resource) ({offered})"
        rows = self._ask(lambda seconds: _summed_hours(observed_and_offered, seconds), span, _row_key)
        rows |= self._requested_hours(on_nodes, span)

        # A finished pod's requests are exported until it is deleted, so those hours are taken off again.
        for pods in batches(self.requests.ended_pod_names(nodes, span), NAMES_CHARS):
            named = one_of("pod", pods)
            while_finished = f" and on (namespace,pod) {finished(prometheus, named)}"
            for key, hours in self._requested_hours(named, span, while_finished).items():
                if key in rows:
                    rows[key] -= np.nan_to_num(hours)
        return rows

    def _requested_hours(self, matchers: str, span: range, condition: str = "") -> dict[RowKey, Values]:
        """Returns the unit-hours that some pods requested. `condition` is PromQL that narrows the time that counts."""

        def query(seconds: int) -> str:
            return requested_by_pod(
                self.requests.prometheus,
                matchers,
                of_series=lambda series: series + condition,
                of_containers=lambda containers: _summed_hours(containers, seconds),
            )

        return self._ask(query, span, _row_key)

    def _ask(self, query: Callable[[int], str], span: range, key: Callable[[Labels], RowKey]) -> dict[RowKey, Values]:
        return per_bucket(self.requests.prometheus, lambda seconds: [query(seconds)], key, self.requests.buckets, span)


def _in_half_days(read: Callable[[range], dict[RowKey, Values]], span: range) -> dict[RowKey, Values]:
    """Reads a span in parts of twelve hours, a few at once, and joins the answers."""
    parts = [span[first : first + BUCKETS_AT_ONCE] for first in range(0, len(span), BUCKETS_AT_ONCE)]
    found: dict[RowKey, Values] = {}
    for rows in concurrently(read, parts):
        for key, values in rows.items():
            found[key] = np.fmax(found[key], values) if key in found else values
    return found


def _summed_hours(query: str, seconds: int) -> str:
    """Returns PromQL that adds a query's value up over a bucket, in hours."""
    return f"sum_over_time({sampled(query, seconds, SAMPLE_STEP)}) / {HOUR // SAMPLE_STEP}"


def _row_key(labels: Labels) -> RowKey:
    pod = f"{labels['namespace']}/{labels['pod']}" if "pod" in labels else ""
    return labels.get("node", ""), f"{pod} {labels.get('resource', '')}"
