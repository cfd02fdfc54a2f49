"""Reads every GPU's newest activity, once. It shows which devices there are, and also the quirks of their metrics.

A query about all GPUs is the costliest kind that a cached scan asks, so those two uses share the answers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from core.sources.exporters.exporter import COMPUTE, Metric
from core.sources.metrics.dialect import Dialect
from core.sources.store.prometheus import LOOKBACK, Labels, Prometheus

InstantAnswer = list[tuple[Labels, float]]
"""The series of an answer, each with its reading in the metric's own units."""


@dataclass(frozen=True)
class NewestReadings:
    prometheus: Prometheus
    dialect: Dialect
    """It need not know the quirks, since only its names and labels are used."""
    cluster_labels: Sequence[str]
    at: float

    def of(self, metric: Metric) -> InstantAnswer:
        """Returns a metric's reading on each device that has a series now."""
        if any(metric.name == one.name for one in self.dialect.metrics_of_every_gpu):
            return self._of_every_gpu[metric.name]
        return self.ask(self.prometheus.select(metric.name))

    def ask(self, query: str) -> InstantAnswer:
        """Returns a query's reading on each device, with the labels that describe the device and its holder."""
        dialect = self.dialect
        describing = [*dialect.profile_labels, *dialect.model_labels, *dialect.host_labels, *dialect.all_holder_labels]
        by = ",".join(sorted({*dialect.device_labels, *describing, *self.cluster_labels}))
        return self.prometheus.instant(f"max by ({by}) ({query})", self.at)

    @cached_property
    def listed_gpus(self) -> set[str]:
        """The GPUs that the store's index has for the last minutes. It may also have some that went hours ago."""
        gpus: set[str] = set()
        for exporter in self.dialect.exporters:
            metrics = self.dialect.best_metrics(exporter, signals=len(COMPUTE))
            selectors = [self.prometheus.select(metric.name) for metric in metrics]
            label = self.dialect.selecting_label(exporter)
            gpus |= self.prometheus.label_values(label, selectors, self.at - LOOKBACK, self.at)
        return gpus

    @cached_property
    def _of_every_gpu(self) -> dict[str, InstantAnswer]:
        return {one.name: self.ask(self.prometheus.select(one.name)) for one in self.dialect.metrics_of_every_gpu}
