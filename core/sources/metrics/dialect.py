"""Finds out which exporters' metrics and labels one store has, so that nothing absent is ever asked for.

A device is a physical GPU or a slice of one. Its id is "GPU#INDEX#SLICE", and is the same in all of its series.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from core.model.base import replace
from core.model.errors import GpuWasteError
from core.sources.exporters import GPU_EXPORTERS, exporter_pod_patterns
from core.sources.exporters.exporter import COMPUTE, GpuExporter, Metric, Signal
from core.sources.store.prometheus import Labels, Prometheus
from core.sources.store.promql import matches


class NoGpuMetricsError(GpuWasteError):
    """The store answers, but has no metrics of any GPU exporter."""


@dataclass(frozen=True)
class Dialect:
    """The names under which one store has the signals of GPUs."""

    metric_names: frozenset[str]
    """Every metric in the store."""
    label_names: frozenset[str]
    """The labels on its GPU metrics."""
    rescaled: frozenset[str] = frozenset()
    """The metrics that are named as percentages, but that a collector has turned into ratios."""
    is_intermittent: bool = False
    """Whether GPUs' series come and go, as when one scrape target stands for all exporters behind a Service."""

    @classmethod
    def discover(cls, prometheus: Prometheus, start: float, end: float) -> "Dialect":
        """Reads the store's index for a period, which shows names and labels but no quirks.

        Raises NoGpuMetricsError if nothing there tells how busy a GPU is.
        """
        dialect = cls(frozenset(prometheus.label_values("__name__", [], start, end)), frozenset())
        if not dialect.exporters:
            programs = " or ".join(f"{one.name} ({one.usual_metric})" for one in GPU_EXPORTERS)
            raise NoGpuMetricsError(
                f"Prometheus at {prometheus.address} has no GPU metrics, so nothing can be judged. "
                f"Have it scrape {programs}; gpuwaste doctor says how."
            )
        selectors = [prometheus.select(metric.name) for metric in dialect.metrics(*COMPUTE)]
        labels = prometheus.label_names(selectors, start, end)
        for exporter in dialect.exporters:
            if exporter.id_labels and not dialect._has_ids_now(exporter, prometheus, end):
                labels -= set(exporter.id_labels)
        return replace(dialect, label_names=frozenset(labels))

    def fresh(self, selector: str) -> str:
        """Returns PromQL for the newest sample of each series, even of one that is away between two scrapes."""
        return f"last_over_time({selector}[5m])" if self.is_intermittent else selector

    @cached_property
    def exporters(self) -> list[GpuExporter]:
        """The GPU exporters that the store has metrics of."""
        return [exporter for exporter in GPU_EXPORTERS if any(self._present(exporter, signal) for signal in COMPUTE)]

    def metrics(self, *signals: Signal) -> list[Metric]:
        """Returns the store's metrics for some signals, in the order of the signals."""
        return [metric for signal in signals for metric in self._metrics_by_signal[signal]]

    @cached_property
    def _metrics_by_signal(self) -> dict[Signal, list[Metric]]:
        metrics: dict[Signal, list[Metric]] = {signal: [] for signal in Signal}
        for signal, exporter in product(Signal, self.exporters):
            metrics[signal] += self._present(exporter, signal)
        return metrics

    def spellings(self, *names: str) -> list[str]:
        """Returns those of some metrics that the store has, as it spells them. Some stores lower-case every name."""
        either_way = dict.fromkeys(spelling for name in names for spelling in (name, name.lower()))
        return [name for name in either_way if name in self.metric_names]

    @cached_property
    def metrics_of_every_gpu(self) -> list[Metric]:
        """A few metrics that between them have a series for every device.

        No single signal does: old GPUs lack profiling, and MIG slices lack the rest.
        """
        return [metric for exporter in self.exporters for metric in self.best_metrics(exporter, signals=2)]

    def best_metrics(self, exporter: GpuExporter, signals: int) -> list[Metric]:
        """Returns an exporter's metrics for the first few compute signals that the store has."""
        present = [self._present(exporter, signal) for signal in COMPUTE if self._present(exporter, signal)]
        return [metric for metrics in present[:signals] for metric in metrics]

    @cached_property
    def gpu_labels(self) -> list[str]:
        """The labels that select a GPU's series. Where an exporter gives no ids, they select all GPUs of a node.

        Ids come first, since a series with an id may also have the label by which another exporter names its node.
        """
        ids = self._gather(lambda exporter: self._having(exporter.id_labels))
        nodes = self._gather(lambda one: () if self._having(one.id_labels) else one.node_and_index_labels[:1])
        return ids + nodes

    def selecting_label(self, exporter: GpuExporter) -> str:
        """Returns the first of those labels that is on one exporter's series."""
        return (self._having(exporter.id_labels) or exporter.node_and_index_labels)[0]

    @cached_property
    def host_labels(self) -> list[str]:
        return self._having(self._gather(lambda exporter: exporter.host_labels))

    @cached_property
    def model_labels(self) -> list[str]:
        return self._having(self._gather(lambda exporter: exporter.model_labels))

    @cached_property
    def profile_labels(self) -> list[str]:
        return self._having(self._gather(lambda exporter: exporter.profile_labels))

    @cached_property
    def device_labels(self) -> list[str]:
        """The labels that together identify a device."""
        return [*self.gpu_labels, *self._index_labels, *self._slice_labels]

    @property
    def by_device(self) -> str:
        """The same labels, as PromQL's `by` takes them."""
        return ",".join(self.device_labels)

    @cached_property
    def all_holder_labels(self) -> list[str]:
        """Every label that takes part in naming a holder."""
        return self._having(label for pair in self._holder_pairs for label in pair)

    @cached_property
    def holder_labels(self) -> list[tuple[str, str]]:
        """The pairs of namespace and pod labels by which to select a holder's series: one for each namespace label."""
        pairs: dict[str, str] = {}
        for namespace, pod in self._holder_pairs:
            if namespace in self.label_names and pod in self.label_names:
                pairs.setdefault(namespace, pod)
        return list(pairs.items())

    @property
    def naming_nobody(self) -> list[str]:
        """Matchers for the series of a GPU that no pod holds. The plain `pod` label may then name the exporter."""
        matchers = []
        for _, label in self.holder_labels:
            matchers.append(matches(label, ["", *exporter_pod_patterns()] if label == "pod" else [""]))
        return matchers

    def gpu(self, labels: Labels) -> str:
        """Returns the value by which a series' GPU is selected."""
        return first_label(labels, self.gpu_labels)

    def device(self, labels: Labels) -> str:
        """Returns the id of a series' device, whoever scraped it."""
        slice_id = first_label(labels, self._slice_labels)
        for exporter in self.exporters:
            if slice_id and first_label(labels, exporter.slice_labels) in exporter.unsliced_values:
                slice_id = ""
        return f"{self.gpu(labels)}#{first_label(labels, self._index_labels)}#{slice_id}"

    def holder(self, labels: Labels) -> tuple[str, str] | None:
        """Returns the namespace and pod that a series names. That may be the exporter, so check that it holds a GPU."""
        for namespace, pod in self._holder_pairs:
            if labels.get(namespace) and labels.get(pod):
                return labels[namespace], labels[pod]
        return None

    @cached_property
    def _holder_pairs(self) -> list[tuple[str, str]]:
        return [pair for exporter in self.exporters for pair in exporter.holder_labels]

    @cached_property
    def _index_labels(self) -> list[str]:
        """The labels with a GPU's number on its node, for the exporters that give no ids."""
        return self._gather(lambda one: () if self._having(one.id_labels) else one.node_and_index_labels[1:])

    @cached_property
    def _slice_labels(self) -> list[str]:
        return self._having(self._gather(lambda exporter: exporter.slice_labels))

    def _present(self, exporter: GpuExporter, signal: Signal) -> list[Metric]:
        """Returns an exporter's metrics for a signal, with the names and units that they have in this store."""
        metrics = []
        for metric in exporter.metrics.get(signal, ()):
            for name in self.spellings(metric.name):
                metrics.append(replace(metric, name=name, unit=1 if name in self.rescaled else metric.unit))
        return metrics

    def _has_ids_now(self, exporter: GpuExporter, prometheus: Prometheus, at: float) -> bool:
        """Whether an exporter's series have GPU ids today. An earlier version may have had them where this has none."""

        def has_series(*matchers: str) -> bool:
            selectors = [prometheus.select(one.name, *matchers) for one in self.best_metrics(exporter, signals=2)]
            return any(prometheus.instant(f"group({selector})", at) for selector in selectors)

        some_have_none = has_series(*(f'{label}=""' for label in exporter.id_labels))
        return not some_have_none or any(has_series(f'{label}!=""') for label in exporter.id_labels)

    def _gather(self, labels_of: Callable[[GpuExporter], Sequence[str]]) -> list[str]:
        """Returns some labels of each of the store's exporters, with no repeats."""
        return list(dict.fromkeys(label for exporter in self.exporters for label in labels_of(exporter)))

    def _having(self, labels: Iterable[str]) -> list[str]:
        """Returns those of some labels that the store's GPU metrics have."""
        return [label for label in dict.fromkeys(labels) if label in self.label_names]


def gpu_of(device: str) -> str:
    """Returns the value by which a device's GPU is selected."""
    return device.rsplit("#", 2)[0]


def physical_gpu_of(device: str) -> str:
    """Returns an id that all slices of one GPU share, and no other GPU has."""
    return device.rpartition("#")[0]


def is_slice(device: str) -> bool:
    return not device.endswith("#")


def first_label(labels: Labels, names: Sequence[str]) -> str:
    """Returns the value of the first of some labels that a series has, or ""."""
    for name in names:
        if value := labels.get(name):
            return value
    return ""
