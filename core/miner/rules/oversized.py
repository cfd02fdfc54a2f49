"""Finds workloads that work on some of their GPUs, and have never used the others."""

from collections import defaultdict

import numpy as np

from core.miner.measured import MeasuredWorkload
from core.miner.settings import QUIET_HOURS
from core.miner.timeline import Timeline
from core.miner.waste import Waste
from core.model.base import HOUR
from core.model.cluster.history import UsageSeries
from core.model.reasons import Reason, Wording
from core.model.waste.findings import FindingKind


class Oversized(Wording):
    SUMMARY = "{spare:number} of its {held:count GPU} did no work in {hours:duration}"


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
    gpu_hours = timeline.wasted_since(0, gpus, [*spare, *spare_in_ended_pods])
    hours = gpu_hours.sum() / gpus
    return Waste(
        kind=FindingKind.OVERSIZED,
        summary=Reason(Oversized.SUMMARY, spare=gpus, held=measured.workload.gpus, hours=hours),
        gpus_by_node=gpus_by_node,
        gpu_hours=gpu_hours,
        since=float(timeline.buckets.starts[np.argmax(gpu_hours > 0)]),
        hours=hours,
    )


def spare_gpus(timeline: Timeline) -> list[UsageSeries]:
    """Returns the series of the GPUs that never worked, though they were there while others did."""
    last_work = max(series.last_work or 0 for series in timeline.present)
    spare = []
    for series in timeline.present:
        # A replica that joined during a pause has had no chance to work.
        had_a_chance = last_work - (series.since or 0) >= QUIET_HOURS * HOUR / 2
        if had_a_chance and not series.last_work and series.coverage.sum() >= QUIET_HOURS:
            spare.append(series)
    if not spare:
        return []
    # As many GPUs as worked at once before a rollout may be needed again.
    surplus = sum(series.gpus for series in timeline.present) - timeline.most_gpus_busy_in_ended_pods()
    return spare[: max(0, round(surplus / spare[0].gpus))]
