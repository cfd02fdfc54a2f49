"""Reads, hour by hour, what pods did apart from their GPUs: the requests that they answered, their CPU and restarts.

Pods are named as "namespace/pod".
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from core.model.base import HOUR, fingerprint
from core.model.cluster.history import Values
from core.model.cluster.witnesses import LOOPING_RESTARTS
from core.sources.exporters.exporter import ModelServer
from core.sources.metrics.dialect import Dialect
from core.sources.store.batching import SELECTOR_CHARS, batches
from core.sources.store.bucketed import BucketReader, RowKey, per_bucket
from core.sources.store.prometheus import Labels, Prometheus
from core.sources.store.promql import in_pods, one_of

CPU_SECONDS = "container_cpu_usage_seconds_total"
RESTARTS = "kube_pod_container_status_restarts_total"
READY = "kube_pod_container_status_ready"
# No server names its own pod. These are the labels that the usual scrape configurations add.
POD_LABELS = (("namespace", "pod"), ("kubernetes_namespace", "kubernetes_pod_name"))
# A counter's rise between two buckets is in neither of them, unless each reaches this far into the one before.
OVERLAP_SECONDS = 300

Queries = Callable[[list[str], int], list[str]]
"""A function that writes PromQL about some pods, for a bucket of so many seconds."""


@dataclass(frozen=True)
class PodCounterReader:
    prometheus: Prometheus
    dialect: Dialect
    reader: BucketReader
    span: range
    """The buckets to read."""

    def requests(self, server: ModelServer, names: tuple[str, ...], pods: Iterable[str]) -> dict[str, Values]:
        """Returns how far some of a server's counters of requests rose, for each pod that has them."""
        counters = self.dialect.spellings(*names)

        def queries(pods: list[str], seconds: int) -> list[str]:
            found = []
            for namespace_label, pod_label in POD_LABELS:
                by = f"{namespace_label},{pod_label}"
                by_series = ",".join([by, *server.series_labels])
                for counter in counters:
                    series = self.prometheus.select(counter, in_pods(pods, namespace_label, pod_label))
                    rise = f"increase({series}[{seconds + OVERLAP_SECONDS}s])"
                    found.append(f"sum by ({by}) (max by ({by_series}) ({rise}))")
                    # A series that is made for its first request starts at 1, which `increase` does not see.
                    before = f"{series} offset {seconds}s"
                    found.append(f"max by ({by}) (({series} unless {before}) and on ({by}) {before})")
            return found

        return self._read(f"requests-{fingerprint(names)}", pods, queries) if counters else {}

    def cpu_cores(self, pods: Iterable[str]) -> dict[str, Values]:
        """Returns the mean number of cores that each pod used, for the pods that cAdvisor reports on."""

        def queries(pods: list[str], seconds: int) -> list[str]:
            series = self.prometheus.select(CPU_SECONDS, in_pods(pods))
            # The pod's own total is a series too, so the busiest series is the whole pod, or else its main container.
            return [f"max by (namespace,pod) (rate({series}[{max(seconds, OVERLAP_SECONDS)}s]))"]

        return self._read("cpu", pods, queries) if self.dialect.spellings(CPU_SECONDS) else {}

    def failed_starts(self, gpu_containers: Mapping[str, Collection[str]]) -> dict[str, Values]:
        """Returns how often an hour each pod's GPU containers restarted, for the pods in which they do so now.

        An hour in which a container was mostly ready does not count, since it may then have done its job.
        """
        if not self.dialect.spellings(RESTARTS):
            return {}
        looping = {}
        for batch in batches(sorted(gpu_containers), 2 * SELECTOR_CHARS):
            query = f"increase({self.prometheus.select(RESTARTS, in_pods(batch))}[1h]) >= {LOOPING_RESTARTS}"
            for labels, _ in self.prometheus.instant(query, self.reader.buckets.ends[-1]):
                if labels.get("container") in gpu_containers.get(_pod_of(labels), ()):
                    looping[_pod_of(labels)] = labels["container"]

        def queries(pods: list[str], _: int) -> list[str]:
            matchers = [in_pods(pods), one_of("container", (looping[pod] for pod in pods))]
            restarts = f"increase({self.prometheus.select(RESTARTS, *matchers)}[{HOUR}s])"
            ready = f"avg_over_time({self.prometheus.select(READY, *matchers)}[{HOUR}s]) > 0.5"
            return [f"max by (namespace,pod) ({restarts} unless on (namespace,pod,container) {ready})"]

        return self._read("restarts", looping, queries)

    def _read(self, kind: str, pods: Iterable[str], queries: Queries) -> dict[str, Values]:
        def fetch(pods: list[str], span: range) -> dict[RowKey, Values]:
            return per_bucket(
                self.prometheus,
                lambda seconds: queries(pods, seconds),
                lambda labels: (_pod_of(labels), ""),
                self.reader.buckets,
                span,
            )

        rows_by_pod = self.reader.read(kind, dict.fromkeys(pods, self.span), fetch)
        return {pod: rows[""] for pod, rows in rows_by_pod.items() if rows}


def _pod_of(labels: Labels) -> str:
    for namespace, pod in POD_LABELS:
        if pod in labels:
            return f"{labels.get(namespace, '')}/{labels[pod]}"
    return ""
