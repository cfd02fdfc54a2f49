"""The two reads of a scan: the inventory with the last hours, then the history that the miner asks for."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from core.model.base import DAY, fingerprint
from core.model.cache import Cache
from core.model.cluster.history import Buckets, FreeGpuSeries, HistoryRequest, Snapshot, Throughput
from core.model.cluster.inventory import Inventory, Workload, WorkloadClass
from core.sources.attribution import hardware_by_node
from core.sources.hardware import Hardware
from core.sources.inventory import InventoryBuilder
from core.sources.jobs import JobReader
from core.sources.metrics import neighbours, vacancies
from core.sources.metrics.activity import ActivityReader
from core.sources.metrics.batching import concurrently
from core.sources.metrics.bucketed import BucketReader
from core.sources.metrics.devices import read_devices
from core.sources.metrics.dialect import Dialect, Role, card_of
from core.sources.metrics.ended import EndedPods
from core.sources.metrics.gpu_requests import GpuRequests
from core.sources.metrics.past_pods import PastPods
from core.sources.metrics.pod_lives import PodLives
from core.sources.metrics.prometheus import Prometheus
from core.sources.metrics.scopes import DeviceScope, PodNameScope
from core.sources.metrics.tracks import UsageSeriesReader
from core.sources.metrics.vitals import DeviceReadingsReader
from core.sources.objects.types import ClusterObjects
from core.sources.past_nodes import PastNodes
from core.sources.period import Period
from core.sources.settings import SourceSettings

Progress = Callable[[str, int, int], None]
"""Told the step's name, and how much of how much of it is done."""

# Raise it when the queries or the layout of cached buckets change; old entries then just expire.
CACHE_FORMAT = 1
# No scan looks further back than this.
LONGEST_WINDOW = 30 * DAY


@dataclass(frozen=True)
class Source:
    prometheus: Prometheus
    read_objects: Callable[[float], ClusterObjects]
    settings: SourceSettings

    def look(self, at: float, *, with_recent_means: bool = True) -> "ClusterReader":
        """The means are most of its cost, and only a scan needs them."""
        dialect = Dialect.discover(self.prometheus, at - LONGEST_WINDOW, at)
        with ThreadPoolExecutor(1) as beside:
            reading = beside.submit(self.read_objects, at)
            devices = read_devices(self.prometheus, dialect, self.settings.cluster_labels, at, with_recent_means)
            objects = reading.result()
        rates = neighbours.opencost_rates(self.prometheus, at)
        return ClusterReader(
            self.prometheus,
            dialect,
            InventoryBuilder(objects, hardware_by_node(objects, devices), rates, self.settings, at),
        )


def inventory_without_metrics(objects: ClusterObjects, settings: SourceSettings, at: float) -> Inventory:
    """With no GPU metrics, and so good for no judgement."""
    hardware = {name: Hardware(raw, []) for name, raw in objects.nodes.items() if raw.offered}
    return InventoryBuilder(objects, hardware, {}, settings, at).inventory


