"""A workload together with the measurements of its history, which is what the rules judge."""

from dataclasses import dataclass

from core.miner.rhythm import is_in_rhythm
from core.miner.settings import PLAINLY_BUSY, QUIET_HOURS, UNDERUTILIZED_HOURS
from core.miner.timeline import Timeline
from core.model.base import HOUR
from core.model.cluster.inventory import Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.waste.findings import Usage
from core.model.waste.sharing import LIGHT_MEAN


@dataclass(frozen=True)
class MeasuredWorkload:
    workload: Workload
    timeline: Timeline
    usage: Usage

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


def is_plainly_busy(workload: Workload, now: float) -> bool:
    """Whether the last four hours show so much work that the workload's history need not be read.

    A service that has just rolled out does not count, since those hours may be its GPU's previous holder's.
    """
    all_pods_are_new = all(now - pod.started < QUIET_HOURS * HOUR for pod in workload.pods)
    if workload.category is WorkloadClass.SERVICE and all_pods_are_new:
        return False
    return all(pod.recent_mean >= PLAINLY_BUSY for pod in workload.pods)
