"""Since when each node's free GPUs have been free: requested by nobody, and doing no work either."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from core.model.cluster.history import Buckets, FreeGpuSeries, Values
from core.sources.hardware import IN_USE, Hardware
from core.sources.metrics.bucketed import BucketReader, Rows, per_bucket
from core.sources.metrics.dialect import Dialect, Role, card_of
from core.sources.metrics.gpu_requests import GpuRequests
from core.sources.metrics.prometheus import Prometheus
from core.sources.metrics.scopes import DeviceScope, Key

STEP = 300


@dataclass(frozen=True)
class FreeGpuReader:
    prometheus: Prometheus
    dialect: Dialect
    reader: BucketReader
    requests: GpuRequests
    held_devices: frozenset[str]

    @property
    def buckets(self) -> Buckets:
        return self.reader.buckets

    def read(self, nodes: Mapping[str, Hardware]) -> dict[str, FreeGpuSeries]:
        """Each source gives a most that was free, or NaN where it cannot tell."""
        by_requests = self._by_requests(nodes)
        # Requests cannot tell which card a time-slice is on, and a DRA claim is no request.
        by_holders = self._by_holders({n: h for n, h in nodes.items() if h.time_sliced or n not in by_requests})
        by_work, unknown = self._by_work(nodes), np.full(len(self.buckets), np.nan)
        return {
            name: FreeGpuSeries(
                buckets=self.buckets,
                free_gpus=np.minimum(
                    np.fmin(by_requests.get(name, unknown), by_holders.get(name, unknown)), by_work[name]
                ),
            )
            for name in nodes
        }

    def _by_requests(self, nodes: Mapping[str, Hardware]) -> dict[str, Values]:
        names = [name for name, node in nodes.items() if node.advertised] if self.requests.are_exported else []
        requested = self.reader.read("requests", dict.fromkeys(names, range(len(self.buckets))), self.requests.by_node)
        return {name: _not_requested(nodes[name], rows) for name, rows in requested.items() if "" in rows}

    def _by_holders(self, nodes: Mapping[str, Hardware]) -> dict[str, Values]:
        seen = {name: node for name, node in nodes.items() if node.all_devices_report and self.dialect.holder_labels}
        cards = {card_of(device.id) for node in seen.values() for device in node.devices}
        named = self.reader.read("named", dict.fromkeys(cards, range(len(self.buckets))), self._named)
        free = {}
        for name, node in seen.items():
            rows = (named[card_of(d.id)].get(d.id, np.full(len(self.buckets), np.nan)) for d in node.devices)
            each = np.array([(1 - row) * node.size_of(device) for row, device in zip(rows, node.devices, strict=True)])
            free[name] = np.where(np.isnan(each).all(axis=0), np.nan, np.nansum(each, axis=0))
        return free

    def _by_work(self, nodes: Mapping[str, Hardware]) -> dict[str, Values]:
        """This sees a pod that ran between two steps, and one that uses a GPU without asking for it."""
        spare = {card_of(d.id) for node in nodes.values() for d in node.devices if d.id not in self.held_devices}
        worked = self.reader.read("worked", dict.fromkeys(spare, range(len(self.buckets))), self._worked)
        free = {name: np.full(len(self.buckets), node.gpus, dtype=np.float64) for name, node in nodes.items()}
        for name, node in nodes.items():
            for device in node.devices:
                taken = 1 if device.id in self.held_devices else worked[card_of(device.id)].get(device.id, 0)
                free[name] -= np.nan_to_num(taken) * node.size_of(device)
        return free

    def _named(self, cards: list[str], span: range) -> dict[Key, Values]:
        """1 while any series of a device named a holder, and 0 while none did."""
        scope, select = DeviceScope(self.dialect), self.prometheus.select
        nobody = self.dialect.naming_nobody
        queries = [
            f"group by ({chosen.by}) ({series} unless {select(metric.name, chosen.matchers, *nobody)})"
            f" or 0 * group by ({chosen.by}) ({series})"
            for metric in self.dialect.metrics_of_every_gpu
            for chosen in scope.selections(cards)
            for series in [select(metric.name, chosen.matchers)]
        ]
        return per_bucket(self.prometheus, lambda _: queries, scope.key, self.buckets, span)

    def _worked(self, cards: list[str], span: range) -> dict[Key, Values]:
        """1 in each bucket in which a device worked."""
        scope = DeviceScope(self.dialect)
        metrics = [
            *self.dialect.metrics_of_every_gpu,
            *(m for s in self.dialect.signals(Role.VIDEO) for m in s.metrics),
        ]

        def queries(seconds: int) -> list[str]:
            return [
                f"group by ({chosen.by}) (max_over_time({self.prometheus.select(metric.name, chosen.matchers)}"
                f"[{seconds}s]) >= {IN_USE * metric.unit} <= {metric.ceiling})"
                for metric in metrics
                for chosen in scope.selections(cards)
            ]

        return per_bucket(self.prometheus, queries, scope.key, self.buckets, span)


def _not_requested(hardware: Hardware, rows: Rows) -> Values:
    requested = sum(np.nan_to_num(values) * hardware.share(resource) for resource, values in rows.items() if resource)
    return np.where(np.isnan(rows[""]), np.nan, np.maximum(hardware.gpus - requested, 0))
