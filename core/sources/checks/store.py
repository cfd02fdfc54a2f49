"""The metrics store: what DCGM and kube-state-metrics put there, and how long it stays."""

from collections.abc import Iterator

from core.model.base import DAY, HOUR, replace
from core.model.checks import Check, Status, gap, ok
from core.model.words import count, duration, lower_first
from core.sources.checks import OPERATOR, STACK
from core.sources.metrics.devices import read_devices
from core.sources.metrics.dialect import Dialect, NoGpuMetricsError, is_slice
from core.sources.metrics.prometheus import Prometheus
from core.sources.settings import SourceSettings

SCRAPE_DCGM = """\
dcgmExporter:
  serviceMonitor:
    enabled: true
    additionalLabels:
      release: kube-prometheus-stack  # the name of your Prometheus' Helm release"""
FIELD_LIST = "In the ConfigMap that the gpu-operator chart's dcgmExporter.config.name names, under dcgm-metrics.csv"
# Each row: its name, the signals of which one will do, whether MIG slices have it, and what is lost without it.
SIGNAL_GROUPS = (
    (
        "Profiling",
        ("engine", "sm"),
        True,
        "MIG slices cannot be judged, and work under 1% shows only now and then. Cards older than Volta, and "
        "consumer cards, have no profiling.",
    ),
    ("GPU utilisation", ("util",), False, "A working GPU whose profiling sticks at zero would look idle."),
    ("Video encoding", ("encoder",), False, "A GPU that only encodes video would look idle."),
    ("Video decoding", ("decoder",), False, "A GPU that only decodes video would look idle."),
    ("Memory in use", ("used",), True, "No pool is shared, no request shrunk, and no starved job found."),
)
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
        missing = gap("It has no DCGM metrics", "Nothing can be judged.", OPERATOR, SCRAPE_DCGM)
        yield replace(missing, status=Status.FAILED)
        return
    yield ok(f"{prometheus.address} answers")
    devices = {device.id for device in read_devices(prometheus, dialect, settings.cluster_labels, at)}
    yield ok(f"{count(len(devices), 'GPU device')} reported in the last 5 minutes")
    for name, signals, on_mig, lost in SIGNAL_GROUPS:
        expected = {device for device in devices if on_mig or not is_slice(device)}
        if lacking := expected - _reporting(prometheus, dialect, signals, at):
            line = f"{dialect.usual_name(signals[0])}, gauge, {name}"
            yield gap(f"{name} is missing on {len(lacking)} of {len(expected)} devices", lost, FIELD_LIST, line)
        elif expected:
            yield ok(f"{name} is reported")
    yield from _state_metrics(prometheus, at)
    yield _retention(prometheus, dialect, at, lookback)


def _reporting(prometheus: Prometheus, dialect: Dialect, signals: tuple[str, ...], at: float) -> set[str]:
    by = ",".join(dialect.device_labels)
    queries = (f"group by ({by}) ({prometheus.select(m.name)})" for s in signals for m in dialect.signal(s).metrics)
    return {dialect.device(labels) for query in queries for labels, _ in prometheus.instant(query, at)}


def _state_metrics(prometheus: Prometheus, at: float) -> Iterator[Check]:
    missing = [name for name in STATE_METRICS if not prometheus.instant(f"group({prometheus.select(name)})", at)]
    if missing:
        lost = " ".join(dict.fromkeys(STATE_METRICS[name] for name in missing))
        yield gap(f"kube-state-metrics lacks {', '.join(missing)}", lost, STACK, RUN_STATE_METRICS)
    else:
        yield ok("kube-state-metrics has requests, phases, owners and allocatable GPUs")


def _retention(prometheus: Prometheus, dialect: Dialect, at: float, lookback: int) -> Check:
    queries = (f"group({prometheus.select(metric.name)})" for metric in dialect.metrics_of_every_gpu)
    answers = (prometheus.range(query, at - lookback + PROBE, at, PROBE) for query in queries)
    reach = at - min((float(points[0][0]) for answer in answers for _, points in answer), default=at)
    if reach >= lookback - 2 * PROBE:
        return ok(f"GPU history goes back the {duration(lookback / HOUR)} that a scan reads")
    lost = ["A weekly rhythm cannot be ruled out."]
    lost += ["Waste from before then is not counted."] * (reach < 7 * DAY)
    lost += ["No service is quiet for long enough to be scaled to zero."] * (reach < 3 * DAY)
    return gap(
        f"GPU history goes back {f'about {duration(reach / HOUR)}' if reach >= PROBE else 'under 6 h'}, "
        f"of the {duration(lookback / HOUR)} that a scan reads",
        " ".join(lost),
        f"Unless the cluster is that new, {lower_first(STACK)}",
        f"prometheus:\n  prometheusSpec:\n    retention: {lookback // DAY}d",
    )
