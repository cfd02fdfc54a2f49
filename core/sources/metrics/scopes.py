"""The ways to pick GPU series for a query, and to sort its answer into rows.

Present pods are picked by their GPUs, and ended ones by their names. The bill picks by GPU, and splits by holder.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from core.model.cluster.history import Buckets, Values
from core.sources.exporters.exporter import Metric, Signal
from core.sources.metrics.dialect import Dialect, first_label
from core.sources.store.batching import LONE_SELECTOR_CHARS, batches, concurrently, in_parts
from core.sources.store.bucketed import RowKey, per_bucket
from core.sources.store.prometheus import Labels, Prometheus
from core.sources.store.promql import in_pods, one_of


@dataclass(frozen=True)
class Selection:
    """The parts of a query that pick some series and group them."""

    matchers: str
    by: str


class Scope(Protocol):
    """One way to pick the series of some targets, and to tell from an answer which target it is about."""

    @property
    def name(self) -> str:
        """What its answers are cached under."""

    def selections(self, targets: Sequence[str]) -> list[Selection]:
        """Returns a selection for each spelling that the labels have in this store."""

    def key(self, labels: Labels) -> RowKey:
        """Returns the target and the row that a series in an answer belongs to."""


@dataclass(frozen=True)
class DeviceScope:
    """Picks series by GPU, with a row for each device.

    A pod keeps its devices for life, so this sees its work even when the series names no pod, or another one.
    """

    dialect: Dialect
    name: str = "gpu"

    @property
    def by(self) -> str:
        return self.dialect.by_device

    def selections(self, targets: Sequence[str]) -> list[Selection]:
        return [Selection(one_of(label, targets), self.by) for label in self.dialect.gpu_labels]

    def key(self, labels: Labels) -> RowKey:
        return self.dialect.gpu(labels), self.dialect.device(labels)


@dataclass(frozen=True)
class PodNameScope:
    """Picks series by the holder that they name, as "namespace/pod", with a row for each device."""

    dialect: Dialect
    name: str = "pod"

    def selections(self, targets: Sequence[str]) -> list[Selection]:
        selections = []
        for namespace_label, pod_label in self.dialect.holder_labels:
            matchers = in_pods(targets, namespace_label, pod_label)
            selections.append(Selection(matchers, by=f"{namespace_label},{pod_label},{self.dialect.by_device}"))
        return selections

    def key(self, labels: Labels) -> RowKey:
        return "/".join(self.dialect.holder(labels) or ()), self.dialect.device(labels)


@dataclass(frozen=True)
class DevicesByHolderScope(DeviceScope):
    """Picks series by GPU, with a row named "namespace/pod profile device" for each holder that a device has had."""

    name: str = "gpu-by-holder"

    @property
    def by(self) -> str:
        labels = [*self.dialect.device_labels, *self.dialect.profile_labels, *self.dialect.all_holder_labels]
        return ",".join(dict.fromkeys(labels))

    def key(self, labels: Labels) -> RowKey:
        gpu, device = super().key(labels)
        pod = "/".join(self.dialect.holder(labels) or ())
        return gpu, f"{pod} {first_label(labels, self.dialect.profile_labels)} {device}"


def read_in_batches(
    prometheus: Prometheus, dialect: Dialect, gpus: Iterable[str], read: Callable[[Prometheus], dict[str, float]]
) -> dict[str, float]:
    """Calls `read` with clients that each see a few of some GPUs, and joins the answers."""

    def of_some(some: list[str]) -> dict[str, float]:
        readings: dict[str, float] = {}
        for selection in DeviceScope(dialect).selections(some):
            readings |= read(prometheus.only(selection.matchers))
        return readings

    readings: dict[str, float] = {}
    for answer in concurrently(partial(in_parts, of_some), batches(sorted(set(gpus)), LONE_SELECTOR_CHARS)):
        readings |= answer
    return readings


def read_signal(
    prometheus: Prometheus,
    dialect: Dialect,
    signal: Signal,
    template: str,
    gpus: list[str],
    buckets: Buckets,
    span: range,
) -> dict[RowKey, Values]:
    """Returns a signal of some GPUs in each bucket, in our own units. A bucket whose answer is garbage has none.

    `template` is PromQL, with {series} for a metric's selector and {seconds} for the bucket's length.
    """
    scope = DeviceScope(dialect)
    found: dict[RowKey, Values] = {}
    for metric in dialect.metrics(signal):

        def queries(seconds: int, metric: Metric = metric) -> list[str]:
            queries = []
            for selection in scope.selections(gpus):
                inner = template.format(series=prometheus.select(metric.name, selection.matchers), seconds=seconds)
                queries.append(f"max by ({selection.by}) ({metric.valid(inner)})")
            return queries

        for key, readings in per_bucket(prometheus, queries, scope.key, buckets, span).items():
            found[key] = np.fmax(found.get(key, np.nan), metric.in_our_units(readings))
    return found
