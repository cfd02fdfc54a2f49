"""One workload's measurements beside the thresholds that the rules held them against."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from core.miner.holders import Holder, is_plainly_busy, spare_tracks
from core.miner.settings import (
    PLAINLY_BUSY,
    QUIET_HOURS,
    RHYTHM_MARGIN,
    SMALL_MEMORY,
    STARVED_MEAN,
    UNDERUTILIZED_HOURS,
    UNDERUTILIZED_MEAN,
    MinerSettings,
)
from core.miner.timeline import Timeline
from core.model.base import DAY, HOUR
from core.model.cluster.history import Snapshot
from core.model.cluster.inventory import Workload, WorkloadClass
from core.model.waste.explanation import Explanation, HourlyActivity, ThresholdCheck
from core.model.waste.findings import FindingKind, ScanResult
from core.model.words import duration, number, percent


def explain(workload: Workload, snapshot: Snapshot, scan_result: ScanResult, settings: MinerSettings) -> Explanation:
    key, nodes = workload.key, snapshot.inventory.nodes
    findings = tuple(finding for finding in scan_result.findings if finding.key == key)
    holder = None
    if key in scan_result.usage:
        holder = Holder(
            workload, Timeline(snapshot.buckets, snapshot.tracks[key], settings.noise_floor), scan_result.usage[key]
        )
    flagged = any(finding.kind is not FindingKind.PENDING for finding in findings)
    first_day = (snapshot.inventory.at - settings.window) // DAY * DAY
    return Explanation(
        at=datetime.fromtimestamp(snapshot.inventory.at, UTC),
        workload=workload,
        node_pools=tuple(sorted({nodes[pod.node].pool for pod in workload.pods})),
        verdict=None if flagged or not workload.pods else _why_not(workload, holder, scan_result),
        findings=findings,
        hours=tuple(_hours(holder.timeline, first_day)) if holder else (),
        measures=tuple(_measures(holder, settings)) if holder else (),
    )


def _why_not(workload: Workload, holder: Holder | None, scan_result: ScanResult) -> str:
    if workload.kept_by:
        return f"Not flagged: the annotation gpu-waste/keep is on {workload.kept_by}."
    if holder is None or any(subject.key == workload.key for subject in scan_result.unjudged):
        return f"Not judged: {next(s.reason for s in scan_result.unjudged if s.key == workload.key)}."
    usage = holder.usage
    if is_plainly_busy(workload, holder.now):
        return f"Not flagged: it has been at least {percent(PLAINLY_BUSY)} busy over the last {QUIET_HOURS} h."
    if holder.is_quiet:
        return (
            f"Not flagged: it has been quiet for {duration(usage.quiet_hours)}, but has come back from a pause of "
            f"{duration(usage.longest_gap_hours)} before."
        )
    return f"Not flagged: it has worked or started in the last {QUIET_HOURS} h, and averages {percent(usage.mean)}."


def _hours(timeline: Timeline, earliest: float) -> Iterator[HourlyActivity]:
    held, busy, worked = timeline.gpu_hours_since(0), timeline.busy_gpu_hours_since(0), timeline.busy
    for bucket in np.flatnonzero(((held > 0) | worked) & (timeline.buckets.ends > earliest)):
        start = datetime.fromtimestamp(timeline.buckets.starts[bucket], UTC)
        yield HourlyActivity(
            start=start, mean=busy[bucket] / held[bucket] if held[bucket] else 0, worked=worked[bucket]
        )


def _measures(holder: Holder, settings: MinerSettings) -> Iterator[ThresholdCheck]:
    workload, usage = holder.workload, holder.usage
    yield ThresholdCheck(
        name="Observed",
        value=f"{duration(usage.observed_hours)} of the last {duration(settings.window / HOUR)}",
        threshold="time with no samples never counts",
    )
    yield ThresholdCheck(
        name="Peak activity",
        value=f"{usage.peak:.2%}",
        threshold=f"over {settings.noise_floor:.2%} is work",
    )
    yield ThresholdCheck(
        name=f"Mean, last {QUIET_HOURS} h",
        value=percent(min(pod.recent_mean for pod in workload.pods)),
        threshold=f"{percent(PLAINLY_BUSY)} or more on every GPU clears it",
    )
    yield ThresholdCheck(
        name="Quiet now",
        value=duration(usage.quiet_hours),
        threshold=f"{'stalled' if workload.category is WorkloadClass.BATCH else 'idle'} from {QUIET_HOURS} h",
        crosses=holder.is_quiet,
    )
    yield _rhythm(holder)
    spare = sum(track.gpus for track in spare_tracks(holder.timeline))
    yield ThresholdCheck(
        name="Spare GPUs",
        value=f"{number(spare)} of {number(workload.gpus)}",
        threshold="oversized if some never work while others do",
        crosses=spare > 0,
    )
    starved = f"; starved under {percent(STARVED_MEAN)}" if workload.category is WorkloadClass.BATCH else ""
    yield ThresholdCheck(
        name="Mean activity",
        value=percent(usage.mean),
        threshold=f"underutilized under {percent(UNDERUTILIZED_MEAN)}, over {UNDERUTILIZED_HOURS} h or more{starved}",
        crosses=holder.is_underutilized,
    )
    yield ThresholdCheck(
        name="Peak memory",
        value="unknown" if usage.memory_peak_share is None else percent(usage.memory_peak_share),
        threshold=f"can share a card under {percent(SMALL_MEMORY)}",
    )


def _rhythm(holder: Holder) -> ThresholdCheck:
    gap = holder.usage.longest_gap_hours
    return ThresholdCheck(
        name="Longest earlier pause",
        value=duration(gap) if gap else "none",
        threshold=f"explains a pause of up to {duration(RHYTHM_MARGIN * gap)}" if gap else "no rhythm explains a pause",
        crosses=not holder.in_rhythm if holder.is_quiet else None,
    )
