"""Reads the GPU prices that OpenCost exports, where it is scraped."""

from typing import NamedTuple

from core.sources.store.prometheus import Prometheus


class OpenCostRate(NamedTuple):
    """A node's price for what OpenCost counts as one GPU, which may be a slice or a turn on one."""

    usd_per_hour: float
    counted_gpus: float | None

    def per_whole_gpu(self, gpus: float) -> float:
        """Returns the hourly price of one whole GPU, on a node that really has `gpus`."""
        if not self.counted_gpus or not gpus:
            return self.usd_per_hour
        return self.usd_per_hour * self.counted_gpus / gpus


def opencost_rates(prometheus: Prometheus, at: float) -> dict[str, OpenCostRate]:
    """Returns the rate of each node that OpenCost prices."""

    def by_node(metric: str) -> dict[str, float]:
        rows = prometheus.instant(f"max by (node) ({prometheus.select(metric)} > 0 < Inf)", at)
        return {labels.get("node", ""): value for labels, value in rows}

    counts = by_node("node_gpu_count")
    return {node: OpenCostRate(rate, counts.get(node)) for node, rate in by_node("node_gpu_hourly_cost").items()}
