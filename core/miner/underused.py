"""Workloads that work, but little. Their waste is only what sharing or fewer replicas would free."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from core.miner.holders import Holder
from core.miner.settings import SHARERS, SMALL_MEMORY
from core.miner.waste import Waste
from core.model.cluster.history import Snapshot, Throughput
from core.model.cluster.inventory import Workload, WorkloadClass
from core.model.waste.findings import FindingKind
from core.model.words import count, duration, percent

# Replicas are sized to be this busy at their combined peak, which leaves room for a worse day.
REPLICA_LOAD = 0.8
# Inference servers reserve most of a card at start, vLLM 90% of it, whatever they go on to use.
PREALLOCATED_MEMORY = 0.8


def judge(holders: Sequence[Holder], snapshot: Snapshot, window_from: float) -> Iterator[tuple[Holder, Waste]]:
    """Judged together, because a small workload frees nothing without another to share with."""
    small_gpus: dict[str, float] = defaultdict(float)
    for holder in filter(_could_share, holders):
        small_gpus[_pool(holder, snapshot)] += holder.workload.gpus
    for holder in holders:
        together = small_gpus[_pool(holder, snapshot)] if _could_share(holder) else 0
        throughput = snapshot.throughput.get(holder.workload.key)
        yield holder, _waste(holder, together, throughput, window_from)


def _pool(holder: Holder, snapshot: Snapshot) -> str:
    return snapshot.inventory.nodes[holder.workload.pods[0].node].pool


def _could_share(holder: Holder) -> bool:
    memory = holder.usage.memory_peak_share
    return takes_one_gpu_interactively(holder.workload) and memory is not None and memory < SMALL_MEMORY


def takes_one_gpu_interactively(workload: Workload) -> bool:
    interactive = workload.category in (WorkloadClass.SERVICE, WorkloadClass.NOTEBOOK)
    return interactive and all(pod.units == 1 for pod in workload.pods)


def _waste(holder: Holder, small_gpus: float, throughput: Throughput | None, window_from: float) -> Waste:
    workload, usage = holder.workload, holder.usage
    shared_cards = math.ceil(small_gpus / SHARERS)
    by_sharing = 1 - shared_cards / small_gpus if small_gpus else 0
    by_replicas, replica_notes = _fewer_replicas(holder, throughput, window_from)
    notes = [*replica_notes, *_habits(holder, window_from)]
    if by_sharing:
        notes.append(
            f"Even at only four pods to a card, the pool's {count(small_gpus, 'lightly used GPU')} "
            f"would fit on {shared_cards:,}."
        )
    return Waste(
        kind=FindingKind.UNDERUTILIZED,
        summary=f"{percent(usage.mean).capitalize()} busy on average, {percent(usage.peak)} at peak",
        notes=tuple(notes),
        gpus_by_node=workload.gpus_by_node,
        gpu_hours=holder.timeline.wasted_since(0, workload.gpus),
        does_nothing=False,
        freeable=max(by_sharing, by_replicas),
    )


def _fewer_replicas(holder: Holder, throughput: Throughput | None, window_from: float) -> tuple[float, list[str]]:
    workload, timeline = holder.workload, holder.timeline
    replicas = len(workload.pods)
    if workload.category is not WorkloadClass.SERVICE or replicas < 2:
        return 0, []
    peaks = np.sum([track.peak * track.gpus for track in timeline.tracks], axis=0)
    combined = float(peaks[timeline.buckets.index(window_from) :].max())
    needed = max(1, math.ceil(combined / (REPLICA_LOAD * workload.gpus / replicas)))
    if needed >= replicas:
        return 0, []
    notes = [f"Its {replicas} replicas together peaked at {percent(combined)} of one GPU, which fits {needed}."]
    if throughput:
        notes.append(
            f"vLLM peaked at {throughput.together:,.0f} tokens a second in all, "
            f"and one replica alone has served {throughput.one_replica:,.0f}."
        )
    return 1 - needed / replicas, notes


def _habits(holder: Holder, window_from: float) -> Iterator[str]:
    usage = holder.usage
    if holder.workload.category is WorkloadClass.NOTEBOOK and usage.longest_gap_hours:
        quarters = max(1, round(_working_share(holder, window_from) * 24 * 4))
        yield (
            f"It works about {duration(quarters / 4)} a day. "
            "Stopping it between sessions, or running that work as a job, frees the rest."
        )
    if takes_one_gpu_interactively(holder.workload) and (usage.memory_peak_share or 0) >= PREALLOCATED_MEMORY:
        yield (
            f"Only its memory, {percent(usage.memory_peak_share or 0)} of the card, prevents sharing. "
            "If that is preallocated (vLLM: --gpu-memory-utilization), under 25% would let four share a card."
        )


def _working_share(holder: Holder, window_from: float) -> float:
    """An hour's mean over its peak is the part of that hour spent working, if the work was steady."""
    timeline = holder.timeline
    working = sum(
        (t.mean / np.maximum(t.peak, timeline.noise_floor or 1e-9) * timeline.seen_since(t, window_from)).sum() * t.gpus
        for t in timeline.tracks
    )
    return float(working / timeline.gpu_hours_since(window_from).sum())
