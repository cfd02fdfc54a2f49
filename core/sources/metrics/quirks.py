"""Finds out what a collector or a scrape has done to an exporter's metrics, which their names do not show."""

from core.model.base import HOUR, WEEK, replace
from core.sources.exporters.exporter import VIDEO, Metric, Signal
from core.sources.metrics.dialect import Dialect
from core.sources.metrics.newest import NewestReadings
from core.sources.metrics.scopes import DeviceScope
from core.sources.store.batching import batches


def dialect_with_quirks(newest: NewestReadings) -> Dialect:
    """Returns the dialect of some readings, completed with what they give away."""
    return replace(newest.dialect, rescaled=_rescaled_metrics(newest), is_intermittent=_comes_and_goes(newest))


def _rescaled_metrics(newest: NewestReadings) -> frozenset[str]:
    dialect = newest.dialect
    has_profiling = bool(dialect.metrics(Signal.ENGINE))
    rescaled = {one.name for one in dialect.metrics(Signal.UTILIZATION) if _is_rescaled(one, newest, has_profiling)}
    if rescaled:
        # A collector that rescales one percentage may have rescaled the others too.
        others = dialect.metrics(*VIDEO, Signal.MEMORY_COPY)
        rescaled |= {one.name for one in others if _is_rescaled(one, newest, has_profiling=False)}
    return frozenset(rescaled)


def _is_rescaled(metric: Metric, newest: NewestReadings, has_profiling: bool) -> bool:
    """Whether a metric of whole percents holds ratios instead, so that a busy GPU would pass for 1% busy.

    A fraction gives that away. Where there is nothing but zeros and ones, and no profiling to go by instead, the
    ones are taken for 100%.
    """
    if not metric.may_be_rescaled:
        return False
    readings = [value for _, value in newest.of(metric)]
    if any(0 < value < 1 for value in readings):
        return True
    if any(1 < value <= metric.ceiling for value in readings):
        return False

    highest = f"max({metric.valid(newest.prometheus.select(metric.name))})"
    last_week = newest.prometheus.range(highest, newest.at - WEEK, newest.at, HOUR)
    hourly = [float(value) for _, points in last_week for _, value in points]
    if max(hourly, default=0) > 1:
        return False
    return any(0 < value < 1 for value in hourly) or (1 in hourly and not has_profiling)


def _comes_and_goes(newest: NewestReadings) -> bool:
    """Whether some GPU has had a sample in the last five minutes, and yet has no series now."""
    dialect = newest.dialect
    metrics = dialect.metrics_of_every_gpu
    present = {dialect.gpu(labels) for metric in metrics for labels, _ in newest.of(metric)}
    for gpus in batches(sorted(newest.listed_gpus - present)):
        for selection in DeviceScope(dialect).selections(gpus):
            for metric in metrics:
                if newest.ask(f"last_over_time({newest.prometheus.select(metric.name, selection.matchers)}[5m])"):
                    return True
    return False
