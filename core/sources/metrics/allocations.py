"""What kube-state-metrics remembers of each node's GPUs and of who had them, in unit-hours.

It is sampled by the clock, and Prometheus' lookback fills the gaps, so the scrape interval does not matter.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from core.model.cluster.history import Values
from core.sources.metrics.batching import SELECTOR_CHARS, batches, concurrently
from core.sources.metrics.bucketed import per_bucket
from core.sources.metrics.gpu_requests import ALLOCATABLE, GPUS, INIT_REQUESTS, POD, REQUESTS, GpuRequests, finished
from core.sources.metrics.prometheus import Labels
from core.sources.metrics.promql import one_of, sampled
from core.sources.metrics.scopes import Key

OBSERVED = " "
MINUTE, PEAK_STEP = 60, 300
# Prometheus steps through every series of a query, ended or not, so a week of pods is much quicker in parts.
BUCKETS_AT_ONCE = 12
# One query names its pods four times.
NAMES_CHARS = SELECTOR_CHARS * 2 // 3


@dataclass(frozen=True)
class Allocations:
    requests: GpuRequests

    def by_node(self, nodes: list[str], span: range) -> dict[Key, Values]:
        """Rows are "namespace/pod resource", " resource" for what the node offered, and OBSERVED for its hours."""
        return _by_half_days(lambda part: self._by_node(nodes, part), span)

    def peaks(self, namespaces: list[str], span: range) -> dict[Key, Values]:
        """By namespace and resource."""
        total = f"sum by (namespace,resource) ({self.requests.held_in(namespaces)})"

        def query(seconds: int) -> str:
            return f"max_over_time({sampled(total, seconds, min(seconds, PEAK_STEP))})"

        return _by_half_days(lambda part: self._ask(query, part, lambda row: (row["namespace"], row["resource"])), span)

    def _by_node(self, nodes: list[str], span: range) -> dict[Key, Values]:
        where, select = one_of("node", nodes), self.requests.prometheus.select
        offered = select(ALLOCATABLE, where, GPUS)
        both = f"group by (node) ({offered}) or max by (node,resource) ({offered})"
        rows = self._ask(lambda seconds: _hours(both, seconds), span, _key) | self._held(where, "", span)
        for pods in batches(sorted({labels["pod"] for labels in self.requests.ended_on(nodes, span)}), NAMES_CHARS):
            named = one_of("pod", pods)
            over = f" and on (namespace,pod) {finished(self.requests.prometheus, named)}"
            for key, hours in self._held(named, over, span).items():
                if key in rows:
                    rows[key] -= np.nan_to_num(hours)
        return rows

    def _held(self, matchers: str, condition: str, span: range) -> dict[Key, Values]:
        """The inner maximum merges duplicate scrapes. Init containers count where they alone ask."""
        select = self.requests.prometheus.select
        main, init = (
            f"max by ({POD},container) ({select(m, matchers, GPUS)}{condition})" for m in (REQUESTS, INIT_REQUESTS)
        )
        return self._ask(
            lambda s: f"sum by ({POD}) ({_hours(main, s)}) or max by ({POD}) ({_hours(init, s)})", span, _key
        )

    def _ask(self, query: Callable[[int], str], span: range, key: Callable[[Labels], Key]) -> dict[Key, Values]:
        return per_bucket(self.requests.prometheus, lambda seconds: [query(seconds)], key, self.requests.buckets, span)


def _by_half_days(read: Callable[[range], dict[Key, Values]], span: range) -> dict[Key, Values]:
    found: dict[Key, Values] = {}
    for rows in concurrently(read, (span[n : n + BUCKETS_AT_ONCE] for n in range(0, len(span), BUCKETS_AT_ONCE))):
        for key, values in rows.items():
            found[key] = np.fmax(found[key], values) if key in found else values
    return found


def _hours(query: str, seconds: int) -> str:
    return f"sum_over_time({sampled(query, seconds, MINUTE)}) / 60"


def _key(row: Labels) -> Key:
    pod = f"{row['namespace']}/{row['pod']}" if "pod" in row else ""
    return row.get("node", ""), f"{pod} {row.get('resource', '')}"
