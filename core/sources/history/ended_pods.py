"""Reads what the GPUs of ended pods did: by the pod's name in the GPU metrics, or else by where the pod was.

Without this, a rollout would wipe out a workload's rhythm and its quiet spell. Pods are named as "namespace/pod".
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from core.model.base import HOUR, replace
from core.model.cluster.history import Buckets, Values
from core.model.cluster.inventory import Inventory
from core.sources.hardware import Hardware
from core.sources.history.device_time import PodDeviceTime, busiest_of, cut_to_time
from core.sources.history.past_pods import PastPods
from core.sources.metrics.activity import COVERAGE, PEAK, ActivityReader, Readings
from core.sources.metrics.dialect import gpu_of
from core.sources.metrics.gpu_requests import GpuRequests
from core.sources.store.bucketed import BucketReader, Fetch, Rows

PodFinder = Callable[[PastPods], dict[str, set[str]]]
"""A function that returns the names of ended pods, by a key that starts with their namespace."""

# Pods are read so many at a time, which bounds memory however many there are.
PODS_AT_ONCE = 2000
# A cached scan asks only for these last hours, in which most ended pods have nothing to add.
LATELY = 4 * HOUR


@dataclass(frozen=True)
class EndedPods:
    inventory: Inventory
    hardware: Mapping[str, Hardware]
    reader: BucketReader
    by_gpu: ActivityReader
    by_name: ActivityReader
    requests: GpuRequests
    past: PastPods

    @property
    def buckets(self) -> Buckets:
        return self.reader.buckets

    def read(self, find: PodFinder, unnamed: Collection[str]) -> Iterator[tuple[str, list[PodDeviceTime]]]:
        """Yields the key of each ended pod that `find` names, with its time on each of its devices.

        `unnamed` has the keys whose pods the GPU metrics cannot be relied on to name.
        """
        key_of_pod = _keys_by_pod(find(self.past))
        recent_from = self.inventory.at - LATELY

        @cache
        def recent_pods() -> Collection[str]:
            return _keys_by_pod(find(replace(self.past, start=recent_from)))

        def fetch_by_name(pods: list[str], span: range) -> Readings:
            if self.buckets.starts[span.start] >= recent_from:
                pods = [pod for pod in pods if pod in recent_pods()]
            return self.by_name.fetch(pods, span)

        spans = [(pod, self._span_of(pod)) for pod in sorted(key_of_pod) if self._span_of(pod)]
        for first in range(0, len(spans), PODS_AT_ONCE):
            wanted = dict(spans[first : first + PODS_AT_ONCE])
            found = self._by_node({pod: span for pod, span in wanted.items() if key_of_pod[pod] in unnamed})
            found |= self._by_pod_name({pod: span for pod, span in wanted.items() if not found.get(pod)}, fetch_by_name)
            for pod in wanted:
                own_times = [self._cut_to_its_own_time(device_time) for device_time in found[pod]]
                if any(own_times):
                    yield key_of_pod[pod], [device_time for device_time in own_times if device_time]

    def _by_pod_name(self, wanted: Mapping[str, range], fetch: Fetch) -> dict[str, list[PodDeviceTime]]:
        """Reads the series that name each pod as their holder."""
        found: dict[str, list[PodDeviceTime]] = {}
        # The name of a present pod may have had no earlier holder.
        surely_ran = wanted.keys() - self._started.keys()
        for pod, devices in self.reader.read(self.by_name.scope.name, wanted, fetch, must_have_rows=surely_ran).items():
            found[pod] = []
            for device, values in sorted(devices.items()):
                found[pod].append(PodDeviceTime(pod, 1, None, self.by_name, [(pod, device)], values))
        return found

    def _by_node(self, wanted: Mapping[str, range]) -> dict[str, list[PodDeviceTime]]:
        """Gives each pod the activity of the nodes that it was on, if those are still there."""
        units_by_pod = self.reader.read("whereabouts", wanted, self.requests.nodes_of_pods)
        nodes = {node for rows in units_by_pod.values() for node in rows if node in self.hardware}
        gpus = {gpu_of(device.id) for node in nodes for device in self.hardware[node].devices}
        history = self.reader.read_all("whole-gpu", gpus, self.by_gpu.fetch)

        found: dict[str, list[PodDeviceTime]] = {}
        for pod, units_by_node in units_by_pod.items():
            found[pod] = []
            for node in sorted(units_by_node.keys() & nodes):
                found[pod] += self._on_node(pod, self.hardware[node], units_by_node[node], history)
        return found

    def _on_node(
        self, pod: str, hardware: Hardware, units: Values, history: Mapping[str, Rows]
    ) -> Iterator[PodDeviceTime]:
        """Yields a pod's time on each GPU that it requested.

        Unless it had all of a node's, each is the busiest there.
        """
        devices = [device.id for device in hardware.devices]
        if not devices or not hardware.all_devices_report:
            return
        requested = int(np.nan_to_num(units).max())
        groups = [[device] for device in devices] if requested == len(devices) else [devices] * requested
        for group in groups:
            values = np.where(units > 0, busiest_of(group, history, self.buckets), np.nan)
            yield PodDeviceTime(pod, 1, None, self.by_gpu, [(gpu_of(device), device) for device in group], values)

    def _cut_to_its_own_time(self, device_time: PodDeviceTime) -> PodDeviceTime | None:
        """Drops what belongs to a present pod of the same name. Returns None if nothing is left."""
        own = cut_to_time(device_time.values, self.buckets, end=self._name_taken_at(device_time.pod))
        if successor_started := self._started.get(device_time.pod):
            # A sample on the hour is in the bucket that it ends.
            handover = self.buckets.index(successor_started - 1)
            # Samples in the new pod's first bucket may be its own, unless the old one was there just before.
            if handover == 0 or not own[COVERAGE, handover - 1] > 0:
                own[COVERAGE, handover] = 0
        return replace(device_time, values=own) if own[[PEAK, COVERAGE]].any() else None

    def _span_of(self, pod: str) -> range:
        """Returns the buckets in which an ended pod may have run."""
        return range(np.count_nonzero(self.buckets.starts < self._name_taken_at(pod)))

    def _name_taken_at(self, pod: str) -> float:
        """Returns when a present pod took over a name, or else the time of the scan."""
        return self._started.get(pod, self.inventory.at)

    @cached_property
    def _started(self) -> dict[str, float]:
        """When each present pod started."""
        workloads = self.inventory.workloads.values()
        return {f"{workload.namespace}/{pod.name}": pod.started for workload in workloads for pod in workload.pods}


def _keys_by_pod(names_by_key: Mapping[str, set[str]]) -> dict[str, str]:
    """Turns pod names by key into the key of each "namespace/pod"."""
    keys = {}
    for key, names in names_by_key.items():
        namespace = key.partition("/")[0]
        for name in names:
            keys[f"{namespace}/{name}"] = key
    return keys
