"""Each GPU's hourly peak, mean, coverage and memory, aggregated in PromQL over every signal it has.

Reading a signal's week is what a scan spends its time on, so each step asks only for the GPUs and
hours about which the steps before it left a doubt.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from core.model.cluster.history import Buckets, Mask, Values, runs
from core.sources.metrics.batching import SELECTOR_CHARS, batches
from core.sources.metrics.bucketed import per_bucket
from core.sources.metrics.dialect import Dialect, Metric, Role, Signal, is_slice
from core.sources.metrics.prometheus import Prometheus
from core.sources.metrics.promql import sampled
from core.sources.metrics.scopes import Key, Scope, Selection

PEAK, MEAN, COVERAGE, MEMORY = range(4)
Readings = dict[Key, Values]
Query = Callable[[Selection, int], str]

# A GPU counts as observed at each of these steps at which it has a fresh, valid sample.
COVERAGE_STEP = 300
# Finer than any scrape interval, so that filtering out garbage skips no sample.
FILTER_STEP = "10s"


@dataclass(frozen=True)
class ActivityReader:
    prometheus: Prometheus
    dialect: Dialect
    scope: Scope
    buckets: Buckets
    noise_floor: float

    def fetch(self, targets: list[str], span: range) -> Readings:
        """Arrays of PEAK, MEAN, COVERAGE (a share of the bucket) and MEMORY (MiB) by device."""
        found: Readings = defaultdict(lambda: np.full((4, len(self.buckets)), np.nan))
        for signal in self.dialect.signals(Role.COMPUTE, Role.VIDEO, Role.VETO):
            self._add(signal, found, *self._unsettled(signal, found, targets, span))
        for metric in self.dialect.signal("used").metrics:
            for key, values in self._over_time("max", metric, targets, span).items():
                found[key][MEMORY] = np.fmax(found[key][MEMORY], values)
        return dict(found)

    def last_work(self, targets: list[str], bucket: int) -> dict[Key, float]:
        """The last minute of one bucket in which each device worked."""
        start, end = self.buckets.starts[bucket], self.buckets.ends[bucket]
        signals = self.dialect.signals(Role.COMPUTE, Role.VIDEO, Role.VETO)
        levels = [(m.name, max(self.noise_floor, s.resting_level) * m.unit) for s in signals for m in s.metrics]
        last: dict[Key, float] = {}
        for batch in batches(targets, 2 * SELECTOR_CHARS // len(levels)):
            for chosen in self.scope.selections(batch):
                work = " or ".join(
                    f"max_over_time({self.prometheus.select(name, chosen.matchers)}[1m]) > {level}"
                    for name, level in levels
                )
                for labels, points in self.prometheus.range(f"max by ({chosen.by}) ({work})", start + 60, end, 60):
                    key = self.scope.key(labels)
                    last[key] = max(last.get(key, 0), float(points[-1][0]))
        return last

    def _unsettled(self, signal: Signal, found: Readings, targets: list[str], span: range) -> tuple[list[str], range]:
        """Where a signal could still change the picture."""
        if not signal.implied_by_work:
            return targets, span
        quiet = {key: values[PEAK] <= self.noise_floor for key, values in found.items()}
        quiet_targets, quiet_span = _extent(quiet)
        unseen = sorted(set(targets) - {target for target, _ in found}) if signal.role is Role.COMPUTE else []
        return [*quiet_targets, *unseen], span if unseen else quiet_span

    def _add(self, signal: Signal, found: Readings, targets: list[str], span: range) -> None:
        seen: dict[Key, Mask] = {}
        for metric in signal.metrics:
            peaks = self._over_time("max", metric, targets, span, sparse=signal.role is not Role.COMPUTE)
            peaks = {key: np.where(peak <= signal.resting_level, 0, np.minimum(peak, 1)) for key, peak in peaks.items()}
            self._add_means(metric, peaks, found)
            for key, peak in peaks.items():
                found[key][PEAK] = np.fmax(found[key][PEAK], peak)
                seen[key] = seen.get(key, False) | ~np.isnan(peak)
        if signal.role is Role.COMPUTE:
            self._add_coverage(
                signal, {k: v for k, v in seen.items() if signal.true_on_mig or not is_slice(k[1])}, found
            )

    def _add_means(self, metric: Metric, peaks: Readings, found: Readings) -> None:
        # Where an earlier signal saw about as much, its mean will do. One stuck at zero saw nothing.
        telling = {key: peak > 2 * np.nan_to_num(found[key][PEAK]) for key, peak in peaks.items()}
        # Whole percents round a few milliseconds of work up to 1%, which is not more work.
        telling = {key: mask & ((peaks[key] > 0.02) | ~(found[key][PEAK] > 0)) for key, mask in telling.items()}
        for key, mean in self._over_time("avg", metric, *_extent(telling)).items():
            if key in telling:
                # Mild garbage can leave a mean in range, so the cleaned peak bounds it.
                mean = np.minimum(mean, peaks[key])
                found[key][MEAN] = np.fmax(found[key][MEAN], np.where(telling[key], mean, np.nan))

    def _add_coverage(self, signal: Signal, seen: Mapping[Key, Mask], found: Readings) -> None:
        def query(chosen: Selection, seconds: int) -> str:
            valid = " or ".join(m.valid(self.prometheus.select(m.name, chosen.matchers)) for m in signal.metrics)
            step = COVERAGE_STEP if seconds == self.buckets.step else min(60, seconds)
            present = sampled(f"max by ({chosen.by}) ({valid})", seconds, step)
            start = self.buckets.starts[-1] if seconds != self.buckets.step else 0
            return f"count_over_time({present}) / {(start + seconds) // step - start // step:.0f}"

        lacking = {key: mask & ~(found[key][COVERAGE] >= 1) for key, mask in seen.items()}
        for key, share in self._ask(query, *_extent(lacking)).items():
            if key in seen:
                found[key][COVERAGE] = np.fmax(found[key][COVERAGE], np.where(seen[key], np.minimum(share, 1), np.nan))

    def _over_time(
        self, function: str, metric: Metric, targets: list[str], span: range, sparse: bool = False
    ) -> Readings:
        """In the metric's unit. Buckets that garbage spoilt are read again through a filter, which is slow."""

        def plain(chosen: Selection, seconds: int) -> str:
            selector = self.prometheus.select(metric.name, chosen.matchers)
            return f"max by ({chosen.by}) ({function}_over_time({selector}[{seconds}s])){' > 0' if sparse else ''}"

        def filtered(chosen: Selection, seconds: int) -> str:
            valid = metric.valid(self.prometheus.select(metric.name, chosen.matchers))
            return f"{function}_over_time((max by ({chosen.by}) ({valid}))[{seconds}s:{FILTER_STEP}])"

        readings = self._ask(plain, targets, span)
        spoilt = {key: (values < 0) | (values > metric.ceiling) for key, values in readings.items()}
        clean = {key: np.where(spoilt[key], np.nan, values) for key, values in readings.items()}
        for run in runs(np.any([np.zeros(len(self.buckets)), *spoilt.values()], axis=0)):
            again = {key for key, mask in spoilt.items() if mask[run.start : run.stop].any()}
            for key, values in self._ask(filtered, sorted({target for target, _ in again}), run).items():
                if key in again:
                    clean[key] = np.where(spoilt[key], np.fmax(clean[key], values), clean[key])
        return {key: values / metric.unit for key, values in clean.items()}

    def _ask(self, query: Query, targets: list[str], span: range) -> Readings:
        if not (targets and span):
            return {}
        selections = self.scope.selections(targets)
        return per_bucket(
            self.prometheus, lambda seconds: [query(s, seconds) for s in selections], self.scope.key, self.buckets, span
        )


def _extent(masks: Mapping[Key, Mask]) -> tuple[list[str], range]:
    """The targets that have any bucket marked, and the span from the first such bucket to the last."""
    marked = {key: mask for key, mask in masks.items() if mask.any()}
    if not marked:
        return [], range(0)
    indices = np.flatnonzero(np.any(list(marked.values()), axis=0))
    return sorted({target for target, _ in marked}), range(indices[0], indices[-1] + 1)
