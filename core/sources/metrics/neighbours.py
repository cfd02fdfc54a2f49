"""What other exporters add where they are scraped: OpenCost's prices and vLLM's throughput."""

from collections.abc import Iterator, Sequence

from core.model.cluster.history import Throughput
from core.model.cluster.inventory import Workload
from core.sources.metrics.batching import SELECTOR_CHARS
from core.sources.metrics.prometheus import Prometheus
from core.sources.metrics.promql import one_of

TOKENS = "vllm:generation_tokens_total"


def opencost_rates(prometheus: Prometheus, at: float) -> dict[str, tuple[float, float | None]]:
    """By node: dollars an hour for what OpenCost counts as one GPU, and how many it counts."""

    def by_node(metric: str) -> dict[str, float]:
        rows = prometheus.instant(f"max by (node) ({prometheus.select(metric)} > 0 < Inf)", at)
        return {labels.get("node", ""): value for labels, value in rows}

    counts = by_node("node_gpu_count")
    return {node: (rate, counts.get(node)) for node, rate in by_node("node_gpu_hourly_cost").items()}


def throughputs(
    prometheus: Prometheus, services: Sequence[Workload], start: float, at: float
) -> Iterator[tuple[str, Throughput]]:
    over = f"[{at - start:.0f}s:5m]"
    for service in services:
        pods = one_of("pod", (pod.name for pod in service.pods))
        if len(pods) > SELECTOR_CHARS:
            continue
        tokens = prometheus.select(TOKENS, one_of("namespace", [service.namespace]), pods)
        # The inner maximum merges duplicate scrapes; the sum adds up a pod's engines and models.
        each = f"sum by (pod) (max by (pod,engine,model_name) (rate({tokens}[5m])))"
        peaks = [prometheus.instant(f"max_over_time({how}({each}){over})", at) for how in ("sum", "max")]
        if all(peaks):
            yield service.key, Throughput(together=peaks[0][0][1], one_replica=peaks[1][0][1])
