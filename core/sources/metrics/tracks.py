"""Turns each GPU's buckets into the tracks of the workload that held it, and of no other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from core.model.cluster.history import Buckets, UsageSeries
from core.model.cluster.inventory import Inventory, Pod, Workload, WorkloadClass
from core.sources.metrics.activity import ActivityReader
from core.sources.metrics.bucketed import BucketReader, Rows
from core.sources.metrics.dialect import card_of
from core.sources.metrics.ended import EndedPods
from core.sources.metrics.past_pods import Family
from core.sources.metrics.tenures import PodDeviceTime, Relay, cut, date_last_work, on_devices


@dataclass(frozen=True)
class UsageSeriesReader:
    inventory: Inventory
    reader: BucketReader
    by_card: ActivityReader
    ended: EndedPods

    @property
    def buckets(self) -> Buckets:
        return self.reader.buckets

    def of_workloads(
        self, workloads: list[Workload], families: Mapping[str, Family]
    ) -> dict[str, tuple[UsageSeries, ...]]:
        cards = self._cards([pod for workload in workloads for pod in workload.pods])
        relays: dict[str, Relay] = defaultdict(Relay)
        unnamed = {workload.key for workload in _unnamed(workloads)}
        for key, ended in self.ended.read(lambda past: past.of_workloads(families), unnamed):
            present = self.inventory.workloads[key].pods[0]
            relays[key].add([replace(tenure, gpus=present.gpus / present.units) for tenure in ended])
        tenures = {
            w.key: [*(tenure for pod in w.pods for tenure in self._present(pod, cards)), *relays[w.key].tenures]
            for w in workloads
        }
        date_last_work(tenures.values(), self.buckets)
        return {key: tuple(tenure.track() for tenure in held) for key, held in tenures.items()}

    def of_notebooks(self, hubs: frozenset[str], kubeflow: frozenset[str]) -> dict[str, tuple[UsageSeries, ...]]:
        tracks: dict[str, list[UsageSeries]] = {namespace: [] for namespace in sorted(hubs | kubeflow)}
        notebooks = (w for w in self.inventory.workloads.values() if w.category is WorkloadClass.NOTEBOOK)
        unnamed = {workload.namespace for workload in _unnamed(notebooks)}
        for namespace, ended in self.ended.read(lambda past: past.of_notebooks(hubs, kubeflow), unnamed):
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

    def _present(self, pod: Pod, cards: Mapping[str, Rows]) -> Iterator[PodDeviceTime]:
        groups = [[device] for device in pod.devices] if pod.exact else [list(pod.devices)]
        for devices in groups:
            own = cut(on_devices(devices, cards, self.buckets), self.buckets, start=pod.started)
            keys = [(card_of(device), device) for device in devices]
            yield PodDeviceTime(pod.name, pod.gpus / len(groups), pod.started, self.by_card, keys, own)


def _unnamed(workloads: Iterable[Workload]) -> list[Workload]:
    return [workload for workload in workloads if not all(pod.named for pod in workload.pods)]
