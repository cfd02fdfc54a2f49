"""Sets one workload's measurements beside the thresholds of the rules, for `gpuwaste explain`."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import numpy as np

from core.miner.measured import MeasuredWorkload, is_plainly_busy, measure
from core.miner.rhythm import RHYTHM_MARGIN
from core.miner.rules.overprovisioned import LEAST_SAVING
from core.miner.rules.oversized import spare_gpus
from core.miner.settings import PLAINLY_BUSY, QUIET_HOURS, STARVED_MEAN, UNDERUTILIZED_HOURS, MinerSettings
from core.miner.timeline import Timeline
from core.model.base import DAY, HOUR
from core.model.cluster.inventory import Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.cluster.snapshot import Snapshot
from core.model.reasons import Reason, Wording
from core.model.waste.explanation import Explanation, HourlyActivity, ThresholdCheck
from core.model.waste.findings import FindingKind, ScanResult, SkippedSubject
from core.model.waste.replay import Replay
from core.model.waste.sharing import LIGHT_MEAN, SMALL_MEMORY
from core.model.words import duration, number, percent


class Verdict(Wording):
    """Why a workload's GPUs have no finding."""

    KEPT = "Not flagged: the annotation gpu-waste/keep is on {where}."
    UNJUDGED = "Not judged: {reason}."
    PLAINLY_BUSY = "Not flagged: it has been at least {share:percent} busy over the last {hours} h."
    IN_RHYTHM = (
        "Not flagged: it has been quiet for {quiet:duration}, "
        "but has come back from a pause of {pause:duration} before."
    )
    WORKED_LATELY = "Not flagged: it has worked or started in the last {hours} h, and averages {mean:percent}."


def explain(workload: Workload, snapshot: Snapshot, scan_result: ScanResult, settings: MinerSettings) -> Explanation:
    """Returns a workload's findings, or the reason why it has none, with the measurements behind either."""
    inventory = snapshot.inventory
    measured = measure(workload, snapshot, settings)

    findings = tuple(finding for finding in scan_result.findings if finding.key == workload.key)
    wastes_gpus = any(finding.kind is not FindingKind.PENDING for finding in findings)
    verdict = None
    if workload.pods and not wastes_gpus:
        verdict = _why_not_flagged(workload, measured, scan_result.unjudged)

    first_midnight = (inventory.at - settings.window) // DAY * DAY
    return Explanation(
        at=datetime.fromtimestamp(inventory.at, UTC),
        workload=workload,
        node_pools=tuple(sorted(inventory.pools_of(workload))),
        verdict=verdict,
        findings=findings,
        hours=tuple(_hourly_activity(measured.timeline, first_midnight)) if measured else (),
        measures=(*(_threshold_checks(measured, settings) if measured else ()), *_demand_check(workload, scan_result)),
    )


def _why_not_flagged(
    workload: Workload, measured: MeasuredWorkload | None, unjudged: Sequence[SkippedSubject]
) -> Reason:
    if workload.kept_by:
        return Reason(Verdict.KEPT, where=workload.kept_by)
    doubts = [subject.reason for subject in unjudged if subject.key == workload.key]
    if doubts or measured is None:
        return Reason(Verdict.UNJUDGED, reason=doubts[0])
    if is_plainly_busy(workload, measured.now):
        return Reason(Verdict.PLAINLY_BUSY, share=PLAINLY_BUSY, hours=QUIET_HOURS)
    if measured.is_quiet:
        return Reason(Verdict.IN_RHYTHM, quiet=measured.usage.quiet_hours, pause=measured.usage.longest_gap_hours)
    return Reason(Verdict.WORKED_LATELY, hours=QUIET_HOURS, mean=measured.usage.mean)


def _hourly_activity(timeline: Timeline, earliest: float) -> Iterator[HourlyActivity]:
    """Yields each hour after `earliest` in which the workload was observed, or seen to work."""
    held = timeline.gpu_hours_since(0)
    busy = timeline.busy_gpu_hours_since(0)
    worked = timeline.worked
    is_shown = ((held > 0) | worked) & (timeline.buckets.ends > earliest)
    for bucket in np.flatnonzero(is_shown):
        yield HourlyActivity(
            start=datetime.fromtimestamp(timeline.buckets.starts[bucket], UTC),
            mean=busy[bucket] / held[bucket] if held[bucket] else 0,
            worked=worked[bucket],
        )


def _threshold_checks(measured: MeasuredWorkload, settings: MinerSettings) -> Iterator[ThresholdCheck]:
    """Yields the rows of the table of measurements, in the order in which the rules look at them."""
    workload = measured.workload
    usage = measured.usage
    is_batch = workload.category is WorkloadClass.BATCH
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
        value=duration(usage.quiet_hours) + (" or more" if usage.is_open_ended(workload.started) else ""),
        threshold=f"{'stalled' if is_batch else 'idle'} from {QUIET_HOURS} h",
        crosses=measured.is_quiet,
    )
    yield _rhythm_check(measured)
    spare = sum(series.gpus for series in spare_gpus(measured.timeline))
    yield ThresholdCheck(
        name="Spare GPUs",
        value=f"{number(spare)} of {number(workload.gpus)}",
        threshold="oversized if some never work while others do",
        crosses=spare > 0,
    )
    starved = f"; starved under {percent(STARVED_MEAN)}" if is_batch else ""
    yield ThresholdCheck(
        name="Mean activity",
        value=percent(usage.mean),
        threshold=f"underutilized under {percent(LIGHT_MEAN)}, over {UNDERUTILIZED_HOURS} h or more{starved}",
        crosses=measured.is_underutilized,
    )
    yield ThresholdCheck(
        name="Peak memory",
        value="unknown" if usage.memory_peak_share is None else percent(usage.memory_peak_share),
        threshold=f"can share a GPU under {percent(SMALL_MEMORY)}",
    )


def _demand_check(workload: Workload, scan_result: ScanResult) -> Iterator[ThresholdCheck]:
    """Yields the row on what an autoscaler would free, for a service that was considered for one."""
    replay = scan_result.replays.get(workload.key)
    name = "An autoscaler frees"
    if isinstance(replay, Replay):
        threshold = f"underutilized from {percent(LEAST_SAVING)}, however busy its GPUs look"
        yield ThresholdCheck(name=name, value=percent(replay.chosen.saved_share), threshold=threshold, crosses=True)
    elif replay and workload.category is WorkloadClass.SERVICE and len(workload.pods) > 1:
        yield ThresholdCheck(name=name, value="nothing", threshold=str(replay))


def _rhythm_check(measured: MeasuredWorkload) -> ThresholdCheck:
    pause = measured.usage.longest_gap_hours
    threshold = "no rhythm explains a pause"
    if pause:
        threshold = f"explains a pause of up to {duration(RHYTHM_MARGIN * pause)}"
    return ThresholdCheck(
        name="Longest earlier pause",
        value=duration(pause) if pause else "none",
        threshold=threshold,
        crosses=not measured.is_in_rhythm if measured.is_quiet else None,
    )
