"""Reads what model servers say of their own work, where they are scraped."""

from collections.abc import Sequence

from core.model.cluster.history import Throughput
from core.model.cluster.inventory import Workload
from core.model.cluster.kinds import WorkloadClass
from core.sources.exporters import MODEL_SERVERS
from core.sources.exporters.exporter import ModelServer
from core.sources.metrics.dialect import Dialect
from core.sources.store.batching import SELECTOR_CHARS
from core.sources.store.prometheus import Prometheus
from core.sources.store.promql import in_pods


def read_throughput(
    prometheus: Prometheus, dialect: Dialect, workloads: Sequence[Workload], start: float, end: float
) -> dict[str, Throughput]:
    """Returns the peak throughput of each service with several replicas that reports any, by workload key."""
    servers = [server for server in MODEL_SERVERS if server.generated_tokens in dialect.metric_names]
    found = {}
    for workload in workloads:
        if workload.category is not WorkloadClass.SERVICE or len(workload.pods) < 2:
            continue
        for server in servers:
            if throughput := _peak_throughput(prometheus, server, workload, start, end):
                found[workload.key] = throughput
    return found


def _peak_throughput(
    prometheus: Prometheus, server: ModelServer, service: Workload, start: float, end: float
) -> Throughput | None:
    its_pods = in_pods(f"{service.namespace}/{pod.name}" for pod in service.pods)
    if len(its_pods) > SELECTOR_CHARS:
        return None
    tokens = prometheus.select(server.generated_tokens or "", its_pods)
    # The inner maximum merges duplicate scrapes, and the sum adds up a pod's engines and models.
    by_pod = f"sum by (pod) (max by ({','.join(['pod', *server.series_labels])}) (rate({tokens}[5m])))"

    def peak(aggregation: str) -> float | None:
        rows = prometheus.instant(f"max_over_time({aggregation}({by_pod})[{end - start:.0f}s:5m])", end)
        return next((value for _, value in rows), None)

    together = peak("sum")
    one_replica = peak("max")
    if together is None or one_replica is None:
        return None
    return Throughput(server=server.name, together=together, one_replica=one_replica)
