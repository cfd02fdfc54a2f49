"""Reads a period for showback: a hundred nodes at a time, so that memory does not grow with the fleet."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.model.base import HOUR
from core.model.cache import Cache
from core.model.cluster.history import Buckets
from core.model.cluster.inventory import Pod
from core.model.cluster.occupancy import NodeGpuHours
from core.sources.inventory import InventoryBuilder
from core.sources.memory import Memory
from core.sources.metrics.activity import ActivityReader
from core.sources.metrics.allocations import OBSERVED, Allocations
from core.sources.metrics.bucketed import BucketReader, Fetch, Rows
from core.sources.metrics.dialect import Dialect
from core.sources.metrics.gpu_requests import GpuRequests
from core.sources.metrics.prometheus import Prometheus
from core.sources.metrics.scopes import DevicesByHolderScope
from core.sources.occupancy import NodeHistory
from core.sources.past_nodes import PastNodes
from core.sources.tenants import Tenants

NODES_AT_ONCE = 100


@dataclass(frozen=True)
class Period:
    prometheus: Prometheus
    dialect: Dialect
    census: InventoryBuilder
    start: int
    end: int
    noise_floor: float
    cache: Cache | None
    cache_prefix: str

    @cached_property
    def buckets(self) -> Buckets:
        """Clock hours, with the first and the last cut to the period."""
        whole = Buckets.between(self.start, self.end)
        return Buckets(starts=np.maximum(whole.starts, self.start), ends=whole.ends, step=HOUR)

    def occupancies(self, advance: Callable[[int, int], None]) -> Iterator[NodeGpuHours]:
        memory = Memory(self.cache, f"{self.cache_prefix}:memory")
        past = PastNodes(self.prometheus, self.dialect, self.census, self.start, self.end, memory)
        tenants = Tenants(self.prometheus, self.census, self.start, self.end, memory)
        for first in range(0, len(past.names), NODES_AT_ONCE):
            advance(first, len(past.names))
            names = past.names[first : first + NODES_AT_ONCE]
            allocations = self._read("allocations", names, lambda buckets: self._allocations(buckets).by_node)
            cards = self._read(
                DevicesByHolderScope.name, {card for name in names for card in past.cards(name)}, self._activity
            )
            for name in names:
                node, hardware = past.describe(name, _most_offered(allocations[name]))
                activity = {row: values for card in past.cards(name) for row, values in cards[card].items()}
                readings = allocations[name], activity, self._pods[name], self.noise_floor
                yield NodeHistory(node, hardware, self.buckets, *readings).occupancy(tenants.of, past.is_guessed(name))
        memory.save(self.end)

    def peaks(self, namespaces: Collection[str]) -> dict[str, dict[str, float]]:
        """By namespace and resource: the most that its scheduled pods had requested at once."""
        found = self._read("peaks", namespaces, lambda buckets: self._allocations(buckets).peaks)
        return {name: {r: float(np.nan_to_num(v).max()) for r, v in rows.items()} for name, rows in found.items()}

    @cached_property
    def _pods(self) -> dict[str, dict[str, Pod]]:
        pods: dict[str, dict[str, Pod]] = defaultdict(dict)
        for workload in self.census.inventory.workloads.values():
            for pod in workload.pods:
                pods[pod.node][f"{workload.namespace}/{pod.name}"] = pod
        return pods

    def _allocations(self, buckets: Buckets) -> Allocations:
        return Allocations(GpuRequests(self.prometheus, buckets, self.census.objects.pod_uids))

    def _activity(self, buckets: Buckets) -> Fetch:
        return ActivityReader(
            self.prometheus, self.dialect, DevicesByHolderScope(self.dialect), buckets, self.noise_floor
        ).fetch

    def _read(self, kind: str, targets: Collection[str], fetcher: Callable[[Buckets], Fetch]) -> dict[str, Rows]:
        """Only a last bucket can be short, so a short first one is read by itself."""
        starts, ends, found = self.buckets.starts, self.buckets.ends, defaultdict[str, Rows](dict)
        head = int(self.start % HOUR > 0)
        for part, cache in ((slice(head), None), (slice(head, None), self.cache)):
            buckets = Buckets(starts=starts[part], ends=ends[part], step=HOUR)
            wanted = dict.fromkeys(targets if len(buckets) else (), range(len(buckets)))
            reader = BucketReader(buckets, cache, self.cache_prefix, lambda *_: None)
            for target, rows in reader.read(kind, wanted, fetcher(buckets)).items():
                for row, values in rows.items():
                    whole = found[target].setdefault(row, np.full((*values.shape[:-1], len(starts)), np.nan))
                    whole[..., part] = values
        return found


def _most_offered(rows: Rows) -> dict[str, float]:
    levels = {row[1:]: hours / rows[OBSERVED] for row, hours in rows.items() if row[0] == " " and row != OBSERVED}
    return {resource: most for resource, level in levels.items() if (most := round(np.nan_to_num(level).max()))}
