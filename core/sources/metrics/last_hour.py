"""Reads each GPU's last hour, for the alerts on abuse and health."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from core.model.base import WEEK
from core.model.cluster.history import Buckets
from core.model.fleet.alerts import DeviceReadings
from core.sources.exporters.exporter import COMPUTE, VIDEO, Metric, Signal
from core.sources.hardware import Hardware
from core.sources.metrics.dialect import Dialect, gpu_of, physical_gpu_of
from core.sources.metrics.gpu_requests import GpuRequests
from core.sources.metrics.scopes import DeviceScope
from core.sources.store.batching import batches
from core.sources.store.prometheus import Prometheus
from core.sources.store.promql import sampled

STEP = 300
STEPS_IN_HALF_AN_HOUR = 6


@dataclass(frozen=True)
class DeviceReadingsReader:
    """Reads every device at once, and answers the further questions that a suspect raises."""

    prometheus: Prometheus
    dialect: Dialect
    hardware: Mapping[str, Hardware]
    at: float

    def read(self) -> list[DeviceReadings]:
        work = self.dialect.metrics(*COMPUTE, *VIDEO)
        least_activity = self._highest(work, _lowest_throughout(minutes=5))
        means = self._five_minute_means(work)
        named = self._devices_naming_a_pod()
        memory_now, least_memory, earlier_memory = self._memory_shares()
        celsius = self._highest(self.dialect.metrics(Signal.TEMPERATURE))
        least_watts = self._highest(self.dialect.metrics(Signal.POWER), _lowest_throughout(minutes=10))
        limit_watts = self._highest(self.dialect.metrics(Signal.POWER_LIMIT))

        readings = []
        for node, hardware in self.hardware.items():
            for device in hardware.devices:
                readings.append(
                    DeviceReadings(
                        device=device.id,
                        physical_gpu=physical_gpu_of(device.id),
                        node=node,
                        gpus=hardware.size_of(device),
                        activity=max(device.activity, least_activity.get(device.id, 0)),
                        least_activity=least_activity.get(device.id),
                        means=tuple(means[device.id]),
                        names_a_pod=device.id in named,
                        memory_share=memory_now.get(device.id),
                        least_memory_share=least_memory.get(device.id),
                        earlier_memory_share=earlier_memory.get(device.id),
                        celsius=celsius.get(device.id),
                        least_watts=least_watts.get(device.id),
                        limit_watts=limit_watts.get(device.id) or None,
                    )
                )
        return readings

    def requested_lately(self, node: str) -> float | None:
        """Returns the most GPU units that a node's pods had in the last ten minutes, or None if that is unknown."""
        buckets = Buckets.between(self.at - 2 * STEP, self.at, 30)
        rows = GpuRequests(self.prometheus, buckets, frozenset()).by_node([node], buckets.all)
        observed = rows.pop((node, ""), None)
        if observed is None:
            return None
        units = sum((np.nan_to_num(values) for values in rows.values()), np.zeros(len(buckets)))
        return float(units.max())

    def busy_since(self, devices: Collection[str], level: float) -> dict[str, float]:
        """Returns when each device's present spell of work with no holder began, up to a week ago."""
        busy_steps_ago: dict[str, set[int]] = defaultdict(set)
        for matchers in self._matchers(devices):
            for metric in self.dialect.metrics_of_every_gpu:
                series = self._series(metric, matchers, *self.dialect.naming_nobody)
                for labels, points in self.prometheus.range(f"{series} >= {level}", self.at - WEEK, self.at, STEP):
                    busy_steps_ago[self.dialect.device(labels)].update(round((self.at - t) / STEP) for t, _ in points)

        began = {}
        for device in devices:
            steps = 1
            while steps + 1 in busy_steps_ago[device]:
                steps += 1
            began[device] = self.at - steps * STEP
        return began

    def usual_watts(self, devices: Collection[str]) -> tuple[float, float] | None:
        """Returns the least and the most that any of these devices drew from a day ago to two hours ago."""
        extremes = []
        for matchers in self._matchers(devices):
            for metric in self.dialect.metrics(Signal.POWER):
                yesterday = f"{self._series(metric, matchers)}[22h:5m] offset 2h"
                for query in (f"min(min_over_time({yesterday}))", f"max(max_over_time({yesterday}))"):
                    extremes += [watts for _, watts in self.prometheus.instant(query, self.at)]
        return (min(extremes), max(extremes)) if extremes else None

    def _memory_shares(self) -> list[dict[str, float]]:
        """Returns each device's share of memory in use: now, at its lowest lately, and at its highest before that."""
        metrics = self.dialect.metrics(Signal.MEMORY_USED)
        used = self._highest(metrics)
        free = self._highest(self.dialect.metrics(Signal.MEMORY_FREE))
        sizes = {device: used[device] + free[device] for device in used.keys() & free.keys()}
        least = self._highest(metrics, "min_over_time({0}[5m:1m])")
        earlier = self._highest(metrics, "max_over_time({0}[30m:1m] offset 30m)")
        shares = []
        for readings in (used, least, earlier):
            shares.append({device: mib / sizes[device] for device, mib in readings.items() if sizes.get(device)})
        return shares

    def _highest(self, metrics: Collection[Metric], template: str = "{0}") -> dict[str, float]:
        """Returns each device's highest reading of any of some metrics, so that one stuck at zero hides nothing.

        `template` is PromQL, with {0} where the metric's series go.
        """
        found: dict[str, float] = {}
        for metric in metrics:
            for labels, value in self.prometheus.instant(template.format(self._series(metric)), self.at):
                device = self.dialect.device(labels)
                found[device] = max(value, found.get(device, 0))
        return found

    def _five_minute_means(self, metrics: Collection[Metric]) -> dict[str, list[float | None]]:
        """Returns each device's mean activity in each five minutes of the last half hour."""
        means: dict[str, list[float | None]] = defaultdict(lambda: [None] * STEPS_IN_HALF_AN_HOUR)
        start = self.at - (STEPS_IN_HALF_AN_HOUR - 1) * STEP
        for metric in metrics:
            query = f"avg_over_time({sampled(self._series(metric), STEP, 30)})"
            for labels, points in self.prometheus.range(query, start, self.at, STEP):
                own = means[self.dialect.device(labels)]
                for time, value in points:
                    step = round((time - start) / STEP)
                    own[step] = max(float(value), own[step] or 0)
        return means

    def _devices_naming_a_pod(self) -> set[str]:
        """Returns the devices of which any series has named a holder in the last ten minutes."""
        devices: set[str] = set()
        for metric in self.dialect.metrics_of_every_gpu:
            every = f"last_over_time({self.prometheus.select(metric.name)}[10m])"
            unheld = f"last_over_time({self.prometheus.select(metric.name, *self.dialect.naming_nobody)}[10m])"
            rows = self.prometheus.instant(f"group by ({self.dialect.by_device}) ({every} unless {unheld})", self.at)
            devices.update(self.dialect.device(labels) for labels, _ in rows)
        return devices

    def _matchers(self, devices: Collection[str]) -> Iterator[str]:
        """Yields matchers that between them pick some devices' GPUs."""
        for gpus in batches(sorted({gpu_of(device) for device in devices})):
            for selection in DeviceScope(self.dialect).selections(gpus):
                yield selection.matchers

    def _series(self, metric: Metric, *matchers: str) -> str:
        """Returns PromQL for a metric's sound samples, with one series for each device, in our own units."""
        valid = metric.valid(self.prometheus.select(metric.name, *matchers))
        return f"(max by ({self.dialect.by_device}) ({valid}) / {metric.unit})"


def _lowest_throughout(minutes: int) -> str:
    """Returns the template for the lowest reading of a device that has reported for nearly all of some minutes."""
    return f"min_over_time({{0}}[{minutes}m:30s]) and count_over_time({{0}}[{minutes}m:30s]) >= {2 * minutes - 2}"
