"""Reads since when each node's free GPUs have been free: requested by nobody, and doing no work either."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from core.model.cluster.history import NO_MEMORY_MIB, Buckets, FreeGpuSeries, Values
from core.sources.exporters.exporter import VIDEO, Signal
from core.sources.hardware import IN_USE, Hardware
from core.sources.metrics.dialect import Dialect, gpu_of, physical_gpu_of
from core.sources.metrics.gpu_requests import GpuRequests
from core.sources.metrics.scopes import DeviceScope, read_signal
from core.sources.store.batching import LONE_SELECTOR_CHARS, SELECTOR_CHARS, batches
from core.sources.store.bucketed import BucketReader, RowKey, per_bucket
from core.sources.store.prometheus import Prometheus

FREE_GPUS_STEP = 300
# Sevenths of a GPU do not quite add up.
ROUNDING = 1e-6
# For a query that names its GPUs three times.
SHORT_SELECTOR = SELECTOR_CHARS // 2


@dataclass(frozen=True)
class FreeGpuReader:
    """Asks three sources how many GPUs were free at most: requests, holders' names and activity. The lowest wins."""

    prometheus: Prometheus
    dialect: Dialect
    reader: BucketReader
    requests: GpuRequests
    held_devices: frozenset[str]
    """The devices that pods are known to hold now."""

    @property
    def buckets(self) -> Buckets:
        return self.reader.buckets

    def read(self, nodes: Mapping[str, Hardware]) -> dict[str, FreeGpuSeries]:
        unrequested = self._unrequested(nodes)
        # Requests cannot tell which GPU a time-slice is on, and a DRA claim is no request.
        in_doubt = {name: node for name, node in nodes.items() if node.time_sliced or name not in unrequested}
        unnamed = self._naming_nobody(in_doubt)
        working = self._working(nodes)

        watts = self._in_the_last_hour(Signal.POWER, "min_over_time({series}[1h])", nodes)
        # Two samples may be one and the same collection, so a counter needs more to be said to stand still.
        moves = "(changes({series}[1h]) and count_over_time({series}[1h]) > 10 and {series} > 0)"
        energy_moves = self._in_the_last_hour(Signal.ENERGY, moves, nodes)

        unknown = np.full(len(self.buckets), np.nan)
        series = {}
        for name, node in nodes.items():
            # Either of the first two may be unknown. If both are, so is the result.
            unheld = np.fmin(unrequested.get(name, unknown), unnamed.get(name, unknown))
            free_now = node.gpus - sum(node.size_of(one) for one in node.devices if one.id in self.held_devices)
            not_working = free_now - working[name]
            # A pod's last minutes of work may fall in the step after the last one in which it was seen.
            unheld_lately = np.minimum(unheld, np.concatenate([unheld[:1], unheld[:-1]]))
            series[name] = FreeGpuSeries(
                buckets=self.buckets,
                free_gpus=np.minimum(unheld, not_working),
                unrequested_work=(working[name] > 0) & (unheld_lately > not_working + ROUNDING),
                is_reported=node.all_devices_report,
                steady_watts=max(watts[name], default=None),
                energy_rises=all(energy_moves[name]) if energy_moves[name] else None,
            )
        return series

    def _in_the_last_hour(self, signal: Signal, template: str, nodes: Mapping[str, Hardware]) -> dict[str, list[float]]:
        """Returns, by node, a reading for each of its GPUs of which no part is held."""
        held_gpus = set(map(physical_gpu_of, self.held_devices))
        free = {
            name: [device.id for device in node.devices if physical_gpu_of(device.id) not in held_gpus]
            for name, node in nodes.items()
        }
        readings: dict[RowKey, Values] = {}
        for gpus in batches(
            sorted({gpu_of(device) for devices in free.values() for device in devices}), SHORT_SELECTOR
        ):
            readings |= read_signal(
                self.prometheus, self.dialect, signal, template, gpus, self.buckets, self.buckets.all[-1:]
            )
        by_device = {device: float(values[-1]) for (_, device), values in readings.items()}
        return {name: [by_device[one] for one in devices if one in by_device] for name, devices in free.items()}

    def _unrequested(self, nodes: Mapping[str, Hardware]) -> dict[str, Values]:
        """Returns how many GPUs no pod had requested, for the nodes that kube-state-metrics observed."""
        if not self.requests.are_exported:
            return {}
        names = [name for name, node in nodes.items() if node.advertised]
        free = {}
        for name, rows in self.reader.read_all("requests", names, self.requests.by_node).items():
            if "" not in rows:
                continue
            node = nodes[name]
            requested = sum(np.nan_to_num(units) * node.share(resource) for resource, units in rows.items() if resource)
            free[name] = np.where(np.isnan(rows[""]), np.nan, np.maximum(node.gpus - requested, 0))
        return free

    def _naming_nobody(self, nodes: Mapping[str, Hardware]) -> dict[str, Values]:
        """Returns how many GPUs named no holder in their metrics, for the nodes whose devices all report."""
        if not self.dialect.holder_labels:
            return {}
        reporting = {name: node for name, node in nodes.items() if node.all_devices_report}
        gpus = {gpu_of(device.id) for node in reporting.values() for device in node.devices}
        named = self.reader.read_all("named", gpus, self._fetch_named)

        unknown = np.full(len(self.buckets), np.nan)
        free = {}
        for name, node in reporting.items():
            by_device = []
            for device in node.devices:
                was_named = named[gpu_of(device.id)].get(device.id, unknown)
                by_device.append((1 - was_named) * node.size_of(device))
            free[name] = np.where(np.isnan(by_device).all(axis=0), np.nan, np.nansum(by_device, axis=0))
        return free

    def _working(self, nodes: Mapping[str, Hardware]) -> dict[str, Values]:
        """Returns how many of the GPUs that are free now did some work.

        This sees a pod that ran between two steps, and one that uses a GPU without asking for it.
        """
        devices = [device.id for node in nodes.values() for device in node.devices]
        free_gpus = {gpu_of(device) for device in devices if device not in self.held_devices}
        wanted = dict.fromkeys(free_gpus, self.buckets.all)
        worked = self.reader.read("worked", wanted, self._fetch_worked, batch_chars=LONE_SELECTOR_CHARS)

        working = {}
        for name, node in nodes.items():
            working[name] = np.zeros(len(self.buckets))
            for device in node.devices:
                if device.id not in self.held_devices:
                    working[name] += np.nan_to_num(worked[gpu_of(device.id)].get(device.id, 0)) * node.size_of(device)
        return working

    def _fetch_named(self, gpus: list[str], span: range) -> dict[RowKey, Values]:
        """Returns for each device 1 while any of its series named a holder, and 0 while none did."""
        scope = DeviceScope(self.dialect)
        queries = []
        for metric in self.dialect.metrics_of_every_gpu:
            for selection in scope.selections(gpus):
                every = self.prometheus.select(metric.name, selection.matchers)
                unheld = self.prometheus.select(metric.name, selection.matchers, *self.dialect.naming_nobody)
                by = selection.by
                queries.append(f"group by ({by}) ({every} unless {unheld}) or 0 * group by ({by}) ({every})")
        return per_bucket(self.prometheus, lambda _: queries, scope.key, self.buckets, span)

    def _fetch_worked(self, gpus: list[str], span: range) -> dict[RowKey, Values]:
        """Returns for each device 1 in each bucket in which it worked, or held memory throughout."""
        scope = DeviceScope(self.dialect)

        def queries(seconds: int) -> list[str]:
            found = []
            for metric in [*self.dialect.metrics_of_every_gpu, *self.dialect.metrics(*VIDEO)]:
                for selection in scope.selections(gpus):
                    peak = f"max_over_time({self.prometheus.select(metric.name, selection.matchers)}[{seconds}s])"
                    level = max(IN_USE, metric.doubtful_level) * metric.unit
                    found.append(f"group by ({selection.by}) ({peak} >= {level} <= {metric.ceiling})")
            for metric in self.dialect.metrics(Signal.MEMORY_USED):
                for selection in scope.selections(gpus):
                    least = f"min_over_time({self.prometheus.select(metric.name, selection.matchers)}[{seconds}s])"
                    level = max(NO_MEMORY_MIB, metric.resting_level) * metric.unit
                    found.append(f"group by ({selection.by}) ({least} > {level} <= {metric.ceiling})")
            return found

        return per_bucket(self.prometheus, queries, scope.key, self.buckets, span)
