"""Each GPU's last hour, for the check on abuse and health."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from core.model.base import WEEK
from core.model.cluster.history import Buckets
from core.model.fleet.alerts import DeviceReadings
from core.sources.hardware import Hardware
from core.sources.metrics.batching import batches
from core.sources.metrics.dialect import Dialect, Metric, Role, card_of
from core.sources.metrics.gpu_requests import GpuRequests
from core.sources.metrics.prometheus import Prometheus
from core.sources.metrics.promql import sampled
from core.sources.metrics.scopes import DeviceScope

STEP = 300
HALF_HOUR = 6


@dataclass(frozen=True)
class DeviceReadingsReader:
    prometheus: Prometheus
    dialect: Dialect
    at: float

    def read(self, nodes: Mapping[str, Hardware]) -> list[DeviceReadings]:
        work = [metric for signal in self.dialect.signals(Role.COMPUTE, Role.VIDEO) for metric in signal.metrics]
        least, means, named = self._each(work, _throughout(5)), self._means(work), self._named()
        used, free = self._signal("used"), self._signal("free")
        memory = {
            "memory_share": used,
            "least_memory_share": self._signal("used", "min_over_time({0}[5m:1m])"),
            "earlier_memory_share": self._signal("used", "max_over_time({0}[30m:1m] offset 30m)"),
        }
        sizes = {id_: size for id_ in used.keys() & free.keys() if (size := used[id_] + free[id_])}
        celsius, watts, limits = (
            self._signal("temperature"),
            self._signal("power", _throughout(10)),
            self._signal("limit"),
        )
        return [
            DeviceReadings(
                device=device.id,
                card=card_of(device.id) if self.dialect.names_cards else device.id.rpartition("#")[0],
                node=name,
                gpus=hardware.size_of(device),
                activity=max(device.activity, least.get(device.id, 0)),
                least_activity=least.get(device.id),
                means=tuple(means[device.id]),
                names_a_pod=device.id in named,
                celsius=celsius.get(device.id),
                least_watts=watts.get(device.id),
                limit_watts=limits.get(device.id) or None,
                **{
                    k: mib[device.id] / sizes[device.id]
                    for k, mib in memory.items()
                    if device.id in mib and device.id in sizes
                },
            )
            for name, hardware in nodes.items()
            for device in hardware.devices
        ]

    def requested_lately(self, node: str) -> float | None:
        """The most units that its pods had in the last ten minutes, if that is on record."""
        buckets = Buckets.between(self.at - 2 * STEP, self.at, 30)
        rows = GpuRequests(self.prometheus, buckets, frozenset()).by_node([node], range(len(buckets)))
        if rows.pop((node, ""), None) is None:
            return None
        units = sum((np.nan_to_num(values) for values in rows.values()), np.zeros(len(buckets)))
        return float(units.max())

    def busy_since(self, devices: Collection[str], level: float) -> dict[str, float]:
        """When the present spell of work with no holder began on each, up to a week ago."""
        busy: dict[str, set[float]] = defaultdict(set)
        for cards in self._matchers(devices):
            for metric in self.dialect.metrics_of_every_gpu:
                series = self._series(metric, cards, *self.dialect.naming_nobody)
                for labels, points in self.prometheus.range(f"{series} >= {level}", self.at - WEEK, self.at, STEP):
                    busy[self.dialect.device(labels)].update(round((self.at - time) / STEP) for time, _ in points)
        return {d: self.at - STEP * next(n for n in range(1, WEEK) if n + 1 not in busy[d]) for d in devices}

    def usual_watts(self, devices: Collection[str]) -> tuple[float, float] | None:
        """The least and the most that any of them drew from a day ago to two hours ago."""
        found = []
        for cards in self._matchers(devices):
            for metric in self.dialect.signal("power").metrics:
                series = self._series(metric, cards)
                for how in ("min", "max"):
                    rows = self.prometheus.instant(f"{how}({how}_over_time({series}[22h:5m] offset 2h))", self.at)
                    found += [watts for _, watts in rows]
        return (min(found), max(found)) if found else None

    def _matchers(self, devices: Collection[str]) -> list[str]:
        parts = batches(sorted(set(map(card_of, devices))))
        return [chosen.matchers for cards in parts for chosen in DeviceScope(self.dialect).selections(cards)]

    def _signal(self, name: str, form: str = "{0}") -> dict[str, float]:
        return self._each(self.dialect.signal(name).metrics, form)

    def _each(self, metrics: Collection[Metric], form: str) -> dict[str, float]:
        """The highest of any of the metrics, so that one that is stuck at zero hides nothing."""
        found: dict[str, float] = {}
        for metric in metrics:
            for labels, value in self.prometheus.instant(form.format(self._series(metric)), self.at):
                found[self.dialect.device(labels)] = max(value, found.get(self.dialect.device(labels), 0))
        return found

    def _means(self, metrics: Collection[Metric]) -> dict[str, list[float | None]]:
        means: dict[str, list[float | None]] = defaultdict(lambda: [None] * HALF_HOUR)
        start = self.at - (HALF_HOUR - 1) * STEP
        for metric in metrics:
            query = f"avg_over_time({sampled(self._series(metric), STEP, 30)})"
            for labels, points in self.prometheus.range(query, start, self.at, STEP):
                own = means[self.dialect.device(labels)]
                for time, value in points:
                    n = round((time - start) / STEP)
                    own[n] = max(float(value), own[n] or 0)
        return means

    def _named(self) -> set[str]:
        by, select = ",".join(self.dialect.device_labels), self.prometheus.select
        queries = [
            f"group by ({by}) (last_over_time({select(metric.name)}[10m])"
            f" unless last_over_time({select(metric.name, *self.dialect.naming_nobody)}[10m]))"
            for metric in self.dialect.metrics_of_every_gpu
        ]
        return {
            self.dialect.device(labels) for query in queries for labels, _ in self.prometheus.instant(query, self.at)
        }

    def _series(self, metric: Metric, *matchers: str) -> str:
        valid = metric.valid(self.prometheus.select(metric.name, *matchers))
        return f"(max by ({','.join(self.dialect.device_labels)}) ({valid}) / {metric.unit})"


def _throughout(minutes: int) -> str:
    """The lowest reading, of a device that has reported for nearly all of that time."""
    return f"min_over_time({{0}}[{minutes}m:30s]) and count_over_time({{0}}[{minutes}m:30s]) >= {2 * minutes - 2}"
