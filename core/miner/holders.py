"""The rules for workloads that hold GPUs: idle, stalled and oversized. The first that fits wins."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from core.miner.settings import (
    LOOKBACK,
    PLAINLY_BUSY,
    QUIET_HOURS,
    RHYTHM_MARGIN,
    SMALL_MEMORY,
    STARVED_MEAN,
    UNDERUTILIZED_HOURS,
    UNDERUTILIZED_MEAN,
)
from core.miner.timeline import Timeline
from core.miner.waste import Waste
from core.model.base import DAY, HOUR
from core.model.cluster.history import UsageSeries
from core.model.cluster.inventory import Workload, WorkloadClass
from core.model.reasons import Reason, Wording
from core.model.waste.findings import FindingKind, Usage
from core.model.words import count, duration, number, percent

# Coverage is counted in five-minute steps, so less than this is rounding and not a gap.
NOTABLE_GAP_HOURS = 0.5


@dataclass(frozen=True)
class Holder:
    workload: Workload
    timeline: Timeline
    usage: Usage

    @property
    def now(self) -> float:
        return float(self.timeline.buckets.ends[-1])

    @property
    def is_quiet(self) -> bool:
        return self.usage.quiet_hours >= QUIET_HOURS

    @property
    def in_rhythm(self) -> bool:
        return self.usage.quiet_hours < RHYTHM_MARGIN * self.usage.longest_gap_hours

    @property
    def is_underutilized(self) -> bool:
        usage = self.usage
        return (
            usage.observed_hours >= UNDERUTILIZED_HOURS
            and usage.mean < UNDERUTILIZED_MEAN
            and usage.peak > self.timeline.noise_floor
            # A shared card's activity is not this workload's, and a slice is shared already.
            and not any(pod.shared for pod in self.workload.pods)
        )


def is_plainly_busy(workload: Workload, now: float) -> bool:
    """Which needs no history. A service's new pod may owe its GPU's last hours to the previous holder."""
    just_rolled_out = workload.category is WorkloadClass.SERVICE and all(
        now - pod.started < QUIET_HOURS * HOUR for pod in workload.pods
    )
    return not just_rolled_out and all(pod.recent_mean >= PLAINLY_BUSY for pod in workload.pods)


def judge(holder: Holder) -> Waste | None:
    return _quiet(holder) or _oversized(holder) or _starved(holder)


def _quiet(holder: Holder) -> Waste | None:
    if not holder.is_quiet or holder.in_rhythm:
        return None
    workload, usage = holder.workload, holder.usage
    return Waste(
        kind=FindingKind.STALLED if workload.category is WorkloadClass.BATCH else FindingKind.IDLE,
        summary=f"No GPU work for {duration(usage.quiet_hours)}",
        notes=_blind_spots(holder),
        foremost_note=_short_history_warning(holder),
        gpus_by_node=workload.gpus_by_node,
        gpu_hours=holder.timeline.wasted_since(usage.quiet_since, workload.gpus),
        since=usage.quiet_since,
        hours=usage.quiet_hours,
    )


def _blind_spots(holder: Holder) -> tuple[str, ...]:
    usage, notes = holder.usage, []
    unseen = (holder.now - usage.quiet_since) / HOUR - usage.quiet_hours
    # The spell of a workload that never worked starts with its first bucket, up to an hour early.
    if unseen > NOTABLE_GAP_HOURS + (usage.longest_run_hours == 0):
        notes.append(f"Another {duration(unseen)} of this quiet spell had no samples, and is not counted.")
    if warning := _short_history_warning(holder):
        notes.append(warning)
    return tuple(notes)


class QuietNote(Wording):
    """What a reader should know before trusting that a quiet workload is unused."""

    MAY_BE_WEEKLY = "With under 15 days of history, a weekly rhythm cannot be ruled out."


def _short_history_warning(holder: Holder) -> Reason | None:
    if holder.usage.history_hours * HOUR < LOOKBACK - DAY and holder.workload.category is not WorkloadClass.BATCH:
        return Reason(QuietNote.MAY_BE_WEEKLY)
    return None


def spare_tracks(timeline: Timeline) -> list[UsageSeries]:
    """The GPUs that never worked, though they were there while others did."""
    last_work = max(track.last_work or 0 for track in timeline.present)
    spare = [
        track
        for track in timeline.present
        if not track.last_work
        and track.coverage.sum() >= QUIET_HOURS
        # A replica that joined during a pause has had no chance to work.
        and last_work - (track.since or 0) >= QUIET_HOURS * HOUR / 2
    ]
    # As many as worked at once before a rollout may be needed again.
    room = sum(track.gpus for track in timeline.present) - timeline.most_gpus_busy_in_ended_pods()
    return spare[: max(0, round(room / spare[0].gpus))] if spare else []


def _oversized(holder: Holder) -> Waste | None:
    timeline = holder.timeline
    if not (spare := spare_tracks(timeline)):
        return None
    spare_before = [track for track in timeline.tracks if track.since is None and not track.last_work]
    node_of = {pod.name: pod.node for pod in holder.workload.pods}
    by_node: dict[str, float] = defaultdict(float)
    for track in spare:
        by_node[node_of[track.pod]] += track.gpus
    gpus = sum(by_node.values())
    hours = timeline.wasted_since(0, gpus, [*spare, *spare_before])
    return Waste(
        kind=FindingKind.OVERSIZED,
        summary=f"{number(gpus)} of its {count(holder.workload.gpus, 'GPU')} did no work in "
        f"{duration(hours.sum() / gpus)}",
        gpus_by_node=by_node,
        gpu_hours=hours,
        since=float(timeline.buckets.starts[np.argmax(hours > 0)]),
        hours=hours.sum() / gpus,
    )


def _starved(holder: Holder) -> Waste | None:
    workload, timeline, usage = holder.workload, holder.timeline, holder.usage
    if workload.category is not WorkloadClass.BATCH or any(pod.shared for pod in workload.pods):
        return None
    if holder.is_quiet or (usage.memory_peak_share or 0) < SMALL_MEMORY:
        return None
    fed = np.flatnonzero(np.max([track.mean for track in timeline.tracks], axis=0) >= STARVED_MEAN)
    started = min(pod.started for pod in workload.pods)
    since = max(started, float(timeline.buckets.ends[fed[-1]])) if len(fed) else started
    hours, held = timeline.hours_since(since).sum(), timeline.gpu_hours_since(since)
    if hours < QUIET_HOURS:
        return None
    mean = timeline.busy_gpu_hours_since(since).sum() / held.sum()
    return Waste(
        kind=FindingKind.STALLED,
        summary=f"Only {percent(mean)} busy for {duration(hours)} with its model loaded",
        notes=("It does work, but looks starved of input: check its data loader and storage.",),
        gpus_by_node=workload.gpus_by_node,
        gpu_hours=held,
        since=since,
        hours=hours,
        does_nothing=False,
    )
