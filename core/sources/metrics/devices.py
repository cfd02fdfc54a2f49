"""Reads which GPUs report now, whom they name as their holder, and how busy they are."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial

import numpy as np

from core.model.base import DAY, replace
from core.model.cluster.witnesses import SPINNING, STILL
from core.model.errors import UnavailableError
from core.sources.exporters import may_be_an_exporter
from core.sources.exporters.exporter import COMPUTE, Metric, Signal
from core.sources.metrics.dialect import Dialect, first_label, is_slice
from core.sources.metrics.newest import InstantAnswer, NewestReadings
from core.sources.metrics.pod_monitors import note_monitored_pods
from core.sources.metrics.recent_means import RecentMeans
from core.sources.metrics.scopes import DeviceScope
from core.sources.metrics.spin import memory_activity
from core.sources.objects.types import Device
from core.sources.store.batching import SELECTOR_CHARS, batches, concurrently
from core.sources.store.clusters import refuse_gpus_of_several_clusters
from core.sources.store.prometheus import LOOKBACK, Labels, Prometheus
from core.sources.store.promql import one_of


def read_devices(
    newest: NewestReadings, dialect: Dialect, recent_means: Callable[[], RecentMeans] | None = None
) -> list[Device]:
    """Returns every device with a sound sample from the last five minutes. Raises if there is none.

    Only a scan gives `recent_means`. It is then also told what only a scan needs: those means, and which devices spin.
    """
    prometheus = newest.prometheus
    at = newest.at
    devices = _reporting_devices(newest, dialect)
    if not devices:
        raise _no_samples_error(prometheus, dialect, at)
    if recent_means:
        _mark_spinning(devices, prometheus, dialect, at)
        means = recent_means().as_shares(dialect)
        for device in devices.values():
            device.recent_mean = means.get(device.id, 0)
    note_monitored_pods(devices.values(), prometheus, dialect, at)
    return list(devices.values())


def read_devices_on(
    nodes: Sequence[str], prometheus: Prometheus, dialect: Dialect, cluster_labels: Sequence[str], at: float
) -> list[Device]:
    """Returns the devices whose series name one of some nodes. There are none if the series name no nodes."""
    devices = []
    for batch in batches(nodes, SELECTOR_CHARS // 2):
        for label in dialect.host_labels:
            on_them = prometheus.only(one_of(label, batch))
            if any(on_them.instant(f"group({on_them.select(one.name)})", at) for one in dialect.metrics_of_every_gpu):
                newest = NewestReadings(on_them, dialect, cluster_labels, at)
                devices += read_devices(newest, dialect, partial(RecentMeans.read, newest))
                break
    return devices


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


def _no_samples_error(prometheus: Prometheus, dialect: Dialect, at: float) -> UnavailableError:
    """Returns the error for a store with no fresh GPU sample. If they stopped in the last day, it says when."""
    programs = " and ".join(exporter.name for exporter in dialect.exporters)
    message = (
        f"Prometheus at {prometheus.address} has no GPU sample from the 5 minutes before the scan, so nothing "
        f"can be judged. Check that {programs} runs and is scraped, and check --at and the selector setting."
    )
    sample_times = []
    for metric in dialect.metrics_of_every_gpu:
        selector = prometheus.select(metric.name)
        # Prometheus is slow to work out timestamp() over a range, so only the last step that has samples is asked.
        for _, points in prometheus.range(f"count({selector})", at - DAY, at, LOOKBACK):
            last_step, _ = points[-1]
            sample_times += [time for _, time in prometheus.instant(f"max(timestamp({selector}))", last_step)]
    if sample_times and max(sample_times) <= at - LOOKBACK:
        last = datetime.fromtimestamp(max(sample_times), UTC)
        message += f" The last sample is from {last:%Y-%m-%dT%H:%M:%SZ}."
    return UnavailableError(message)


def _reporting_devices(newest: NewestReadings, dialect: Dialect) -> dict[str, Device]:
    """Returns the devices by id, each with its highest present reading of activity."""
    main_metrics = dialect.metrics_of_every_gpu
    readings = [(metric, _sound_readings(newest, dialect, metric)) for metric in main_metrics]
    # Work on a GPU that nobody holds may show in a further metric alone, and a node may export nothing else.
    in_use: set[str] = set()
    for _, rows in readings:
        in_use.update(dialect.gpu(labels) for labels, value in rows if value or _is_held(labels, dialect))
    for gpus in batches(sorted(newest.listed_gpus - in_use), SELECTOR_CHARS // 2):
        for selection in DeviceScope(dialect).selections(gpus):
            of_these_gpus = replace(newest, prometheus=newest.prometheus.only(selection.matchers))
            for metric in dialect.metrics(*COMPUTE):
                if metric not in main_metrics:
                    readings.append((metric, _sound_readings(of_these_gpus, dialect, metric)))

    every_series = [labels for _, rows in readings for labels, _ in rows]
    refuse_gpus_of_several_clusters(every_series, dialect.device, newest.cluster_labels)
    devices: dict[str, Device] = {}
    for metric, rows in readings:
        for labels, value in rows:
            device = note_series(devices, labels, dialect)
            device.activity = max(device.activity, value / metric.unit)
            device.doubtful_level = max(device.doubtful_level, metric.doubtful_level)
    return devices


def _is_held(labels: Labels, dialect: Dialect) -> bool:
    _, pod = dialect.holder(labels) or ("", "")
    return bool(pod) and not may_be_an_exporter(pod)


def _sound_readings(newest: NewestReadings, dialect: Dialect, metric: Metric) -> InstantAnswer:
    """Returns a metric's newest readings, for the devices that it is true of.

    Where one is garbage, a sound one from the last minutes stands in for it.
    """
    series = newest.prometheus.select(metric.name)
    if dialect.is_intermittent:
        # Only for the devices that are away, or a GPU would still name the pod that has just left it.
        query = f"({series} or on ({dialect.by_device}) {dialect.fresh(series)})"
        rows = newest.ask(query)
    else:
        query = series
        rows = newest.of(metric)
    if not all(0 <= value <= metric.ceiling for _, value in rows):
        earlier = metric.valid(f"min_over_time({series}[5m])")
        rows = newest.ask(f"{metric.valid(query)} or ({earlier} and {query})")

    rows = [(labels, value) for labels, value in rows if dialect.gpu(labels)]
    return [(labels, value) for labels, value in rows if metric.true_on_slices or not is_slice(dialect.device(labels))]


def newest_by_device(prometheus: Prometheus, dialect: Dialect, signal: Signal, at: float) -> dict[str, float]:
    """Returns a signal's newest reading on each device, in our own units."""
    readings: dict[str, float] = {}
    for metric in dialect.metrics(signal):
        query = f"max by ({dialect.by_device}) ({metric.valid(dialect.fresh(prometheus.select(metric.name)))})"
        rows = prometheus.instant(query, at)
        values = metric.in_our_units([value for _, value in rows]).tolist()
        readings.update(zip([dialect.device(labels) for labels, _ in rows], values, strict=True))
    return readings


def _mark_spinning(devices: dict[str, Device], prometheus: Prometheus, dialect: Dialect, at: float) -> None:
    """Marks the devices that run a kernel all the time without touching their memory, as a hung job's do."""
    if not dialect.metrics(Signal.MEMORY_COPY, Signal.MEMORY_INTERFACE):
        return
    signals = [Signal.ENGINE, Signal.MEMORY_COPY, Signal.MEMORY_INTERFACE]
    readings = list(concurrently(lambda signal: newest_by_device(prometheus, dialect, signal, at), signals))
    for device in devices.values():
        if device.activity >= SPINNING:
            engine, copy, interface = (by_device.get(device.id, np.nan) for by_device in readings)
            device.is_spinning = bool(memory_activity(device.activity, engine, copy, interface) <= STILL)
