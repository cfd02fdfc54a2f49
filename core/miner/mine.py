"""Runs every rule over a snapshot, and gathers the findings with what was kept or could not be judged."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from core.miner.measured import MeasuredWorkload, is_plainly_busy, measure
from core.miner.rules.crash_loop import find_crash_loop
from core.miner.rules.hung import find_hung
from core.miner.rules.oversized import find_oversized
from core.miner.rules.pending import find_pending
from core.miner.rules.quiet import find_quiet
from core.miner.rules.starved import find_starved
from core.miner.rules.unallocated import find_unallocated
from core.miner.rules.underutilized import find_underutilized
from core.miner.settings import MinerSettings
from core.miner.skipped import kept_workloads, unjudged_subjects
from core.miner.timeline import Timeline
from core.miner.vetoes import veto_on, veto_on_spare_gpus
from core.miner.waste import FindingBuilder
from core.model.base import HOUR
from core.model.cluster.history import Throughput
from core.model.cluster.kinds import WorkloadClass
from core.model.cluster.snapshot import Snapshot
from core.model.reasons import Reason, Wording
from core.model.waste.findings import Finding, FindingKind, ScanResult
from core.pricing.rates import PricingSettings, doubted_price_notes

# The rules that judge one workload alone, in the order in which they are tried.
RULES = (find_quiet, find_hung, find_crash_loop, find_oversized, find_starved)


class HistoryNote(Wording):
    TOO_SHORT = (
        "The metrics go back only {hours:duration} of the {window:duration} asked for, so earlier waste is not counted."
    )


def mine(snapshot: Snapshot, settings: MinerSettings, pricing: PricingSettings) -> ScanResult:
    """Returns the findings of a snapshot, the costliest first. No action is chosen for them yet."""
    inventory = snapshot.inventory
    builder = FindingBuilder(inventory.nodes, pricing, window_from=inventory.at - settings.window)
    measured = _measure(snapshot, settings)

    findings = list(_workload_findings(measured.values(), snapshot.throughput, builder))
    for name, history in snapshot.free_gpus.items():
        if waste := find_unallocated(inventory.nodes[name], history):
            findings.append(builder.for_node(name, history.buckets, waste))
    findings += find_pending(inventory, findings, pricing)
    findings.sort(key=lambda finding: (-finding.weekly_cost_usd, finding.key, finding.kind))

    return ScanResult(
        inventory=inventory,
        usage={key: workload.usage for key, workload in measured.items() if not workload.doubt},
        vetoes=_vetoes(measured, findings),
        longest_notebook_run_hours=_longest_notebook_runs(snapshot, measured.values(), settings.noise_floor),
        peak_requests=snapshot.peak_requests,
        unshareable_pods=snapshot.unshareable_pods,
        findings=tuple(findings),
        kept=tuple(kept_workloads(inventory)),
        unjudged=tuple(unjudged_subjects(snapshot, measured, findings, pricing)),
        notes=(
            *inventory.notes,
            *_short_history_notes(measured.values(), inventory.at, settings.window),
            *doubted_price_notes(inventory.nodes.values(), pricing),
        ),
    )


def _measure(snapshot: Snapshot, settings: MinerSettings) -> dict[str, MeasuredWorkload]:
    """Measures each workload whose present pods have any history, and returns them by key."""
    workloads = snapshot.inventory.workloads
    return {key: measured for key in snapshot.series if (measured := measure(workloads[key], snapshot, settings))}


def _workload_findings(
    workloads: Iterable[MeasuredWorkload], throughput: Mapping[str, Throughput], builder: FindingBuilder
) -> Iterator[Finding]:
    """Yields at most one finding for each workload, from the first rule that fits it."""
    lightly_used = []
    for measured in workloads:
        if measured.workload.kept_by or measured.doubt or is_plainly_busy(measured.workload, measured.now):
            continue
        if waste := next(filter(None, (rule(measured) for rule in RULES)), None):
            yield builder.for_workload(measured, waste)
        elif measured.is_underutilized:
            lightly_used.append(measured)
    for measured, waste in find_underutilized(lightly_used, builder.nodes, throughput, builder.window_from):
        yield builder.for_workload(measured, waste)


def _vetoes(measured: Mapping[str, MeasuredWorkload], findings: Iterable[Finding]) -> dict[str, Reason]:
    """Returns, by key, why each workload that would lose GPUs must keep them."""
    oversized = {finding.key for finding in findings if finding.kind is FindingKind.OVERSIZED}
    vetoes = {key: veto_on(workload) for key, workload in measured.items() if workload.is_quiet}
    vetoes |= {key: veto_on_spare_gpus(measured[key]) for key in oversized}
    return {key: veto for key, veto in vetoes.items() if veto}


def _longest_notebook_runs(
    snapshot: Snapshot, workloads: Iterable[MeasuredWorkload], noise_floor: float
) -> dict[str, float]:
    """Returns the longest stretch of GPU work in each namespace's notebooks, which a culler's timeout must outlast."""
    longest: dict[str, float] = {}
    for namespace, notebooks in snapshot.ended_notebooks.items():
        timelines = (Timeline(snapshot.buckets, [series], noise_floor) for series in notebooks)
        longest[namespace] = max((timeline.longest_run_hours() for timeline in timelines), default=0)
    for measured in workloads:
        if measured.workload.category is WorkloadClass.NOTEBOOK:
            namespace = measured.workload.namespace
            longest[namespace] = max(longest.get(namespace, 0), measured.usage.longest_run_hours)
    return longest


def _short_history_notes(workloads: Collection[MeasuredWorkload], now: float, window: int) -> list[Reason]:
    """Returns a note if the store keeps less than the window. It answers without complaint, so the report must say."""
    if not workloads:
        return []
    history_hours = max(measured.usage.history_hours for measured in workloads)
    oldest_start = min(measured.workload.started for measured in workloads)
    expected_hours = min(window, now - oldest_start) / HOUR
    if history_hours >= expected_hours - 1:
        return []
    return [Reason(HistoryNote.TOO_SHORT, hours=history_hours, window=window / HOUR)]
