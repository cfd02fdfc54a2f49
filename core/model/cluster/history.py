"""What the GPUs did, in clock-aligned buckets. Time that was not observed is never a zero."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from core.model.base import HOUR, Frozen
from core.model.cluster.inventory import Inventory

Values = NDArray[np.float64]
Mask = NDArray[np.bool_]

# Less than a CUDA context takes, so no process is attached.
NO_MEMORY_MIB = 64


def runs(mask: Mask) -> list[range]:
    """Each unbroken stretch of marked buckets."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(map(range, edges[::2], edges[1::2]))


class Buckets(Frozen):
    """Consecutive spans that end on multiples of `step`, except the last, which ends now."""

    starts: Values
    ends: Values
    step: int

    @classmethod
    def between(cls, start: float, end: float, step: int = HOUR) -> "Buckets":
        starts = np.arange(start // step, math.ceil(end / step), dtype=np.float64) * step
        return cls(starts=starts, ends=np.minimum(starts + step, end), step=step)

    def __len__(self) -> int:
        return len(self.starts)

    def index(self, time: float) -> int:
        """The bucket that holds `time`, or the first if it is earlier."""
        return max(0, int((time - self.starts[0]) // self.step))

    @cached_property
    def hours(self) -> Values:
        return (self.ends - self.starts) / HOUR

    def hours_within(self, start: float, end: float = math.inf) -> Values:
        """How much of each bucket lies between two times."""
        return np.asarray((np.minimum(self.ends, end) - np.maximum(self.starts, start)).clip(0) / HOUR)


class UsageSeries(Frozen):
    """One GPU while one pod held it, or while ended pods took turns. Activity is a share of the GPU, 0 to 1."""

    pod: str
    gpus: float
    since: float | None
    """When the pod started, or None for a pod that has ended."""
    peak: Values
    mean: Values
    coverage: Values
    """Hours of each bucket that were observed. Where it is 0, `peak` and `mean` say nothing."""
    last_work: float | None
    memory_peak_mib: float | None


class FreeGpuSeries(Frozen):
    """How many of a node's GPUs nobody had requested; NaN where that was not observed."""

    buckets: Buckets
    free_gpus: Values


class Throughput(Frozen):
    """A vLLM service's busiest five minutes, in generated tokens a second."""

    together: float
    one_replica: float


class HistoryRequest(Frozen):
    """What the miner cannot judge from the last hours alone."""

    workloads: frozenset[str]
    nodes: frozenset[str]
    hubs: frozenset[str]
    """Namespaces whose ended notebooks matter, since a culler must outlast their runs too."""
    kubeflow: frozenset[str] = frozenset()
    """The same for Kubeflow, whose one culler serves all of these namespaces."""
    queues: frozenset[str] = frozenset()
    """Namespaces whose peak would size a queue."""
    pools: frozenset[str]
    """Those that might be shared, unless work that needs whole cards comes and goes there."""
    lookback_from: float
    window_from: float
    noise_floor: float


class Snapshot(Frozen):
    inventory: Inventory
    buckets: Buckets
    tracks: dict[str, tuple[UsageSeries, ...]]
    """By workload key. A missing key was not read; an empty tuple was read and had no data."""
    ended_notebooks: dict[str, tuple[UsageSeries, ...]] = {}
    vacancies: dict[str, FreeGpuSeries] = {}
    visitors: dict[str, str] = {}
    """By pool: an ended pod of the window that was batch work or took several GPUs."""
    peak_units: dict[str, float] = {}
    throughput: dict[str, Throughput] = {}
