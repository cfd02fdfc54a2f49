"""What a rule has found, and how that is cut to the window and priced to become a finding."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from core.miner.measured import MeasuredWorkload
from core.miner.timeline import daily_usage
from core.model.base import HOUR, HOURS_A_WEEK, WEEK, replace
from core.model.cluster.demand import Demand
from core.model.cluster.history import Buckets, Values
from core.model.cluster.inventory import Node, Workload
from core.model.reasons import Reason
from core.model.waste.findings import DailyUsage, Evidence, Finding, FindingKind, Subject
from core.model.waste.prices import Price, sources_of_prices
from core.model.waste.replay import Replay
from core.pricing.rates import PricingSettings, price_of


@dataclass(frozen=True)
class Waste:
    """Which GPUs were wasted and when, as a rule sees it."""

    kind: FindingKind
    summary: Reason
    gpus_by_node: Mapping[str, float]
    gpu_hours: Values
    """The GPU-hours that were wasted in each bucket."""
    notes: tuple[Reason, ...] = ()
    foremost_note: Reason | None = None
    since: float | None = None
    hours: float | None = None
    does_nothing: bool = True
    """Whether these GPUs do no work at all."""
    empty_node: bool | None = None
    freeable: float = 1
    """The share of these GPUs that could be freed. Only that share counts as waste."""
    replay: Replay | None = None


@dataclass(frozen=True)
class FindingBuilder:
    """Prices waste, and says whose it is."""

    nodes: Mapping[str, Node]
    pricing: PricingSettings
    window_from: float

    def for_workload(self, measured: MeasuredWorkload, waste: Waste) -> Finding:
        workload = measured.workload
        evidence = replace(
            _evidence(waste, measured.usage.days),
            mean_activity=round(measured.usage.mean, 4),
            peak_activity=round(measured.usage.peak, 4),
        )
        finding = self._priced(workload_subject(workload), waste, measured.timeline.buckets, evidence)
        return replace(finding, team=workload.team, user=workload.user, held_gpus=float(workload.gpus))

    def for_service(self, service: Workload, demand: Demand, waste: Waste) -> Finding:
        """Makes the finding of a service that is judged by its demand. Its chart has that in place of activity."""
        buckets = demand.buckets
        needed = np.nan_to_num(demand.replicas_needed) * service.gpus / demand.replicas_now * buckets.hours
        days = daily_usage(buckets, held=waste.gpu_hours, busy=needed, hours=buckets.hours)
        finding = self._priced(workload_subject(service), waste, buckets, _evidence(waste, days))
        return replace(finding, team=service.team, user=service.user, held_gpus=float(service.gpus))

    def for_node(self, name: str, buckets: Buckets, waste: Waste) -> Finding:
        days = daily_usage(buckets, held=waste.gpu_hours, busy=np.zeros(len(buckets)), hours=buckets.hours)
        node = Subject(namespace=None, name=name, object_kind="Node")
        return self._priced(node, waste, buckets, _evidence(waste, days))

    def _priced(self, subject: Subject, waste: Waste, buckets: Buckets, evidence: Evidence) -> Finding:
        """Makes a finding with no team. Its pool and model are those of the node that has most of its GPUs."""
        gpus = sum(waste.gpus_by_node.values())
        main_node = self.nodes[max(sorted(waste.gpus_by_node), key=lambda name: waste.gpus_by_node[name])]
        prices = {name: price_of(self.nodes[name], self.pricing) for name in waste.gpus_by_node}
        rate = sum(prices[name].usd_per_gpu_hour * held for name, held in waste.gpus_by_node.items()) / gpus
        now = buckets.ends[-1]
        week_from = max(self.window_from, now - WEEK)
        return Finding(
            namespace=subject.namespace,
            name=subject.name,
            object_kind=subject.object_kind,
            kind=waste.kind,
            team=None,
            node_pool=main_node.pool,
            gpu_model=main_node.model,
            gpus=round(gpus, 4),
            idle_gpus_by_node=dict(waste.gpus_by_node) if waste.does_nothing else {},
            wasted_gpu_hours=round(_gpu_hours_since(self.window_from, waste, buckets), 2),
            weekly_cost_usd=round(_gpu_hours_since(week_from, waste, buckets) * rate, 2),
            costed_hours=(now - week_from) / HOUR,
            weekly_rate_usd=round(gpus * waste.freeable * HOURS_A_WEEK * rate, 2),
            price=Price(usd_per_gpu_hour=round(rate, 4), source=sources_of_prices(prices.values())),
            evidence=evidence,
        )


def workload_subject(workload: Workload) -> Subject:
    return Subject(namespace=workload.namespace, name=workload.name, object_kind=workload.kind)


def _evidence(waste: Waste, days: tuple[DailyUsage, ...]) -> Evidence:
    return Evidence(
        summary=waste.summary,
        notes=waste.notes,
        foremost_note=waste.foremost_note,
        days=days,
        replay=waste.replay,
        empty_node=waste.empty_node,
        since=datetime.fromtimestamp(round(waste.since), UTC) if waste.since else None,
        hours=None if waste.hours is None else round(waste.hours, 2),
    )


def _gpu_hours_since(time: float, waste: Waste, buckets: Buckets) -> float:
    """Returns the freeable GPU-hours after a time. The bucket that holds that time counts in part."""
    return float((waste.gpu_hours * buckets.hours_within(time) / buckets.hours).sum()) * waste.freeable
