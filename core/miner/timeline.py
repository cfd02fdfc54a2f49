"""Does the arithmetic on one workload's usage series. It only measures, and leaves every verdict to the rules."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, reduce

import numpy as np

from core.miner.rhythm import pause_hours, pauses_between_bursts
from core.model.base import DAY, HOUR
from core.model.cluster.history import NO_MEMORY_MIB, Buckets, Mask, UsageSeries, Values, runs
from core.model.cluster.inventory import Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.waste.findings import DailyUsage, Usage

CHART_DAYS = 7
# After this many runs with no work, starting a service once more is no sign that anyone wants it.
STARTS_IN_VAIN = 2


@dataclass(frozen=True)
class Timeline:
    """The hourly history of all GPUs that one workload holds or has held. Its methods return a value for each hour."""

    buckets: Buckets
    series: Sequence[UsageSeries]
    noise_floor: float

    @cached_property
    def present(self) -> list[UsageSeries]:
        """The series of the pods that run now."""
        return [series for series in self.series if not series.has_ended]

    @cached_property
    def ended(self) -> list[UsageSeries]:
        """The series of the pods that have ended."""
        return [series for series in self.series if series.has_ended]

    @cached_property
    def worked(self) -> Mask:
        """Whether any of the GPUs did any work."""
        return np.asarray(np.max([series.peak for series in self.series], axis=0) > self.noise_floor)

    @cached_property
    def observed(self) -> Mask:
        """Whether the whole workload was observed for any part of the hour."""
        return self.hours_since(-math.inf) > 0

    def seen_since(self, series: UsageSeries, time: float) -> Values:
        """Returns the hours after `time` in which one GPU was observed.

        In the bucket that holds `time`, any gap in the samples is taken to be after it.
        """
        start = series.since or -math.inf
        if time <= start:
            return series.coverage
        unseen = self.buckets.hours_within(start) - series.coverage
        return np.maximum(self.buckets.hours_within(time) - unseen, 0)

    def gpu_hours_since(self, time: float, only: Sequence[UsageSeries] | None = None) -> Values:
        """Returns the observed GPU-hours after `time`, of all series or only of some."""
        gpu_hours = np.zeros(len(self.buckets))
        for series in self.series if only is None else only:
            gpu_hours += self.seen_since(series, time) * series.gpus
        return gpu_hours

    def wasted_since(self, time: float, gpus: float, only: Sequence[UsageSeries] | None = None) -> Values:
        """Returns the same GPU-hours, but of at most `gpus` GPUs at once.

        A finding is about the GPUs that are held now, and not about replicas that have since gone.
        """
        return np.minimum(self.gpu_hours_since(time, only), gpus * self.buckets.hours)

    def hours_since(self, time: float) -> Values:
        """Returns the hours after `time` in which the whole workload was observed. One unseen replica could be busy."""
        seen_of_each = [self.seen_since(series, time) for series in self.series]
        if len(seen_of_each) == 1:
            return seen_of_each[0]
        seen = reduce(np.maximum, seen_of_each)
        for series, its_own in zip(self.series, seen_of_each, strict=True):
            if not series.has_ended:
                not_yet_held = self.buckets.hours_within(time, series.since or time)
                seen = np.minimum(seen, its_own + not_yet_held)
        return seen

    def busy_gpu_hours_since(self, time: float) -> Values:
        """Returns the GPU-hours after `time` in which kernels ran."""
        busy = np.zeros(len(self.buckets))
        for series in self.series:
            busy += series.mean * self.seen_since(series, time) * series.gpus
        return busy

    def quiet_since(self, workload: Workload) -> float:
        """Returns the time of the workload's last sign of life, or else when it was first observed."""
        signs = [float(self.buckets.starts[np.argmax(self.observed)])]
        signs += [series.last_work for series in self.series if series.last_work]
        # Starting a notebook, or a service that was down, is a sign of life. A rollout is not.
        is_routine = self._was_running_just_before(workload.started) or self._starts_in_vain(workload, max(signs))
        if workload.category is WorkloadClass.NOTEBOOK or not is_routine:
            signs.append(workload.started)
        return max(signs)

    def _starts_in_vain(self, workload: Workload, last_sign_of_life: float) -> bool:
        """Whether a service has been started and stopped several times without working, as by a nightly schedule."""
        since_then = (self.buckets.starts >= last_sign_of_life) & (self.buckets.ends <= workload.started)
        return workload.category is WorkloadClass.SERVICE and len(runs(self.observed & since_then)) >= STARTS_IN_VAIN

    def _was_running_just_before(self, time: float) -> bool:
        bucket = self.buckets.index(time)
        around = slice(max(0, bucket - 1), bucket + 1)
        return any(series.coverage[around].any() for series in self.ended)

    def longest_run_hours(self) -> float:
        """Returns the most hours in a row that each had some work."""
        return float(max(map(len, runs(self.worked)), default=0))

    def longest_gap_hours(self, workload: Workload) -> float:
        """Returns the longest pause that the workload has come back from.

        Time with no samples at all is no pause, since the workload or the exporter was away.
        """
        observed = self.observed
        counts_as_pause = np.full(len(observed), True)
        if workload.category is WorkloadClass.BATCH:
            # Nor is the time between two runs of a job.
            counts_as_pause = observed | (self.buckets.ends > workload.started)
        longest = 0
        for pause in pauses_between_bursts(self.worked):
            if observed[pause].any():
                longest = max(longest, pause_hours(int(counts_as_pause[pause].sum())))
        return float(longest)

    def most_gpus_busy_in_ended_pods(self) -> float:
        """Returns the most GPUs that worked at once in earlier pods.

        It goes by GPU-hours, so that a pod and its replacement in the same hour count once.
        """
        gpu_hours = np.zeros(len(self.buckets))
        for series in self.ended:
            gpu_hours += np.where(series.peak > self.noise_floor, series.gpus * series.coverage, 0)
        return float(np.max(gpu_hours / self.buckets.hours))

    def gpus_needed_per_pod(self) -> int:
        """Returns the most GPUs that any one pod has worked on, or may have kept anything in memory on."""
        used: Counter[str] = Counter()
        for series in self.series:
            if series.last_work or series.memory_peak_mib is None or series.memory_peak_mib > NO_MEMORY_MIB:
                used[series.pod] += 1
        return max(used.values(), default=0)

    def memory_peak_mib(self) -> float | None:
        """Returns the most memory that was in use on any one GPU, or None unless all present GPUs report theirs."""
        if any(series.memory_peak_mib is None for series in self.present):
            return None
        return max(series.memory_peak_mib for series in self.series if series.memory_peak_mib is not None)

    def usage(self, workload: Workload, window_from: float, gpu_memory_mib: float | None) -> Usage:
        """Sums the history up in the figures that rules and guardrails go by."""
        held = self.gpu_hours_since(window_from)
        busy = self.busy_gpu_hours_since(window_from)
        first_in_window = self.buckets.index(window_from)
        memory_peak = self.memory_peak_mib()
        quiet_since = self.quiet_since(workload)
        first_observed = self.buckets.starts[np.argmax(self.observed)]
        return Usage(
            observed_hours=self.hours_since(window_from).sum(),
            mean=busy.sum() / held.sum() if held.any() else 0,
            peak=max(series.peak[first_in_window:].max() for series in self.series),
            memory_peak_mib=memory_peak,
            memory_peak_share=memory_peak / gpu_memory_mib if memory_peak is not None and gpu_memory_mib else None,
            quiet_since=quiet_since,
            quiet_hours=self.hours_since(quiet_since).sum(),
            longest_gap_hours=self.longest_gap_hours(workload),
            longest_run_hours=self.longest_run_hours(),
            history_hours=(self.buckets.ends[-1] - first_observed) / HOUR,
            gpus_needed_per_pod=self.gpus_needed_per_pod(),
            days=daily_usage(self.buckets, held, busy, self.buckets.hours_within(window_from)),
        )


def daily_usage(buckets: Buckets, held: Values, busy: Values, hours: Values) -> tuple[DailyUsage, ...]:
    """Turns hourly GPU-hours into the mean number of GPUs on each of the last days, for a card's chart.

    `hours` says how much of each bucket counts. A day with no samples is left out.
    """
    first_day = int(buckets.starts[-1] // DAY) - CHART_DAYS
    charted = slice(buckets.index(first_day * DAY), None)
    day_of_bucket = (buckets.starts[charted] // DAY - first_day).astype(int)
    by_day = [np.bincount(day_of_bucket, values[charted]).tolist() for values in (held, busy, hours)]
    days = []
    for day, (day_held, day_busy, day_hours) in enumerate(zip(*by_day, strict=True), first_day):
        if day_held:
            date = datetime.fromtimestamp(day * DAY, UTC).date()
            days.append(DailyUsage(day=date, held=round(day_held / day_hours, 2), busy=round(day_busy / day_hours, 2)))
    return tuple(days)
