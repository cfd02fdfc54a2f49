"""Reads what tells a GPU that spins in a stuck kernel from one that works: its memory, its tensor
units and its power.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from core.model.cluster.history import Buckets, Values
from core.model.cluster.witnesses import SPINNING, SpinSeries
from core.sources.exporters.exporter import Signal
from core.sources.metrics.dialect import Dialect, gpu_of
from core.sources.metrics.scopes import read_signal
from core.sources.store.bucketed import BucketReader, RowKey
from core.sources.store.prometheus import Prometheus

# A utilisation over this is in some other unit than its name says, and so does not show that the GPU is full.
MOST_UTILIZATION = 1.05


def memory_activity(utilization: ArrayLike, engine: ArrayLike, copy: ArrayLike, interface: ArrayLike) -> Values:
    """Returns how busy a GPU's memory is, or NaN where no reading of that can be trusted.

    `interface` is a profiling counter. Those can stick at zero, which shows as an idle `engine` on a GPU that is full.
    """
    profiling_is_stuck = np.greater_equal(utilization, SPINNING) & ~np.greater(engine, 0)
    return np.asarray(np.fmax(copy, np.where(profiling_is_stuck, np.nan, interface)))


@dataclass(frozen=True)
class SpinReader:
    """Reads some GPUs in steps of a few minutes, since a hang is reported after only an hour."""

    prometheus: Prometheus
    dialect: Dialect
    reader: BucketReader

    @property
    def buckets(self) -> Buckets:
        return self.reader.buckets

    def read(self, devices: list[str]) -> dict[str, SpinSeries]:
        """Returns the series of each of some devices that has any."""
        found = {}
        for rows in self.reader.read_all("spin", {gpu_of(device) for device in devices}, self._fetch).values():
            for device, (least, memory, tensor, watts) in rows.items():
                found[device] = SpinSeries(
                    buckets=self.buckets, least_activity=least, memory_activity=memory, tensor=tensor, watts=watts
                )
        return found

    def _fetch(self, gpus: list[str], span: range) -> dict[RowKey, Values]:
        def read(function: str, signal: Signal) -> dict[RowKey, Values]:
            over_time = f"{function}_over_time({{series}}[{{seconds}}s])"
            return read_signal(self.prometheus, self.dialect, signal, over_time, gpus, self.buckets, span)

        by_signal = [
            read("min", Signal.UTILIZATION),
            read("min", Signal.ENGINE),
            read("max", Signal.MEMORY_COPY),
            read("max", Signal.MEMORY_INTERFACE),
            read("max", Signal.TENSOR),
            read("max", Signal.POWER),
        ]
        unseen = np.full(len(self.buckets), np.nan)
        found = {}
        for key in by_signal[0].keys() | by_signal[1].keys():
            utilization, engine, copy, interface, tensor, watts = (rows.get(key, unseen) for rows in by_signal)
            utilization = np.where(utilization > MOST_UTILIZATION, np.nan, utilization)
            # Profiling is the finer of the two, unless it is stuck at zero.
            least = np.where((engine > 0) | np.isnan(utilization), engine, utilization)
            found[key] = np.array([least, memory_activity(least, engine, copy, interface), tensor, watts])
        return found
