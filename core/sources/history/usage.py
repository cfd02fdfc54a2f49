"""Turns each GPU's history into usage series of the workload that held it, with nothing of any other holder's."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from core.model.base import replace
from core.model.cluster.history import Buckets, UsageSeries
from core.model.cluster.inventory import Inventory, Pod, Workload
from core.model.cluster.kinds import WorkloadClass
from core.sources.history.device_time import (
    MergedEndedPods,
    PodDeviceTime,
    busiest_of,
    cut_to_time,
    date_last_work,
    drop_previous_holders_work,
)
from core.sources.history.ended_pods import EndedPods
from core.sources.history.past_pods import WorkloadFamily
from core.sources.metrics.activity import ActivityReader, is_whole_hour
from core.sources.metrics.dialect import gpu_of, is_slice
from core.sources.metrics.pod_monitors import PodMonitorReader, own_part
from core.sources.store.bucketed import BucketReader, Rows


@dataclass(frozen=True)
class UsageSeriesReader:
    inventory: Inventory
    reader: BucketReader
    by_gpu: ActivityReader
    ended: EndedPods
    monitors: PodMonitorReader

    @property
    def buckets(self) -> Buckets:
        return self.reader.buckets

    def of_workloads(
        self, workloads: list[Workload], families: Mapping[str, WorkloadFamily]
    ) -> dict[str, tuple[UsageSeries, ...]]:
        """Returns the series of each workload's present and ended pods, by its key."""
        pods = [pod for workload in workloads for pod in workload.pods]
        history = self._history_of_gpus(pods)
        monitored = self.monitors.read({gpu_of(device) for pod in pods if pod.takes_turns for device in pod.devices})
        device_times: dict[str, list[PodDeviceTime]] = {}
        for workload in workloads:
            device_times[workload.key] = []
            for pod in workload.pods:
                device_times[workload.key] += self._of_present_pod(workload.namespace, pod, history, monitored)
        drop_previous_holders_work((one for present in device_times.values() for one in present), self.reader)

        for key, merged in self._ended_pods(workloads, families).items():
            device_times[key] += merged.device_times()
        date_last_work(device_times.values(), self.reader)
        return {key: tuple(one.as_series() for one in own) for key, own in device_times.items()}

    def of_ended_notebooks(self, hubs: frozenset[str], kubeflow: frozenset[str]) -> dict[str, tuple[UsageSeries, ...]]:
        """Returns one series for each ended notebook in some namespaces of JupyterHub and Kubeflow, by namespace."""
        unnamed = set()
        for workload in self.inventory.workloads.values():
            if workload.category is WorkloadClass.NOTEBOOK and _is_unnamed(workload):
                unnamed.add(workload.namespace)

        series: dict[str, list[UsageSeries]] = {namespace: [] for namespace in sorted(hubs | kubeflow)}
        for namespace, devices in self.ended.read(lambda past: past.of_notebooks(hubs, kubeflow), unnamed):
            # A user's notebook comes back under one name, on any GPU, and only the length of its runs matters.
            first, *others = devices
            for other in others:
                first.absorb(other)
            series[namespace].append(first.as_series())
        return {namespace: tuple(found) for namespace, found in series.items()}

    def _ended_pods(
        self, workloads: list[Workload], families: Mapping[str, WorkloadFamily]
    ) -> dict[str, MergedEndedPods]:
        """Reads each workload's ended pods. Their devices are taken to be as large as those of its present pods."""
        unnamed = {workload.key for workload in workloads if _is_unnamed(workload)}
        merged: dict[str, MergedEndedPods] = defaultdict(MergedEndedPods)
        for key, devices in self.ended.read(lambda past: past.of_workloads(families), unnamed):
            present = self.inventory.workloads[key].pods[0]
            merged[key].add([replace(device, gpus=present.gpus / present.units) for device in devices])
        return merged

    def _history_of_gpus(self, pods: list[Pod]) -> dict[str, Rows]:
        """Reads each GPU of some pods, back to when its oldest holder started."""
        wanted: dict[str, range] = {}
        for pod in sorted(pods, key=lambda pod: pod.started):
            first = min(self.buckets.index(pod.started), len(self.buckets) - 1)
            for device in pod.devices:
                wanted.setdefault(gpu_of(device), range(first, len(self.buckets)))
        by_gpu = self.by_gpu
        return self.reader.read(by_gpu.scope.name, wanted, by_gpu.fetch, is_whole_hour, batch_chars=by_gpu.batch_chars)

    def _of_present_pod(
        self, namespace: str, pod: Pod, history: Mapping[str, Rows], monitored: Mapping[str, Rows]
    ) -> Iterator[PodDeviceTime]:
        """Yields a pod's time on each of its devices.

        Where those are not known, it is given the busiest that may be its own.
        """
        groups = [[device] for device in pod.devices] if pod.exact else [list(pod.devices)]
        for devices in groups:
            values = busiest_of(devices, history, self.buckets)
            sharers = monitored.get(gpu_of(devices[0]), {}) if pod.exact else {}
            values = own_part(values, f"{namespace}/{pod.name}", sharers)
            yield PodDeviceTime(
                pod=pod.name,
                gpus=pod.gpus / len(groups),
                since=pod.started,
                reader=self.by_gpu,
                keys=[(gpu_of(device), device) for device in devices],
                values=cut_to_time(values, self.buckets, start=pod.started),
                has_own_power=not sharers and not any(map(is_slice, devices)),
            )


def _is_unnamed(workload: Workload) -> bool:
    """Whether the GPU metrics fail to name some pod of a workload, and so probably its earlier pods too."""
    return not all(pod.named for pod in workload.pods)
