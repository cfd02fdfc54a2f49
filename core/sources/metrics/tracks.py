"""Turns each GPU's buckets into the tracks of the workload that held it, and of no other."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from core.model.base import HOUR
from core.model.cluster import Inventory, Pod, Workload
from core.model.history import Buckets, Track, Values
from core.sources.metrics.activity import COVERAGE, MEAN, MEMORY, PEAK, ActivityReader
from core.sources.metrics.bucketed import BucketReader, Rows
from core.sources.metrics.dialect import card_of
from core.sources.metrics.prometheus import concurrently
from core.sources.metrics.scopes import Key

# Work in a bucket that ended later than this is under four hours old, whichever minute it was.
WORTH_A_CLOSE_LOOK = 3 * HOUR


@dataclass
class _Tenure:
    """One pod's time on some devices, before its last work is known to the minute."""

    pod: str
    gpus: float
    since: float | None
    source: ActivityReader
    keys: list[Key]
    values: Values
    last_work: float | None = None

    @property
    def last_busy_bucket(self) -> int:
        busy = np.flatnonzero(self.values[PEAK] > self.source.noise_floor)
        return int(busy[-1]) if len(busy) else -1


@dataclass(frozen=True)
class TrackReader:
    inventory: Inventory
    reader: BucketReader
    by_card: ActivityReader
    by_name: ActivityReader

    @property
    def buckets(self) -> Buckets:
        return self.reader.buckets

    def of_workloads(self, workloads: list[Workload], past: Mapping[str, set[str]]) -> dict[str, tuple[Track, ...]]:
        wanted: dict[str, range] = {}
        for pod in sorted((pod for workload in workloads for pod in workload.pods), key=lambda pod: -pod.started):
            span = range(min(self.buckets.index(pod.started), len(self.buckets) - 1), len(self.buckets))
            wanted |= dict.fromkeys(map(card_of, pod.devices), span)  # the oldest holder of a card wins
        cards = self.reader.read(self.by_card.scope.name, wanted, self.by_card.fetch)
        ended = self._ended({f"{w.namespace}/{pod}" for w in workloads for pod in past.get(w.key, ())})
        tenures = {}
        for workload in workloads:
            tenures[workload.key] = [tenure for pod in workload.pods for tenure in self._present(pod, cards)]
            for name in sorted(past.get(workload.key, ())):
                for tenure in ended[f"{workload.namespace}/{name}"]:
                    tenure.gpus = workload.pods[0].gpus / workload.pods[0].units
                    tenures[workload.key].append(tenure)
        self._date_last_work(list(tenures.values()))
        return {key: tuple(map(self._track, held)) for key, held in tenures.items()}

    def of_hubs(self, past: Mapping[str, set[str]]) -> dict[str, tuple[Track, ...]]:
        ended = self._ended({f"{namespace}/{pod}" for namespace, pods in past.items() for pod in pods})
        return {
            namespace: tuple(self._track(tenure) for pod in pods for tenure in ended[f"{namespace}/{pod}"])
            for namespace, pods in past.items()
        }

    def _present(self, pod: Pod, cards: Mapping[str, Rows]) -> Iterator[_Tenure]:
        groups = [[device] for device in pod.devices] if pod.exact else [list(pod.devices)]
        nothing = np.full((4, len(self.buckets)), np.nan)
        for devices in groups:
            each = np.array([cards[card_of(device)].get(device, nothing) for device in devices])
            # Not knowing which device is its own, take the busiest, and the one seen least.
            values = np.fmax.reduce(each)
            values[COVERAGE] = np.nan_to_num(each[:, COVERAGE]).min(axis=0)
            keys = [(card_of(device), device) for device in devices]
            yield _Tenure(
                pod.name, pod.gpus / len(groups), pod.started, self.by_card, keys, self._cut(values, pod.started)
            )

    def _ended(self, targets: set[str]) -> dict[str, list[_Tenure]]:
        """A name that a present pod has taken over is read only up to that pod's start."""
        taken = {f"{w.namespace}/{pod.name}": pod.started for w in self.inventory.workloads.values() for pod in w.pods}
        until = {target: taken.get(target, self.inventory.at) for target in targets}
        wanted = {t: range(np.count_nonzero(self.buckets.starts < end)) for t, end in until.items()}
        rows = self.reader.read(
            self.by_name.scope.name, {t: span for t, span in wanted.items() if span}, self.by_name.fetch
        )
        ended: dict[str, list[_Tenure]] = defaultdict(list)
        for target, devices in rows.items():
            for device, values in devices.items():
                cut = self._cut(values, -math.inf, until[target])
                # Quiet samples in the new pod's first bucket may be that pod's, so they prove no earlier one.
                if cut[PEAK].any() or cut[COVERAGE][self.buckets.ends <= until[target]].any():
                    name = f"{target.partition('/')[2]} (ended)"
                    ended[target].append(_Tenure(name, 1, None, self.by_name, [(target, device)], cut))
        return ended

    def _cut(self, values: Values, start: float, end: float = math.inf) -> Values:
        """Only the pod's own time, with coverage in hours."""
        held = self.buckets.hours_within(start, end)
        cut = np.where(held > 0, values, np.nan)
        cut[COVERAGE] = np.minimum(np.nan_to_num(values[COVERAGE]) * self.buckets.hours, held)
        cut[[PEAK, MEAN]] = np.nan_to_num(cut[[PEAK, MEAN]])
        return cut

    def _date_last_work(self, workloads: list[list[_Tenure]]) -> None:
        """To the minute where a quiet spell starts there, or where the work may be the previous holder's."""
        close: dict[tuple[int, bool], list[_Tenure]] = defaultdict(list)
        for tenures in workloads:
            latest = max((tenure.last_busy_bucket for tenure in tenures), default=-1)
            for tenure in tenures:
                if (bucket := tenure.last_busy_bucket) < 0:
                    continue
                tenure.last_work = float(self.buckets.ends[bucket])
                matters = bucket == latest or (tenure.since is not None and tenure.since > self.buckets.starts[bucket])
                if matters and tenure.last_work <= self.inventory.at - WORTH_A_CLOSE_LOOK:
                    close[bucket, tenure.since is None].append(tenure)
        list(concurrently(self._look_closely, close.values()))

    def _look_closely(self, tenures: list[_Tenure]) -> None:
        bucket = tenures[0].last_busy_bucket
        last = tenures[0].source.last_work(sorted({target for t in tenures for target, _ in t.keys}), bucket)
        for tenure in tenures:
            tenure.last_work = max((last[key] for key in tenure.keys if key in last), default=tenure.last_work)
            if tenure.since and tenure.last_work and tenure.last_work < tenure.since + 60:
                tenure.last_work = None
                tenure.values[[PEAK, MEAN], bucket] = 0

    def _track(self, tenure: _Tenure) -> Track:
        memory = tenure.values[MEMORY]
        own = memory[self.buckets.starts >= (tenure.since or 0)]  # the first bucket has the previous holder's too
        known = [values for values in (own, memory) if not np.isnan(values).all()]
        return Track(
            pod=tenure.pod,
            gpus=tenure.gpus,
            since=tenure.since,
            peak=tenure.values[PEAK],
            mean=tenure.values[MEAN],
            coverage=tenure.values[COVERAGE],
            last_work=tenure.last_work,
            memory_peak_mib=float(np.nanmax(known[0])) if known else None,
        )
