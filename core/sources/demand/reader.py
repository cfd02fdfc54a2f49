"""Reads the history of each service's load, or says why that would not tell how many replicas it needs."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from core.model.base import DAY, HOUR, fingerprint
from core.model.cluster.demand import DEMAND_STEP, Demand, LoadSignal, NoDemand
from core.model.cluster.history import Values
from core.model.cluster.inventory import Inventory, Workload
from core.model.reasons import Reason
from core.sources.demand.queries import (
    ROW_LABEL,
    ActivityQueries,
    ServerQueries,
    activity_queries,
    all_in_one,
    pod_pattern,
)
from core.sources.exporters import MODEL_SERVERS
from core.sources.exporters.exporter import ModelServer
from core.sources.metrics.dialect import Dialect
from core.sources.metrics.pod_counters import POD_LABELS
from core.sources.store.batching import concurrently
from core.sources.store.bucketed import BucketReader, RowKey, per_bucket
from core.sources.store.prometheus import Prometheus

# A server begins to preempt requests shortly before its KV cache is full, so more than this is not carried.
FULL_CACHE = 0.9
# Above this, activity no longer rises with demand.
SATURATED = 0.85
# A pod may take this long to load its model, and reports nothing until then.
LOADING_SECONDS = HOUR


@dataclass(frozen=True)
class _Reporter:
    """A pod that reports its load."""

    server: ModelServer
    labels: tuple[str, str]
    metric_names: set[str] = field(default_factory=set)
    models: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class DemandReader:
    prometheus: Prometheus
    dialect: Dialect
    inventory: Inventory
    reader: BucketReader

    def read(self, services: list[Workload], advance: Callable[[int, int], None]) -> dict[str, Demand | Reason]:
        """Returns each service's demand by key, or why it cannot be measured. `advance` is told how far it is."""
        demands = {}
        for service, demand in zip(services, concurrently(self._demand_of, services), strict=True):
            demands[service.key] = demand
            advance(len(demands), len(services))
        return demands

    def queued_lately(self) -> dict[str, float]:
        """Returns the share of the last hour in which requests waited, for the services whose servers tell."""
        last = self.inventory.at // DEMAND_STEP * DEMAND_STEP
        shares = {}
        for service in self.inventory.workloads.values():
            queries = self._server_queries(service)
            if isinstance(queries, ServerQueries) and queries.waiting_per_replica:
                answer = self.prometheus.range(
                    queries.waiting_per_replica, last - HOUR + DEMAND_STEP, last, DEMAND_STEP
                )
                queued = _queued(np.array([float(value) for _, points in answer for _, value in points]))
                if not np.isnan(queued).all():
                    shares[service.key] = float(np.nanmean(queued))
        return shares

    def _demand_of(self, service: Workload) -> Demand | Reason:
        queries = self._server_queries(service)
        if queries is None:
            return self._from_activity(service)
        return queries if isinstance(queries, Reason) else self._from_server(service, queries)

    def _server_queries(self, service: Workload) -> ServerQueries | Reason | None:
        """Returns the queries for a service's model server, or None if no pod of it reports any load."""
        reporting = [pod for pod in service.pods if (service.namespace, pod.name) in self._reporters]
        if not reporting:
            return None
        silent = [pod for pod in service.pods if pod not in reporting]
        is_a_group = service.kind_traits.replica_is_a_group
        if not is_a_group and any(self.inventory.at - pod.started > LOADING_SECONDS for pod in silent):
            return Reason(NoDemand.SOME_SILENT)
        pattern = self._own_pattern(service, [pod.name for pod in reporting])
        if isinstance(pattern, Reason):
            return pattern
        first = self._reporters[service.namespace, reporting[0].name]
        if any(self._reporters[service.namespace, pod.name].models != first.models for pod in reporting):
            return Reason(NoDemand.MODELS_DIFFER)
        return ServerQueries(
            prometheus=self.prometheus,
            server=first.server,
            metric_names=frozenset(first.metric_names),
            labels=first.labels,
            namespace=service.namespace,
            pattern=pattern,
            models=frozenset(first.models),
        )

    def _from_server(self, service: Workload, queries: ServerQueries) -> Demand | Reason:
        rows = self._rows(queries)
        capacity = self._most_carried(service, rows["busiest"])
        if not capacity:
            return Reason(NoDemand.NO_REQUESTS)
        signals = [LoadSignal(name="requests running and waiting", query=queries.requests, capacity=capacity)]
        by_requests = rows["requests"] / capacity
        if queries.waiting_per_replica:  # where the queue went unreported, the running requests are only a part
            by_requests[np.isnan(rows["waiting"])] = np.nan
        needed = by_requests
        cache_capacity = min(FULL_CACHE, self._most_carried(service, rows["fullest"]))
        if queries.cache and cache_capacity and self._gives_one_series(queries.cache):
            signals.append(LoadSignal(name="KV cache in use", query=queries.cache, capacity=cache_capacity))
            needed = np.maximum(needed, np.nan_to_num(rows["cache"]) / cache_capacity)
        if not self._can_be_followed(signals[0]):
            return Reason(NoDemand.NOT_ONE_SERIES)

        pods = [pod.name for pod in service.pods]
        return Demand(
            server=queries.server.name,
            signals=tuple(signals),
            buckets=self.reader.buckets,
            replicas_needed=needed,
            needed_by_first_signal=by_requests,
            replicas=rows["replicas"],
            queued=_queued(rows["waiting"]),
            replicas_now=len([pod for pod in pods if re.fullmatch(queries.pattern, pod)]),
        )

    def _from_activity(self, service: Workload) -> Demand | Reason:
        if blocker := _why_activity_will_not_do(service):
            return blocker
        pattern = self._own_pattern(service, [pod.name for pod in service.pods])
        if isinstance(pattern, Reason):
            return pattern
        ways = activity_queries(self.prometheus, self.dialect, service.namespace, pattern)
        queries = next((one for one in ways if self._gives_one_series(one.activity)), None)
        if not queries:
            return Reason(NoDemand.NOT_ONE_SERIES)

        rows = self._rows(queries)
        gpus_each = service.gpus / len(service.pods)
        # The peak also has the GPUs that went in the bucket, so their number is the larger of its two ends.
        most_gpus = np.fmax(rows["gpus"], np.pad(rows["gpus"], (1, 0), constant_values=np.nan)[:-1])
        highest = float(np.fmax.reduce(rows["peak"] / most_gpus, initial=0)) / queries.fully_busy
        if highest > SATURATED:
            return Reason(NoDemand.SATURATED, activity=highest)
        capacity = self._most_carried(service, rows["peak"] / most_gpus) * gpus_each
        if not capacity:
            return Reason(NoDemand.NO_REQUESTS)
        signal = LoadSignal(name="GPU activity", query=queries.activity, capacity=capacity)
        if not self._can_be_followed(signal):
            return Reason(NoDemand.NOT_ONE_SERIES)
        return Demand(
            server=None,
            signals=(signal,),
            buckets=self.reader.buckets,
            replicas_needed=rows["peak"] / capacity,
            needed_by_first_signal=rows["peak"] / capacity,
            replicas=rows["gpus"] / gpus_each,
            queued=np.full(len(self.reader.buckets), np.nan),
            replicas_now=len(service.pods),
        )

    def _most_carried(self, service: Workload, load_of_a_replica: Values) -> float:
        """Returns the highest load of one replica. Earlier pods count only until the present ones have had a day."""
        has_had_a_day = self.inventory.at - service.started >= DAY
        first = self.reader.buckets.index(service.started) + 1 if has_had_a_day else 0
        return float(np.fmax.reduce(load_of_a_replica[first:], initial=0))

    def _can_be_followed(self, signal: LoadSignal) -> bool:
        """Whether a signal's query gives one series, in each form in which it may be written for an autoscaler."""
        return all(map(self._gives_one_series, (signal.query, signal.recent_peak, signal.or_else(1))))

    def _own_pattern(self, service: Workload, pods: list[str]) -> str | Reason:
        """Returns a pattern for the names of some of a service's pods, which no other workload's pod fits."""
        pattern = pod_pattern(service, pods)
        if pattern is None:
            return Reason(NoDemand.PODS_DIFFER)
        for other in self._workloads_by_namespace[service.namespace]:
            if other.key != service.key and any(re.fullmatch(pattern, pod.name) for pod in other.pods):
                return Reason(NoDemand.NAMESAKE, other=other.label)
        return pattern

    def _rows(self, queries: ServerQueries | ActivityQueries) -> Mapping[str, Values]:
        """Returns each history query's answer at the end of every bucket, by its name."""
        buckets = self.reader.buckets
        target = fingerprint(queries.history)

        def fetch_row(name: str, query: str, span: range) -> dict[RowKey, Values]:
            return per_bucket(self.prometheus, lambda _: [query], lambda _: (target, name), buckets, span)

        def fetch(_: list[str], span: range) -> dict[RowKey, Values]:
            # A query also sees the last samples from before the span.
            history = queries.for_period(buckets.starts[span[0]] - HOUR, buckets.ends[span[-1]]).history
            found: dict[RowKey, Values] = {}
            for name, query in history.items():
                if query and span[:-1]:
                    found |= fetch_row(name, query, span[:-1])
            # The last bucket ends out of step with the others, and would take a further request for each row.
            for labels, value in self.prometheus.instant(all_in_one(history), buckets.ends[span[-1]]):
                row = found.setdefault((target, labels[ROW_LABEL]), np.full(len(buckets), np.nan))
                row[span[-1]] = value
            return found

        rows = self.reader.read_all("demand", [target], fetch)[target]
        unobserved = np.full(len(buckets), np.nan)
        return {
            name: np.nan_to_num(rows.get(name, unobserved), nan=np.nan, posinf=np.nan, neginf=np.nan)
            for name in queries.history
        }

    def _gives_one_series(self, query: str) -> bool:
        answer = self.prometheus.instant(query, self.inventory.at)
        return len(answer) == 1 and bool(np.isfinite(answer[0][1]))

    @cached_property
    def _workloads_by_namespace(self) -> Mapping[str, list[Workload]]:
        workloads = defaultdict(list)
        for workload in self.inventory.workloads.values():
            workloads[workload.namespace].append(workload)
        return workloads

    @cached_property
    def _reporters(self) -> dict[tuple[str, str], _Reporter]:
        """Every pod that reports how many requests it is running, by its namespace and name."""
        pod_labels = [label for pair in POD_LABELS for label in pair]
        reporters: dict[tuple[str, str], _Reporter] = {}
        for server in MODEL_SERVERS:
            by = ",".join(filter(None, [*pod_labels, server.model_label]))
            for load in filter(None, (server.running, server.waiting, server.cache_in_use)):
                for name in self.dialect.spellings(*load.names):
                    query = f"group by ({by}) ({self.prometheus.select(name)})"
                    for series, _ in self.prometheus.instant(query, self.inventory.at):
                        labels = next((pair for pair in POD_LABELS if pair[1] in series), POD_LABELS[0])
                        pod = series.get(labels[0], ""), series.get(labels[1], "")
                        if load is server.running:
                            reporters.setdefault(pod, _Reporter(server, labels))
                            reporters[pod].models.add(series.get(server.model_label or "", ""))
                        if pod in reporters:
                            reporters[pod].metric_names.add(name)
        return reporters


def _queued(waiting_per_replica: Values) -> Values:
    """Returns 1 where at least one request waits for each replica, 0 where fewer do, and NaN where that is unknown."""
    # Prometheus' mean of whole numbers can fall a hair short of 1.
    return np.where(np.isnan(waiting_per_replica), np.nan, waiting_per_replica.round(6) >= 1)


def _why_activity_will_not_do(service: Workload) -> Reason | None:
    """Says why a service's GPU activity is no measure of its demand, as far as that shows without its history."""
    if service.scaling.may_not_share_requests:
        return service.scaling.may_not_share_requests
    if service.has_shared_gpus or not all(pod.exact and pod.named for pod in service.pods):
        return Reason(NoDemand.NOT_ITS_OWN)
    activity = min(pod.recent_mean for pod in service.pods)
    return Reason(NoDemand.SATURATED, activity=activity) if activity > SATURATED else None
