"""Writes the PromQL for one service's load.

These queries go into a pull request, so they must also fit the pods that the service will have later.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from core.model.base import replace
from core.model.cluster.demand import DEMAND_STEP
from core.model.cluster.inventory import Workload
from core.sources.exporters.exporter import Load, ModelServer, Signal
from core.sources.metrics.dialect import Dialect
from core.sources.store.prometheus import Prometheus
from core.sources.store.promql import literal, matches, one_of, sampled

HistoryQueries = Mapping[str, str | None]
"""What to ask at the end of each bucket, by name. None stands for what the service does not report."""

# Kubernetes leaves vowels out of the parts of names that it makes up.
WORD = re.compile("[a-z]*[aeiou][a-z]*")
# A rate needs two samples, and some servers are scraped only every two minutes.
RATE_WINDOW = "5m"
# Within a bucket, a server's load is looked at this often.
BURST_SECONDS = 60
# In an answer to several history queries at once, this label has each one's name.
ROW_LABEL = "row"


def pod_pattern(workload: Workload, pods: Iterable[str]) -> str | None:
    """Returns a pattern for the names of all pods like some of a workload's, or None if they are not alike."""
    patterns = set()
    for pod in pods:
        prefix, name, ending = pod.partition(f"{workload.name}-")
        if not name:
            return None
        parts = [part if WORD.fullmatch(part) else "[a-z0-9]+" for part in ending.split("-")]
        patterns.add(literal(prefix + name) + "-".join(parts))
    return patterns.pop() if len(patterns) == 1 else None


@dataclass(frozen=True)
class ServerQueries:
    """The queries for a service whose model server reports its load."""

    prometheus: Prometheus
    server: ModelServer
    metric_names: frozenset[str]
    """The server's metrics of load that its pods report now."""
    labels: tuple[str, str]
    """The labels in which its series have their namespace and their pod."""
    namespace: str
    pattern: str
    models: frozenset[str]
    """The models that it serves now."""
    has_one_series_a_pod: bool = False
    """Whether it is known that no pod has several series of one load. Merging them doubles what a query costs."""

    @property
    def requests(self) -> str:
        """The requests running and waiting. A queue alone would not do, since a healthy one is empty."""
        return " + ".join(f"sum({one})" for one in (self._series(self.server.running), self._waiting) if one)

    @property
    def waiting_per_replica(self) -> str | None:
        return f"avg({self._by_pod('sum', self._waiting)})" if self._waiting else None

    @property
    def cache(self) -> str | None:
        """The KV cache in use, in replicas."""
        selector = self._selector(self.server.cache_in_use)
        return f"sum({self._by_pod('max', selector)})" if selector else None

    @property
    def busiest_replica(self) -> str:
        """The most requests that any one replica is running."""
        return f"max({self._by_pod('sum', self._series(self.server.running, *self._of_its_models))})"

    @property
    def fullest_cache(self) -> str | None:
        """The most of its KV cache that any one replica has used in a bucket."""
        selector = self._selector(self.server.cache_in_use, *self._of_its_models)
        return f"max(max_over_time({selector}[{DEMAND_STEP}s]))" if selector else None

    @property
    def replicas(self) -> str:
        return f"count({self._by_pod('group', self._selector(self.server.running))})"

    @property
    def history(self) -> HistoryQueries:
        return {
            "requests": _peak_of(self.requests),
            "cache": _peak_of(self.cache),
            "busiest": self.busiest_replica,
            "fullest": self.fullest_cache,
            "replicas": self.replicas,
            "waiting": self.waiting_per_replica,
        }

    def for_period(self, start: float, end: float) -> "ServerQueries":
        """Returns queries with the same answers in a period, which are cheaper if its series need no merging."""
        if self.prometheus.lacks_an_index:
            return self
        loads = (self.server.running, self.server.waiting, self.server.cache_in_use)
        for selector in filter(None, map(self._selector, loads)):
            pods = [labels[self.labels[1]] for labels in self.prometheus.series(selector, start, end)]
            if not pods or len(set(pods)) < len(pods):
                return self
        return replace(self, has_one_series_a_pod=True)

    @property
    def _of_its_models(self) -> list[str]:
        """The matchers for today's models. What a replica carried of another says nothing of these."""
        return [one_of(self.server.model_label, self.models)] if self.server.model_label else []

    @property
    def _waiting(self) -> str | None:
        return self._series(self.server.waiting)

    def _series(self, load: Load | None, *matchers: str) -> str | None:
        """Returns a load with its copies merged, such as those of duplicate scrapes."""
        selector = self._selector(load, *matchers)
        if not (load and selector):
            return None
        if load.counts_a_second:
            selector = f"rate({selector}[{RATE_WINDOW}]) / {load.counts_a_second:.0f}"
        return self._by_pod("max", selector, *self.server.load_labels)

    def _by_pod(self, aggregation: str, series: str | None, *further_labels: str) -> str | None:
        """Returns PromQL that merges each pod's series into one, unless it is known to have only one."""
        if self.has_one_series_a_pod:
            return series
        return f"{aggregation} by ({', '.join([self.labels[1], *further_labels])}) ({series})"

    def _selector(self, load: Load | None, *matchers: str) -> str | None:
        """Returns the selector for the first of a load's names that the service's pods report.

        It has one exact name, since hosted stores refuse a pattern for a metric's name.
        """
        for name in load.names if load else ():
            if name in self.metric_names:
                return self.prometheus.select(name, *_in_service(self.labels, self.namespace, self.pattern), *matchers)
        return None


