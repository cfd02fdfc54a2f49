"""Reads the further witnesses, each only for the workloads about which it could change the verdict."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from core.model.cluster.history import Buckets, UsageSeries, Values
from core.model.cluster.inventory import Workload
from core.model.cluster.witnesses import NEARLY_QUIET, Witnesses
from core.sources.exporters import MODEL_SERVERS
from core.sources.exporters.exporter import Signal
from core.sources.hardware import Hardware
from core.sources.history.device_time import busiest_of
from core.sources.metrics.activity import PEAK, ActivityReader
from core.sources.metrics.dialect import Dialect, gpu_of, physical_gpu_of
from core.sources.metrics.pod_counters import PodCounterReader
from core.sources.metrics.scopes import read_signal
from core.sources.metrics.spin import SpinReader
from core.sources.store.bucketed import BucketReader, RowKey
from core.sources.store.prometheus import Prometheus

# A GPU that has been quiet for four hours is so in at least this many of the last buckets.
RECENT_BUCKETS = 4
# An autoscaled service can leave thousands of ended pods. Those that ran last are the ones that are asked about.
MOST_PODS_A_SERIES = 10


@dataclass(frozen=True)
class WitnessReader:
    prometheus: Prometheus
    dialect: Dialect
    hardware: Mapping[str, Hardware]
    reader: BucketReader
    by_gpu: ActivityReader
    counters: PodCounterReader
    spin: SpinReader

    @property
    def buckets(self) -> Buckets:
        return self.reader.buckets

    def read(self, workloads: Sequence[Workload], series: Mapping[str, Sequence[UsageSeries]]) -> dict[str, Witnesses]:
        """Returns the witnesses of each workload, by key. `series` has the activity that is already known."""
        spinning = [workload for workload in workloads if workload.is_spinning]
        quiet = [workload for workload in workloads if all(map(_is_nearly_quiet, _present(series[workload.key])))]

        doubted_devices = _devices_of(spinning)
        for workload in workloads:
            for one in filter(_is_nearly_quiet, _present(series[workload.key])):
                doubted_devices.update(one.devices)
        watts = self._at_each_hour(Signal.POWER, doubted_devices)
        joules = self._at_each_hour(Signal.ENERGY, doubted_devices)
        caps = self._at_each_hour(Signal.POWER_LIMIT, doubted_devices, self.buckets.all[-1:])
        spin = self.spin.read(sorted(_devices_of(spinning)))

        failed_starts = self.counters.failed_starts(
            {f"{workload.namespace}/{pod.name}": pod.gpu_containers for workload in workloads for pod in workload.pods}
        )
        quiet_pods = {pod for workload in quiet for pod in _pods_of(workload, series[workload.key])}
        cpu_cores = self.counters.cpu_cores(quiet_pods)
        stuck_pods = {pod for workload in spinning for pod in _pods_of(workload, series[workload.key])}
        stuck_pods |= failed_starts.keys() - quiet_pods
        requests = {}
        for server in MODEL_SERVERS:
            # Clients go on calling a server that is stuck, so only its answers speak for it.
            requests[server] = self.counters.requests(server, server.request_counters, quiet_pods)
            requests[server] |= self.counters.requests(server, server.answer_counters, stuck_pods)

        found = {}
        for workload in workloads:
            devices = _devices_of([workload])
            pods = _pods_of(workload, series[workload.key])
            servers = [server for server in MODEL_SERVERS if pods & requests[server].keys()]
            own_requests: dict[str, Values] = {}
            for server in servers:
                for pod, answered in _by_pod_name(requests[server], pods).items():
                    own_requests[pod] = np.fmax(own_requests.get(pod, np.nan), answered)
            found[workload.key] = Witnesses(
                watts={device: watts[device] for device in devices & watts.keys()},
                joules={device: joules[device] for device in devices & joules.keys()},
                capped_at_watts={device: caps[device] for device in devices & caps.keys()},
                on_quiet_gpus=self._devices_on_quiet_gpus(workload),
                spin={device: spin[device] for device in devices & spin.keys()},
                requests=own_requests,
                probed_server=next((server.name for server in servers if server.probes_use_the_gpu), None),
                cpu_cores=_by_pod_name(cpu_cores, pods),
                failed_starts=_by_pod_name(failed_starts, pods),
                other_gpus_peak=self._other_gpus_peak(workload) if devices & doubted_devices else None,
            )
        return found

    def _at_each_hour(self, signal: Signal, devices: Collection[str], span: range | None = None) -> dict[str, Values]:
        """Returns one sample of a signal for each hour, by device. That is far cheaper to read than all of them."""
        if not self.dialect.metrics(signal):
            return {}

        def fetch(gpus: list[str], span: range) -> dict[RowKey, Values]:
            # A sensor that is not supported reads zero.
            template = f"{self.dialect.fresh('{series}')} > 0"
            return read_signal(self.prometheus, self.dialect, signal, template, gpus, self.buckets, span)

        wanted = dict.fromkeys(map(gpu_of, devices), span or self.buckets.all)
        rows_by_gpu = self.reader.read(signal.name.lower(), wanted, fetch)
        return {device: values for rows in rows_by_gpu.values() for device, values in rows.items()}

    def _devices_on_quiet_gpus(self, workload: Workload) -> frozenset[str]:
        devices = [device for pod in workload.pods for device in self.hardware[pod.node].devices]
        active_gpus = {physical_gpu_of(device.id) for device in devices if device.recent_mean or device.activity}
        return frozenset(device for device in _devices_of([workload]) if physical_gpu_of(device) not in active_gpus)

    def _other_gpus_peak(self, workload: Workload) -> Values | None:
        """Returns the hourly peak of the other GPUs on the nodes where a workload's pods can reach every one."""
        nodes = {pod.node for pod in workload.pods if pod.sees_every_gpu}
        if not all(self.hardware[node].all_devices_report for node in nodes):
            return np.ones(len(self.buckets))  # a GPU that does not report may be doing anything
        others = {device.id for node in nodes for device in self.hardware[node].devices} - _devices_of([workload])
        if not others:
            return None
        history = self.reader.read_all("whole-gpu", {gpu_of(device) for device in others}, self.by_gpu.fetch)
        return np.asarray(busiest_of(sorted(others), history, self.buckets)[PEAK])


def _present(series: Iterable[UsageSeries]) -> list[UsageSeries]:
    return [one for one in series if not one.has_ended]


def _is_nearly_quiet(series: UsageSeries) -> bool:
    return bool(series.peak[-RECENT_BUCKETS:].max() <= NEARLY_QUIET)


def _devices_of(workloads: Iterable[Workload]) -> set[str]:
    return {device for workload in workloads for pod in workload.pods for device in pod.devices}


def _pods_of(workload: Workload, series: Iterable[UsageSeries]) -> set[str]:
    """Returns a workload's present pods and its latest ended ones, as "namespace/pod"."""
    return {f"{workload.namespace}/{name}" for one in series for name in one.pod_names[-MOST_PODS_A_SERIES:]}


def _by_pod_name(by_pod: Mapping[str, Values], pods: Collection[str]) -> dict[str, Values]:
    """Picks the entries of some pods of one namespace, and drops that namespace from their keys."""
    return {pod.partition("/")[2]: by_pod[pod] for pod in pods if pod in by_pod}
