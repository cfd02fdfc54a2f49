"""What the GPUs of pods that have ended did: by the pod's name in DCGM, or else by where the pod was."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from core.model.base import HOUR
from core.model.cluster.history import Buckets, Values
from core.model.cluster.inventory import Inventory
from core.sources.hardware import Hardware
from core.sources.metrics.activity import COVERAGE, PEAK, ActivityReader, Readings
from core.sources.metrics.bucketed import BucketReader, Rows
from core.sources.metrics.dialect import card_of
from core.sources.metrics.gpu_requests import GpuRequests
from core.sources.metrics.past_pods import PastPods
from core.sources.metrics.tenures import PodDeviceTime, cut, on_devices

Finder = Callable[[PastPods], dict[str, set[str]]]
"""Names of ended pods, by a key that starts with their namespace."""

# Pods are read so many at a time, which bounds memory however many there are.
AT_ONCE = 2000
# A cached scan asks only for these last hours, in which most ended pods have nothing to add.
LATELY = 4 * HOUR


@dataclass(frozen=True)
class EndedPods:
    inventory: Inventory
    hardware: Mapping[str, Hardware]
    reader: BucketReader
    by_card: ActivityReader
    by_name: ActivityReader
    requests: GpuRequests
    past: PastPods

    @property
    def buckets(self) -> Buckets:
        return self.reader.buckets

    def read(self, find: Finder, unnamed: Collection[str]) -> Iterator[tuple[str, list[PodDeviceTime]]]:
        """Each pod's key and tenures. `unnamed` are the keys whose pods DCGM cannot be relied on to name."""
        keys = _targets(find(self.past))
        lately = cache(lambda: _targets(find(replace(self.past, start=self.inventory.at - LATELY))))

        def fetch(targets: list[str], span: range) -> Readings:
            if self.buckets.starts[span.start] >= self.inventory.at - LATELY:
                targets = [target for target in targets if target in lately()]
            return self.by_name.fetch(targets, span)

        spans = [(t, span) for t in sorted(keys) if (span := range((self.buckets.starts < self._until(t)).sum()))]
        for first in range(0, len(spans), AT_ONCE):
            wanted = dict(spans[first : first + AT_ONCE])
            found = self._by_place({target: span for target, span in wanted.items() if keys[target] in unnamed})
            others = {target: span for target, span in wanted.items() if not found.get(target)}
            for target, devices in self.reader.read(self.by_name.scope.name, others, fetch).items():
                found[target] = [
                    PodDeviceTime(target, 1, None, self.by_name, [(target, device)], values)
                    for device, values in sorted(devices.items())
                ]
            for target in wanted:
                if tenures := list(filter(None, (self._own_time(target, tenure) for tenure in found[target]))):
                    yield keys[target], tenures

    def _by_place(self, wanted: Mapping[str, range]) -> dict[str, list[PodDeviceTime]]:
        """Each pod is given the busiest GPU of the node that it was on, if that node is still there."""
        places = self.reader.read("whereabouts", wanted, self.requests.whereabouts)
        nodes = {node for rows in places.values() for node in rows if node in self.hardware}
        cards = {card_of(device.id) for node in nodes for device in self.hardware[node].devices}
        history = self.reader.read("whole-card", dict.fromkeys(cards, range(len(self.buckets))), self.by_card.fetch)
        return {
            target: [
                t for node in sorted(rows.keys() & nodes) for t in self._on_node(target, node, rows[node], history)
            ]
            for target, rows in places.items()
        }

    def _on_node(self, target: str, node: str, units: Values, history: Mapping[str, Rows]) -> Iterator[PodDeviceTime]:
        devices, count = [device.id for device in self.hardware[node].devices], int(np.nan_to_num(units).max())
        if devices and self.hardware[node].all_devices_report:
            for group in [[device] for device in devices] if len(devices) == count else [devices] * count:
                values = np.where(units > 0, on_devices(group, history, self.buckets), np.nan)
                yield PodDeviceTime(
                    target, 1, None, self.by_card, [(card_of(device), device) for device in group], values
                )

    def _own_time(self, target: str, tenure: PodDeviceTime) -> PodDeviceTime | None:
        own = cut(tenure.values, self.buckets, end=self._until(target))
        if target in self._started:
            last = self.buckets.index(self._started[target] - 1)  # a sample on the hour is in the bucket that it ends
            # Samples in the new pod's first bucket may be its own, unless the old one was there just before.
            own[COVERAGE, last] *= last > 0 and own[COVERAGE, last - 1] > 0
        return replace(tenure, values=own) if own[[PEAK, COVERAGE]].any() else None

    def _until(self, target: str) -> float:
        """A name that a present pod has taken over is read only up to that pod's start."""
        return self._started.get(target, self.inventory.at)

    @cached_property
    def _started(self) -> dict[str, float]:
        return {f"{w.namespace}/{pod.name}": pod.started for w in self.inventory.workloads.values() for pod in w.pods}


def _targets(pods: Mapping[str, set[str]]) -> dict[str, str]:
    """The key of each "namespace/pod"."""
    return {f"{key.partition('/')[0]}/{name}": key for key, names in pods.items() for name in names}
