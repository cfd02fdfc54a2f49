"""Turns each GPU's buckets into the tracks of the workload that held it, and of no other."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from core.model.base import HOUR
from core.model.cluster import Inventory, Pod, Workload
from core.model.history import Buckets, Track, Values
from core.sources.metrics.activity import COVERAGE, PEAK, ActivityReader, Readings
from core.sources.metrics.bucketed import BucketReader, Rows
from core.sources.metrics.dialect import card_of
from core.sources.metrics.past_pods import Family, PastPods
from core.sources.metrics.tenures import Relay, Tenure, cut, date_last_work

Finder = Callable[[PastPods], dict[str, set[str]]]
"""Names of ended pods, by a key that starts with their namespace."""

# Ended pods are read so many at a time, which bounds memory however many there are.
ENDED_AT_ONCE = 2000
# A cached scan asks only for these last hours, in which most ended pods have nothing to add.
LATELY = 4 * HOUR


@dataclass(frozen=True)
class TrackReader:
    inventory: Inventory
    reader: BucketReader
    by_card: ActivityReader
    by_name: ActivityReader
    past: PastPods

    @property
    def buckets(self) -> Buckets:
        return self.reader.buckets

    def of_workloads(self, workloads: list[Workload], families: Mapping[str, Family]) -> dict[str, tuple[Track, ...]]:
        cards = self._cards([pod for workload in workloads for pod in workload.pods])
        relays: dict[str, Relay] = defaultdict(Relay)
        for key, ended in self._ended(lambda past: past.of_workloads(families)):
            present = self.inventory.workloads[key].pods[0]
            relays[key].add([replace(tenure, gpus=present.gpus / present.units) for tenure in ended])
        tenures = {
            w.key: [*(tenure for pod in w.pods for tenure in self._present(pod, cards)), *relays[w.key].tenures]
            for w in workloads
        }
        date_last_work(tenures.values(), self.buckets)
        return {key: tuple(tenure.track() for tenure in held) for key, held in tenures.items()}

    def of_hubs(self, namespaces: list[str]) -> dict[str, tuple[Track, ...]]:
        tracks: dict[str, list[Track]] = {namespace: [] for namespace in namespaces}
        for namespace, ended in self._ended(lambda past: past.of_hubs(namespaces)):
            # A user's notebook comes back under one name, on any card, and only its runs matter.
            for tenure in ended[1:]:
                ended[0].absorb(tenure)
            tracks[namespace].append(ended[0].track())
        return {namespace: tuple(found) for namespace, found in tracks.items()}

    def _cards(self, pods: list[Pod]) -> dict[str, Rows]:
        wanted: dict[str, range] = {}
        for pod in sorted(pods, key=lambda pod: -pod.started):  # the oldest holder of a card wins
            span = range(min(self.buckets.index(pod.started), len(self.buckets) - 1), len(self.buckets))
            wanted |= dict.fromkeys(map(card_of, pod.devices), span)
        return self.reader.read(self.by_card.scope.name, wanted, self.by_card.fetch)

    def _present(self, pod: Pod, cards: Mapping[str, Rows]) -> Iterator[Tenure]:
        groups = [[device] for device in pod.devices] if pod.exact else [list(pod.devices)]
        nothing = np.full((4, len(self.buckets)), np.nan)
        for devices in groups:
            each = np.array([cards[card_of(device)].get(device, nothing) for device in devices])
            # Not knowing which device is its own, take the busiest, and the one seen least.
            values = np.fmax.reduce(each)
            values[COVERAGE] = np.nan_to_num(each[:, COVERAGE]).min(axis=0)
            keys = [(card_of(device), device) for device in devices]
            own = cut(values, self.buckets, start=pod.started)
            yield Tenure(pod.name, pod.gpus / len(groups), pod.started, self.by_card, keys, own)

    def _ended(self, find: Finder) -> Iterator[tuple[str, list[Tenure]]]:
        """Each ended pod's key and tenures."""
        keys = _targets(find(self.past))
        lately = cache(lambda: _targets(find(replace(self.past, start=self.inventory.at - LATELY))))

        def fetch(targets: list[str], span: range) -> Readings:
            if self.buckets.starts[span.start] >= self.inventory.at - LATELY:
                targets = [target for target in targets if target in lately()]
            return self.by_name.fetch(targets, span)

        wanted = [(t, span) for t in sorted(keys) if (span := range((self.buckets.starts < self._until(t)).sum()))]
        for first in range(0, len(wanted), ENDED_AT_ONCE):
            rows = self.reader.read(self.by_name.scope.name, dict(wanted[first : first + ENDED_AT_ONCE]), fetch)
            for target, devices in rows.items():
                each = (self._ended_on(target, device, values) for device, values in sorted(devices.items()))
                if tenures := list(filter(None, each)):
                    yield keys[target], tenures

    def _ended_on(self, target: str, device: str, values: Values) -> Tenure | None:
        own = cut(values, self.buckets, end=self._until(target))
        if target in self._started:
            last = self.buckets.index(self._started[target] - 1)  # a sample on the hour is in the bucket that it ends
            # Samples in the new pod's first bucket may be its own, unless the old one was there just before.
            own[COVERAGE, last] *= last > 0 and own[COVERAGE, last - 1] > 0
        if not own[[PEAK, COVERAGE]].any():
            return None
        return Tenure(f"{target.partition('/')[2]} (ended)", 1, None, self.by_name, [(target, device)], own)

    def _until(self, target: str) -> float:
        """A name that a present pod has taken over is read only up to that pod's start."""
        return self._started.get(target, self.inventory.at)

    @cached_property
    def _started(self) -> dict[str, float]:
        return {f"{w.namespace}/{pod.name}": pod.started for w in self.inventory.workloads.values() for pod in w.pods}


def _targets(pods: Mapping[str, set[str]]) -> dict[str, str]:
    """The key of each "namespace/pod"."""
    return {f"{key.partition('/')[0]}/{name}": key for key, names in pods.items() for name in names}
