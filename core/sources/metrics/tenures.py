"""One pod's time on some devices: cut out of their buckets, dated, and folded with others of its kind."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from core.model.base import HOUR
from core.model.cluster.history import NO_MEMORY_MIB, Buckets, Mask, UsageSeries, Values
from core.sources.metrics.activity import COVERAGE, MEAN, MEMORY, PEAK, ActivityReader
from core.sources.metrics.batching import concurrently
from core.sources.metrics.bucketed import Rows
from core.sources.metrics.dialect import card_of
from core.sources.metrics.scopes import Key

# Work in a bucket that ended later than this is under four hours old, whichever minute it was.
WORTH_A_CLOSE_LOOK = 3 * HOUR


@dataclass
class PodDeviceTime:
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

    def absorb(self, other: "PodDeviceTime") -> None:
        if other.last_busy_bucket > self.last_busy_bucket:
            self.source, self.keys = other.source, other.keys
        self.values = np.fmax(self.values, other.values)

    def track(self) -> UsageSeries:
        return UsageSeries(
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

    _legs: dict[tuple[tuple[bool, bool], ...], list[tuple[Mask, list[PodDeviceTime]]]] = field(default_factory=dict)

    def add(self, pod: list[PodDeviceTime]) -> None:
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
    def tenures(self) -> list[PodDeviceTime]:
        return [tenure for alike in self._legs.values() for _, pod in alike for tenure in pod]


def on_devices(devices: list[str], cards: Mapping[str, Rows], buckets: Buckets) -> Values:
    """Not knowing which device is a pod's own, take the busiest, and the one seen least."""
    nothing = np.full((4, len(buckets)), np.nan)
    each = np.array([cards[card_of(device)].get(device, nothing) for device in devices])
    values: Values = np.fmax.reduce(each)
    values[COVERAGE] = np.nan_to_num(each[:, COVERAGE]).min(axis=0)
    return values


def cut(values: Values, buckets: Buckets, start: float = -math.inf, end: float = math.inf) -> Values:
    """Only the pod's own time, with coverage in hours."""
    held = buckets.hours_within(start, end)
    own = np.where(held > 0, values, np.nan)
    own[: COVERAGE + 1] = np.fmax(own[: COVERAGE + 1], 0)  # only memory stays unknown
    own[COVERAGE] = np.minimum(own[COVERAGE] * buckets.hours, held)
    return own


def date_last_work(workloads: Collection[list[PodDeviceTime]], buckets: Buckets) -> None:
    """To the minute where a quiet spell starts there, and leaving out what the previous holder did."""
    handovers = [
        (tenure, first)
        for tenures in workloads
        for tenure in tenures
        if tenure.since and (first := buckets.index(tenure.since)) < len(buckets) - 1
        # Work that goes on into the next bucket is the pod's own, whoever began it.
        if (tenure.values[PEAK, first : first + 2] > tenure.source.noise_floor).tolist() == [True, False]
    ]
    for tenure, bucket, last in _look_closely(handovers):
        if last < (tenure.since or 0) + 60:
            tenure.values[[PEAK, MEAN], bucket] = 0
    spells = []
    for tenures in workloads:
        latest = max((tenure.last_busy_bucket for tenure in tenures), default=-1)
        for tenure in tenures:
            if (bucket := tenure.last_busy_bucket) >= 0:
                tenure.last_work = float(buckets.ends[bucket])
                spells += [(tenure, bucket)] * (bucket == latest)
    for tenure, _, last in _look_closely(spells):
        tenure.last_work = last


def _look_closely(questions: list[tuple[PodDeviceTime, int]]) -> Iterator[tuple[PodDeviceTime, int, float]]:
    """The last minute in which each tenure's devices worked in a bucket, if that bucket is old enough to matter."""
    groups: dict[tuple[int, str], list[PodDeviceTime]] = defaultdict(list)
    for tenure, bucket in questions:
        ends = tenure.source.buckets.ends
        if ends[bucket] <= ends[-1] - WORTH_A_CLOSE_LOOK:
            groups[bucket, tenure.source.scope.name].append(tenure)

    def ask(group: tuple[int, str]) -> dict[Key, float]:
        targets = {target for tenure in groups[group] for target, _ in tenure.keys}
        return groups[group][0].source.last_work(sorted(targets), group[0])

    for ((bucket, _), tenures), last in zip(groups.items(), concurrently(ask, groups), strict=True):
        for tenure in tenures:
            if times := [last[key] for key in tenure.keys if key in last]:
                yield tenure, bucket, max(times)
