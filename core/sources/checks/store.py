"""Checks for `doctor` what the GPU exporter and kube-state-metrics put into the store, and how long it stays."""

from collections.abc import Iterator
from typing import NamedTuple

from core.model.base import DAY, HOUR, replace
from core.model.checks import Check, Status, gap, ok
from core.model.words import count, duration, lower_first
from core.sources.checks import IN_OPERATOR_VALUES, IN_STACK_VALUES
from core.sources.exporters import dcgm
from core.sources.exporters.exporter import COMPUTE, Metric, Signal
from core.sources.metrics.devices import read_devices
from core.sources.metrics.dialect import Dialect, NoGpuMetricsError, is_slice
from core.sources.metrics.newest import NewestReadings
from core.sources.metrics.quirks import dialect_with_quirks
from core.sources.settings import SourceSettings
from core.sources.store.clock import skew_seconds
from core.sources.store.prometheus import Prometheus

SCRAPE_DCGM = """\
dcgmExporter:
  serviceMonitor:
    enabled: true
    additionalLabels:
      release: kube-prometheus-stack  # the name of your Prometheus' Helm release"""
FIELD_LIST = "In the ConfigMap that the gpu-operator chart's dcgmExporter.config.name names, under dcgm-metrics.csv"


class WantedSignal(NamedTuple):
    """Something that every GPU should report."""

    name: str
    signals: tuple[Signal, ...]
    """Any one of these will do."""
    lost: str
    """What is lost without it."""
    on_slices: bool = False
    """Whether MIG slices have it too."""


WANTED_SIGNALS = (
    WantedSignal(
        "Profiling",
        (Signal.ENGINE, Signal.MULTIPROCESSORS),
        "MIG slices cannot be judged, and work under 1% shows only now and then. GPUs older than Volta, and "
        "consumer GPUs, have no profiling.",
        on_slices=True,
    ),
    WantedSignal(
        "GPU utilisation", (Signal.UTILIZATION,), "A working GPU whose profiling sticks at zero would look idle."
    ),
    WantedSignal("Power", (Signal.POWER,), "A broken activity counter goes unnoticed, and no hung job is found."),
    WantedSignal("Memory activity", (Signal.MEMORY_COPY, Signal.MEMORY_INTERFACE), "No hung job is found."),
    WantedSignal("Video encoding", (Signal.ENCODER,), "A GPU that only encodes video would look idle."),
    WantedSignal("Video decoding", (Signal.DECODER,), "A GPU that only decodes video would look idle."),
    WantedSignal(
        "Memory in use",
        (Signal.MEMORY_USED,),
        "No pool is shared, no request shrunk, and no starved job found.",
        on_slices=True,
    ),
)
# What is lost without each metric of kube-state-metrics.
STATE_METRICS = {
    "kube_pod_container_resource_requests": "Free GPUs are dated by DCGM's pod labels, which are less exact.",
    "kube_node_status_allocatable": "Free GPUs are dated by DCGM's pod labels, which are less exact.",
    "kube_pod_status_phase": "A finished pod counts as holding its GPUs until it is deleted.",
    "kube_pod_owner": "A workload's earlier pods are recognised by their names alone.",
}
RUN_STATE_METRICS = "kubeStateMetrics:\n  enabled: true\nkube-state-metrics:\n  metricAllowlist: []  # all of them"
# Retention is probed at these steps, since every step decodes samples of every GPU.
PROBE = 6 * HOUR


def check_store(prometheus: Prometheus, settings: SourceSettings, at: float, lookback: int) -> Iterator[Check]:
    try:
        dialect = Dialect.discover(prometheus, at - lookback, at)
    except NoGpuMetricsError:
        yield ok(f"{prometheus.address} answers")
        missing = gap("It has no GPU metrics", "Nothing can be judged.", IN_OPERATOR_VALUES, SCRAPE_DCGM)
        yield replace(missing, status=Status.FAILED)
        return
    yield ok(f"{prometheus.address} answers")
    yield from _check_clock(prometheus)

    newest = NewestReadings(prometheus, dialect, settings.cluster_labels, at)
    dialect = dialect_with_quirks(newest)
    devices = {device.id for device in read_devices(newest, dialect)}
    yield ok(f"{count(len(devices), 'GPU device')} reported in the last 5 minutes")
    # Only dcgm-exporter has a list of fields to choose from, so only its devices can be mended.
    of_dcgm = _devices_reporting(prometheus, dialect, dialect.best_metrics(dcgm.GPU_EXPORTER, len(COMPUTE)), at)
    for wanted in WANTED_SIGNALS:
        expected = {device for device in devices & of_dcgm if wanted.on_slices or not is_slice(device)}
        lacking = expected - _devices_reporting(prometheus, dialect, dialect.metrics(*wanted.signals), at)
        if lacking:
            seen = f"{wanted.name} is missing on {len(lacking)} of {len(expected)} devices"
            field = dcgm.GPU_EXPORTER.metrics[wanted.signals[0]][0].name
            yield gap(seen, wanted.lost, FIELD_LIST, f"{field}, gauge, {wanted.name}")
        elif expected:
            yield ok(f"{wanted.name} is reported")

    yield _check_state_metrics(prometheus, at)
    yield _check_retention(prometheus, dialect, at, lookback)


