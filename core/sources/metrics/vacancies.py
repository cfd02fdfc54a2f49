"""Since when each node's free GPUs have been free: by requests where the store has them, else by DCGM."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from core.model.history import Buckets, Vacancy, Values
from core.sources.hardware import Hardware
from core.sources.metrics.bucketed import BucketReader, Rows, per_bucket
from core.sources.metrics.dialect import EXPORTER_POD, Dialect, card_of
from core.sources.metrics.prometheus import Prometheus
from core.sources.metrics.promql import batches, matches, one_of
from core.sources.metrics.scopes import Cards, Key
from core.sources.objects.types import GPU_RESOURCE

STEP = 300
REQUESTS = "kube_pod_container_resource_requests"
PHASE = "kube_pod_status_phase"
ALLOCATABLE = "kube_node_status_allocatable"


@dataclass(frozen=True)
class VacancyReader:
    prometheus: Prometheus
    dialect: Dialect
    reader: BucketReader
    running_uids: frozenset[str]

    @property
    def buckets(self) -> Buckets:
        return self.reader.buckets

    def read(self, nodes: Mapping[str, Hardware]) -> dict[str, Vacancy]:
        everything = range(len(self.buckets))
        # Requests cannot tell which card a time-slice is on, and a DRA claim is no request.
        counted = [n for n, h in nodes.items() if h.advertised and not (h.time_sliced and h.devices)]
        counted = counted if self._has_requests() else []
        requested = self.reader.read("requests", dict.fromkeys(counted, everything), self._requested)
        free = {name: _not_requested(nodes[name], rows) for name, rows in requested.items() if "" in rows}
        others = {name: hardware for name, hardware in nodes.items() if name not in free}
        cards = {card_of(d.id) for h in others.values() for d in h.devices if self.dialect.holder_labels}
        unheld = self.reader.read("unheld", dict.fromkeys(cards, everything), self._unheld)
        free |= {name: self._not_held(hardware, unheld) for name, hardware in others.items()}
        return {name: Vacancy(buckets=self.buckets, free_gpus=values) for name, values in free.items()}

    def _has_requests(self) -> bool:
        """With every GPU free there are no GPU requests, so any request will do as proof."""
        selectors = [self.prometheus.select(REQUESTS)]
        return bool(self.prometheus.label_values("resource", selectors, self.buckets.starts[0], self.buckets.ends[-1]))

    def _requested(self, nodes: list[str], span: range) -> dict[Key, Values]:
        """A row for each resource, and one with no name that shows when the node was observed."""
        where = (one_of("node", nodes), matches("resource", [GPU_RESOURCE]))
        rows = self._by_resource(f"max by (node) ({self.prometheus.select(ALLOCATABLE, *where)})", span)
        rows |= self._by_resource(_total(self.prometheus.select(REQUESTS, *where)), span)
        # Requests outlive their pod's end. Naming the pods spares a week of every other pod's phases.
        for pods in batches(self._pods_that_ended(where, span)):
            requests = self.prometheus.select(REQUESTS, *where, one_of("pod", pods))
            phase = self.prometheus.select(PHASE, 'phase=~"Succeeded|Failed"', one_of("pod", pods))
            for key, over in self._by_resource(_total(f"{requests} and on (namespace,pod) {phase} == 1"), span).items():
                rows[key] = rows.get(key, over) - np.nan_to_num(over)
        return rows

    def _pods_that_ended(self, where: tuple[str, str], span: range) -> list[str]:
        when = self.buckets.starts[span[0]], self.buckets.ends[span[-1]]
        series = self.prometheus.series(self.prometheus.select(REQUESTS, *where), *when)
        return sorted({labels.get("pod", "") for labels in series if labels.get("uid") not in self.running_uids})

    def _by_resource(self, query: str, span: range) -> dict[Key, Values]:
        return per_bucket(
            self.prometheus, lambda _: [query], lambda row: (row["node"], row.get("resource", "")), self.buckets, span
        )

    def _unheld(self, cards: list[str], span: range) -> dict[Key, Values]:
        """1 while a device named no holder, and 0 while it named one."""
        scope = Cards(self.dialect)
        nobody = ",".join(
            matches(pod, ["", EXPORTER_POD] if pod == "pod" else [""]) for _, pod in self.dialect.holder_labels
        )
        queries = [
            f"group by ({chosen.by}) ({self.prometheus.select(metric.name, chosen.matchers, nobody)})"
            f" or 0 * group by ({chosen.by}) ({self.prometheus.select(metric.name, chosen.matchers)})"
            for metric in self.dialect.metrics_of_every_gpu
            for chosen in scope.selections(cards)
        ]
        return per_bucket(self.prometheus, lambda _: queries, scope.key, self.buckets, span)

    def _not_held(self, hardware: Hardware, unheld: Mapping[str, Rows]) -> Values:
        nothing = np.full(len(self.buckets), np.nan)
        free = [unheld.get(card_of(d.id), {}).get(d.id, nothing) * hardware.size_of(d) for d in hardware.devices]
        return np.where(np.isnan([nothing, *free]).all(axis=0), np.nan, np.nansum([nothing, *free], axis=0))


def _total(requests: str) -> str:
    """The inner maximum merges duplicate scrapes."""
    return f"sum by (node,resource) (max by (node,resource,namespace,pod,container) ({requests}))"


def _not_requested(hardware: Hardware, rows: Rows) -> Values:
    requested = sum(np.nan_to_num(values) * hardware.share(resource) for resource, values in rows.items() if resource)
    return np.where(np.isnan(rows[""]), np.nan, np.maximum(hardware.gpus - requested, 0))
