"""Sizes the waste of workloads that work, but little. It is only what sharing or fewer replicas would free."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from core.miner.measured import MeasuredWorkload
from core.miner.timeline import Timeline
from core.miner.waste import Waste
from core.model.cluster.history import Throughput
from core.model.cluster.inventory import Node
from core.model.cluster.kinds import WorkloadClass
from core.model.reasons import Reason, Wording
from core.model.waste.findings import FindingKind
from core.model.waste.sharing import SHARERS, SMALL_MEMORY, has_a_shareable_shape

# Replicas are sized to be this busy at their combined peak, which leaves room for a worse day.
REPLICA_LOAD = 0.8
# Inference servers reserve most of a GPU's memory at start, whatever they go on to use.
PREALLOCATED_MEMORY = 0.8


class Underutilized(Wording):
    SUMMARY = "{mean:Percent} busy on average, {peak:percent} at peak"
    WOULD_SHARE = "Even at only four pods to a GPU, the pool's {gpus:count lightly used GPU} would fit on {needed:,}."
    FEWER_REPLICAS = "Its {replicas} replicas together peaked at {peak:percent} of one GPU, which fits {needed}."
    THROUGHPUT = (
        "{peak.server} peaked at {peak.together:,.0f} tokens a second in all, "
        "and one replica alone has served {peak.one_replica:,.0f}."
    )
    SHORT_SESSIONS = (
        "It works about {hours:duration} a day. "
        "Stopping it between sessions, or running that work as a job, frees the rest."
    )
    ONLY_MEMORY = (
        "Only its memory, {share:percent} of the GPU, prevents sharing. "
        "If that is preallocated (vLLM: --gpu-memory-utilization), under 25% would let four share a GPU."
    )


class _Remedy(NamedTuple):
    """The share of a workload's GPUs that one way of saving would free, and the notes that explain it."""

    freeable: float = 0
    notes: tuple[Reason, ...] = ()


def find_underutilized(
    workloads: Sequence[MeasuredWorkload],
    nodes: Mapping[str, Node],
    throughput: Mapping[str, Throughput],
    window_from: float,
) -> Iterator[tuple[MeasuredWorkload, Waste]]:
    """Yields each lightly used workload with its waste.

    They are judged together, because a small workload frees nothing without another to share with.
    """

    def pool_of(measured: MeasuredWorkload) -> str:
        return nodes[measured.workload.pods[0].node].pool

    shareable_gpus: dict[str, float] = defaultdict(float)
    for measured in workloads:
        if could_share(measured, nodes):
            shareable_gpus[pool_of(measured)] += measured.workload.gpus

    for measured in workloads:
        workload = measured.workload
        sharing = _by_sharing(shareable_gpus[pool_of(measured)]) if could_share(measured, nodes) else _Remedy()
        fewer_replicas = _by_fewer_replicas(measured, throughput.get(workload.key), window_from)
        waste = Waste(
            kind=FindingKind.UNDERUTILIZED,
            summary=Reason(Underutilized.SUMMARY, mean=measured.usage.mean, peak=measured.usage.peak),
            notes=(*fewer_replicas.notes, *_tips(measured, window_from), *sharing.notes),
            gpus_by_node=workload.gpus_by_node,
            gpu_hours=measured.timeline.wasted_since(0, workload.gpus),
            does_nothing=False,
            freeable=max(sharing.freeable, fewer_replicas.freeable),
        )
        yield measured, waste


def could_share(measured: MeasuredWorkload, nodes: Mapping[str, Node]) -> bool:
    """Whether a workload is small enough to share a GPU, on nodes where sharing can be switched on."""
    if not all(nodes[pod.node].takes_nvidia_sharing for pod in measured.workload.pods):
        return False
    memory = measured.usage.memory_peak_share
    return has_a_shareable_shape(measured.workload) and memory is not None and memory < SMALL_MEMORY


def _by_sharing(shareable_gpus: float) -> _Remedy:
    """Works out what is freed if a pool's small workloads go four to a GPU."""
    needed = math.ceil(shareable_gpus / SHARERS)
    freeable = 1 - needed / shareable_gpus
    if not freeable:
        return _Remedy()
    return _Remedy(freeable, (Reason(Underutilized.WOULD_SHARE, gpus=shareable_gpus, needed=needed),))


def _by_fewer_replicas(measured: MeasuredWorkload, throughput: Throughput | None, window_from: float) -> _Remedy:
    """Works out what is freed if a service runs only the replicas that its peak needs."""
    workload = measured.workload
    replicas = len(workload.pods)
    if workload.category is not WorkloadClass.SERVICE or replicas < 2:
        return _Remedy()

    timeline = measured.timeline
    hourly_peaks = np.sum([series.peak * series.gpus for series in timeline.series], axis=0)
    peak = float(hourly_peaks[timeline.buckets.index(window_from) :].max())
    needed = max(1, math.ceil(peak / (REPLICA_LOAD * workload.gpus / replicas)))
    if needed >= replicas:
        return _Remedy()

    notes = [Reason(Underutilized.FEWER_REPLICAS, replicas=replicas, peak=peak, needed=needed)]
    if throughput:
        notes.append(Reason(Underutilized.THROUGHPUT, peak=throughput))
    return _Remedy(1 - needed / replicas, tuple(notes))


def _tips(measured: MeasuredWorkload, window_from: float) -> Iterator[Reason]:
    """Yields what the workload's owner could do that no pull request does."""
    usage = measured.usage
    if measured.workload.category is WorkloadClass.NOTEBOOK and usage.longest_gap_hours:
        quarter_hours = max(1, round(_working_share(measured.timeline, window_from) * 24 * 4))
        yield Reason(Underutilized.SHORT_SESSIONS, hours=quarter_hours / 4)
    if has_a_shareable_shape(measured.workload) and (usage.memory_peak_share or 0) >= PREALLOCATED_MEMORY:
        yield Reason(Underutilized.ONLY_MEMORY, share=usage.memory_peak_share)


def _working_share(timeline: Timeline, window_from: float) -> float:
    """Estimates the share of the window in which the GPUs were at work.

    An hour's mean over its peak is the part of that hour spent working, if the work was steady.
    """
    working_gpu_hours = 0.0
    for series in timeline.series:
        share_of_hour = series.mean / np.maximum(series.peak, timeline.noise_floor or 1e-9)
        working_gpu_hours += (share_of_hour * timeline.seen_since(series, window_from)).sum() * series.gpus
    return float(working_gpu_hours / timeline.gpu_hours_since(window_from).sum())
