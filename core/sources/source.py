"""The way into the sources. A scan reads in two steps: the inventory with the last hours, and then some history."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from core.model.base import DAY, HOUR, fingerprint
from core.model.cache import Cache
from core.model.cluster.demand import DEMAND_STEP
from core.model.cluster.focus import Focus
from core.model.cluster.history import Buckets, FreeGpuSeries, HistoryRequest
from core.model.cluster.inventory import Inventory, Workload
from core.model.cluster.notebooks import NotebookSettings
from core.model.cluster.snapshot import Snapshot
from core.sources.agreement import require_agreement
from core.sources.attribution import hardware_by_node
from core.sources.demand.reader import DemandReader
from core.sources.exporters.exporter import WORK, Signal
from core.sources.hardware import Hardware
from core.sources.history.ended_pods import EndedPods
from core.sources.history.free_gpus import FREE_GPUS_STEP, FreeGpuReader
from core.sources.history.past_pods import PastPods
from core.sources.history.usage import UsageSeriesReader
from core.sources.history.witnesses import WitnessReader
from core.sources.inventory import InventoryBuilder
from core.sources.metrics.activity import ActivityReader
from core.sources.metrics.devices import read_devices, read_devices_on
from core.sources.metrics.dialect import Dialect, gpu_of
from core.sources.metrics.gpu_requests import GpuRequests
from core.sources.metrics.memory import MemoryReader
from core.sources.metrics.model_servers import read_throughput
from core.sources.metrics.newest import NewestReadings
from core.sources.metrics.opencost import opencost_rates
from core.sources.metrics.pod_counters import PodCounterReader
from core.sources.metrics.pod_monitors import PodMonitorReader
from core.sources.metrics.quirks import dialect_with_quirks
from core.sources.metrics.recent_means import RecentMeans
from core.sources.metrics.scopes import DeviceScope, PodNameScope, Scope
from core.sources.metrics.spin import SpinReader
from core.sources.metrics.store_gaps import store_gaps
from core.sources.objects.types import ClusterObjects
from core.sources.settings import SourceSettings
from core.sources.store.batching import concurrently
from core.sources.store.bucketed import BucketReader
from core.sources.store.prometheus import Prometheus

# A scan has no use for these readers, so each is imported when it is asked for.
if TYPE_CHECKING:
    from core.sources.billing.period import Period
    from core.sources.jobs import JobReader
    from core.sources.metrics.last_hour import DeviceReadingsReader

Progress = Callable[[str, int, int], None]
"""A function that is told a step's name, how much of it is done, and how much there is."""

# Raise this when the queries or the layout of cached buckets change. Old entries then just expire.
CACHE_FORMAT = 2
# No scan looks further back than this.
LONGEST_WINDOW = 30 * DAY