@dataclass(frozen=True)
class ClusterReader:
    """The cluster at one time, from which any of its history can be read."""

    prometheus: Prometheus
    dialect: Dialect
    census: InventoryBuilder

    @property
    def inventory(self) -> Inventory:
        return self.census.inventory

    @property
    def vitals(self) -> DeviceReadingsReader:
        return DeviceReadingsReader(self.prometheus, self.dialect, self.inventory.at)

    def queries(self, workload: Workload) -> dict[str, str]:
        """For a person: the hourly peaks of each signal of its GPUs, as the store has them."""
        cards = sorted({card_of(device) for pod in workload.pods for device in pod.devices})
        signals = self.dialect.signals(Role.COMPUTE, Role.VIDEO, Role.VETO)
        selections = DeviceScope(self.dialect).selections(cards)[:1] if cards else []
        return {
            name: f"max by ({chosen.by}) (max_over_time({self.prometheus.select(name, chosen.matchers)}[1h]))"
            for chosen in selections
            for name in (metric.name for signal in [*signals, self.dialect.signal("used")] for metric in signal.metrics)
        }

    def snapshot(self, needs: HistoryRequest, cache: Cache | None, progress: Progress) -> Snapshot:
        def reader(step: str, buckets: Buckets) -> BucketReader:
            return BucketReader(buckets, cache, self._cache_prefix(needs.noise_floor), partial(progress, step))

        at, workloads = self.inventory.at, [self.inventory.workloads[key] for key in sorted(needs.workloads)]
        hours = Buckets.between(needs.lookback_from, at)
        steps = Buckets.between(needs.window_from, at, vacancies.STEP)
        tracks = self._track_reader(reader("Reading GPU history", hours), needs)
        families = {w.key: self.census.family(w.key) for w in workloads if w.kind != "Pod"}
        return Snapshot(
            inventory=self.inventory,
            buckets=hours,
            tracks=tracks.of_workloads(workloads, families),
            ended_notebooks=tracks.of_notebooks(needs.hubs, needs.kubeflow),
            vacancies=self._vacancies(reader("Reading free GPUs", steps), needs) if needs.nodes else {},
            visitors=self._visitors(steps, needs),
            peak_units=self._requests(steps).peaks(sorted(needs.queues)),
            throughput=self._throughput(needs),
        )

    def jobs(self, start: float) -> JobReader:
        past = PastNodes(self.prometheus, self.dialect, self.census, start, self.inventory.at)
        return JobReader(self.census, PodLives(self.prometheus, start, self.inventory.at), past)

    def period(self, start: datetime, end: datetime, noise_floor: float, cache: Cache | None) -> Period:
        times, prefix = (int(start.timestamp()), int(end.timestamp())), self._cache_prefix(noise_floor)
        return Period(self.prometheus, self.dialect, self.census, *times, noise_floor, cache, prefix)

    def _track_reader(self, reader: BucketReader, needs: HistoryRequest) -> UsageSeriesReader:
        by_card, by_name = (
            ActivityReader(self.prometheus, self.dialect, scope, reader.buckets, needs.noise_floor)
            for scope in (DeviceScope(self.dialect), PodNameScope(self.dialect))
        )
        names = frozenset((w.namespace, w.name) for w in self.inventory.workloads.values() if w.kind != "Pod")
        past = PastPods(self.prometheus, self.dialect, needs.lookback_from, self.inventory.at, names)
        requests = self._requests(reader.buckets)
        ended = EndedPods(self.inventory, self.census.hardware, reader, by_card, by_name, requests, past)
        return UsageSeriesReader(self.inventory, reader, by_card, ended)

    def _vacancies(self, reader: BucketReader, needs: HistoryRequest) -> dict[str, FreeGpuSeries]:
        pods = (pod for workload in self.inventory.workloads.values() for pod in workload.pods)
        held = frozenset(device for pod in pods if pod.exact for device in pod.devices)
        nodes = {name: self.census.hardware[name] for name in sorted(needs.nodes)}
        return vacancies.FreeGpuReader(
            self.prometheus, self.dialect, reader, self._requests(reader.buckets), held
        ).read(nodes)

    def _visitors(self, buckets: Buckets, needs: HistoryRequest) -> dict[str, str]:
        requests, nodes = self._requests(buckets), defaultdict(list)
        for node in self.inventory.nodes.values():
            nodes[node.pool].append(node.name)
        pools = sorted(needs.pools)
        found = concurrently(requests.unsharing_visitor, [nodes[pool] for pool in pools])
        return {pool: pod for pool, pod in zip(pools, found, strict=True) if pod}

    def _requests(self, buckets: Buckets) -> GpuRequests:
        return GpuRequests(self.prometheus, buckets, self.census.objects.pod_uids)

    def _throughput(self, needs: HistoryRequest) -> dict[str, Throughput]:
        if neighbours.TOKENS not in self.dialect.metric_names:
            return {}
        workloads = (self.inventory.workloads[key] for key in needs.workloads)
        services = [w for w in workloads if w.category is WorkloadClass.SERVICE and len(w.pods) > 1]
        return dict(neighbours.throughputs(self.prometheus, services, needs.window_from, self.inventory.at))

    def _cache_prefix(self, noise_floor: float) -> str:
        """Whatever decides which samples an answer came from: store, tenant and selector."""
        settings = self.census.settings
        secrets = [*settings.prometheus_headers.values(), *filter(None, [settings.prometheus_token])]
        tenant = [settings.prometheus_user, settings.prometheus_cert_file, [s.get_secret_value() for s in secrets]]
        return fingerprint(CACHE_FORMAT, settings.prometheus, tenant, settings.selector, noise_floor)
