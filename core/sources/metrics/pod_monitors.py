"""Reads each pod's own work on a GPU that it shares, where a monitor such as HAMi's is scraped."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from core.model.cluster.history import Buckets, Values
from core.sources.exporters import POD_MONITORS
from core.sources.exporters.exporter import PodMonitor
from core.sources.metrics.activity import COVERAGE, MEAN, PEAK
from core.sources.metrics.dialect import Dialect, gpu_of, is_slice
from core.sources.objects.types import Device
from core.sources.store.bucketed import BucketReader, RowKey, Rows, per_bucket
from core.sources.store.prometheus import Labels, Prometheus
from core.sources.store.promql import one_of

# The peak of an hour in which a pod ran a kernel that was too brief for its utilisation to show.
BRIEF_WORK = 0.01
# An hour counts only if the monitor saw this much of what the GPU's exporter saw of it.
LEAST_COVERAGE = 0.9


def monitors_in(dialect: Dialect) -> list[PodMonitor]:
    return [monitor for monitor in POD_MONITORS if monitor.utilization.name in dialect.metric_names]


def note_monitored_pods(devices: Iterable[Device], prometheus: Prometheus, dialect: Dialect, at: float) -> None:
    """Adds to each device the pods that a monitor sees on it.

    Its recent mean becomes that of the quietest of them, so that a busy neighbour clears nobody.
    """
    by_gpu = {gpu_of(device.id): device for device in devices if not is_slice(device.id)}
    for monitor in monitors_in(dialect):
        series = prometheus.select(monitor.utilization.name)
        for labels, mean in prometheus.instant(f"avg_over_time({series}[4h]) and {series}", at):
            device = by_gpu.get(labels.get(monitor.id_label, ""))
            holder = _holder(monitor, labels)
            if device and holder:
                device.holders.add(holder)
                device.recent_mean = min(device.recent_mean, mean / monitor.utilization.unit)


@dataclass(frozen=True)
class PodMonitorReader:
    prometheus: Prometheus
    dialect: Dialect
    reader: BucketReader

    @property
    def buckets(self) -> Buckets:
        return self.reader.buckets

    def read(self, gpus: Iterable[str]) -> dict[str, Rows]:
        """Returns, for each of some GPUs, the rows PEAK, MEAN and COVERAGE of every "namespace/pod" that was on it."""
        return self.reader.read_all("monitored", gpus, self._fetch) if monitors_in(self.dialect) else {}

    def _fetch(self, gpus: list[str], span: range) -> dict[RowKey, Values]:
        found: dict[RowKey, Values] = {}
        for monitor in monitors_in(self.dialect):

            def key_of(labels: Labels, monitor: PodMonitor = monitor) -> RowKey:
                return labels.get(monitor.id_label, ""), "/".join(_holder(monitor, labels) or ())

            for row, template in self._questions(monitor, one_of(monitor.id_label, gpus)):

                def queries(seconds: int, template: str = template) -> list[str]:
                    return [template.replace("SECONDS", str(max(seconds, 120)))]

                for key, values in per_bucket(self.prometheus, queries, key_of, self.buckets, span).items():
                    rows = found.setdefault(key, np.full((3, len(self.buckets)), np.nan))
                    rows[row] = np.fmax(rows[row], np.minimum(values, 1))
        return found

    def _questions(self, monitor: PodMonitor, on_gpus: str) -> Iterator[tuple[int, str]]:
        """Yields each row with a query for it, in which SECONDS stands for the length of a bucket."""
        utilization = self.prometheus.select(monitor.utilization.name, on_gpus)
        since_kernel = self.prometheus.select(monitor.seconds_since_kernel, on_gpus)
        unit = monitor.utilization.unit
        yield PEAK, f"max_over_time({utilization}[SECONDSs]) / {unit}"
        yield PEAK, f"(min_over_time({since_kernel}[SECONDSs]) < SECONDS) * 0 + {BRIEF_WORK}"
        yield MEAN, f"avg_over_time({utilization}[SECONDSs]) / {unit}"
        yield COVERAGE, f"count_over_time({utilization}[SECONDSs:60s]) * 60 / SECONDS"


def own_part(whole_gpu: Values, pod: str, monitored: Mapping[str, Values]) -> Values:
    """Returns a shared GPU's rows with one pod's own activity, in the hours in which the monitor can be trusted.

    It cannot where it missed part of the hour, or where the GPU worked and it shows no pod that did.
    """
    if pod not in monitored:
        return whole_gpu
    own = monitored[pod]
    somebody_worked = np.any([rows[PEAK] > 0 for rows in monitored.values()], axis=0)
    explains_the_gpu = somebody_worked | ~(whole_gpu[PEAK] > 0)
    is_trusted = explains_the_gpu & (own[COVERAGE] >= LEAST_COVERAGE * whole_gpu[COVERAGE])
    values = whole_gpu.copy()
    values[[PEAK, MEAN]] = np.where(is_trusted, own[[PEAK, MEAN]], np.fmax(whole_gpu, 0)[[PEAK, MEAN]])
    return values


def _holder(monitor: PodMonitor, labels: Labels) -> tuple[str, str] | None:
    for namespace, pod in monitor.holder_labels:
        if labels.get(namespace) and labels.get(pod):
            return labels[namespace], labels[pod]
    return None
