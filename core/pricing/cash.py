"""Freeing a GPU saves cash only if its whole node can then go. Anything less frees capacity."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from core.model.base import HOURS_A_WEEK
from core.model.cluster.inventory import Node
from core.model.waste.findings import Finding, FindingKind
from core.pricing.rates import PricingSettings, price_of


def weekly_cash(findings: Iterable[Finding], nodes: Mapping[str, Node], settings: PricingSettings) -> float:
    """The part of these findings' weekly rate that is on nodes which they would leave empty."""
    freed: dict[str, float] = defaultdict(float)
    released: dict[str, float] = defaultdict(float)
    for finding in findings:
        # A stalled job is mended, not stopped, and an oversized one stays on its node.
        if finding.kind in (FindingKind.IDLE, FindingKind.UNALLOCATED):
            for name, gpus in finding.idle_gpus_by_node.items():
                freed[name] += gpus
                released[name] += gpus if finding.kind is FindingKind.IDLE else 0
    return sum(
        gpus * price_of(nodes[name], settings).usd_per_gpu_hour * HOURS_A_WEEK
        for name, gpus in freed.items()
        if _can_go(nodes[name], released[name], settings)
    )


def _can_go(node: Node, released: float, settings: PricingSettings) -> bool:
    committed = node.reserved or node.pool in settings.committed_pools
    return not committed and round(node.free_gpus + released - node.gpus, 6) >= 0