@dataclass(frozen=True)
class Source:
    """A cluster's metrics store and its objects."""

    prometheus: Prometheus
    read_objects: Callable[[float], ClusterObjects]
    """Reads the objects at a time, from the API server or else from kube-state-metrics."""
    settings: SourceSettings
    read_part: Callable[[Focus], ClusterObjects] | None = None
    """Reads only some of the objects, which only the API server can do."""
    notebooks: NotebookSettings = field(default_factory=NotebookSettings)
    _dialects: dict[int, Dialect] = field(default_factory=dict)
    """The dialect that was found last, by the hour in which it was."""

    def open_part(self, focus: Focus, at: float) -> "ClusterReader | None":
        """Reads one part of the cluster as it is now. Returns None if its GPUs cannot be read apart from the rest."""
        if not self.read_part:
            return None
        hour = int(at // HOUR)
        recent = self._dialects.get(hour) or self._dialects.get(hour - 1)
        dialect = recent or dialect_with_quirks(self._newest_readings(at, LONGEST_WINDOW))
        objects = self.read_part(focus)
        devices = read_devices_on(sorted(objects.nodes), self.prometheus, dialect, self.settings.cluster_labels, at)
        hardware = hardware_by_node(objects, devices) if devices else {}
        if not hardware or not all(node.all_devices_report for node in hardware.values()):
            return None
        return self._reader(objects, hardware, dialect, at)

    def open(
        self, at: float, cache: Cache | None = None, *, with_recent_means: bool = True, reach: float = LONGEST_WINDOW
    ) -> "ClusterReader":
        """Reads which GPUs there are at a time, and who holds them.

        Their means over the last hours are most of the cost of this, and only a scan needs them. `reach` is how many
        seconds back the reader will be asked about.
        """
        with ThreadPoolExecutor(2) as background:
            reading_objects = background.submit(self.read_objects, at)
            newest = self._newest_readings(at, reach)
            wait_for_means = None
            if with_recent_means:
                prefix = _cache_prefix(self.settings, newest.dialect.by_device)
                reading_means = background.submit(RecentMeans.read, newest, cache, prefix)
                wait_for_means = reading_means.result
            dialect = dialect_with_quirks(newest)
            devices = read_devices(newest, dialect, wait_for_means)
            objects = reading_objects.result()
        if reach == LONGEST_WINDOW:
            self._dialects.clear()
            self._dialects[int(at // HOUR)] = dialect
        require_agreement(objects, devices, self.prometheus, at)
        return self._reader(objects, hardware_by_node(objects, devices), dialect, at)

    def _reader(
        self, objects: ClusterObjects, hardware: dict[str, Hardware], dialect: Dialect, at: float
    ) -> "ClusterReader":
        """Reads what the inventory still lacks, now that it is known which devices are on which node.

        The order matters: a pod's share can depend on a device's size, and the shares tell which devices may be free.
        """
        memory = MemoryReader(self.prometheus, dialect, at)
        memory.add_sizes([device for node in hardware.values() if not node.memory_mib for device in node.devices])
        rates = opencost_rates(self.prometheus, at)
        builder = InventoryBuilder(objects, hardware, rates, self.settings, at, self.notebooks)
        memory.add_use(builder.devices_that_may_be_free)
        return ClusterReader(self.prometheus, dialect, builder)

    def _newest_readings(self, at: float, reach: float) -> NewestReadings:
        dialect = Dialect.discover(self.prometheus, at - reach, at)
        return NewestReadings(self.prometheus, dialect, self.settings.cluster_labels, at)


def inventory_without_metrics(objects: ClusterObjects, settings: SourceSettings, at: float) -> Inventory:
    """Builds an inventory from the objects alone. It will do for placing pods, but not for judging any."""
    nodes = {name: raw for name, raw in objects.nodes.items() if raw.offered}
    hardware = {name: Hardware(raw, [], objects.pods_on(name)) for name, raw in nodes.items()}
    return InventoryBuilder(objects, hardware, {}, settings, at).inventory


@dataclass(frozen=True)
class ClusterReader:
    """The cluster at one time, from which any of its history can be read."""

    prometheus: Prometheus
    dialect: Dialect
    builder: InventoryBuilder

    @property
    def inventory(self) -> Inventory:
        return self.builder.inventory

    @property
    def last_hour(self) -> "DeviceReadingsReader":
        """The reader of what alerts go by."""
        from core.sources.metrics.last_hour import DeviceReadingsReader

        return DeviceReadingsReader(self.prometheus, self.dialect, self.builder.hardware, self.inventory.at)

    def queries(self, workload: Workload) -> dict[str, str]:
        """Returns PromQL with which a person can check a workload's GPUs: the hourly peaks, by metric."""
        gpus = sorted({gpu_of(device) for pod in workload.pods for device in pod.devices})
        if not gpus:
            return {}
        selection = DeviceScope(self.dialect).selections(gpus)[0]
        queries = {}
        for metric in self.dialect.metrics(*WORK, Signal.MEMORY_USED):
            series = self.prometheus.select(metric.name, selection.matchers)
            queries[metric.name] = f"max by ({selection.by}) (max_over_time({series}[1h]))"
        return queries

    def snapshot(self, request: HistoryRequest, cache: Cache | None, progress: Progress) -> Snapshot:
        """Reads the history that was asked for, through the cache if there is one."""
        inventory = self.inventory
        hours = Buckets.between(request.lookback_from, inventory.at)
        five_minutes = Buckets.between(request.window_from, inventory.at, FREE_GPUS_STEP)
        prefix = fingerprint(_cache_prefix(self.builder.settings, request.noise_floor), sorted(self.dialect.rescaled))
        gaps = partial(store_gaps, self.prometheus, self.dialect, self.builder)
        hourly_reader = BucketReader(hours, cache, prefix, gaps, partial(progress, "Reading GPU history"))
        fine_reader = BucketReader(five_minutes, cache, prefix, gaps, partial(progress, "Reading free GPUs"))

        workloads = [inventory.workloads[key] for key in sorted(request.workloads)]
        families = {workload.key: self.builder.family(workload.key) for workload in workloads if workload.kind != "Pod"}
        usage = self._usage_reader(hourly_reader, request)
        with ThreadPoolExecutor(2) as background:
            free_gpus = background.submit(self._free_gpus, fine_reader, request.nodes)
            ended_notebooks = background.submit(usage.of_ended_notebooks, request.hubs, request.kubeflow)
            series = usage.of_workloads(workloads, families)
        witnesses = self._witness_reader(usage, fine_reader, request)
        demand_buckets = Buckets.between(request.lookback_from, inventory.at, DEMAND_STEP)
        demand = DemandReader(
            self.prometheus, self.dialect, inventory, BucketReader(demand_buckets, cache, prefix, gaps)
        )
        services = [inventory.workloads[key] for key in sorted(request.services)]
        return Snapshot(
            inventory=inventory,
            buckets=hours,
            series=series,
            witnesses=witnesses.read(workloads, series),
            ended_notebooks=ended_notebooks.result(),
            free_gpus=free_gpus.result(),
            unshareable_pods=self._unshareable_pods(five_minutes, request.pools),
            peak_requests=self._requests(five_minutes).peaks(sorted(request.queues)),
            demand=demand.read(services, partial(progress, "Reading demand")),
            queued_lately=demand.queued_lately(),
            throughput=read_throughput(self.prometheus, self.dialect, workloads, request.window_from, inventory.at),
        )

    def jobs(self, start: float) -> "JobReader":
        """Returns the reader of the GPU jobs since a time."""
        from core.sources.billing.past_nodes import PastNodes
        from core.sources.jobs import JobReader
        from core.sources.metrics.pod_lives import PodLives

        past_nodes = PastNodes(self.prometheus, self.dialect, self.builder, start, self.inventory.at)
        return JobReader(self.builder, PodLives(self.prometheus, start, self.inventory.at), past_nodes)

    def period(self, start: datetime, end: datetime, noise_floor: float, cache: Cache | None) -> "Period":
        """Returns the reader of a period's GPU-hours, for the bill."""
        from core.sources.billing.period import Period

        return Period(
            self.prometheus,
            self.dialect,
            self.builder,
            start=int(start.timestamp()),
            end=int(end.timestamp()),
            noise_floor=noise_floor,
            cache=cache,
            cache_prefix=_cache_prefix(self.builder.settings, noise_floor),
        )

    def _usage_reader(self, reader: BucketReader, request: HistoryRequest) -> UsageSeriesReader:
        def activity(scope: Scope) -> ActivityReader:
            return ActivityReader(self.prometheus, self.dialect, scope, reader.buckets, request.noise_floor)

        workloads = self.inventory.workloads.values()
        names = frozenset((workload.namespace, workload.name) for workload in workloads if workload.kind != "Pod")
        by_gpu = activity(DeviceScope(self.dialect))
        ended = EndedPods(
            inventory=self.inventory,
            hardware=self.builder.hardware,
            reader=reader,
            by_gpu=by_gpu,
            by_name=activity(PodNameScope(self.dialect)),
            requests=self._requests(reader.buckets),
            past=PastPods(self.prometheus, self.dialect, request.lookback_from, self.inventory.at, names),
        )
        monitors = PodMonitorReader(self.prometheus, self.dialect, reader)
        return UsageSeriesReader(self.inventory, reader, by_gpu, ended, monitors)

    def _witness_reader(
        self, usage: UsageSeriesReader, fine_reader: BucketReader, request: HistoryRequest
    ) -> WitnessReader:
        window = usage.buckets.all[usage.buckets.index(request.window_from) :]
        return WitnessReader(
            prometheus=self.prometheus,
            dialect=self.dialect,
            hardware=self.builder.hardware,
            reader=usage.reader,
            by_gpu=usage.by_gpu,
            counters=PodCounterReader(self.prometheus, self.dialect, usage.reader, window),
            spin=SpinReader(self.prometheus, self.dialect, fine_reader),
        )

    def _free_gpus(self, reader: BucketReader, nodes: Collection[str]) -> dict[str, FreeGpuSeries]:
        if not nodes:
            return {}
        pods = [pod for workload in self.inventory.workloads.values() for pod in workload.pods]
        held_devices = frozenset(device for pod in pods if pod.exact for device in pod.devices)
        free_gpus = FreeGpuReader(self.prometheus, self.dialect, reader, self._requests(reader.buckets), held_devices)
        return free_gpus.read({name: self.builder.hardware[name] for name in sorted(nodes)})

    def _unshareable_pods(self, buckets: Buckets, pools: Collection[str]) -> dict[str, str]:
        requests = self._requests(buckets)

        def find_in(pool: str) -> tuple[str, str | None]:
            return pool, requests.ended_unshareable_pod([node.name for node in self.inventory.nodes_in(pool)])

        return {pool: pod for pool, pod in concurrently(find_in, sorted(pools)) if pod}

    def _requests(self, buckets: Buckets) -> GpuRequests:
        return GpuRequests(self.prometheus, buckets, self.builder.objects.pod_uids)


def _cache_prefix(settings: SourceSettings, depends_on: object) -> str:
    """Hashes whatever decides which samples an answer came from, so that tenants never share cached answers."""
    secrets = [header.get_secret_value() for header in settings.prometheus_headers.values()]
    if settings.prometheus_token:
        secrets.append(settings.prometheus_token.get_secret_value())
    tenant = [settings.prometheus_user, settings.prometheus_cert_file, settings.prometheus_token_file, secrets]
    return fingerprint(CACHE_FORMAT, settings.prometheus, tenant, settings.selector, depends_on)
