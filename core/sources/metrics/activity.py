"""Reads each GPU's hourly peak, mean, coverage and memory, over every signal that it has.

Reading a signal's week is what a scan spends its time on. So each signal is asked only for the GPUs and hours that
the signals before it left in doubt.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from core.model.cluster.history import NO_MEMORY_MIB, Buckets, Mask, Values, runs
from core.sources.exporters.exporter import COMPUTE, IMPLIED_BY_WORK, SIDE_EFFECTS, WORK, Metric, Signal
from core.sources.metrics.dialect import Dialect, is_slice
from core.sources.metrics.scopes import DeviceScope, Scope, Selection
from core.sources.store.batching import LONE_SELECTOR_CHARS, batches
from core.sources.store.bucketed import RowKey, per_bucket
from core.sources.store.parts import Part, cheapest_parts, extent
from core.sources.store.prometheus import Prometheus
from core.sources.store.promql import sampled

# The rows of a device's array. Peak and mean are shares of the GPU, coverage a share of the bucket, and memory MiB.
PEAK, MEAN, COVERAGE, MEMORY_MIB = range(4)
Readings = dict[RowKey, Values]
"""An array for each device, by the target that it was asked for under and its own row name."""
Query = Callable[[Selection, int], str]
"""A function that writes PromQL for some series and a bucket of so many seconds."""

# A GPU counts as observed at each of these steps at which it has a fresh, valid sample.
COVERAGE_STEP = 300
# Finer than any scrape interval, so that filtering out garbage skips no sample.
FILTER_STEP = "10s"
# Whole percents round a few milliseconds of work up to 1%, so a peak up to this shows no more than a finer signal did.
ROUNDED_UP = 0.02
# Added to each step's mean, so that one sum tells both how many steps had samples and what their means add up to.
TALLY = 10_000
# No further signal can add much to an hour with a peak this high.
NEARLY_FULL = 0.9
# A span of up to so many hours is short, as a cached scan's are.
SHORT_SPAN = 24


def is_whole_hour(values: Values) -> Mask:
    """Returns the buckets in which a device was observed throughout."""
    return np.asarray(values[COVERAGE] >= 1)


def _is_nearly_full(values: Values) -> Mask:
    """Returns the buckets in which a device was observed throughout, and was at some time about as busy as can be."""
    return np.asarray(is_whole_hour(values) & (values[PEAK] >= NEARLY_FULL))


@dataclass(frozen=True)
class ActivityReader:
    """Reads the activity of GPUs that are picked in one way, which `scope` says."""

    prometheus: Prometheus
    dialect: Dialect
    scope: Scope
    buckets: Buckets
    noise_floor: float

    @property
    def batch_chars(self) -> int:
        """How long a list of targets `fetch` can take. One query repeats it for each metric of a signal."""
        return LONE_SELECTOR_CHARS // max(len(self.dialect.metrics(signal)) for signal in COMPUTE)

    def fetch(self, targets: list[str], span: range) -> Readings:
        """Returns the array of each device of some targets. NaN is what was not observed."""
        found: Readings = defaultdict(lambda: np.full((4, len(self.buckets)), np.nan))
        memory: Readings = {}
        for metric in self.dialect.metrics(Signal.MEMORY_USED):
            for key, peaks in self._over_time("max", metric, [(targets, span)]).items():
                memory[key] = np.fmax(memory.get(key, np.nan), peaks)
        for signal in WORK:
            if self.dialect.metrics(signal):
                self._add_signal(signal, found, memory, self._still_in_doubt(signal, found, targets, span))
        for key, peaks in memory.items():
            found[key][MEMORY_MIB] = peaks
        return dict(found)

    def fetch_last_work(self, targets: list[str], span: range) -> Readings:
        """Returns the time of each device's last minute of work in each bucket. A device with none is left out."""
        metrics = self.dialect.metrics(*WORK)
        first_minute = self.buckets.starts[span[0]] + 60
        last: Readings = defaultdict(lambda: np.full(len(self.buckets), np.nan))
        for batch in batches(targets, LONE_SELECTOR_CHARS // len(metrics)):
            for selection in self.scope.selections(batch):
                any_work = " or ".join(self._worked_in_a_minute(metric, selection) for metric in metrics)
                query = f"max by ({selection.by}) ({any_work})"
                for labels, points in self.prometheus.range(query, first_minute, self.buckets.ends[span[-1]], 60):
                    times = [time for time, _ in points]
                    np.fmax.at(last[self.scope.key(labels)], np.searchsorted(self.buckets.ends, times), times)
        return dict(last)

    def _worked_in_a_minute(self, metric: Metric, selection: Selection) -> str:
        level = max(self.noise_floor, metric.resting_level) * metric.unit
        return f"max_over_time({self.prometheus.select(metric.name, selection.matchers)}[1m]) > {level}"

    def _still_in_doubt(self, signal: Signal, found: Readings, targets: list[str], span: range) -> list[Part]:
        """Returns the targets and the spans for which a signal could still change the picture."""
        in_span = np.isin(self.buckets.all, span)
        if signal in IMPLIED_BY_WORK:
            doubts = {key: values[PEAK] <= self.noise_floor for key, values in found.items()}
        else:
            doubts = {key: in_span & ~_is_nearly_full(values) for key, values in found.items()}
        if signal not in SIDE_EFFECTS:
            unseen = set(targets) - {target for target, _ in found}
            doubts |= {(target, ""): in_span for target in unseen}
        return self._parts(doubts)

    def _parts(self, masks: Mapping[RowKey, Mask]) -> list[Part]:
        """Returns the targets and spans to read, so that every marked bucket is among them.

        Pods are asked for in one span, since the store reads only the hours in which each of them ran.
        """
        if isinstance(self.scope, DeviceScope):
            return cheapest_parts(masks, self.buckets.all)
        return [extent(masks, self.buckets.all)]

    def _add_signal(self, signal: Signal, found: Readings, memory: Readings, parts: list[Part]) -> None:
        """Reads one signal's peaks into `found`, and then its means and coverage where they are still needed."""
        seen: dict[RowKey, Mask] = {}
        for metric in self.dialect.metrics(signal):
            telling_parts = [self._without_needless_zeros(signal, metric, part, found) for part in parts]
            peaks = self._over_time("max", metric, telling_parts, without_zeros=signal not in COMPUTE)
            for key, peak in peaks.items():
                is_at_rest = (peak <= metric.doubtful_level) & (memory.get(key, np.nan) <= NO_MEMORY_MIB)
                cleaned = np.where(is_at_rest, 0, np.minimum(peak, 1))
                # Such hours are read only for the sake of other GPUs, and a result must not depend on those.
                peaks[key] = np.where(_is_nearly_full(found[key]), np.nan, cleaned)
            whole_hours = self._means_of_whole_hours(metric, peaks, found) if signal in COMPUTE else {}
            self._add_means(metric, peaks, found, whole_hours)
            for key, peak in peaks.items():
                found[key][PEAK] = np.fmax(found[key][PEAK], peak)
                _, device = key
                if metric.true_on_slices or not is_slice(device):
                    seen[key] = seen.get(key, False) | ~np.isnan(peak)
                    found[key][COVERAGE, ~np.isnan(whole_hours.get(key, np.nan) + peak)] = 1
        if signal in COMPUTE:
            self._add_coverage(signal, seen, found)

    def _without_needless_zeros(self, signal: Signal, metric: Metric, part: Part, found: Readings) -> Part:
        """Drops from a short part the targets on which a metric stayed at zero, where that zero would add nothing.

        Finding them takes one query, and reading their buckets two. For a long part that would save next to nothing.
        """
        targets, span = part
        if not 1 < len(span) <= SHORT_SPAN:
            return part
        # A compute signal's zero shows that a GPU was watched, unless an earlier signal has shown that already.
        likely_silent = self._known_to_be_quiet(found, span) if signal in COMPUTE else set(targets)
        silent = likely_silent.intersection(targets)
        if silent:
            silent -= self._ever_above_zero(metric, sorted(silent), span)
        return [target for target in targets if target not in silent], span

    def _known_to_be_quiet(self, found: Readings, span: range) -> set[str]:
        """Returns the targets whose devices have all been observed throughout a span, and did no work in it."""
        quiet = {target for target, _ in found}
        for (target, _), values in found.items():
            in_span = values[:, span.start : span.stop]
            if not np.all(is_whole_hour(in_span) & (in_span[PEAK] <= self.noise_floor)):
                quiet.discard(target)
        return quiet

    def _ever_above_zero(self, metric: Metric, targets: list[str], span: range) -> set[str]:
        end = self.buckets.ends[span[-1]]
        seconds = end - self.buckets.starts[span[0]]
        keys = []
        for selection in self.scope.selections(targets):
            series = self.prometheus.select(metric.name, selection.matchers)
            query = f"group by ({selection.by}) (max_over_time({series}[{seconds:.0f}s]) > 0)"
            keys += [self.scope.key(labels) for labels, _ in self.prometheus.instant(query, end)]
        return {target for target, _ in keys}

    def _means_of_whole_hours(self, metric: Metric, peaks: Readings, found: Readings) -> Readings:
        """Returns a metric's mean in the hours that have valid samples at every step, and NaN in the others.

        Nearly all hours do, and for those this one reading saves two: of the mean, and of the coverage. It will not do
        for series that are picked by their holder, since a pod's name does not outlast its series.
        """
        if self.scope.name != DeviceScope.name:
            return {}

        def tallied(selection: Selection, seconds: int) -> str:
            series = self.prometheus.select(metric.name, selection.matchers)
            step = f"avg_over_time({series}[{COVERAGE_STEP}s]) + {TALLY}"
            return f"max by ({selection.by}) (sum_over_time({sampled(step, seconds, COVERAGE_STEP)}))"

        is_full_length = self.buckets.ends - self.buckets.starts == self.buckets.step
        wanted = {key: is_full_length & ~np.isnan(peak) & ~is_whole_hour(found[key]) for key, peak in peaks.items()}
        steps = self.buckets.step // COVERAGE_STEP
        means = {}
        for key, sums in self._ask(tallied, self._parts(wanted)).items():
            if key in wanted:
                # It is far below zero if a step is missing, and garbage lifts it above the cleaned peak.
                mean = np.round((sums / steps - TALLY) / metric.unit, 9)
                is_sound = (mean >= 0) & (mean <= np.round(peaks[key], 9))
                means[key] = np.where(wanted[key] & is_sound, mean, np.nan)
        return means

    def _add_means(self, metric: Metric, peaks: Readings, found: Readings, known: Readings) -> None:
        """Reads a metric's means for the hours in which it saw much more work than the signals before it.

        Elsewhere the earlier mean will do. An earlier signal that is stuck at zero saw nothing, and so never does.
        `known` has the means that need not be asked for.
        """
        sees_more = {}
        for key, peak in peaks.items():
            earlier_peak = np.nan_to_num(found[key][PEAK])
            sees_more[key] = (peak > 2 * earlier_peak) & ((peak > ROUNDED_UP) | (earlier_peak <= 0))
        unknown = {key: hours & np.isnan(known.get(key, np.nan)) for key, hours in sees_more.items()}
        asked = self._over_time("avg", metric, self._parts(unknown))
        for key, hours in sees_more.items():
            mean = np.where(unknown[key], asked.get(key, np.nan), known.get(key, np.nan))
            # Mild garbage can leave a mean in range, so the cleaned peak bounds it.
            bounded = np.minimum(mean, peaks[key])
            found[key][MEAN] = np.fmax(found[key][MEAN], np.where(hours, bounded, np.nan))

    def _add_coverage(self, signal: Signal, seen: Mapping[RowKey, Mask], found: Readings) -> None:
        """Reads how much of each hour a signal observed, for the hours that are not yet known to be whole."""

        def share_observed(selection: Selection, seconds: int) -> str:
            metrics = self.dialect.metrics(signal)
            valid = " or ".join(one.valid(self._fresh(one, selection)) for one in metrics)
            if seconds == self.buckets.step:
                step = COVERAGE_STEP
                steps = seconds // step
            else:
                step = min(60, seconds)
                start = int(self.buckets.starts[-1])
                steps = (start + seconds) // step - start // step
            return f"count_over_time({sampled(f'max by ({selection.by}) ({valid})', seconds, step)}) / {steps}"

        incomplete = {key: hours & ~is_whole_hour(found[key]) for key, hours in seen.items()}
        for key, share in self._ask(share_observed, self._parts(incomplete)).items():
            if key in seen:
                found[key][COVERAGE] = np.fmax(found[key][COVERAGE], np.where(seen[key], np.minimum(share, 1), np.nan))

    def _fresh(self, metric: Metric, selection: Selection) -> str:
        """Returns PromQL for a metric's newest samples.

        A pod's name on a GPU does not outlast the series that has it.
        """
        series = self.prometheus.select(metric.name, selection.matchers)
        return self.dialect.fresh(series) if isinstance(self.scope, DeviceScope) else series

    def _over_time(
        self,
        function: Literal["max", "avg"],
        metric: Metric,
        parts: list[Part],
        without_zeros: bool = False,
    ) -> Readings:
        """Returns a metric's peak or mean in each bucket, in our own units.

        Buckets that garbage spoilt are read again through a filter. That is slow, so it is not done for all.
        """

        def plain(selection: Selection, seconds: int) -> str:
            series = self.prometheus.select(metric.name, selection.matchers)
            query = f"max by ({selection.by}) ({function}_over_time({series}[{seconds}s]))"
            return f"{query} > 0" if without_zeros else query

        def filtered(selection: Selection, seconds: int) -> str:
            valid = metric.valid(self.prometheus.select(metric.name, selection.matchers))
            return f"{function}_over_time((max by ({selection.by}) ({valid}))[{seconds}s:{FILTER_STEP}])"

        readings = self._ask(plain, parts)
        spoilt = {key: (values < 0) | (values > metric.ceiling) for key, values in readings.items()}
        clean = {key: np.where(spoilt[key], np.nan, values) for key, values in readings.items()}
        any_spoilt = np.any([np.zeros(len(self.buckets)), *spoilt.values()], axis=0)
        for run in runs(any_spoilt):
            keys = {key for key, hours in spoilt.items() if hours[run.start : run.stop].any()}
            for key, values in self._ask(filtered, [(sorted({target for target, _ in keys}), run)]).items():
                if key in keys:
                    clean[key] = np.where(spoilt[key], np.fmax(clean[key], values), clean[key])
        # A mean may lie under the resting level though the work that it comes from does not.
        convert = metric.in_our_units if function == "max" else lambda values: values / metric.unit
        return {key: convert(values) for key, values in clean.items()}

    def _ask(self, query: Query, parts: list[Part]) -> Readings:
        found: Readings = {}
        for targets, span in parts:
            if targets and span:
                for key, values in self._ask_part(query, targets, span).items():
                    found[key] = np.fmax(found.get(key, np.nan), values)
        return found

    def _ask_part(self, query: Query, targets: list[str], span: range) -> Readings:
        selections = self.scope.selections(targets)

        def queries(seconds: int) -> list[str]:
            return [query(selection, seconds) for selection in selections]

        return per_bucket(self.prometheus, queries, self.scope.key, self.buckets, span)
