"""Reads each device's mean activity over the last four hours, by which most GPUs are known to be plainly busy.

This is the costliest question of a cached scan. So the four hours are cached one by one, and a scan that comes an hour
after another asks only about the newest.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from core.model.base import HOUR
from core.model.cache import Cache
from core.model.errors import GpuWasteError
from core.sources.exporters.exporter import Metric
from core.sources.metrics.activity import TALLY
from core.sources.metrics.dialect import Dialect, gpu_of
from core.sources.metrics.newest import NewestReadings
from core.sources.metrics.scopes import read_in_batches
from core.sources.store.batching import concurrently
from core.sources.store.prometheus import Prometheus
from core.sources.store.promql import sampled

RECENT_HOURS = 4
STEP = 300
# One query is cheaper than its batches, but for more GPUs it may run into the store's timeout.
MOST_GPUS_AT_ONCE = 2000

Tallies = dict[str, float]
"""By device, the sum of its readings at each step, to each of which TALLY was added."""


@dataclass(frozen=True)
class RecentMeans:
    by_metric: dict[str, dict[str, float]]
    """Each metric's mean on each device, in the metric's own units."""

    @classmethod
    def read(cls, newest: NewestReadings, cache: Cache | None = None, cache_prefix: str = "") -> "RecentMeans":
        """Reads one signal of each exporter. That is enough, since a wrong zero only costs a longer look at a GPU."""
        by_metric = {}
        for exporter in newest.dialect.exporters:
            for metric in newest.dialect.best_metrics(exporter, signals=1):
                reader = _TallyReader(newest, metric)
                tallies = reader.through(cache, cache_prefix) if cache else reader.of_all(RECENT_HOURS)
                by_metric[metric.name] = {device: _mean(tally) for device, tally in tallies.items()}
        return cls(by_metric)

    def as_shares(self, dialect: Dialect) -> dict[str, float]:
        """Returns each device's mean as a share of it. That takes a dialect which knows the quirks of the units."""
        shares = {}
        for metric in dialect.metrics_of_every_gpu:
            for device, mean in self.by_metric.get(metric.name, {}).items():
                shares[device] = round(mean / metric.unit, 9)
        return shares


@dataclass(frozen=True)
class _TallyReader:
    newest: NewestReadings
    metric: Metric

    def through(self, cache: Cache, prefix: str) -> Tallies:
        """Returns the tallies of the four hours. A device with a hole in any of them is asked about afresh."""
        keys = [f"{prefix}:recent:{self.metric.name}:{self._end(ago):.0f}" for ago in range(RECENT_HOURS)]
        entries = cache.get_many(keys)
        # The newest hour is always asked for, since it also shows which devices there are.
        wanted = [ago for ago, entry in enumerate(entries) if ago == 0 or not entry]
        hours = [json.loads(entry or "{}") for entry in entries]
        for ago, hour in zip(wanted, concurrently(partial(self.of_all, 1), wanted), strict=True):
            hours[ago] = hour
        whole_hours = list(map(_whole_only, hours))
        cache.set_many({keys[ago]: json.dumps(whole_hours[ago]).encode() for ago in wanted})

        tallies = {}
        with_holes = set()
        for device in set().union(*hours):
            if all(device in hour for hour in whole_hours):
                tallies[device] = sum(hour[device] for hour in whole_hours)
            else:
                with_holes.add(gpu_of(device))
        return tallies | self._of_some(with_holes, RECENT_HOURS)

    def of_all(self, hours: int, ago: int = 0) -> Tallies:
        """Asks about all devices at once, or in batches if they are many or the store will not answer for all."""
        gpus = self.newest.listed_gpus
        if len(gpus) <= MOST_GPUS_AT_ONCE:
            with suppress(GpuWasteError):
                return self._ask(self.newest.prometheus, hours, ago)
        return self._of_some(gpus, hours, ago)

    def _of_some(self, gpus: Iterable[str], hours: int, ago: int = 0) -> Tallies:
        ask = partial(self._ask, hours=hours, ago=ago)
        return read_in_batches(self.newest.prometheus, self.newest.dialect, gpus, ask)

    def _ask(self, prometheus: Prometheus, hours: int, ago: int) -> Tallies:
        dialect = self.newest.dialect
        step = f"max by ({dialect.by_device}) ({self.metric.valid(prometheus.select(self.metric.name))}) + {TALLY}"
        rows = prometheus.instant(f"sum_over_time({sampled(step, hours * HOUR, STEP)})", self._end(ago))
        return {dialect.device(labels): tally for labels, tally in rows}

    def _end(self, hours_ago: int) -> float:
        return self.newest.at // STEP * STEP - hours_ago * HOUR


def _mean(tally: float) -> float:
    steps, total = divmod(tally, TALLY)
    return total / steps


def _whole_only(hour: Tallies) -> Tallies:
    """Returns the tallies of the devices that had a sample at every step of an hour."""
    return {device: tally for device, tally in hour.items() if tally // TALLY == HOUR // STEP}
