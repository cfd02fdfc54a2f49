"""Read the cluster, find the waste, and decide what could be done about each finding."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from core.decision.guardrails import guard
from core.decision.rules import choose
from core.miner.mine import mine
from core.miner.needs import needs
from core.miner.settings import MinerSettings
from core.model.base import HOUR
from core.model.cache import Cache
from core.model.findings import Kind, Report, Survey, Totals
from core.model.history import Snapshot
from core.pricing.cash import weekly_cash
from core.pricing.rates import PricingSettings
from core.sources.source import Look, Progress, Source


def no_progress(step: str, done: int, total: int) -> None:
    """For scans that nobody watches."""


@dataclass(frozen=True)
class Scanner:
    source: Source
    miner: MinerSettings
    pricing: PricingSettings
    cache: Callable[[], Cache | None]

    def scan(self, at: datetime, progress: Progress = no_progress, *, cached: bool = True) -> Survey:
        return self.survey(self.look(at, progress), progress, cached=cached)

    def look(self, at: datetime, progress: Progress = no_progress) -> Look:
        progress("Reading the cluster", 0, 1)
        return self.source.look(int(at.timestamp()))

    def survey(self, look: Look, progress: Progress = no_progress, *, cached: bool = True) -> Survey:
        snapshot = look.snapshot(needs(look.inventory, self.miner), self.cache() if cached else None, progress)
        return self.judge(snapshot)

    def judge(self, snapshot: Snapshot) -> Survey:
        survey = mine(snapshot, self.miner, self.pricing)
        return survey.model_copy(update={"findings": tuple(map(choose, guard(survey)))})

    def report(self, survey: Survey) -> Report:
        findings, nodes = survey.findings, survey.inventory.nodes
        totals = Totals(
            fleet_gpus=round(sum(node.gpus for node in nodes.values()), 4),
            idle_gpus=round(sum(sum(finding.idle_gpus_by_node.values()) for finding in findings), 4),
            jobs_waiting=sum(finding.kind is Kind.PENDING for finding in findings),
            wasted_gpu_hours=round(sum(finding.wasted_gpu_hours for finding in findings), 2),
            weekly_cost_usd=round(sum(finding.weekly_cost_usd for finding in findings), 2),
            weekly_rate_usd=round(sum(finding.weekly_rate_usd for finding in findings), 2),
            weekly_cash_usd=round(weekly_cash(findings, nodes, self.pricing), 2),
        )
        return Report(
            at=datetime.fromtimestamp(survey.inventory.at, UTC),
            window_hours=self.miner.window / HOUR,
            totals=totals,
            findings=findings,
            kept=survey.kept,
            unjudged=survey.unjudged,
            notes=survey.notes,
        )
