"""Hears the witnesses that can speak for a workload whose GPUs are quiet: its requests, its CPU, its node and its
intent.

One that disagrees leaves the finding as it is, and rules out every action that would take the GPUs.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from core.miner.measured import MeasuredWorkload
from core.miner.settings import QUIET_HOURS
from core.model.base import HOUR
from core.model.cluster.history import NO_MEMORY_MIB, Mask, Values
from core.model.cluster.kinds import WorkloadClass
from core.model.reasons import Reason, Wording
from core.model.words import listing

# A server that only waits uses a few hundredths of a core.
WORKING_CORES = 0.25
# A counter's hour reaches a little into the one before, and a pod works its CPU while it starts or winds down.
SETTLING_SECONDS = 900
PAUSE_IMAGE = re.compile(r"(.*/)?([\w.]+-)*pause(-\w+)?([:@].*)?")


class Veto(Wording):
    ANSWERS_REQUESTS = "it has answered {requests:count request} while its GPU was quiet"
    WORKS_ITS_CPU = "it has worked {cores:.1f} CPU cores while its GPU was quiet"
    MAY_USE_ANOTHER_GPU = "it can reach every GPU of its node, and may be working on another"
    HEADROOM = "it is a placeholder that gives way to other pods, and so keeps room for them on purpose"


class WitnessNote(Wording):
    RUNS_WITHOUT_ITS_GPU = "It runs without its GPU, which is the real waste: find out why, or stop asking for one."
    KEEPS_CRASHING = "It keeps crashing and starting again. The last container's log has the cause."
    UNSEEN = "Not checked, for want of metrics: {witnesses}."


def veto_on(measured: MeasuredWorkload) -> Reason | None:
    """Returns why a quiet workload must keep its GPUs, if any witness says so."""
    witnesses = measured.witnesses
    quiet_hours = _hours_that_count(measured)
    if requests := requests_in(quiet_hours, witnesses.requests.values()):
        return Reason(Veto.ANSWERS_REQUESTS, requests=requests)
    cores = max((_highest(cores, quiet_hours) for cores in _cpu_after_start(measured)), default=0)
    if cores >= WORKING_CORES:
        return Reason(Veto.WORKS_ITS_CPU, cores=cores)
    if _is_headroom(measured):
        return Reason(Veto.HEADROOM)
    return _veto_of_its_node(measured, quiet_hours)


def veto_on_spare_gpus(measured: MeasuredWorkload) -> Reason | None:
    """Returns why a workload that works on some of its GPUs must keep the others, if any witness says so."""
    return _veto_of_its_node(measured, measured.timeline.buckets.ends > measured.workload.started)


def _veto_of_its_node(measured: MeasuredWorkload, hours: Mask) -> Reason | None:
    other_gpus = measured.witnesses.other_gpus_peak
    if other_gpus is not None and _highest(other_gpus, hours) > measured.timeline.noise_floor:
        return Reason(Veto.MAY_USE_ANOTHER_GPU)
    return None


def witness_notes(measured: MeasuredWorkload, veto: Reason | None) -> Iterator[Reason]:
    """Yields what the reader of a quiet workload's finding should know of its witnesses."""
    witnesses = measured.witnesses
    if witnesses.failed_starts:
        yield Reason(WitnessNote.KEEPS_CRASHING)
    elif veto and veto.kind in (Veto.ANSWERS_REQUESTS, Veto.WORKS_ITS_CPU):
        yield Reason(WitnessNote.RUNS_WITHOUT_ITS_GPU)
    seen = {
        "power": witnesses.watts,
        "energy": witnesses.joules,
        "requests": witnesses.requests,
        "CPU": witnesses.cpu_cores,
    }
    if measured.workload.category is not WorkloadClass.SERVICE:
        del seen["requests"]
    yield from unseen_note(seen)


def unseen_note(readings_by_witness: Mapping[str, object]) -> Iterator[Reason]:
    """Yields the note that names the witnesses with no readings, if there are any."""
    if unseen := [name for name, readings in readings_by_witness.items() if not readings]:
        yield Reason(WitnessNote.UNSEEN, witnesses=listing(unseen, len(unseen)))


def requests_in(hours: Mask, requests_by_pod: Iterable[Values]) -> int:
    """Returns how many requests some pods answered in some hours."""
    return round(sum(float(np.nansum(requests[hours])) for requests in requests_by_pod))


def _hours_that_count(measured: MeasuredWorkload) -> Mask:
    """Returns the hours of the quiet spell. For a notebook it is only the last few, since a culler goes by no more."""
    since = measured.usage.quiet_since + SETTLING_SECONDS
    if measured.workload.category is WorkloadClass.NOTEBOOK:
        since = max(since, measured.now - QUIET_HOURS * HOUR)
    return np.asarray(measured.timeline.buckets.starts >= since)


def _cpu_after_start(measured: MeasuredWorkload) -> Iterator[Values]:
    """Yields each pod's cores, without the hours in which it was loading its model."""
    for cores in measured.witnesses.cpu_cores.values():
        has_run_for = np.cumsum(~np.isnan(cores))
        yield np.where(has_run_for > 2, cores, 0)


def _highest(values: Values, hours: Mask) -> float:
    return float(np.nan_to_num(values[hours]).max(initial=0))


def _is_headroom(measured: MeasuredWorkload) -> bool:
    """Whether a workload's pods only hold a place: pause pods, or any below the usual priority that load nothing."""
    memory_mib = measured.usage.memory_peak_mib
    loads_nothing = memory_mib is not None and memory_mib <= NO_MEMORY_MIB
    for pod in measured.workload.pods:
        only_pauses = bool(pod.images) and all(map(PAUSE_IMAGE.fullmatch, pod.images))
        if not ((only_pauses and pod.request.priority <= 0) or (loads_nothing and pod.request.priority < 0)):
            return False
    return True
