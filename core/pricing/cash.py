"""Works out how much of a saving is cash. Freeing a GPU saves cash only if its whole node can then go."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from core.model.base import HOURS_A_WEEK
from core.model.cluster.inventory import Node
from core.model.waste.findings import Finding, FindingKind
from core.pricing.rates import PricingSettings, price_of


def weekly_cash(findings: Iterable[Finding], nodes: Mapping[str, Node], settings: PricingSettings) -> float:
    """Returns the part of these findings' weekly rate that is on nodes which they would leave empty."""
    unused: dict[str, float] = defaultdict(float)
    released: dict[str, float] = defaultdict(float)
    for finding in findings:
        # A stalled job is fixed and not stopped, and an oversized one stays on its node.
        if finding.kind not in (FindingKind.IDLE, FindingKind.UNALLOCATED):
            continue
        for name, gpus in finding.idle_gpus_by_node.items():
            unused[name] += gpus
            if finding.kind is FindingKind.IDLE:
                released[name] += gpus

    cash = 0.0
    for name, gpus in unused.items():
        if _can_go(nodes[name], released[name], settings):
            cash += gpus * price_of(nodes[name], settings).usd_per_gpu_hour * HOURS_A_WEEK
    return cash


def _can_go(node: Node, released: float, settings: PricingSettings) -> bool:
    """Whether a node would be empty once `released` more GPUs are free, and is not paid for in any case."""
    committed = node.reserved or node.pool in settings.committed_pools
    return not committed and round(node.free_gpus + released - node.gpus, 6) >= 0
