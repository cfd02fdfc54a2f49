"""What the GPUs did over time, in buckets that follow the clock. Time that was not observed is never a zero."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from core.model.base import HOUR, Frozen

Values = NDArray[np.float64]
"""One number for each bucket."""
Mask = NDArray[np.bool_]
"""One yes or no for each bucket."""

# Less than a CUDA context takes, so no process is attached.
NO_MEMORY_MIB = 64


def runs(mask: Mask) -> list[range]:
    """Returns each unbroken stretch of marked buckets."""
    padded = np.concatenate(([False], mask, [False]))
    edges = np.flatnonzero(padded[1:] != padded[:-1]).tolist()
    return list(map(range, edges[::2], edges[1::2]))


def first_to_last(mask: Mask) -> range:
    """Returns the span from the first marked bucket to the last, which is empty if none is marked."""
    positions = np.flatnonzero(mask)
    return range(positions[0], positions[-1] + 1) if len(positions) else range(0)


class Buckets(Frozen):
    """Consecutive spans of time, in Unix seconds.

    Each ends on a multiple of `step`, except the last, which ends now.
    """

    starts: Values
    ends: Values
    step: int

    @classmethod
    def between(cls, start: float, end: float, step: int = HOUR) -> "Buckets":
        """Returns the buckets that cover a period. The first may start before it."""
        starts = np.arange(start // step, math.ceil(end / step), dtype=np.float64) * step
        return cls(starts=starts, ends=np.minimum(starts + step, end), step=step)

    def __len__(self) -> int:
        return len(self.starts)

    def index(self, time: float) -> int:
        """Returns the position of the bucket that holds a time, or 0 for a time before them all."""
        return max(0, int((time - self.starts[0]) // self.step))

    @property
    def all(self) -> range:
        """The positions of all buckets."""
        return range(len(self))

    @cached_property
    def hours(self) -> Values:
        """The length of each bucket."""
        return (self.ends - self.starts) / HOUR

    def hours_within(self, start: float, end: float = math.inf) -> Values:
        """Returns how many hours of each bucket lie between two times."""
        seconds = np.minimum(self.ends, end) - np.maximum(self.starts, start)
        return np.asarray(np.maximum(seconds, 0) / HOUR)


class UsageSeries(Frozen):
    """The activity of one GPU while one pod held it, or while several ended pods held it in turn.

    Activity is a share of the GPU, from 0 to 1.
    """

    pod: str
    gpus: float
    """How much of a whole GPU it stands for."""
    since: float | None
    """When the pod started, or None for a pod that has ended."""
    peak: Values
    mean: Values
    coverage: Values
    """The hours of each bucket that were observed. Where it is 0, `peak` and `mean` say nothing."""
    last_work: float | None
    """When the GPU last worked, or None if it never did."""
    memory_peak_mib: float | None
    devices: tuple[str, ...] = ()
    """The devices that a present pod's values came from. There are several if it is not known which was its own."""
    has_own_power: bool = False
    """Whether those devices' power goes with this activity. A slice's or one sharer's does not."""
    pod_names: tuple[str, ...] = ()
    """The names of all the pods that it stands for."""

    @property
    def has_ended(self) -> bool:
        return self.since is None


class FreeGpuSeries(Frozen):
    """How many of a node's GPUs nobody had requested, in each bucket. NaN means that it was not observed."""

    buckets: Buckets
    free_gpus: Values
    unrequested_work: Mask
    """Whether a GPU that is free now was working or holding memory, though no pod had asked for it."""
    is_reported: bool = True
    """Whether all the GPUs that are free now have metrics."""
    steady_watts: float | None = None
    """The most that any of them has drawn throughout the last hour."""
    energy_rises: bool | None = None
    """Whether all their energy counters have moved in the last hour, or None if they have none."""


class Throughput(Frozen):
    """A model server's busiest five minutes, in generated tokens a second."""

    server: str
    """The program that reported it."""
    together: float
    one_replica: float


class HistoryRequest(Frozen):
    """The history that a scan has to read, because the last hours alone leave a doubt."""

    workloads: frozenset[str]
    """The keys of the workloads whose GPUs' activity is needed."""
    nodes: frozenset[str]
    """The nodes with free GPUs, to learn since when those have been free."""
    hubs: frozenset[str]
    """The JupyterHub namespaces whose ended notebooks matter, since a culler must outlast their runs too."""
    kubeflow: frozenset[str] = frozenset()
    """The same for Kubeflow, whose one culler serves all of these namespaces."""
    queues: frozenset[str] = frozenset()
    """The namespaces whose peak requests would size a Kueue queue."""
    services: frozenset[str] = frozenset()
    """The keys of the services that an autoscaler might shrink, whose demand is needed."""
    pools: frozenset[str]
    """The pools that might be shared, unless work that needs whole GPUs comes and goes there."""
    lookback_from: float
    """How far back to look for a workload's rhythm."""
    window_from: float
    """How far back waste is counted."""
    noise_floor: float
