"""Finds pods whose only GPU work is to load their model again after each crash."""

from collections import defaultdict

import numpy as np

from core.miner.measured import MeasuredWorkload
from core.miner.settings import QUIET_HOURS
from core.miner.vetoes import requests_in
from core.miner.waste import Waste
from core.model.base import HOUR
from core.model.cluster.history import runs
from core.model.cluster.witnesses import LOOPING_RESTARTS
from core.model.reasons import Reason, Wording
from core.model.waste.findings import FindingKind


class CrashLoop(Wording):
    SUMMARY = "In a crash loop for {hours:duration}, restarting {restarts:.0f} times an hour"
    ONLY_LOADS = (
        "Its GPU work is probably the loading of its model at each start. The last container's log has the cause."
    )


def find_crash_loop(measured: MeasuredWorkload) -> Waste | None:
    """Returns the waste of those of a workload's pods that have kept restarting for four hours or more."""
    timeline = measured.timeline
    looping_since = {}
    for pod in measured.workload.pods:
        if since := _looping_since(pod.name, measured):
            looping_since[pod.name] = since
    if not looping_since:
        return None

    gpus_by_node: dict[str, float] = defaultdict(float)
    gpu_hours = np.zeros(len(timeline.buckets))
    for pod in measured.workload.pods:
        if pod.name in looping_since:
            gpus_by_node[pod.node] += pod.gpus
            own = [series for series in timeline.present if series.pod == pod.name]
            gpu_hours += timeline.gpu_hours_since(looping_since[pod.name], own)
    since = min(looping_since.values())
    hours = (measured.now - since) / HOUR
    restarts = max(float(measured.witnesses.failed_starts[name][-1]) for name in looping_since)
    return Waste(
        kind=FindingKind.STALLED,
        summary=Reason(CrashLoop.SUMMARY, hours=hours, restarts=restarts),
        notes=(Reason(CrashLoop.ONLY_LOADS),),
        gpus_by_node=gpus_by_node,
        gpu_hours=gpu_hours,
        since=since,
        hours=hours,
        does_nothing=False,
    )


def _looping_since(pod: str, measured: MeasuredWorkload) -> float | None:
    """Returns when a pod's present crash loop began, if it has lasted long enough and the pod has answered nobody."""
    witnesses = measured.witnesses
    buckets = measured.timeline.buckets
    loops = runs(witnesses.failed_starts[pod] >= LOOPING_RESTARTS) if pod in witnesses.failed_starts else []
    if not loops or loops[-1].stop < len(buckets):
        return None
    since = float(buckets.starts[loops[-1].start])
    own_requests = [witnesses.requests[pod]] if pod in witnesses.requests else []
    if measured.now - since < QUIET_HOURS * HOUR or requests_in(buckets.starts > since + HOUR, own_requests):
        return None
    return since
