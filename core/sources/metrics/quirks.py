"""Finds out what a collector or a scrape has done to an exporter's metrics, which their names do not show."""

from collections.abc import Iterable

from core.model.base import HOUR, WEEK
from core.sources.exporters.exporter import Metric
from core.sources.store.batching import concurrently
from core.sources.store.prometheus import Prometheus


def is_rescaled(prometheus: Prometheus, metric: Metric, has_profiling: bool, at: float) -> bool:
    """Whether a metric of whole percents holds ratios instead, so that a busy GPU would pass for 1% busy.

    A fraction gives that away. Where there is nothing but zeros and ones, and no profiling to go by instead, the
    ones are taken for 100%.
    """
    series = prometheus.select(metric.name)
    highest = f"max({metric.valid(series)})"
    fractions, peaks = concurrently(lambda query: prometheus.instant(query, at), [f"group({series} > 0 < 1)", highest])
    if fractions:
        return True
    if any(value > 1 for _, value in peaks):
        return False

    hourly = [float(value) for _, points in prometheus.range(highest, at - WEEK, at, HOUR) for _, value in points]
    if max(hourly, default=0) > 1:
        return False
    return any(0 < value < 1 for value in hourly) or (1 in hourly and not has_profiling)


def comes_and_goes(prometheus: Prometheus, metrics: Iterable[Metric], by_device: str, at: float) -> bool:
    """Whether some device has had a sample in the last five minutes, and yet has no series now."""

    def is_away(metric: Metric) -> bool:
        series = prometheus.select(metric.name)
        return bool(prometheus.instant(f"group(last_over_time({series}[5m]) unless on ({by_device}) {series})", at))

    return any(concurrently(is_away, metrics))
