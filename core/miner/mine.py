"""Runs every rule over a snapshot, and gathers the findings with what was kept or could not be judged."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from core.miner.measured import MeasuredWorkload, is_plainly_busy, measure
from core.miner.rules.crash_loop import find_crash_loop
from core.miner.rules.hung import find_hung
from core.miner.rules.overprovisioned import replay_for, waste_of
from core.miner.rules.oversized import find_oversized
from core.miner.rules.pending import find_pending
from core.miner.rules.quiet import find_quiet
from core.miner.rules.starved import find_starved
from core.miner.rules.unallocated import find_unallocated
from core.miner.rules.underutilized import could_share, find_underutilized
from core.miner.settings import MinerSettings
from core.miner.skipped import kept_workloads, unjudged_subjects
from core.miner.timeline import Timeline
from core.miner.vetoes import veto_on, veto_on_spare_gpus
from core.miner.waste import FindingBuilder
from core.model.base import HOUR
from core.model.cluster.demand import Demand
from core.model.cluster.kinds import WorkloadClass
from core.model.cluster.snapshot import Snapshot
from core.model.reasons import Reason, Wording
from core.model.waste.findings import Finding, FindingKind, ScanResult
from core.model.waste.replay import Boldness, Replay, Route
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

    findings = list(_findings_by_rule(measured.values(), builder))
    replays = dict(_replays(snapshot, measured, {finding.key for finding in findings}, settings.autoscaling))
    findings += _underutilized_findings(snapshot, measured, replays, {finding.key for finding in findings}, builder)
    for name, history in snapshot.free_gpus.items():
        if waste := find_unallocated(inventory.nodes[name], history):
            findings.append(builder.for_node(name, history.buckets, waste))
    findings += find_pending(inventory, findings, pricing)
    findings.sort(key=lambda finding: (-finding.weekly_cost_usd, finding.key, finding.kind))

    return ScanResult(
        inventory=inventory,
        usage={key: workload.usage for key, workload in measured.items() if not workload.doubt},
        vetoes=_vetoes(measured, findings),
        replays=replays,
        queued_lately=snapshot.queued_lately,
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


def _findings_by_rule(workloads: Iterable[MeasuredWorkload], builder: FindingBuilder) -> Iterator[Finding]:
    """Yields at most one finding for each workload, from the first rule that fits it."""
    for measured in filter(_is_for_the_rules, workloads):
        if waste := next(filter(None, (rule(measured) for rule in RULES)), None):
            yield builder.for_workload(measured, waste)


def _is_for_the_rules(measured: MeasuredWorkload) -> bool:
    return not (measured.workload.kept_by or measured.doubt or is_plainly_busy(measured.workload, measured.now))


def _replays(
    snapshot: Snapshot, measured: Mapping[str, MeasuredWorkload], found: Collection[str], boldness: Boldness
) -> Iterator[tuple[str, Replay | Reason]]:
    """Yields the policy for each service that has no other finding, or why it has none, with the service's key."""
    inventory = snapshot.inventory
    for key, service in inventory.workloads.items():
        demand = service.scaling.blocker or snapshot.demand.get(key)
        if demand and key not in found:
            if key in measured and (doubt := measured[key].doubt):
                demand = doubt
            has_keda = inventory.keda is not None
            yield key, demand if isinstance(demand, Reason) else replay_for(service, demand, has_keda, boldness)


def _underutilized_findings(
    snapshot: Snapshot,
    measured: Mapping[str, MeasuredWorkload],
    replays: Mapping[str, Replay | Reason],
    found: Collection[str],
    builder: FindingBuilder,
) -> Iterator[Finding]:
    """Yields a finding for each further workload that an autoscaler would shrink, or else that is lightly used."""
    lightly_used = {}
    for key, workload in measured.items():
        if key not in found and _is_for_the_rules(workload) and workload.is_underutilized:
            lightly_used[key] = workload

    for key, replay in replays.items():
        demand = snapshot.demand.get(key)
        if not isinstance(replay, Replay) or not isinstance(demand, Demand):
            continue
        # Sharing its GPUs can be proposed today, and an autoscaler only once KEDA is there.
        if replay.route is Route.NEEDS_KEDA and key in lightly_used and could_share(lightly_used[key], builder.nodes):
            continue
        lightly_used.pop(key, None)
        service = snapshot.inventory.workloads[key]
        yield builder.for_service(service, demand, waste_of(service, demand, replay))

    workloads = list(lightly_used.values())
    for workload, waste in find_underutilized(workloads, builder.nodes, snapshot.throughput, builder.window_from):
        yield builder.for_workload(workload, waste)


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
