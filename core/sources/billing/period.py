"""Reads a period for the bill. It goes a hundred nodes at a time, so that memory does not grow with the fleet."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from core.model.base import HOUR
from core.model.cache import Cache, FactStore
from core.model.cluster.history import Buckets
from core.model.cluster.inventory import Pod
from core.model.cluster.occupancy import NodeGpuHours
from core.sources.allocators import manifest_name
from core.sources.billing.allocations import Allocations
from core.sources.billing.occupancy import NodeHistory, offered_units
from core.sources.billing.past_nodes import PastNodes
from core.sources.billing.remembered import RememberedFacts
from core.sources.billing.tenants import Tenants
from core.sources.inventory import InventoryBuilder
from core.sources.metrics.activity import ActivityReader
from core.sources.metrics.dialect import Dialect
from core.sources.metrics.gpu_requests import GpuRequests
from core.sources.metrics.scopes import DevicesByHolderScope
from core.sources.metrics.store_gaps import store_gaps
from core.sources.store.bucketed import BucketReader, Fetch, Rows
from core.sources.store.prometheus import Prometheus

NODES_AT_ONCE = 100


@dataclass(frozen=True)
class Period:
    """The time between `start` and `end`, and the means to read who had which GPUs in it."""

    prometheus: Prometheus
    dialect: Dialect
    builder: InventoryBuilder
    start: int
    end: int
    noise_floor: float
    cache: Cache | None
    cache_prefix: str

    @cached_property
    def buckets(self) -> Buckets:
        """The period's clock hours, with the first and the last cut to fit."""
        whole = Buckets.between(self.start, self.end)
        return Buckets(starts=np.maximum(whole.starts, self.start), ends=whole.ends, step=HOUR)

    def nodes(self, advance: Callable[[int, int], None], facts: FactStore | None) -> Iterator[NodeGpuHours]:
        """Yields the GPU-hours of each node. `advance` is told how many nodes of how many have been read."""
        cached = self.cache.get_many([f"{self.cache_prefix}:memory"])[0] if self.cache else None
        remembered = RememberedFacts(facts, cached)
        past = PastNodes(self.prometheus, self.dialect, self.builder, self.start, self.end, remembered)
        tenants = Tenants(self.prometheus, self.builder, self.start, self.end, remembered)
        for first in range(0, len(past.names), NODES_AT_ONCE):
            advance(first, len(past.names))
            for history in self._histories(past.names[first : first + NODES_AT_ONCE], past):
                yield history.gpu_hours(tenants.of, past.is_guessed(history.node.name))
        remembered.save(self.builder.inventory.at)

    def peak_requests(self, namespaces: Collection[str]) -> dict[str, dict[str, float]]:
        """Returns the most that each namespace's scheduled pods had requested at once, by GPU resource."""
        peaks = {}
        for namespace, rows in self._read("peaks", namespaces, lambda part: self._allocations(part).peaks).items():
            peaks[namespace] = {manifest_name(name): float(np.nan_to_num(row).max()) for name, row in rows.items()}
        return peaks

    def _histories(self, names: list[str], past: PastNodes) -> Iterator[NodeHistory]:
        """Reads some nodes' requests and activity together, and yields them node by node."""
        allocations = self._read("allocations", names, lambda part: self._allocations(part).by_node)
        gpu_ids = {gpu for name in names for gpu in past.gpu_ids(name)}
        activity_by_gpu = self._read(DevicesByHolderScope.name, gpu_ids, self._activity)
        for name in names:
            node, hardware = past.describe(name, _most_offered(allocations[name]))
            activity: Rows = {}
            for gpu in past.gpu_ids(name):
                activity |= activity_by_gpu[gpu]
            present = self._present_pods[name]
            yield NodeHistory(node, hardware, self.buckets, allocations[name], activity, present, self.noise_floor)

    @cached_property
    def _present_pods(self) -> dict[str, dict[str, Pod]]:
        """The pods that hold GPUs now, by node and then by "namespace/pod"."""
        pods: dict[str, dict[str, Pod]] = defaultdict(dict)
        for workload in self.builder.inventory.workloads.values():
            for pod in workload.pods:
                pods[pod.node][f"{workload.namespace}/{pod.name}"] = pod
        return pods

    def _allocations(self, buckets: Buckets) -> Allocations:
        return Allocations(GpuRequests(self.prometheus, buckets, self.builder.objects.pod_uids))

    def _activity(self, buckets: Buckets) -> Fetch:
        scope = DevicesByHolderScope(self.dialect)
        return ActivityReader(self.prometheus, self.dialect, scope, buckets, self.noise_floor).fetch

    def _read(self, kind: str, targets: Collection[str], fetch_for: Callable[[Buckets], Fetch]) -> dict[str, Rows]:
        """Reads some targets' rows for the whole period.

        A reader allows only its last bucket to be short. So a short first hour is read by itself, and is not cached.
        """
        find_gaps = partial(store_gaps, self.prometheus, self.dialect, self.builder)
        short_hours = 1 if self.start % HOUR else 0
        found: dict[str, Rows] = defaultdict(dict)
        for part, cache in ((slice(short_hours), None), (slice(short_hours, None), self.cache)):
            buckets = Buckets(starts=self.buckets.starts[part], ends=self.buckets.ends[part], step=HOUR)
            if not len(buckets):
                continue
            reader = BucketReader(buckets, cache, self.cache_prefix, find_gaps)
            for target, rows in reader.read_all(kind, targets, fetch_for(buckets)).items():
                for row, values in rows.items():
                    whole = found[target].setdefault(row, np.full((*values.shape[:-1], len(self.buckets)), np.nan))
                    whole[..., part] = values
        return found


def _most_offered(allocations: Rows) -> dict[str, float]:
    """Returns the most units of each GPU resource that a node offered in any hour."""
    most = {resource: round(units.max()) for resource, units in offered_units(allocations).items()}
    return {resource: units for resource, units in most.items() if units}
