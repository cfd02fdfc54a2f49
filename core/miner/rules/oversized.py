"""Finds workloads that work on some of their GPUs, while others have never worked or whole replicas have stopped."""

from collections import defaultdict

import numpy as np

from core.miner.measured import MeasuredWorkload
from core.miner.rhythm import is_in_rhythm, pause_hours, pauses_between_bursts
from core.miner.settings import QUIET_HOURS
from core.miner.timeline import Timeline
from core.miner.vetoes import unseen_note
from core.miner.waste import Waste
from core.model.base import HOUR, replace
from core.model.cluster.history import UsageSeries
from core.model.reasons import Reason, Wording
from core.model.waste.findings import FindingKind

# A replica that has worked counts as spare only after this long, since a quiet night or phase may explain less.
LEFT_BEHIND_HOURS = 24


class Oversized(Wording):
    SUMMARY = "{spare:number} of its {held:count GPU} did no work in {hours:duration}"
    LEFT_BEHIND = "Some replicas worked once, and have been quiet ever since while others went on."


def find_oversized(measured: MeasuredWorkload) -> Waste | None:
    """Returns the waste on a workload's spare GPUs, if it has any."""
    timeline = measured.timeline
    spare = spare_gpus(timeline)
    if not spare:
        return None

    node_of_pod = {pod.name: pod.node for pod in measured.workload.pods}
    gpus_by_node: dict[str, float] = defaultdict(float)
    for series in spare:
        gpus_by_node[node_of_pod[series.pod]] += series.gpus
    gpus = sum(gpus_by_node.values())

    spare_in_ended_pods = [series for series in timeline.ended if not series.last_work]
    quiet_gpu_hours = [timeline.gpu_hours_since(one.last_work or 0, [one]) for one in (*spare, *spare_in_ended_pods)]
    gpu_hours = np.minimum(np.sum(quiet_gpu_hours, axis=0), gpus * timeline.buckets.hours)
    hours = gpu_hours.sum() / gpus
    left_behind = [Reason(Oversized.LEFT_BEHIND)] if any(series.last_work for series in spare) else []
    return Waste(
        kind=FindingKind.OVERSIZED,
        summary=Reason(Oversized.SUMMARY, spare=gpus, held=measured.workload.gpus, hours=hours),
        notes=(*left_behind, *unseen_note({"power": measured.witnesses.watts, "energy": measured.witnesses.joules})),
        gpus_by_node=gpus_by_node,
        gpu_hours=gpu_hours,
        since=float(timeline.buckets.starts[np.argmax(gpu_hours > 0)]),
        hours=hours,
    )


def spare_gpus(timeline: Timeline) -> list[UsageSeries]:
    """Returns the series of the GPUs that have done nothing, though they were there while others worked."""
    last_work = max(series.last_work or 0 for series in timeline.present)
    spare = []
    for series in timeline.present:
        # A replica that joined during a pause has had no chance to work.
        had_a_chance = last_work - (series.since or 0) >= QUIET_HOURS * HOUR / 2
        if had_a_chance and not series.last_work and series.coverage.sum() >= QUIET_HOURS:
            spare.append(series)
    for pod in sorted({series.pod for series in timeline.present if series.last_work}):
        own = [series for series in timeline.present if series.pod == pod]
        if _is_left_behind(replace(timeline, series=own), last_work):
            spare += [series for series in own if series.last_work]
    if not spare:
        return []
    # As many GPUs as worked at once before a rollout may be needed again.
    surplus = sum(series.gpus for series in timeline.present) - timeline.most_gpus_busy_in_ended_pods()
    return spare[: max(0, round(surplus / spare[0].gpus))]


def _is_left_behind(replica: Timeline, others_last_work: float) -> bool:
    """Whether a replica has been quiet for a day of the others' work, and for longer than its own rhythm explains."""
    last_work = max(series.last_work or 0 for series in replica.series)
    if others_last_work - last_work < LEFT_BEHIND_HOURS * HOUR:
        return False
    quiet_hours = replica.hours_since(last_work).sum()
    pauses = [pause_hours(pause.stop - pause.start) for pause in pauses_between_bursts(replica.worked)]
    return quiet_hours >= LEFT_BEHIND_HOURS and not is_in_rhythm(quiet_hours, max(pauses, default=0))
