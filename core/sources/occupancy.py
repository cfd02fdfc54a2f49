"""Joins one node's allocations with its GPUs' activity, pod by pod."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.model.base import HOUR
from core.model.cluster.history import Buckets, Values
from core.model.cluster.inventory import Node, Pod
from core.model.cluster.occupancy import NodeGpuHours, PodGpuHours, Tenant
from core.sources.hardware import Hardware
from core.sources.metrics.activity import COVERAGE, COVERAGE_STEP, MEAN, PEAK
from core.sources.metrics.allocations import OBSERVED
from core.sources.metrics.bucketed import Rows
from core.sources.metrics.dialect import EXPORTER_POD

SEEN, ACTIVE, WORKED = range(3)
# A pod that came and went between two of coverage's steps was observed all the same.
SLIVER = 1e-6


@dataclass(frozen=True)
class NodeHistory:
    node: Node
    hardware: Hardware
    buckets: Buckets
    allocations: Rows
    activity: Rows
    present: Mapping[str, Pod]
    """By "namespace/pod"."""
    noise_floor: float

    def occupancy(self, tenant_of: Callable[[str], Tenant], is_guessed: bool) -> NodeGpuHours:
        held, zeros = self._held, self._zeros
        # A time-sliced card's series names one of its sharers, with the work of all.
        named = {pod: self._own_use(pod) for pod in held if pod in self._by_holder and not self.hardware.time_sliced}
        unnamed = {pod: hours * (named[pod][SEEN] == 0) if pod in named else hours for pod, hours in held.items()}
        allocated, unnamed_hours = sum(held.values(), zeros), sum(unnamed.values(), zeros)
        available = np.maximum(self._available, allocated)
        # The pods that are not named share out what the node's other GPUs did.
        rest = self._use([row for pod, rows in self._by_holder.items() if pod not in named for row in rows])
        rest[SEEN] = unnamed_hours * _ratio(rest[SEEN], available - allocated + unnamed_hours)
        stays = []
        for pod, hours in held.items():
            use = named.get(pod, 0) + rest * _ratio(unnamed[pod], unnamed_hours)
            seen = np.minimum(use[SEEN], hours)
            unused = np.minimum(self._unused(pod) if pod in named else zeros, seen) if use[WORKED].any() else seen
            stays.append(
                PodGpuHours(tenant_of(pod), hours, seen, np.minimum(use[ACTIVE], seen), use[WORKED] > 0, unused)
            )
        several = sum((hours > 0 for hours in unnamed.values()), zeros) > 1
        return NodeGpuHours(self.node, available, stays, bool(rest[ACTIVE][several].any()), is_guessed)

    def _own_use(self, pod: str) -> Values:
        rows, held = self._by_holder[pod], self._held[pod]
        use = self._use(rows)
        # Coverage is counted in steps, so a step less is rounding and not a gap.
        slack = sum({device: size for device, size, _ in rows}.values()) * COVERAGE_STEP / HOUR
        seen = np.where((use[SEEN] > 0) & (use[SEEN] >= held - slack), held, use[SEEN])
        return np.array([seen, _ratio(use[ACTIVE], use[SEEN]) * seen, use[WORKED]])

    def _unused(self, pod: str) -> Values:
        rows = self._by_holder[pod]
        worked = {device for device, _, values in rows if (values[PEAK] > self.noise_floor).any()}
        return np.asarray(self._use([row for row in rows if row[0] not in worked])[SEEN])

    def _use(self, rows: list[tuple[str, float, Values]]) -> Values:
        """GPU-hours SEEN and ACTIVE, and whether there was work. Several series of one device count once."""
        devices: dict[tuple[str, float], Values] = defaultdict(lambda: np.zeros((3, len(self.buckets))))
        for device, size, values in rows:
            share = np.fmax(values[COVERAGE], SLIVER * (values[PEAK] >= 0))
            devices[device, size] += [share, share * np.nan_to_num(values[MEAN]), values[PEAK] > self.noise_floor]
        hours = (sums * size * self.buckets.hours / np.maximum(sums[SEEN], 1) for (_, size), sums in devices.items())
        return sum(hours, np.zeros((3, len(self.buckets))))

    @cached_property
    def _by_holder(self) -> dict[str, list[tuple[str, float, Values]]]:
        """Each row's device, that device's size and its readings."""
        rows = defaultdict(list)
        for name, values in self.activity.items():
            pod, profile, device = name.split(" ", 2)
            rows[pod].append((device, self.hardware.slice(profile), values))
        return rows

    @cached_property
    def _available(self) -> Values:
        if OBSERVED in self.allocations:
            return sum((hours for pod, hours in self._allocated() if not pod), self._zeros)
        return np.asarray(self._use([row for rows in self._by_holder.values() for row in rows])[SEEN])

    @cached_property
    def _held(self) -> dict[str, Values]:
        held: dict[str, Values] = defaultdict(lambda: self._zeros)
        for pod, hours in self._allocated():
            held[pod] = held[pod] + hours.clip(0)
        held.pop("", None)
        # With no requests to go by, as under DRA: whoever DCGM named, and present pods since they started.
        named = [pod for pod in self._by_holder if pod and not re.fullmatch(EXPORTER_POD, pod.partition("/")[2])]
        guessed = {} if held else {pod: self._use(self._by_holder[pod])[SEEN] for pod in named}
        for name in self.present.keys() - held.keys():
            holder = self.present[name]
            own = self.buckets.hours_within(holder.started) * holder.gpus * (self._available > 0)
            guessed[name] = np.where(own > 0, own, guessed.get(name, 0))
        left = (self._available - sum(held.values(), self._zeros)).clip(0)
        scale = np.minimum(1, _ratio(left, sum(guessed.values(), self._zeros)))
        return {pod: hours for pod, hours in (held | {p: h * scale for p, h in guessed.items()}).items() if hours.any()}

    def _allocated(self) -> Iterator[tuple[str, Values]]:
        """GPU-hours by pod, and under no name those that the node offered."""
        for row, hours in self.allocations.items():
            pod, resource = row.split(" ")
            if resource:
                yield pod, np.nan_to_num(hours) * self._shares.get(resource, self.hardware.share(resource))

    @cached_property
    def _shares(self) -> dict[str, Values]:
        """Sharing may have begun or ended since. A whole multiple of its cards shows how it was in each bucket."""
        shares, cards = {}, self.hardware.gpus
        for row in (row for row in self.allocations if row.startswith(" nvidia_com_gpu") and cards):
            each = _ratio(np.nan_to_num(self.allocations[row]), np.nan_to_num(self.allocations[OBSERVED])) / cards
            is_whole = (each.round() >= 1) & np.isclose(each, each.round()) & (cards % 1 == 0)
            shares[row[1:]] = np.where(is_whole, _ratio(np.ones(len(each)), each), self.hardware.share(row[1:]))
        return shares

    @property
    def _zeros(self) -> Values:
        return np.zeros(len(self.buckets))


def _ratio(part: Values, whole: Values) -> Values:
    return np.asarray(np.divide(part, whole, out=np.zeros(len(whole)), where=whole > 0))
