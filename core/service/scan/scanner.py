"""Read the cluster, find the waste, and decide what could be done about each finding."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from core.decision.guardrails import guard
from core.decision.rules import choose
from core.miner.mine import mine
from core.miner.needs import needs
from core.miner.settings import MinerSettings
from core.model.base import HOUR, replace
from core.model.cache import Cache
from core.model.cluster.history import Snapshot
from core.model.waste.findings import FindingKind, Report, ScanResult, Totals
from core.pricing.cash import weekly_cash
from core.pricing.rates import PricingSettings
from core.sources.source import ClusterReader, Progress, Source


def no_progress(step: str, done: int, total: int) -> None:
    """For scans that nobody watches."""


@dataclass(frozen=True)
class Scanner:
    source: Source
    miner: MinerSettings
    pricing: PricingSettings
    cache: Callable[[], Cache | None]

    def scan(self, at: datetime, progress: Progress = no_progress, *, cached: bool = True) -> ScanResult:
        return self.scan_result(self.look(at, progress), progress, cached=cached)

    def look(self, at: datetime, progress: Progress = no_progress) -> ClusterReader:
        progress("Reading the cluster", 0, 1)
        return self.source.look(int(at.timestamp()))

    def scan_result(self, look: ClusterReader, progress: Progress = no_progress, *, cached: bool = True) -> ScanResult:
        snapshot = look.snapshot(needs(look.inventory, self.miner), self.cache() if cached else None, progress)
        return self.judge(snapshot)

    def judge(self, snapshot: Snapshot) -> ScanResult:
        scan_result = mine(snapshot, self.miner, self.pricing)
        return replace(scan_result, findings=tuple(map(choose, guard(scan_result))))

    def report(self, scan_result: ScanResult) -> Report:
        findings, nodes = scan_result.findings, scan_result.inventory.nodes
        totals = Totals(
            fleet_gpus=round(sum(node.gpus for node in nodes.values()), 4),
            idle_gpus=round(sum(sum(finding.idle_gpus_by_node.values()) for finding in findings), 4),
            jobs_waiting=sum(finding.kind is FindingKind.PENDING for finding in findings),
            wasted_gpu_hours=round(sum(finding.wasted_gpu_hours for finding in findings), 2),
            weekly_cost_usd=round(sum(finding.weekly_cost_usd for finding in findings), 2),
            weekly_rate_usd=round(sum(finding.weekly_rate_usd for finding in findings), 2),
            weekly_cash_usd=round(weekly_cash(findings, nodes, self.pricing), 2),
        )
        return Report(
            at=datetime.fromtimestamp(scan_result.inventory.at, UTC),
            window_hours=self.miner.window / HOUR,
            totals=totals,
            findings=findings,
            kept=scan_result.kept,
            unjudged=scan_result.unjudged,
            notes=scan_result.notes,
        )
