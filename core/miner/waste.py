"""What a rule found, before it is cut to the window and priced."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from core.model.base import HOUR, HOURS_A_WEEK, WEEK
from core.model.cluster.history import Buckets, Values
from core.model.cluster.inventory import Node
from core.model.reasons import Reason
from core.model.waste.findings import DailyUsage, Evidence, FindingKind, Usage
from core.model.waste.prices import Price
from core.pricing.rates import PricingSettings, price_of


@dataclass(frozen=True)
class Waste:
    kind: FindingKind
    summary: str
    gpus_by_node: Mapping[str, float]
    gpu_hours: Values
    """Wasted in each bucket."""
    notes: tuple[str, ...] = ()
    foremost_note: Reason | None = None
    since: float | None = None
    hours: float | None = None
    does_nothing: bool = True
    empty_node: bool | None = None
    freeable: float = 1
    """The share of those GPUs that is waste."""

    def evidence(self, days: tuple[DailyUsage, ...], usage: Usage | None = None) -> Evidence:
        return Evidence(
            summary=self.summary,
            notes=self.notes,
            foremost_note=self.foremost_note,
            days=days,
            empty_node=self.empty_node,
            since=datetime.fromtimestamp(round(self.since), UTC) if self.since else None,
            hours=None if self.hours is None else round(self.hours, 2),
            mean_activity=round(usage.mean, 4) if usage else None,
            peak_activity=round(usage.peak, 4) if usage else None,
        )

    def figures(
        self, buckets: Buckets, window_from: float, nodes: Mapping[str, Node], pricing: PricingSettings
    ) -> dict[str, Any]:
        """The fields of a finding that follow from where the GPUs are and how long they were wasted."""
        main = nodes[max(sorted(self.gpus_by_node), key=lambda name: self.gpus_by_node[name])]
        gpus = sum(self.gpus_by_node.values())
        prices = {name: price_of(nodes[name], pricing) for name in self.gpus_by_node}
        rate = sum(prices[name].usd_per_gpu_hour * held for name, held in self.gpus_by_node.items()) / gpus
        source = " and ".join(sorted({price.source for price in prices.values()}))
        last_week = max(window_from, buckets.ends[-1] - WEEK)
        return {
            "kind": self.kind,
            "node_pool": main.pool,
            "gpu_model": main.model,
            "gpus": round(gpus, 4),
            "idle_gpus_by_node": dict(self.gpus_by_node) if self.does_nothing else {},
            "wasted_gpu_hours": round(self._gpu_hours_since(buckets, window_from), 2),
            "weekly_cost_usd": round(self._gpu_hours_since(buckets, last_week) * rate, 2),
            "costed_hours": (buckets.ends[-1] - last_week) / HOUR,
            "weekly_rate_usd": round(gpus * self.freeable * HOURS_A_WEEK * rate, 2),
            "price": Price(usd_per_gpu_hour=round(rate, 4), source=source),
        }

    def _gpu_hours_since(self, buckets: Buckets, time: float) -> float:
        return float((self.gpu_hours * buckets.hours_within(time) / buckets.hours).sum()) * self.freeable
