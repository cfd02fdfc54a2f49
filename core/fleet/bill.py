"""Sorts every GPU-hour of a period into the lines of the bill, so that each is counted once."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from core.miner.rhythm import is_in_rhythm, pause_hours, pauses_between_bursts
from core.miner.rules.hung import Hung
from core.miner.settings import QUIET_HOURS
from core.model.base import DAY, replace
from core.model.cluster.history import Buckets, Values, runs
from core.model.cluster.kinds import WorkloadClass
from core.model.cluster.occupancy import NodeGpuHours, PodGpuHours
from core.model.fleet.bill import Bill, BillLine, DayBill
from core.model.reasons import Reason, Wording
from core.model.waste.findings import Finding, FindingKind, ScanResult
from core.model.waste.prices import Price
from core.pricing.rates import PricingSettings, price_of


class Figure(IntEnum):
    """The rows of the array in which a line of the bill is added up. Its columns are the hours."""

    GPU_HOURS = 0
    USD = 1
    ACTIVE = 2
    ABANDONED = 3
    STALLED = 4
    KEPT = 5
    UNKNOWN = 6


FIGURE_OF_FINDING = {
    FindingKind.IDLE: Figure.ABANDONED,
    FindingKind.OVERSIZED: Figure.ABANDONED,
    FindingKind.STALLED: Figure.STALLED,
}


class BillNote(Wording):
    APPORTIONED = "Where the metrics do not tell a node's pods apart, its activity is shared among them by allocation."
    GUESSED = (
        "Some nodes have gone and left no labels, so their GPU model stands for their pool, and none counts as spot. "
        "kube-state-metrics' --metric-labels-allowlist, or a running bot, would tell."
    )
    ONLY_STORED_DAYS = "Only the days in Redis are counted. {cause}"
    NO_QUOTAS = "This account may not list resourcequotas, so no quota is suggested."


class _Account(NamedTuple):
    """What a line of the bill is for. With no team, it is for unallocated time."""

    team: str | None
    namespace: str | None
    pool: str
    model: str


@dataclass(frozen=True)
class BillBuilder:
    """Draws up the bill for some hours. It goes by the scan's findings for what is idle now, so that the two agree."""

    buckets: Buckets
    scan_result: ScanResult
    kept: Collection[str]
    """The keys of the workloads that someone has pressed Keep on."""
    pricing: PricingSettings

    def build(self, nodes: Iterable[NodeGpuHours]) -> Bill:
        """Adds up the nodes one at a time, so that they need never all be in memory."""
        accounts: dict[_Account, Values] = defaultdict(lambda: np.zeros((len(Figure), len(self.buckets))))
        hours_at_price: dict[Price, Values] = defaultdict(lambda: np.zeros(len(self.buckets)))
        notes = set()
        for node_hours in nodes:
            price = price_of(node_hours.node, self.pricing)
            hours_at_price[price] += node_hours.available
            self._add_node(node_hours, price.usd_per_gpu_hour, accounts)
            if node_hours.is_apportioned:
                notes.add(Reason(BillNote.APPORTIONED))
            if node_hours.is_guessed and node_hours.available.any():
                notes.add(Reason(BillNote.GUESSED))
        return Bill(
            start=datetime.fromtimestamp(self.buckets.starts[0], UTC),
            end=datetime.fromtimestamp(self.buckets.ends[-1], UTC),
            days=tuple(self._days(accounts, hours_at_price)),
            notes=tuple(sorted(notes, key=str)),
        )

    def _add_node(self, node_hours: NodeGpuHours, usd_per_gpu_hour: float, accounts: dict[_Account, Values]) -> None:
        node = node_hours.node
        unallocated = (node_hours.available - sum(pod.held for pod in node_hours.pods)).clip(0)
        figures = accounts[_Account(None, None, node.pool, node.model)]
        figures[Figure.GPU_HOURS] += unallocated
        figures[Figure.USD] += unallocated * usd_per_gpu_hour
        for pod in map(self._without_hung_time, node_hours.pods):
            figures = accounts[_Account(pod.tenant.team, pod.tenant.namespace, node.pool, node.model)]
            figures[Figure.GPU_HOURS] += pod.held
            figures[Figure.USD] += pod.held * usd_per_gpu_hour
            figures[Figure.ACTIVE] += pod.active
            for cause, gpu_hours in self._causes_of_inactivity(pod):
                figures[cause] += gpu_hours

    def _without_hung_time(self, pod: PodGpuHours) -> PodGpuHours:
        """Returns a pod's hours with none active since it hung, though its GPUs read as fully busy."""
        finding = self._findings.get(pod.tenant.workload)
        if not finding or finding.evidence.summary.kind is not Hung.SUMMARY or not finding.evidence.since:
            return pod
        share_hung = self.buckets.hours_within(finding.evidence.since.timestamp()) / self.buckets.hours
        return replace(pod, active=pod.active * (1 - share_hung))

    def _days(self, accounts: Mapping[_Account, Values], hours_at_price: Mapping[Price, Values]) -> Iterator[DayBill]:
        """Yields the bill of each UTC day on which any GPU was observed."""
        day_of_bucket = self.buckets.starts // DAY
        observed = np.any(list(hours_at_price.values()), axis=0)
        for day in np.unique(day_of_bucket[observed]):
            on_day = day_of_bucket == day
            lines = [_line(account, figures[:, on_day].sum(axis=1).round(6)) for account, figures in accounts.items()]
            yield DayBill(
                day=datetime.fromtimestamp(day * DAY, UTC).date(),
                observed_hours=round(self.buckets.hours[on_day & observed].sum(), 4),
                lines=tuple(line for line in lines if line.gpu_hours),
                prices=tuple(price for price, hours in hours_at_price.items() if hours[on_day].any()),
            )

    def _causes_of_inactivity(self, pod: PodGpuHours) -> Iterator[tuple[Figure, Values]]:
        """Yields the GPU-hours in which a pod was not active, by cause.

        Time about which there is any doubt gets no cause. It then counts as between bursts, which accuses nobody.
        """
        key = pod.tenant.workload
        inactive = pod.seen - pod.active
        yield Figure.UNKNOWN, pod.held - pod.seen
        if pod.tenant.is_kept or key in self.kept:
            yield Figure.KEPT, inactive
            return

        finding = self._findings.get(key)
        if finding and finding.evidence.since:
            share_in_spell = self.buckets.hours_within(finding.evidence.since.timestamp()) / self.buckets.hours
            on_its_gpus = pod.unused if finding.kind is FindingKind.OVERSIZED else pod.seen
            wasted = np.minimum(inactive, share_in_spell * on_its_gpus)
            yield FIGURE_OF_FINDING[finding.kind], wasted
            inactive = inactive - wasted

        for spell in self._final_quiet_spells(pod):
            has_ended = spell.stop < len(self.buckets)
            if has_ended:
                cause = Figure.STALLED if pod.tenant.category is WorkloadClass.BATCH else Figure.ABANDONED
            elif key in self._unjudged:
                cause = Figure.UNKNOWN
            else:
                continue  # the scan has judged the present
            gpu_hours = np.zeros(len(inactive))
            gpu_hours[spell.start : spell.stop] = inactive[spell.start : spell.stop]
            yield cause, gpu_hours

    def _final_quiet_spells(self, pod: PodGpuHours) -> Iterator[range]:
        """Yields the long quiet at the end of each of a pod name's lives, unless its rhythm explains it."""
        key = pod.tenant.workload
        is_judged_now = key in self.scan_result.inventory.workloads and key not in self._unjudged
        if pod.tenant.category is WorkloadClass.SERVICE and is_judged_now:
            return  # its next pod took over, and the scan has judged them together
        if np.count_nonzero(pod.seen) < QUIET_HOURS:
            return
        for life in runs(pod.held > 0):
            worked = pod.worked[life.start : life.stop]
            bursts = runs(worked)
            spell = life[bursts[-1].stop :] if bursts else life
            pauses = [pause_hours(pause.stop - pause.start) for pause in pauses_between_bursts(worked)]
            gpus = (pod.held / self.buckets.hours)[life.start : life.stop].max()
            quiet_hours = pod.seen[spell.start : spell.stop].sum() / gpus
            if quiet_hours >= QUIET_HOURS and not is_in_rhythm(quiet_hours, max(pauses, default=0)):
                yield spell

    @cached_property
    def _findings(self) -> dict[str, Finding]:
        return {finding.key: finding for finding in self.scan_result.findings if finding.kind in FIGURE_OF_FINDING}

    @cached_property
    def _unjudged(self) -> set[str]:
        return {subject.key for subject in self.scan_result.unjudged}


def _line(account: _Account, sums: Values) -> BillLine:
    return BillLine(
        team=account.team,
        namespace=account.namespace,
        pool=account.pool,
        model=account.model,
        gpu_hours=sums[Figure.GPU_HOURS],
        usd=sums[Figure.USD],
        active=sums[Figure.ACTIVE],
        abandoned=sums[Figure.ABANDONED],
        stalled=sums[Figure.STALLED],
        kept=sums[Figure.KEPT],
        unknown=sums[Figure.UNKNOWN],
    )
