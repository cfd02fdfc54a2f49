"""One pod's time on some devices: cut out of their buckets, dated, and folded with others of its kind."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from core.model.base import HOUR
from core.model.history import NO_MEMORY_MIB, Buckets, Mask, Track, Values
from core.sources.metrics.activity import COVERAGE, MEAN, MEMORY, PEAK, ActivityReader
from core.sources.metrics.prometheus import concurrently
from core.sources.metrics.scopes import Key

# Work in a bucket that ended later than this is under four hours old, whichever minute it was.
WORTH_A_CLOSE_LOOK = 3 * HOUR


@dataclass
class Tenure:
    pod: str
    gpus: float
    since: float | None
    source: ActivityReader
    keys: list[Key]
    values: Values
    last_work: float | None = None

    @property
    def last_busy_bucket(self) -> int:
        busy = np.flatnonzero(self.values[PEAK] > self.source.noise_floor)
        return int(busy[-1]) if len(busy) else -1

    @property
    def memory_peak_mib(self) -> float | None:
        memory = self.values[MEMORY]
        own = memory[self.source.buckets.starts >= (self.since or 0)]  # the first bucket has the last holder's too
        return next((float(np.nanmax(mib)) for mib in (own, memory) if not np.isnan(mib).all()), None)

    @property
    def use(self) -> tuple[bool, bool]:
        """Whether it worked, and whether it may have kept anything in memory."""
        memory = self.memory_peak_mib
        return self.last_busy_bucket >= 0, memory is None or memory > NO_MEMORY_MIB

    def absorb(self, other: "Tenure") -> None:
        if other.last_busy_bucket > self.last_busy_bucket:
            self.keys = other.keys
        self.values = np.fmax(self.values, other.values)

    def track(self) -> Track:
        return Track(
            pod=self.pod,
            gpus=self.gpus,
            since=self.since,
            peak=self.values[PEAK],
            mean=self.values[MEAN],
            coverage=self.values[COVERAGE],
            last_work=self.last_work,
            memory_peak_mib=self.memory_peak_mib,
        )


@dataclass
class Relay:
    """A workload's ended pods. Those that used their GPUs alike, at different times, are kept as one.

    An autoscaled service can leave thousands a week, and this way they take the room of those that ran at once.
    """

    _legs: dict[tuple[tuple[bool, bool], ...], list[tuple[Mask, list[Tenure]]]] = field(default_factory=dict)

    def add(self, pod: list[Tenure]) -> None:
        pod = sorted(pod, key=lambda tenure: tenure.use)
        seen = np.any([tenure.values[[PEAK, COVERAGE]] > 0 for tenure in pod], axis=(0, 1))
        alike = self._legs.setdefault(tuple(tenure.use for tenure in pod), [])
        for taken, earlier in alike:
            if not (taken & seen).any():
                taken |= seen
                for one, other in zip(earlier, pod, strict=True):
                    one.absorb(other)
                return
        alike.append((np.asarray(seen), pod))

    @property
    def tenures(self) -> list[Tenure]:
        return [tenure for alike in self._legs.values() for _, pod in alike for tenure in pod]


def cut(values: Values, buckets: Buckets, start: float = -math.inf, end: float = math.inf) -> Values:
    """Only the pod's own time, with coverage in hours."""
    held = buckets.hours_within(start, end)
    own = np.where(held > 0, values, np.nan)
    own[: COVERAGE + 1] = np.fmax(own[: COVERAGE + 1], 0)  # only memory stays unknown
    own[COVERAGE] = np.minimum(own[COVERAGE] * buckets.hours, held)
    return own


def date_last_work(workloads: Iterable[list[Tenure]], buckets: Buckets) -> None:
    """To the minute where a quiet spell starts there, or where the work may be the previous holder's."""
    close: dict[tuple[int, bool], list[Tenure]] = defaultdict(list)
    for tenures in workloads:
        latest = max((tenure.last_busy_bucket for tenure in tenures), default=-1)
        for tenure in tenures:
            if (bucket := tenure.last_busy_bucket) < 0:
                continue
            tenure.last_work = float(buckets.ends[bucket])
            matters = bucket == latest or (tenure.since is not None and tenure.since > buckets.starts[bucket])
            if matters and tenure.last_work <= buckets.ends[-1] - WORTH_A_CLOSE_LOOK:
                close[bucket, tenure.since is None].append(tenure)
    list(concurrently(_look_closely, close.values()))


def _look_closely(tenures: list[Tenure]) -> None:
    bucket = tenures[0].last_busy_bucket
    last = tenures[0].source.last_work(sorted({target for t in tenures for target, _ in t.keys}), bucket)
    for tenure in tenures:
        tenure.last_work = max((last[key] for key in tenure.keys if key in last), default=tenure.last_work)
        if tenure.since and tenure.last_work and tenure.last_work < tenure.since + 60:
            tenure.last_work = None
            tenure.values[[PEAK, MEAN], bucket] = 0
