"""Finds jobs that have a model in memory but hardly work, which mostly means that they wait for their input."""

import numpy as np

from core.miner.measured import MeasuredWorkload
from core.miner.settings import QUIET_HOURS, STARVED_MEAN
from core.miner.timeline import Timeline
from core.miner.waste import Waste
from core.model.cluster.inventory import Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.reasons import Reason, Wording
from core.model.waste.findings import FindingKind
from core.model.waste.sharing import SMALL_MEMORY


class Starved(Wording):
    SUMMARY = "Only {mean:percent} busy for {hours:duration} with its model loaded"
    CHECK_THE_INPUT = "It does work, but looks starved of input: check its data loader and storage."


def find_starved(measured: MeasuredWorkload) -> Waste | None:
    """Returns the waste of a job that has been nearly, but not wholly, quiet for four hours or more."""
    workload = measured.workload
    timeline = measured.timeline
    if workload.category is not WorkloadClass.BATCH or workload.has_shared_gpus:
        return None
    has_a_model_loaded = (measured.usage.memory_peak_share or 0) >= SMALL_MEMORY
    if measured.is_quiet or not has_a_model_loaded:
        return None

    since = _starved_since(workload, timeline)
    hours = timeline.hours_since(since).sum()
    if hours < QUIET_HOURS:
        return None

    gpu_hours = timeline.gpu_hours_since(since)
    mean = timeline.busy_gpu_hours_since(since).sum() / gpu_hours.sum()
    return Waste(
        kind=FindingKind.STALLED,
        summary=Reason(Starved.SUMMARY, mean=mean, hours=hours),
        notes=(Reason(Starved.CHECK_THE_INPUT),),
        gpus_by_node=workload.gpus_by_node,
        gpu_hours=gpu_hours,
        since=since,
        hours=hours,
        does_nothing=False,
    )


def _starved_since(workload: Workload, timeline: Timeline) -> float:
    """Returns the end of the last hour in which any of a job's GPUs was well fed, or else the job's start."""
    busiest_mean = np.max([series.mean for series in timeline.series], axis=0)
    fed_buckets = np.flatnonzero(busiest_mean >= STARVED_MEAN)
    if not len(fed_buckets):
        return workload.started
    return max(workload.started, float(timeline.buckets.ends[fed_buckets[-1]]))
