"""Turns a snapshot into a survey: the findings, and what was kept or could not be judged."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from core.miner import holders, underused, vacant, waiting
from core.miner.holders import Holder
from core.miner.settings import QUIET_HOURS, MinerSettings
from core.miner.timeline import Timeline, by_day
from core.miner.waste import Waste
from core.model.base import HOUR
from core.model.cluster.history import Snapshot
from core.model.cluster.inventory import Inventory, Workload, WorkloadClass
from core.model.waste.findings import Finding, ScanResult, SkippedSubject
from core.model.words import duration
from core.pricing.rates import PricingSettings


def mine(snapshot: Snapshot, settings: MinerSettings, pricing: PricingSettings) -> ScanResult:
    return _Miner(snapshot, settings, pricing).scan_result()


@dataclass(frozen=True)
class _Miner:
    snapshot: Snapshot
    settings: MinerSettings
    pricing: PricingSettings

    @property
    def inventory(self) -> Inventory:
        return self.snapshot.inventory

    @property
    def window_from(self) -> float:
        return self.inventory.at - self.settings.window

    def scan_result(self) -> ScanResult:
        measured = {holder.workload.key: holder for holder in self._measure()}
        waste = [*self._holder_findings(measured), *self._node_findings()]
        findings = [*waste, *waiting.find(self.inventory, waste, self.pricing)]
        workloads = self.inventory.workloads.values()
        return ScanResult(
            inventory=self.inventory,
            usage={key: holder.usage for key, holder in measured.items()},
            longest_notebook_run_hours=self._longest_notebook_runs(measured),
            peak_units=self.snapshot.peak_units,
            visitors=self.snapshot.visitors,
            findings=tuple(sorted(findings, key=lambda f: (-f.weekly_cost_usd, f.key, f.kind))),
            kept=tuple(_unlisted(w, f"annotated on {w.kept_by}") for w in workloads if w.pods and w.kept_by),
            unjudged=tuple(self._unjudged(measured)),
            notes=(*self.inventory.notes, *self._short_history(measured)),
        )

    def _measure(self) -> Iterator[Holder]:
        for key, tracks in self.snapshot.tracks.items():
            workload = self.inventory.workloads[key]
            timeline = Timeline(self.snapshot.buckets, tracks, self.settings.noise_floor)
            if timeline.present:
                sizes = [self.inventory.nodes[pod.node].memory_mib or 0 for pod in workload.pods]
                yield Holder(workload, timeline, timeline.usage(workload, self.window_from, min(sizes)))

    def _holder_findings(self, measured: dict[str, Holder]) -> Iterator[Finding]:
        light = []
        for holder in measured.values():
            if holder.workload.kept_by or holders.is_plainly_busy(holder.workload, holder.now):
                continue
            if waste := holders.judge(holder):
                yield self._holder_finding(holder, waste)
            elif holder.is_underutilized:
                light.append(holder)
        for holder, waste in underused.judge(light, self.snapshot, self.window_from):
            yield self._holder_finding(holder, waste)

    def _holder_finding(self, holder: Holder, waste: Waste) -> Finding:
        workload = holder.workload
        return Finding(
            namespace=workload.namespace,
            name=workload.name,
            object_kind=workload.kind,
            team=workload.team,
            user=workload.user,
            held_gpus=workload.gpus,
            evidence=waste.evidence(holder.usage.days, holder.usage),
            **waste.figures(self.snapshot.buckets, self.window_from, self.inventory.nodes, self.pricing),
        )

    def _node_findings(self) -> Iterator[Finding]:
        for name, vacancy in self.snapshot.vacancies.items():
            if waste := vacant.judge(self.inventory.nodes[name], vacancy):
                buckets = vacancy.buckets
                days = by_day(buckets, waste.gpu_hours, np.zeros(len(buckets)), buckets.hours)
                yield Finding(
                    namespace=None,
                    name=name,
                    object_kind="Node",
                    team=None,
                    evidence=waste.evidence(days),
                    **waste.figures(buckets, self.window_from, self.inventory.nodes, self.pricing),
                )

    def _longest_notebook_runs(self, measured: dict[str, Holder]) -> dict[str, float]:
        runs = {
            hub: [Timeline(self.snapshot.buckets, [t], self.settings.noise_floor).longest_run_hours() for t in tracks]
            for hub, tracks in self.snapshot.ended_notebooks.items()
        }
        for holder in measured.values():
            if holder.workload.category is WorkloadClass.NOTEBOOK:
                runs.setdefault(holder.workload.namespace, []).append(holder.usage.longest_run_hours)
        return {hub: max(hours, default=0) for hub, hours in runs.items()}

    def _unjudged(self, measured: dict[str, Holder]) -> Iterator[SkippedSubject]:
        for workload in self.inventory.workloads.values():
            if not workload.kept_by and (reason := self._doubt(workload, measured.get(workload.key))):
                yield _unlisted(workload, reason)
        for name, vacancy in self.snapshot.vacancies.items():
            if np.isnan(vacancy.free_gpus).all():
                reason = "it has free GPUs, but the metrics do not show since when"
                yield SkippedSubject(namespace=None, name=name, object_kind="Node", reason=reason)

    def _doubt(self, workload: Workload, holder: Holder | None) -> str | None:
        if blind := [pod.node for pod in workload.pods if not pod.devices]:
            return f"no GPU samples from {blind[0]} in the last 5 minutes"
        if holder is None:
            return "its GPUs have no history" if workload.key in self.snapshot.tracks else None
        if holders.is_plainly_busy(workload, holder.now):
            return None
        if not (holder.is_quiet or holder.is_underutilized or all(pod.exact for pod in workload.pods)):
            return "DCGM does not say which of its node's GPUs it uses, and some of them work"
        if not holder.is_quiet and self.inventory.at - holder.usage.quiet_since > (QUIET_HOURS + 1) * HOUR:
            return f"only {duration(holder.usage.quiet_hours)} of its quiet time was observed"
        if not holder.is_quiet and not holder.usage.longest_run_hours:
            return f"observed for only {duration(holder.usage.quiet_hours)}"
        return None

    def _short_history(self, measured: dict[str, Holder]) -> Iterator[str]:
        """A store that keeps less than the window answers without complaint, so the report must say."""
        reach = max((holder.usage.history_hours for holder in measured.values()), default=0)
        started = [pod.started for holder in measured.values() for pod in holder.workload.pods]
        expected = min(self.settings.window, self.inventory.at - min(started, default=0)) / HOUR
        if started and reach < expected - 1:
            yield (
                f"The metrics go back only {duration(reach)} of the {duration(self.settings.window / HOUR)} "
                "asked for, so earlier waste is not counted."
            )


def _unlisted(workload: Workload, reason: str) -> SkippedSubject:
    return SkippedSubject(namespace=workload.namespace, name=workload.name, object_kind=workload.kind, reason=reason)
