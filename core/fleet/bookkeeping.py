"""Sorts every GPU-hour of a period into the lines of the bill."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import pairwise

import numpy as np

from core.miner.settings import QUIET_HOURS, RHYTHM_MARGIN
from core.model.base import DAY
from core.model.cluster.history import Buckets, Values, runs
from core.model.cluster.inventory import Inventory, WorkloadClass
from core.model.cluster.occupancy import NodeGpuHours, PodGpuHours
from core.model.cluster.scheduling import resource_name
from core.model.fleet.bill import Bill, BillLine, DayBill, Quota
from core.model.waste.findings import Finding, FindingKind, ScanResult
from core.model.waste.prices import Price
from core.pricing.rates import PricingSettings, price_of

FIGURES = ("gpu_hours", "usd", "active", "abandoned", "stalled", "kept", "unknown")
CAUSES = {FindingKind.IDLE: "abandoned", FindingKind.OVERSIZED: "abandoned", FindingKind.STALLED: "stalled"}
APPORTIONED = "Where DCGM does not tell a node's pods apart, its activity is shared among them by allocation."
GUESSED = (
    "Some nodes have gone and left no labels, so their GPU model stands for their pool, and none counts as spot. "
    "kube-state-metrics' --metric-labels-allowlist, or a running bot, would tell."
)

Whose = tuple[str | None, str | None, str, str]


@dataclass(frozen=True)
class BillBuilder:
    buckets: Buckets
    scan_result: ScanResult
    kept: Collection[str]
    """The workloads that someone has pressed Keep on."""
    pricing: PricingSettings

    def books(self, occupancies: Iterable[NodeGpuHours]) -> Bill:
        lines: dict[Whose, Values] = defaultdict(lambda: np.zeros((len(FIGURES), len(self.buckets))))
        prices: dict[Price, Values] = defaultdict(lambda: np.zeros(len(self.buckets)))
        notes: set[str] = set()
        for one in occupancies:
            price, where = price_of(one.node, self.pricing), (one.node.pool, one.node.model)
            prices[price] += one.available
            unallocated = (one.available - sum(stay.held for stay in one.stays)).clip(0)
            lines[None, None, *where][:2] += [unallocated, unallocated * price.usd_per_gpu_hour]
            for stay in one.stays:
                line = lines[stay.tenant.team, stay.tenant.namespace, *where]
                line[:3] += [stay.held, stay.held * price.usd_per_gpu_hour, stay.active]
                for cause, hours in self._causes(stay):
                    line[FIGURES.index(cause)] += hours
            notes.update([APPORTIONED] * one.is_apportioned, [GUESSED] * bool(one.is_guessed and one.available.any()))
        start, end = (datetime.fromtimestamp(time, UTC) for time in (self.buckets.starts[0], self.buckets.ends[-1]))
        return Bill(start=start, end=end, days=tuple(self._days(lines, prices)), notes=tuple(sorted(notes)))

    def _days(self, lines: Mapping[Whose, Values], prices: Mapping[Price, Values]) -> Iterator[DayBill]:
        day_of, observed = self.buckets.starts // DAY, np.any(list(prices.values()), axis=0)
        for day in np.unique(day_of[observed]):
            within = day_of == day
            sums = {whose: figures[:, within].sum(axis=1).round(6) for whose, figures in lines.items()}
            yield DayBill(
                day=datetime.fromtimestamp(day * DAY, UTC).date(),
                observed_hours=round(self.buckets.hours[within & observed].sum(), 4),
                lines=tuple(
                    BillLine(
                        team=team,
                        namespace=namespace,
                        pool=pool,
                        model=model,
                        **dict(zip(FIGURES, figures, strict=True)),
                    )
                    for (team, namespace, pool, model), figures in sums.items()
                    if figures[0]
                ),
                prices=tuple(price for price, hours in prices.items() if hours[within].any()),
            )

    def _causes(self, stay: PodGpuHours) -> Iterator[tuple[str, Values]]:
        """Of the time that was not active. Any doubt leaves it between bursts, which accuses nobody."""
        key, left = stay.tenant.workload, stay.seen - stay.active
        yield "unknown", stay.held - stay.seen
        if stay.tenant.is_kept or key in self.kept:
            yield "kept", left
            return
        if (finding := self._findings.get(key)) and finding.evidence.since:
            since = self.buckets.hours_within(finding.evidence.since.timestamp()) / self.buckets.hours
            found = np.minimum(left, since * (stay.unused if finding.kind is FindingKind.OVERSIZED else stay.seen))
            yield CAUSES[finding.kind], found
            left = left - found
        for spell in self._last_spells(stay):
            if spell.stop < len(self.buckets):
                cause = "stalled" if stay.tenant.category is WorkloadClass.BATCH else "abandoned"
            elif key in self._unjudged:
                cause = "unknown"
            else:
                continue  # the scan has judged the present
            hours = np.zeros(len(left))
            hours[spell.start : spell.stop] = left[spell.start : spell.stop]
            yield cause, hours

    def _last_spells(self, stay: PodGpuHours) -> Iterator[range]:
        """The long quiet at the end of each of a pod's lives, unless its rhythm explains it."""
        key = stay.tenant.workload
        if (
            stay.tenant.category is WorkloadClass.SERVICE
            and key in self.scan_result.inventory.workloads
            and key not in self._unjudged
        ):
            return  # its next pod took over, and the scan has judged them together
        if np.count_nonzero(stay.seen) < QUIET_HOURS:
            return
        for life in runs(stay.held > 0):
            bursts = runs(stay.worked[life.start : life.stop])
            spell = life[bursts[-1].stop :] if bursts else life
            longest_gap = max((after.start - before.stop + 1 for before, after in pairwise(bursts)), default=0)
            gpus = (stay.held / self.buckets.hours)[life.start : life.stop].max()
            if stay.seen[spell.start : spell.stop].sum() / gpus >= max(QUIET_HOURS, RHYTHM_MARGIN * longest_gap):
                yield spell

    @cached_property
    def _findings(self) -> dict[str, Finding]:
        return {finding.key: finding for finding in self.scan_result.findings if finding.kind in CAUSES}

    @cached_property
    def _unjudged(self) -> set[str]:
        return {subject.key for subject in self.scan_result.unjudged}


