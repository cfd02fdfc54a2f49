"""Finds when the store has no GPU samples, so that what was cached of those times is read again once it has them."""

from itertools import product

import numpy as np

from core.model.cluster.history import Buckets, Mask, first_to_last
from core.sources.inventory import InventoryBuilder
from core.sources.metrics.dialect import Dialect, gpu_of
from core.sources.metrics.scopes import DeviceScope
from core.sources.store.bucketed import per_bucket
from core.sources.store.prometheus import Prometheus

# One GPU of each of so many nodes stands for the store, since asking about all would cost much of a scan.
NODES_ASKED = 2


def store_gaps(prometheus: Prometheus, dialect: Dialect, builder: InventoryBuilder, buckets: Buckets) -> Mask:
    """Returns the buckets at whose end the store has no sample of the GPUs that should go back furthest."""
    gaps = np.full(len(buckets), True)
    # The first series nearly always has every bucket that the others have, so they are asked only about its gaps.
    for gpu, metric in product(_oldest_gpus(builder), dialect.metrics_of_every_gpu):
        if not gaps.any():
            break
        selectors = [prometheus.select(metric.name, one.matchers) for one in DeviceScope(dialect).selections([gpu])]
        query = " or ".join(f"group({dialect.fresh(selector)})" for selector in selectors)
        gaps &= _is_empty(prometheus, query, buckets, first_to_last(gaps))
    return gaps


def _is_empty(prometheus: Prometheus, query: str, buckets: Buckets, span: range) -> Mask:
    """Returns the buckets for which a query has no answer. It is asked only about those of one span."""
    rows = per_bucket(prometheus, lambda _: [query], lambda _: ("", ""), buckets, span)
    return np.isnan(rows.get(("", ""), np.full(len(buckets), np.nan)))


def _oldest_gpus(builder: InventoryBuilder) -> list[str]:
    """Returns a GPU of each of the nodes whose pods have run longest."""
    pods = [pod for workload in builder.inventory.workloads.values() for pod in workload.pods]
    oldest_first = [pod.node for pod in sorted(pods, key=lambda pod: (pod.started, pod.node))]
    nodes = [builder.hardware[name] for name in dict.fromkeys([*oldest_first, *sorted(builder.hardware)])]
    return [gpu_of(min(device.id for device in node.devices)) for node in nodes if node.devices][:NODES_ASKED]