@dataclass(frozen=True)
class ActivityQueries:
    """The queries for a service of which only the GPUs' activity is known."""

    activity: str
    """The sum over its GPUs, as an autoscaler would ask for it."""
    fully_busy: float
    """What one fully busy GPU adds to that."""
    peak: str
    """The same sum of each GPU's peak in the last five minutes."""
    gpus: str

    @property
    def history(self) -> HistoryQueries:
        return {"peak": self.peak, "gpus": self.gpus}

    def for_period(self, start: float, end: float) -> "ActivityQueries":
        """Returns these queries unchanged, since they have no cheaper form."""
        return self


def activity_queries(
    prometheus: Prometheus, dialect: Dialect, namespace: str, pattern: str
) -> Iterator[ActivityQueries]:
    """Yields each way in which a store might have a service's activity.

    The driver's figure comes first, since profiling can stick at zero.
    """
    by_device = f"max by ({dialect.by_device})"
    for metric in dialect.metrics(Signal.UTILIZATION, Signal.ENGINE):
        for labels in dialect.holder_labels:
            selector = prometheus.select(metric.name, *_in_service(labels, namespace, pattern))
            yield ActivityQueries(
                activity=f"sum({by_device} ({selector}))",
                fully_busy=metric.unit,
                peak=f"sum({by_device} ({metric.valid(f'max_over_time({selector}[5m])')}))",
                gpus=f"count({by_device} ({selector}))",
            )


def all_in_one(history: HistoryQueries) -> str:
    """Returns one query with a series for each of several. It suits a single time, since each step of it is slow."""
    named = [
        f'label_replace({query}, "{ROW_LABEL}", "{name}", "{ROW_LABEL}", "")'
        for name, query in history.items()
        if query
    ]
    return " or ".join(named)


def _peak_of(query: str | None) -> str | None:
    """Returns PromQL for the peak of a query in one bucket."""
    return f"max_over_time({sampled(query, DEMAND_STEP, BURST_SECONDS)})" if query else None


def _in_service(labels: tuple[str, str], namespace: str, pattern: str) -> tuple[str, str]:
    return f"{labels[0]}={json.dumps(namespace)}", matches(labels[1], [pattern])
