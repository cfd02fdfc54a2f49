"""A workload together with the measurements of its history, which is what the rules judge."""

from dataclasses import dataclass

from core.miner.power import PowerWitness
from core.miner.probes import without_probes
from core.miner.rhythm import is_in_rhythm
from core.miner.settings import PLAINLY_BUSY, QUIET_HOURS, UNDERUTILIZED_HOURS, MinerSettings
from core.miner.timeline import Timeline
from core.model.base import HOUR
from core.model.cluster.gpu_models import LIMIT_WATTS, by_model
from core.model.cluster.inventory import Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.cluster.snapshot import Snapshot
from core.model.cluster.witnesses import Witnesses
from core.model.reasons import Reason, Wording
from core.model.waste.findings import Usage
from core.model.waste.sharing import LIGHT_MEAN


@dataclass(frozen=True)
class MeasuredWorkload:
    workload: Workload
    timeline: Timeline
    usage: Usage
    witnesses: Witnesses
    limit_watts: float | None
    """The usual power limit of its GPUs' model."""
    doubt: Reason | None
    """Why its activity cannot be believed. No rule judges it then."""
    only_probed: bool
    """Whether some of its GPUs' activity was left out, because it came from health probes."""

    @property
    def now(self) -> float:
        return float(self.timeline.buckets.ends[-1])

    @property
    def is_quiet(self) -> bool:
        """Whether it has been observed to do no GPU work for four hours or more."""
        return self.usage.quiet_hours >= QUIET_HOURS

    @property
    def is_in_rhythm(self) -> bool:
        """Whether it has come back from a pause about as long as the present one."""
        return is_in_rhythm(self.usage.quiet_hours, self.usage.longest_gap_hours)

    @property
    def is_underutilized(self) -> bool:
        """Whether it does work, but has used little of its GPUs over a day or more."""
        return (
            self.usage.observed_hours >= UNDERUTILIZED_HOURS
            and self.usage.mean < LIGHT_MEAN
            and self.usage.peak > self.timeline.noise_floor
            # A shared GPU's activity is not this workload's alone, and there is nothing more to share.
            and not self.workload.has_shared_gpus
        )


class Unbelievable(Wording):
    RESTING_LEVEL = "its activity never exceeds the {level:percent} that GPUs of its kind can show at rest"


def measure(workload: Workload, snapshot: Snapshot, settings: MinerSettings) -> MeasuredWorkload | None:
    """Measures a workload's history as its witnesses correct it. Returns None if its present pods have none."""
    recorded = snapshot.series.get(workload.key, ())
    if all(series.has_ended for series in recorded):
        return None
    witnesses = snapshot.witnesses.get(workload.key) or Witnesses()
    nodes = [snapshot.inventory.nodes[pod.node] for pod in workload.pods]
    limit_watts = by_model(LIMIT_WATTS, nodes[0].model)

    doubt = None
    only_probed = False
    corrected = []
    for series in recorded:
        real_work = without_probes(series, witnesses, snapshot.buckets)
        only_probed = only_probed or real_work is not series
        if not (witnesses.watts or witnesses.joules):
            corrected.append(real_work)
            continue
        power = PowerWitness(real_work, witnesses, snapshot.buckets, limit_watts)
        doubt = doubt or power.doubt
        corrected.append(power.corrected)

    timeline = Timeline(snapshot.buckets, corrected, settings.noise_floor)
    smallest_gpu_mib = min(node.memory_mib or 0 for node in nodes)
    usage = timeline.usage(workload, snapshot.inventory.at - settings.window, smallest_gpu_mib)
    level = max(node.doubtful_level for node in nodes)
    if not doubt and usage.quiet_hours < QUIET_HOURS and settings.noise_floor < usage.peak <= level:
        doubt = Reason(Unbelievable.RESTING_LEVEL, level=level)
    return MeasuredWorkload(workload, timeline, usage, witnesses, limit_watts, doubt, only_probed)


def is_plainly_busy(workload: Workload, now: float) -> bool:
    """Whether the last four hours show so much work that the workload's history need not be read.

    A service that has just rolled out does not count, since those hours may be its GPU's previous holder's. Nor
    does a workload whose GPUs only spin.
    """
    if workload.is_spinning:
        return False
    all_pods_are_new = all(now - pod.started < QUIET_HOURS * HOUR for pod in workload.pods)
    if workload.category is WorkloadClass.SERVICE and all_pods_are_new:
        return False
    return all(pod.recent_mean >= PLAINLY_BUSY for pod in workload.pods)