def without_quota(books: Bill, inventory: Inventory) -> dict[str, str]:
    """Each namespace that could use one, with its main team. A Kueue queue is a quota too."""
    objects = (inventory.kueue and inventory.kueue.objects) or ()
    queued = {one["metadata"]["namespace"] for one in objects if one["kind"] == "LocalQueue"}
    queued |= {workload.namespace for workload in inventory.workloads.values() if workload.queue}
    lines = sorted((line for day in books.days for line in day.lines), key=lambda line: line.gpu_hours)
    teams = {line.namespace: line.team for line in lines if line.namespace and line.team}
    limited = queued | inventory.gpu_quotas if inventory.gpu_quotas is not None else teams
    return {name: team for name, team in teams.items() if name in inventory.namespaces and name not in limited}


def quotas(teams: Mapping[str, str], peaks: Mapping[str, Mapping[str, float]], inventory: Inventory) -> Iterator[Quota]:
    now: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for workload in inventory.workloads.values():
        for resource, amount in (pair for pod in workload.pods for pair in pod.request.gpus.items()):
            now[workload.namespace][resource] += amount
    for namespace, team in sorted(teams.items()):
        then = peaks.get(namespace, {})
        most = {r: max(then.get(r, 0), now[namespace][r]) for r in sorted({*then, *now[namespace]})}
        if peak := {resource_name(resource): round(amount) for resource, amount in most.items() if amount}:
            yield Quota(namespace=namespace, team=team, peak=peak)
