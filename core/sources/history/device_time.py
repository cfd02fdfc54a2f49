"""One pod's time on one GPU: cut out of that GPU's history, and with its last work dated to the minute."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from core.model.base import HOUR
from core.model.cluster.history import NO_MEMORY_MIB, Buckets, Mask, UsageSeries, Values
from core.sources.metrics.activity import COVERAGE, MEAN, MEMORY_MIB, PEAK, ActivityReader
from core.sources.metrics.dialect import gpu_of
from core.sources.store.batching import concurrently
from core.sources.store.bucketed import BucketReader, RowKey, Rows

# Work in a bucket that ended later than this is under four hours old whichever minute it was, so it is not dated.
WORTH_DATING_AFTER = 3 * HOUR


@dataclass
class PodDeviceTime:
    """A usage series in the making."""

    pod: str
    gpus: float
    since: float | None
    """When the pod started, or None for a pod that has ended."""
    reader: ActivityReader
    """The reader that its values came from, which can look closer."""
    keys: list[RowKey]
    """The rows that its values came from. There are several if it is not known which device was the pod's."""
    values: Values
    """The rows PEAK, MEAN, COVERAGE and MEMORY_MIB."""
    last_work: float | None = None
    has_own_power: bool = False
    absorbed: list[tuple[int, str]] = field(default_factory=list)
    """The last observed bucket and the name of each other pod that it has taken in."""

    @property
    def last_seen_bucket(self) -> int:
        seen = np.flatnonzero(self.values[COVERAGE])
        return int(seen[-1]) if len(seen) else -1

    @property
    def worked(self) -> Mask:
        return np.asarray(self.values[PEAK] > self.reader.noise_floor)

    @property
    def last_busy_bucket(self) -> int:
        """The last bucket with any work, or -1 if there is none."""
        busy = np.flatnonzero(self.worked)
        return int(busy[-1]) if len(busy) else -1

    @property
    def memory_peak_mib(self) -> float | None:
        """The most memory in use. The pod's first bucket has the previous holder's too, so it only counts if alone."""
        every_bucket = self.values[MEMORY_MIB]
        own_buckets = every_bucket[self.reader.buckets.starts >= (self.since or 0)]
        for memory in (own_buckets, every_bucket):
            if not np.isnan(memory).all():
                return float(np.nanmax(memory))
        return None

    @property
    def kind_of_use(self) -> tuple[bool, bool]:
        """Whether it worked, and whether it may have kept anything in memory."""
        memory = self.memory_peak_mib
        return self.last_busy_bucket >= 0, memory is None or memory > NO_MEMORY_MIB

    def absorb(self, other: "PodDeviceTime") -> None:
        """Takes in another pod's values, and its rows too if it worked later."""
        if other.last_busy_bucket > self.last_busy_bucket:
            self.reader = other.reader
            self.keys = other.keys
        self.absorbed.append((other.last_seen_bucket, other.pod))
        self.values = np.fmax(self.values, other.values)

    def as_series(self) -> UsageSeries:
        oldest_first = [*(pod for _, pod in sorted(self.absorbed)), self.pod]
        return UsageSeries(
            pod_names=tuple(pod.rpartition("/")[2] for pod in oldest_first),
            devices=tuple(device for _, device in self.keys) if self.since else (),
            has_own_power=self.has_own_power,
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
class _MergedPod:
    """Ended pods that never ran at the same time, kept as one."""

    occupied: Mask
    devices: list[PodDeviceTime]


@dataclass
class MergedEndedPods:
    """A workload's ended pods. Those that used their GPUs alike, at different times, are kept as one.

    An autoscaled service can leave thousands a week. This way they take only the room of those that ran at once.
    """

    _by_use: dict[tuple[tuple[bool, bool], ...], list[_MergedPod]] = field(default_factory=dict)

    def add(self, devices: list[PodDeviceTime]) -> None:
        """Adds one ended pod, given as its time on each of its devices."""
        devices = sorted(devices, key=lambda device: device.kind_of_use)
        occupied = np.asarray(np.any([device.values[[PEAK, COVERAGE]] > 0 for device in devices], axis=(0, 1)))
        alike = self._by_use.setdefault(tuple(device.kind_of_use for device in devices), [])
        for merged in alike:
            if not (merged.occupied & occupied).any():
                merged.occupied |= occupied
                for earlier, device in zip(merged.devices, devices, strict=True):
                    earlier.absorb(device)
                return
        alike.append(_MergedPod(occupied, devices))

    def device_times(self) -> Iterator[PodDeviceTime]:
        for alike in self._by_use.values():
            for merged in alike:
                yield from merged.devices


def busiest_of(devices: list[str], history: Mapping[str, Rows], buckets: Buckets) -> Values:
    """Joins the devices that may be a pod's into one: as busy as the busiest, and seen as little as the least seen."""
    nothing = np.full((4, len(buckets)), np.nan)
    each = np.array([history[gpu_of(device)].get(device, nothing) for device in devices])
    values: Values = np.fmax.reduce(each)
    values[COVERAGE] = np.nan_to_num(each[:, COVERAGE]).min(axis=0)
    return values


def cut_to_time(values: Values, buckets: Buckets, start: float = -math.inf, end: float = math.inf) -> Values:
    """Keeps only what lies between two times, and turns coverage from a share of each bucket into hours."""
    held_hours = buckets.hours_within(start, end)
    own = np.where(held_hours > 0, values, np.nan)
    # From here on, a coverage of 0 says what was not observed. Only memory stays NaN.
    own[[PEAK, MEAN, COVERAGE]] = np.fmax(own[[PEAK, MEAN, COVERAGE]], 0)
    own[COVERAGE] = np.minimum(own[COVERAGE] * buckets.hours, held_hours)
    return own


def drop_previous_holders_work(device_times: Iterable[PodDeviceTime], reader: BucketReader) -> None:
    """Clears the work in a pod's first bucket where a closer look shows that it ended before the pod started."""
    buckets = reader.buckets
    handovers = []
    for device_time in device_times:
        if not device_time.since:
            continue
        first = buckets.index(device_time.since)
        # Work that goes on into the next bucket is the pod's own, whoever began it.
        if first < len(buckets) - 1 and device_time.worked[first] and not device_time.worked[first + 1]:
            handovers.append((device_time, first))
    for device_time, bucket, last_work in _last_minutes_of_work(handovers, reader):
        if last_work < (device_time.since or 0) + 60:
            device_time.values[[PEAK, MEAN], bucket] = 0


def date_last_work(workloads: Iterable[list[PodDeviceTime]], reader: BucketReader) -> None:
    """Sets when each device last worked: to the hour, and to the minute where its workload's quiet spell starts."""
    spell_starts = []
    for device_times in workloads:
        latest = max((device_time.last_busy_bucket for device_time in device_times), default=-1)
        for device_time in device_times:
            bucket = device_time.last_busy_bucket
            if bucket >= 0:
                device_time.last_work = float(reader.buckets.ends[bucket])
                if bucket == latest:
                    spell_starts.append((device_time, bucket))
    for device_time, _, last_work in _last_minutes_of_work(spell_starts, reader):
        device_time.last_work = last_work


def _last_minutes_of_work(
    questions: list[tuple[PodDeviceTime, int]], reader: BucketReader
) -> Iterator[tuple[PodDeviceTime, int, float]]:
    """Yields each device time and bucket with the last minute of work in it, if that bucket is old enough to matter."""
    ends = reader.buckets.ends
    # Those about the same bucket that are picked in the same way share a query.
    groups: dict[tuple[int, str], list[PodDeviceTime]] = defaultdict(list)
    for device_time, bucket in questions:
        if ends[bucket] <= ends[-1] - WORTH_DATING_AFTER:
            groups[bucket, device_time.reader.scope.name].append(device_time)

    def ask(group: tuple[int, str]) -> dict[str, Rows]:
        bucket, scope_name = group
        targets = {target for device_time in groups[group] for target, _ in device_time.keys}
        wanted = dict.fromkeys(targets, range(bucket, bucket + 1))
        kind = f"last-work-{scope_name}-{ends[bucket]:.0f}"
        return reader.read(kind, wanted, groups[group][0].reader.fetch_last_work, must_have_rows=targets)

    for ((bucket, _), device_times), last_work in zip(groups.items(), concurrently(ask, groups), strict=True):
        for device_time in device_times:
            times = [last_work[target][row][bucket] for target, row in device_time.keys if row in last_work[target]]
            if times:
                yield device_time, bucket, float(max(times))
