"""Finds workloads that look fully busy, while their GPUs only spin in a kernel that waits for something.

A stuck collective keeps the utilisation at 100%, and leaves the memory, the tensor units and the power near rest.
"""

import numpy as np

from core.miner.measured import MeasuredWorkload
from core.miner.vetoes import requests_in
from core.miner.waste import Waste
from core.model.cluster.history import Mask
from core.model.cluster.witnesses import SPINNING, STILL, SpinSeries
from core.model.reasons import Reason, Wording
from core.model.waste.findings import FindingKind

# The barrier around a checkpoint looks just the same, and can take many minutes.
HUNG_HOURS = 1
# A spinning GPU draws about a fifth of its limit, and a small one up to these watts.
LOW_POWER = 0.4
LOW_WATTS = 45


class Hung(Wording):
    SUMMARY = "Looks hung: 100% busy for {hours:duration}, but with idle memory and only {watts:.0f} W a GPU"
    CHECK_THE_RANKS = "A stuck collective looks like this. Check every rank's log; gpuwaste never stops it."


def find_hung(measured: MeasuredWorkload) -> Waste | None:
    """Returns the waste of a workload of which, for an hour or more, some GPUs have spun and none has worked."""
    workload = measured.workload
    devices = {device for pod in workload.pods for device in pod.devices}
    if not workload.is_spinning or devices != measured.witnesses.spin.keys():
        return None
    spin = list(measured.witnesses.spin.values())
    buckets = spin[0].buckets

    observed = np.all([~np.isnan(one.least_activity + one.memory_activity + one.watts) for one in spin], axis=0)
    none_works = np.all([_does_no_work(one, measured.limit_watts) for one in spin], axis=0)
    some_spin = np.any([one.least_activity >= SPINNING for one in spin], axis=0)
    is_hung = observed & none_works & some_spin
    since = float(buckets.ends[observed & ~is_hung].max(initial=max(workload.started, buckets.starts[0])))
    hours = float(buckets.hours_within(since)[is_hung].sum())
    if hours < HUNG_HOURS:
        return None
    # A kernel that waits for requests on purpose spins too.
    hourly = measured.timeline.buckets
    if requests_in((hourly.starts > since) | (hourly.ends == measured.now), measured.witnesses.requests.values()):
        return None

    watts = max(float(one.watts[is_hung][-1]) for one in spin)
    return Waste(
        kind=FindingKind.STALLED,
        summary=Reason(Hung.SUMMARY, hours=hours, watts=watts),
        notes=(Reason(Hung.CHECK_THE_RANKS),),
        gpus_by_node=workload.gpus_by_node,
        gpu_hours=measured.timeline.wasted_since(since, workload.gpus),
        since=since,
        hours=hours,
        does_nothing=False,
    )


def _does_no_work(device: SpinSeries, limit_watts: float | None) -> Mask:
    """Whether a device's memory and tensor units were still, and its power low for what it can draw."""
    most_watts = float(np.fmax.reduce(device.watts, initial=limit_watts or 0))
    has_low_power = device.watts <= max(LOW_POWER * most_watts, LOW_WATTS)
    return np.asarray((device.memory_activity <= STILL) & ~(device.tensor > STILL) & has_low_power)
