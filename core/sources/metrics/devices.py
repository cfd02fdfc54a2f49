"""The short look: which GPUs report now, whom they name, and how busy their last hours were."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from core.model.errors import UnavailableError
from core.sources.metrics import dialect as names
from core.sources.metrics.batching import SELECTOR_CHARS, batches, concurrently, in_parts
from core.sources.metrics.clusters import refuse_strangers
from core.sources.metrics.dialect import Dialect, Metric, Role, Signal
from core.sources.metrics.prometheus import Labels, Prometheus
from core.sources.metrics.promql import one_of

RECENT = "4h"


@dataclass
class Device:
    """A card or a MIG slice with a valid sample under five minutes old."""

    id: str
    model: str
    profile: str
    hosts: set[str] = field(default_factory=set)
    """Names that may be its node's or its exporter's, without any port."""
    holders: set[tuple[str, str]] = field(default_factory=set)
    activity: float = 0
    recent_mean: float = 0
    memory_mib: float | None = None


def read_devices(
    prometheus: Prometheus, dialect: Dialect, cluster_labels: Sequence[str], at: float, with_recent_means: bool = True
) -> list[Device]:
    devices = _reporting(prometheus, dialect, cluster_labels, at)
    if not devices:
        raise UnavailableError(
            f"Prometheus at {prometheus.address} has no DCGM sample from the 5 minutes before the scan, so nothing "
            "can be judged. Check that dcgm-exporter runs and is scraped, and check --at and the selector setting."
        )
    for device, mean in _recent_means(prometheus, dialect, list(devices) if with_recent_means else [], at).items():
        if device in devices:
            devices[device].recent_mean = mean
    memory = (dialect.signal(name) for name in ("used", "free", "total"))
    used, free, total = concurrently(lambda signal: _latest(prometheus, dialect, signal, at), memory)
    for id_, size in ({id_: used[id_] + free[id_] for id_ in used.keys() & free.keys()} | total).items():
        if id_ in devices:
            devices[id_].memory_mib = size
    return list(devices.values())


def _reporting(prometheus: Prometheus, dialect: Dialect, cluster_labels: Sequence[str], at: float) -> dict[str, Device]:
    described = (*names.PROFILE_LABELS, *names.MODEL_LABELS, *names.HOST_LABELS, *sum(names.HOLDER_LABELS, ()))
    by = ",".join(sorted({*dialect.device_labels, *dialect.having(described), *cluster_labels}))

    def ask(pair: tuple[Signal, Metric]) -> list[tuple[Labels, float]]:
        signal, metric = pair
        rows = _sound_readings(prometheus, metric, by, at)
        return [
            (labels, value / metric.unit)
            for labels, value in rows
            if dialect.card(labels) and (signal.true_on_mig or not names.is_slice(dialect.device(labels)))
        ]

    asked = [(signal, metric) for signal in dialect.signals(Role.COMPUTE) for metric in signal.metrics]
    rows = [row for answer in concurrently(ask, asked) for row in answer]
    refuse_strangers([labels for labels, _ in rows], dialect, cluster_labels)
    devices: dict[str, Device] = {}
    for labels, activity in rows:
        device = note_series(devices, labels, dialect)
        device.activity = max(device.activity, activity)
    return devices


def note_series(devices: dict[str, Device], labels: Labels, dialect: Dialect) -> Device:
    """Adds what one series says of its device."""
    if (key := dialect.device(labels)) not in devices:
        devices[key] = Device(key, names.first(labels, names.MODEL_LABELS), names.first(labels, names.PROFILE_LABELS))
    devices[key].hosts.update(labels[label].partition(":")[0] for label in names.HOST_LABELS if label in labels)
    devices[key].holders.update(filter(None, [names.holder(labels)]))
    return devices[key]


def _sound_readings(prometheus: Prometheus, metric: Metric, by: str, at: float) -> list[tuple[Labels, float]]:
    """Where the newest sample is garbage, a sound one from the last minutes stands in, if the series goes on."""
    series = prometheus.select(metric.name)
    rows = prometheus.instant(f"max by ({by}) ({series})", at)
    if all(0 <= value <= metric.ceiling for _, value in rows):
        return rows
    earlier = metric.valid(f"min_over_time({series}[5m])")
    return prometheus.instant(f"max by ({by}) ({metric.valid(series)} or ({earlier} and {series}))", at)


def _recent_means(prometheus: Prometheus, dialect: Dialect, devices: list[str], at: float) -> dict[str, float]:
    """From the first signal that the store has. A wrong zero only costs a longer look at that GPU."""
    signal, by = dialect.signals(Role.COMPUTE)[0], ",".join(dialect.device_labels)

    def ask(cards: list[str]) -> dict[str, float]:
        means = {}
        for metric in signal.metrics:
            valid = metric.valid(prometheus.select(metric.name, one_of(dialect.card_labels[0], cards)))
            for labels, mean in prometheus.instant(f"avg_over_time((max by ({by}) ({valid}))[{RECENT}:5m])", at):
                means[dialect.device(labels)] = mean / metric.unit
        return means

    cards = sorted(set(map(names.card_of, devices)))
    answers = concurrently(lambda batch: in_parts(ask, batch), batches(cards, 2 * SELECTOR_CHARS))
    return {device: mean for means in answers for device, mean in means.items()}


def _latest(prometheus: Prometheus, dialect: Dialect, signal: Signal, at: float) -> dict[str, float]:
    by = ",".join(dialect.device_labels)
    return {
        dialect.device(labels): value / metric.unit
        for metric in signal.metrics
        for labels, value in prometheus.instant(f"max by ({by}) ({metric.valid(prometheus.select(metric.name))})", at)
    }
