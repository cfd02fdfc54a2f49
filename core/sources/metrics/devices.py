"""Reads which GPUs report now, whom they name as their holder, and how busy their last four hours were."""

from collections.abc import Iterable, Sequence

from core.model.errors import UnavailableError
from core.sources.exporters.exporter import COMPUTE, Metric, Signal
from core.sources.metrics.dialect import Dialect, first_label, gpu_of, is_slice
from core.sources.objects.types import Device
from core.sources.store.batching import SELECTOR_CHARS, batches, concurrently, in_parts
from core.sources.store.clusters import refuse_gpus_of_several_clusters
from core.sources.store.prometheus import Labels, Prometheus
from core.sources.store.promql import one_of

RECENT = "4h"


def read_devices(
    prometheus: Prometheus, dialect: Dialect, cluster_labels: Sequence[str], at: float, with_recent_means: bool = True
) -> list[Device]:
    """Returns every device with a sound sample from the five minutes before `at`. Raises if there is none."""
    devices = _reporting_devices(prometheus, dialect, cluster_labels, at)
    if not devices:
        raise UnavailableError(
            f"Prometheus at {prometheus.address} has no DCGM sample from the 5 minutes before the scan, so nothing "
            "can be judged. Check that dcgm-exporter runs and is scraped, and check --at and the selector setting."
        )
    means = _recent_means(prometheus, dialect, devices, at) if with_recent_means else {}
    memory_sizes = _memory_sizes(prometheus, dialect, at)
    for device in devices.values():
        device.recent_mean = means.get(device.id, 0)
        device.memory_mib = memory_sizes.get(device.id)
    return list(devices.values())


def note_series(devices: dict[str, Device], labels: Labels, dialect: Dialect) -> Device:
    """Adds what one series' labels say to its device, which is put into `devices` if it is new."""
    device_id = dialect.device(labels)
    if device_id not in devices:
        model = first_label(labels, dialect.model_labels)
        devices[device_id] = Device(device_id, model, profile=first_label(labels, dialect.profile_labels))
    device = devices[device_id]
    device.hosts.update(labels[label].partition(":")[0] for label in dialect.host_labels if label in labels)
    if holder := dialect.holder(labels):
        device.holders.add(holder)
    return device


def _reporting_devices(
    prometheus: Prometheus, dialect: Dialect, cluster_labels: Sequence[str], at: float
) -> dict[str, Device]:
    """Returns the devices by id, each with its highest present reading of any compute signal."""
    describing = [*dialect.profile_labels, *dialect.model_labels, *dialect.host_labels, *dialect.all_holder_labels]
    by = ",".join(sorted({*dialect.device_labels, *describing, *cluster_labels}))

    def read_activity(metric: Metric) -> list[tuple[Labels, float]]:
        rows = []
        for labels, value in _sound_readings(prometheus, metric, by, at):
            if dialect.gpu(labels) and (metric.true_on_slices or not is_slice(dialect.device(labels))):
                rows.append((labels, value / metric.unit))
        return rows

    rows = [row for answer in concurrently(read_activity, dialect.metrics(*COMPUTE)) for row in answer]
    refuse_gpus_of_several_clusters([labels for labels, _ in rows], dialect.device, cluster_labels)
    devices: dict[str, Device] = {}
    for labels, activity in rows:
        device = note_series(devices, labels, dialect)
        device.activity = max(device.activity, activity)
    return devices


def _sound_readings(prometheus: Prometheus, metric: Metric, by: str, at: float) -> list[tuple[Labels, float]]:
    """Returns a metric's newest readings. Where one is garbage, a sound one from the last minutes stands in for it."""
    series = prometheus.select(metric.name)
    rows = prometheus.instant(f"max by ({by}) ({series})", at)
    if all(0 <= value <= metric.ceiling for _, value in rows):
        return rows
    earlier = metric.valid(f"min_over_time({series}[5m])")
    return prometheus.instant(f"max by ({by}) ({metric.valid(series)} or ({earlier} and {series}))", at)


def _recent_means(prometheus: Prometheus, dialect: Dialect, devices: Iterable[str], at: float) -> dict[str, float]:
    """Returns each device's mean activity over the last four hours.

    One signal of each exporter is enough, since a wrong zero only costs a longer look at that GPU.
    """

    def read_means(gpus: list[str]) -> dict[str, float]:
        means = {}
        for exporter in dialect.exporters:
            of_these_gpus = one_of(dialect.selecting_label(exporter), gpus)
            for metric in dialect.best_metrics(exporter, signals=1):
                valid = metric.valid(prometheus.select(metric.name, of_these_gpus))
                query = f"avg_over_time((max by ({dialect.by_device}) ({valid}))[{RECENT}:5m])"
                for labels, mean in prometheus.instant(query, at):
                    means[dialect.device(labels)] = mean / metric.unit
        return means

    gpus = sorted({gpu_of(device) for device in devices})
    means: dict[str, float] = {}
    for answer in concurrently(lambda batch: in_parts(read_means, batch), batches(gpus, 2 * SELECTOR_CHARS)):
        means |= answer
    return means


def _memory_sizes(prometheus: Prometheus, dialect: Dialect, at: float) -> dict[str, float]:
    """Returns each device's memory in MiB: its total if that is reported, or else what is used plus what is free."""

    def latest(signal: Signal) -> dict[str, float]:
        readings = {}
        for metric in dialect.metrics(signal):
            query = f"max by ({dialect.by_device}) ({metric.valid(prometheus.select(metric.name))})"
            for labels, value in prometheus.instant(query, at):
                readings[dialect.device(labels)] = value / metric.unit
        return readings

    used, free, total = concurrently(latest, [Signal.MEMORY_USED, Signal.MEMORY_FREE, Signal.MEMORY_TOTAL])
    return {device: used[device] + free[device] for device in used.keys() & free.keys()} | total