def _check_clock(prometheus: Prometheus) -> Iterator[Check]:
    """Yields a gap if this machine's clock and the store's disagree."""
    if skew := skew_seconds(prometheus):
        yield gap(
            f"This machine's clock is {abs(skew):,.0f} seconds {'behind' if skew > 0 else 'ahead of'} the store's",
            "gpuwaste goes by the store's. If that is the wrong one, so are the times on cards.",
            "On whichever machine is wrong",
            "timedatectl set-ntp true",
        )


def _devices_reporting(prometheus: Prometheus, dialect: Dialect, metrics: list[Metric], at: float) -> set[str]:
    """Returns the ids of the devices that report any of some metrics."""
    devices: set[str] = set()
    for metric in metrics:
        query = f"group by ({dialect.by_device}) ({dialect.fresh(prometheus.select(metric.name))})"
        devices.update(dialect.device(labels) for labels, _ in prometheus.instant(query, at))
    return devices


def _check_state_metrics(prometheus: Prometheus, at: float) -> Check:
    missing = [name for name in STATE_METRICS if not prometheus.instant(f"group({prometheus.select(name)})", at)]
    if not missing:
        return ok("kube-state-metrics has requests, phases, owners and allocatable GPUs")
    lost = " ".join(dict.fromkeys(STATE_METRICS[name] for name in missing))
    return gap(f"kube-state-metrics lacks {', '.join(missing)}", lost, IN_STACK_VALUES, RUN_STATE_METRICS)


def _seconds_kept(prometheus: Prometheus, dialect: Dialect, at: float, lookback: int, *, downsampled: bool) -> float:
    """Returns how far back the store has samples of any GPU, to within one probe."""
    earliest = at
    for metric in dialect.metrics_of_every_gpu:
        query = f"group({prometheus.select(metric.name)})"
        for _, points in prometheus.range(query, min(at - lookback + PROBE, at), at, PROBE, downsampled=downsampled):
            first_time, _ = points[0]
            earliest = min(earliest, float(first_time))
    return at - earliest


def _check_retention(prometheus: Prometheus, dialect: Dialect, at: float, lookback: int) -> Check:
    kept_seconds = _seconds_kept(prometheus, dialect, at, lookback, downsampled=False)
    if kept_seconds >= lookback - 2 * PROBE:
        return ok(f"GPU history goes back the {duration(lookback / HOUR)} that a scan reads")

    lost = ["A weekly rhythm cannot be ruled out."]
    if kept_seconds < 7 * DAY:
        lost.append("Waste from before then is not counted.")
    if kept_seconds < 3 * DAY:
        lost.append("No service is quiet for long enough to be scaled to zero.")
    kept = f"about {duration(kept_seconds / HOUR)}" if kept_seconds >= PROBE else "under 6 h"
    averaged_seconds = _seconds_kept(prometheus, dialect, at, lookback, downsampled=True)
    if averaged_seconds > kept_seconds + PROBE:
        return gap(
            f"Raw GPU history goes back {kept}, though Thanos shows {duration(averaged_seconds / HOUR)} or more",
            " ".join(["The rest is averages, which hide bursts of work and so are not read.", *lost]),
            "In the arguments of Thanos' compactor",
            f"--retention.resolution-raw={lookback // DAY}d",
        )
    return gap(
        f"GPU history goes back {kept}, of the {duration(lookback / HOUR)} that a scan reads",
        " ".join(lost),
        f"Unless the cluster is that new, {lower_first(IN_STACK_VALUES)}",
        f"prometheus:\n  prometheusSpec:\n    retention: {lookback // DAY}d",
    )
