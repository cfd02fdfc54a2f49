"""Reads the cluster, finds the waste, and decides what could be done about each finding."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

import structlog

from core.decision.guardrails import with_allowed_actions
from core.decision.rules import choose_by_rules
from core.miner.history_needed import history_needed
from core.miner.mine import mine
from core.miner.open_spells import with_open_spells
from core.miner.settings import MinerSettings
from core.model.base import HOUR, replace
from core.model.cache import Cache, FactStore
from core.model.cluster.focus import Focus
from core.model.cluster.snapshot import Snapshot
from core.model.waste.findings import Report, ScanResult, Totals, waiting_by_pool
from core.pricing.cash import weekly_cash
from core.pricing.rates import PricingSettings
from core.sources.source import ClusterReader, Progress, Source

log = structlog.get_logger()

# The next hour's scan is due soon after this.
SCAN_SECONDS = 1800.0
LOG_PROGRESS_EVERY_SECONDS = 30.0


def no_progress(step: str, done: int, total: int) -> None:
    """Takes the progress of a scan that nobody watches."""


@dataclass
class LoggedProgress:
    """Takes the progress of a scan in the background, and logs it now and then if the scan is long."""

    _logged_at: float = field(default_factory=time.monotonic)

    def __call__(self, step: str, done: int, total: int) -> None:
        if time.monotonic() - self._logged_at >= LOG_PROGRESS_EVERY_SECONDS:
            self._logged_at = time.monotonic()
            log.info("still scanning", step=step, done=done, total=total)


@dataclass(frozen=True)
class Scanner:
    source: Source
    miner: MinerSettings
    pricing: PricingSettings
    cache: Callable[[], Cache | None]
    """Returns the cache for one scan. It is new each time, since a cache that has failed stays off."""
    facts: Callable[[], FactStore | None]

    def scan(self, at: datetime, progress: Progress = no_progress, *, cached: bool = True) -> ScanResult:
        """Scans the cluster as it was at a time."""
        cache = self.cache() if cached else None
        return self.scan_with(self.open(at, progress, cache), progress, cache)

    def open(self, at: datetime, progress: Progress = no_progress, cache: Cache | None = None) -> ClusterReader:
        """Does a scan's first step alone, for a caller that has further questions about the same moment."""
        progress("Reading the cluster", 0, 1)
        return self._source_for_one_scan().open(int(at.timestamp()), cache)

    def open_part(self, focus: Focus, at: datetime) -> ClusterReader | None:
        """Does that step for one part of the cluster, or returns None if it cannot be read alone."""
        return self._source_for_one_scan().open_part(focus, int(at.timestamp()))

    def _source_for_one_scan(self) -> Source:
        return replace(self.source, prometheus=self.source.prometheus.for_at_most(SCAN_SECONDS))

    def scan_with(
        self, reader: ClusterReader, progress: Progress = no_progress, cache: Cache | None = None
    ) -> ScanResult:
        """Does the rest of a scan: reads the history that is needed, and judges it."""
        request = history_needed(reader.inventory, self.miner)
        return self.judge(reader.snapshot(request, cache, progress))

    def judge(self, snapshot: Snapshot) -> ScanResult:
        """Returns a snapshot's findings, each with its allowed actions and the one that the rules choose."""
        scan_result = with_open_spells(mine(snapshot, self.miner, self.pricing))
        findings = [choose_by_rules(finding) for finding in with_allowed_actions(scan_result)]
        return replace(scan_result, findings=tuple(findings))

    def report(self, scan_result: ScanResult) -> Report:
        """Returns what people and programs are shown of a scan, with its totals."""
        findings = scan_result.findings
        nodes = scan_result.inventory.nodes
        totals = Totals(
            fleet_gpus=round(sum(node.gpus for node in nodes.values()), 4),
            idle_gpus=round(sum(sum(finding.idle_gpus_by_node.values()) for finding in findings), 4),
            jobs_waiting=waiting_by_pool(findings).total(),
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
