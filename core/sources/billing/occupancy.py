"""Joins what one node's pods requested with what its GPUs did, to give each pod its GPU-hours."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from core.model.base import HOUR
from core.model.cluster.history import Buckets, Values
from core.model.cluster.inventory import Node, Pod
from core.model.cluster.occupancy import NodeGpuHours, PodGpuHours, Tenant
from core.sources.allocators import allocator_of
from core.sources.billing.allocations import OBSERVED
from core.sources.exporters import may_be_an_exporter
from core.sources.hardware import Hardware
from core.sources.metrics.activity import COVERAGE, COVERAGE_STEP, MEAN, PEAK
from core.sources.store.bucketed import Rows

# The rows of a "use" array: the GPU-hours that were observed, those that were active, and whether there was work.
SEEN = 0
ACTIVE = 1
WORKED = 2
# A pod that came and went between two of coverage's steps was observed all the same, for this share of an hour.
SLIVER = 1e-6


class _DeviceSeries(NamedTuple):
    """A device's activity while its metrics named one holder."""

    device: str
    gpus: float
    values: Values


@dataclass(frozen=True)
class NodeHistory:
    """One node's readings for a period. Pods are named as "namespace/pod"."""

    node: Node
    hardware: Hardware
    buckets: Buckets
    allocations: Rows
    """The rows that `Allocations.by_node` reads."""
    activity: Rows
    """The rows that `ActivityReader` reads with `DevicesByHolderScope`."""
    present: Mapping[str, Pod]
    """The pods that are on it now."""
    noise_floor: float

    def gpu_hours(self, tenant_of: Callable[[str], Tenant], is_guessed: bool) -> NodeGpuHours:
        """Returns the GPU-hours of each pod. Those that the metrics do not name share what the other GPUs did."""
        named_use = self._use_by_named_pod()
        unnamed_hours = {}
        for pod, held in self._held.items():
            unnamed_hours[pod] = np.where(named_use[pod][SEEN] == 0, held, 0) if pod in named_use else held
        all_unnamed = self._total(unnamed_hours.values())
        allocated = self._total(self._held.values())
        available = np.maximum(self._available, allocated)

        other_series = [one for pod, series in self._by_holder.items() if pod not in named_use for one in series]
        other_use = self._use(other_series)
        other_use[SEEN] = all_unnamed * _ratio(other_use[SEEN], available - allocated + all_unnamed)

        pods = []
        for pod, held in self._held.items():
            use = named_use.get(pod, 0) + other_use * _ratio(unnamed_hours[pod], all_unnamed)
            seen = np.minimum(use[SEEN], held)
            unused = seen
            if use[WORKED].any():
                unused = np.minimum(self._hours_on_unused_gpus(pod) if pod in named_use else 0, seen)
            pods.append(PodGpuHours(tenant_of(pod), held, seen, np.minimum(use[ACTIVE], seen), use[WORKED] > 0, unused))

        has_several_unnamed = self._total(np.sign(hours) for hours in unnamed_hours.values()) > 1
        is_apportioned = bool(other_use[ACTIVE][has_several_unnamed].any())
        return NodeGpuHours(self.node, available, pods, is_apportioned, is_guessed)

    def _use_by_named_pod(self) -> dict[str, Values]:
        """Returns the use array of each pod that the metrics name as a holder."""
        if self.hardware.time_sliced:
            return {}  # a time-sliced GPU's series names one of its sharers, with the work of them all
        uses = {}
        for pod, held in self._held.items():
            if pod not in self._by_holder:
                continue
            use = self._use(self._by_holder[pod])
            # Coverage is counted in steps, so a step less is rounding and not a gap.
            gpus = sum({series.device: series.gpus for series in self._by_holder[pod]}.values())
            was_seen_throughout = (use[SEEN] > 0) & (use[SEEN] >= held - gpus * COVERAGE_STEP / HOUR)
            seen = np.where(was_seen_throughout, held, use[SEEN])
            uses[pod] = np.array([seen, _ratio(use[ACTIVE], use[SEEN]) * seen, use[WORKED]])
        return uses

    def _hours_on_unused_gpus(self, pod: str) -> Values:
        """Returns a named pod's observed GPU-hours on those of its devices that never worked."""
        all_series = self._by_holder[pod]
        worked = {series.device for series in all_series if (series.values[PEAK] > self.noise_floor).any()}
        return np.asarray(self._use([series for series in all_series if series.device not in worked])[SEEN])

    def _use(self, all_series: Iterable[_DeviceSeries]) -> Values:
        """Adds some series up into a use array. Several series of one device count once."""
        shape = (3, len(self.buckets))
        by_device: dict[tuple[str, float], Values] = defaultdict(lambda: np.zeros(shape))
        for device, gpus, values in all_series:
            seen_share = np.fmax(values[COVERAGE], np.where(values[PEAK] >= 0, SLIVER, 0))
            active_share = seen_share * np.nan_to_num(values[MEAN])
            by_device[device, gpus] += [seen_share, active_share, values[PEAK] > self.noise_floor]
        use = np.zeros(shape)
        for (_, gpus), shares in by_device.items():
            use += shares * gpus * self.buckets.hours / np.maximum(shares[SEEN], 1)
        return use

    @cached_property
    def _by_holder(self) -> dict[str, list[_DeviceSeries]]:
        """The activity by the pod that it names. What names nobody comes under ""."""
        by_holder = defaultdict(list)
        for row, values in self.activity.items():
            pod, profile, device = row.split(" ", 2)
            by_holder[pod].append(_DeviceSeries(device, self.hardware.size_of_profile(profile), values))
        return by_holder

    @cached_property
    def _available(self) -> Values:
        """The GPU-hours that the node offered, or where that is not on record, those that its metrics cover."""
        if OBSERVED in self.allocations:
            return self._total(hours for pod, hours in self._allocated() if not pod)
        return np.asarray(self._use(one for series in self._by_holder.values() for one in series)[SEEN])

    @cached_property
    def _held(self) -> dict[str, Values]:
        """The GPU-hours that each pod held. What has to be guessed is scaled down to what the requests leave over."""
        held: dict[str, Values] = {}
        for pod, hours in self._allocated():
            if pod:
                held[pod] = held.get(pod, 0) + hours.clip(0)
        guessed = self._guess_unrequested(held.keys())
        left_over = (self._available - self._total(held.values())).clip(0)
        scale = np.minimum(1, _ratio(left_over, self._total(guessed.values())))
        for pod, hours in guessed.items():
            held[pod] = hours * scale
        return {pod: hours for pod, hours in held.items() if hours.any()}

    def _guess_unrequested(self, with_requests: Collection[str]) -> dict[str, Values]:
        """Guesses the GPU-hours of pods with no request on record, as under DRA.

        A present pod has held its GPUs since it started. If no pod has requests, any pod held them while it was named.
        """
        guessed = {}
        if not with_requests:
            for pod, series in self._by_holder.items():
                if pod and not may_be_an_exporter(pod.partition("/")[2]):
                    guessed[pod] = self._use(series)[SEEN]
        for pod, holder in self.present.items():
            if pod not in with_requests:
                since_start = np.where(self._available > 0, self.buckets.hours_within(holder.started) * holder.gpus, 0)
                guessed[pod] = np.where(since_start > 0, since_start, guessed.get(pod, 0))
        return guessed

    def _allocated(self) -> Iterator[tuple[str, Values]]:
        """Yields each pod with the GPU-hours that it requested of one resource. Under "" come those on offer."""
        for row, unit_hours in self.allocations.items():
            pod, resource = row.split(" ")
            if resource:
                yield pod, np.nan_to_num(unit_hours) * self._hourly_shares.get(resource, self.hardware.share(resource))

    @cached_property
    def _hourly_shares(self) -> dict[str, Values]:
        """How much of a whole GPU one unit of each resource was, hour by hour.

        Sharing may have begun or ended since. An hour in which the node offered a whole multiple of its GPUs shows it.
        """
        gpus = self.hardware.gpus
        if not gpus or gpus % 1:
            return {}
        shares = {}
        for resource, units in offered_units(self.allocations).items():
            allocator = allocator_of(resource)
            if allocator and not allocator.resources_are_slices:
                sharers = units / gpus
                is_a_multiple = (sharers.round() >= 1) & np.isclose(sharers, sharers.round())
                share_then = _ratio(np.ones(len(sharers)), sharers)
                shares[resource] = np.where(is_a_multiple, share_then, self.hardware.share(resource))
        return shares

    def _total(self, arrays: Iterable[Values]) -> Values:
        return sum(arrays, np.zeros(len(self.buckets)))


def offered_units(allocations: Rows) -> dict[str, Values]:
    """Returns how many units of each GPU resource a node offered in each hour."""
    units = {}
    for row, unit_hours in allocations.items():
        pod, resource = row.split(" ")
        if resource and not pod:
            units[resource] = _ratio(np.nan_to_num(unit_hours), np.nan_to_num(allocations[OBSERVED]))
    return units


def _ratio(part: Values, whole: Values) -> Values:
    """Divides, and gives 0 where the whole is 0."""
    return np.asarray(np.divide(part, whole, out=np.zeros(len(whole)), where=whole > 0))
