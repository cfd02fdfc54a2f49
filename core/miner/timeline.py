"""Arithmetic on one workload's tracks. It measures, and leaves every verdict to the rules."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np

from core.model.base import DAY, HOUR
from core.model.cluster.history import NO_MEMORY_MIB, Buckets, Mask, UsageSeries, Values, runs
from core.model.cluster.inventory import Workload, WorkloadClass
from core.model.waste.findings import DailyUsage, Usage

CHART_DAYS = 7


@dataclass(frozen=True)
class Timeline:
    buckets: Buckets
    tracks: Sequence[UsageSeries]
    noise_floor: float

    @property
    def present(self) -> list[UsageSeries]:
        return [track for track in self.tracks if track.since is not None]

    @property
    def busy(self) -> Mask:
        return np.asarray(np.max([track.peak for track in self.tracks], axis=0) > self.noise_floor)

    def seen_since(self, track: UsageSeries, time: float) -> Values:
        """Observed hours after `time`. In the bucket that it splits, any gap is taken to be after it."""
        start = track.since or -math.inf
        unseen = self.buckets.hours_within(start) - track.coverage
        return np.maximum(self.buckets.hours_within(max(time, start)) - unseen, 0)

    def gpu_hours_since(self, time: float, tracks: Sequence[UsageSeries] | None = None) -> Values:
        chosen = self.tracks if tracks is None else tracks
        return sum((self.seen_since(t, time) * t.gpus for t in chosen), np.zeros(len(self.buckets)))

    def wasted_since(self, time: float, gpus: float, tracks: Sequence[UsageSeries] | None = None) -> Values:
        """GPU-hours of at most `gpus`: a finding is about those held now, and not replicas that have since gone."""
        return np.minimum(self.gpu_hours_since(time, tracks), gpus * self.buckets.hours)

    def hours_since(self, time: float) -> Values:
        """Hours in which the whole workload was observed: one blind replica blinds it."""
        seen = np.max([self.seen_since(track, time) for track in self.tracks], axis=0)
        for track in self.present:
            not_yet_held = self.buckets.hours_within(time, track.since or time)
            seen = np.minimum(seen, self.seen_since(track, time) + not_yet_held)
        return np.asarray(seen)

    def busy_gpu_hours_since(self, time: float) -> Values:
        return np.asarray(sum(t.mean * self.seen_since(t, time) * t.gpus for t in self.tracks))

    def quiet_since(self, workload: Workload) -> float:
        first_seen = self.buckets.starts[np.argmax(self.hours_since(-math.inf) > 0)]
        times = [float(first_seen), *(track.last_work for track in self.tracks if track.last_work)]
        started = min(pod.started for pod in workload.pods)
        # Starting a notebook, or a service that was down, is a sign of life. A rollout is not.
        if workload.category is WorkloadClass.NOTEBOOK or not self._was_running_before(started):
            times.append(started)
        return max(times)

    def _was_running_before(self, time: float) -> bool:
        bucket = self.buckets.index(time)
        return any(t.coverage[max(0, bucket - 1) : bucket + 1].any() for t in self.tracks if t.since is None)

    def longest_run_hours(self) -> float:
        return float(max(map(len, runs(self.busy)), default=0))

    def longest_gap_hours(self, workload: Workload) -> float:
        """Time with no samples at all is no pause: the workload or the exporter was away."""
        seen = self.hours_since(-math.inf) > 0
        counts = np.full(len(seen), True)
        if workload.category is WorkloadClass.BATCH:  # nor is the time between two runs of a job
            counts = seen | (self.buckets.ends > min(pod.started for pod in workload.pods))
        gaps = [slice(before.stop, after.start) for before, after in pairwise(runs(self.busy))]
        # The pause also took up part of the busy buckets on either side: an hour, on average.
        return float(max((counts[gap].sum() + 1 for gap in gaps if seen[gap].any()), default=0))

    def most_gpus_busy_in_ended_pods(self) -> float:
        """By GPU-hours, so that a pod and its replacement in one bucket count once."""
        ended = (t.gpus * t.coverage * (t.peak > self.noise_floor) for t in self.tracks if t.since is None)
        return float(np.max(sum(ended) / self.buckets.hours))

    def gpus_needed_per_pod(self) -> int:
        used = Counter(
            track.pod
            for track in self.tracks
            if track.last_work or track.memory_peak_mib is None or track.memory_peak_mib > NO_MEMORY_MIB
        )
        return max(used.values(), default=0)

    def usage(self, workload: Workload, window_from: float, card_mib: float | None) -> Usage:
        held, busy = self.gpu_hours_since(window_from), self.busy_gpu_hours_since(window_from)
        seen, first = self.hours_since(window_from), self.buckets.index(window_from)
        memory = [track.memory_peak_mib for track in self.tracks if track.memory_peak_mib is not None]
        known = memory and all(track.memory_peak_mib is not None for track in self.present)
        quiet_since = self.quiet_since(workload)
        ever = self.hours_since(-math.inf) > 0
        return Usage(
            observed_hours=seen.sum(),
            mean=busy.sum() / held.sum() if held.any() else 0,
            peak=max(track.peak[first:].max() for track in self.tracks),
            memory_peak_mib=max(memory) if known else None,
            memory_peak_share=max(memory) / card_mib if known and card_mib else None,
            quiet_since=quiet_since,
            quiet_hours=self.hours_since(quiet_since).sum(),
            longest_gap_hours=self.longest_gap_hours(workload),
            longest_run_hours=self.longest_run_hours(),
            history_hours=(self.buckets.ends[-1] - self.buckets.starts[np.argmax(ever)]) / HOUR,
            gpus_needed_per_pod=self.gpus_needed_per_pod(),
            days=by_day(self.buckets, held, busy, self.buckets.hours_within(window_from)),
        )


def by_day(buckets: Buckets, held: Values, busy: Values, hours: Values) -> tuple[DailyUsage, ...]:
    """The last days' GPU-hours as average numbers of GPUs. A day with no samples is left out."""
    day_of = buckets.starts // DAY
    days = []
    for day in np.arange(day_of[-1] - CHART_DAYS, day_of[-1] + 1):
        within = day_of == day
        if held[within].any():
            length = hours[within].sum()
            days.append(
                DailyUsage(
                    day=datetime.fromtimestamp(day * DAY, UTC).date(),
                    held=round(held[within].sum() / length, 2),
                    busy=round(busy[within].sum() / length, 2),
                )
            )
    return tuple(days)
