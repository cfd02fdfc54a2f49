"""Describes what a pool was asked to do in a window, in the terms that the Erlang C formula takes."""

import math
from bisect import bisect_left

from core.model.base import HOUR, Frozen, replace
from core.waits.sizing.erlang import Steady, servers_needed, steady

# Sums of fractions of a GPU are not exact.
ROUNDING = 1e-9


class PoolDemand(Frozen):
    arrivals_per_hour: float
    mean_hours: float
    job_gpus: float
    """The size of a job, weighted by the time it ran. That many GPUs count as one server."""
    is_mixed: bool = False
    """Whether its jobs differ much in size."""
    standing_gpus: float = 0
    """The GPUs that were held from before the window until after it, so that no queue ever had them."""

    @property
    def queued_gpus(self) -> float:
        """How many GPUs the arriving work would keep busy."""
        return self.arrivals_per_hour * self.mean_hours * self.job_gpus

    def on(self, gpus: float) -> Steady:
        """Returns where the queue would settle on a pool of some size."""
        room = gpus - self.standing_gpus
        servers = math.floor(room / self.job_gpus + ROUNDING)
        if self.is_mixed and room > 0:
            # Small jobs use what the large leave over, so the load is kept, and only the servers are rounded.
            servers = max(servers, 1)
            return steady(self.queued_gpus / room * servers / self.mean_hours, self.mean_hours, servers)
        if servers < 1:
            return Steady(is_overloaded=True, wait_probability=1, mean_wait_hours=None)
        return steady(self.arrivals_per_hour, self.mean_hours, servers)

    def gpus_needed(self, target: float) -> int:
        """Returns the smallest pool on which the chance of waiting is `target` or less."""
        servers = servers_needed(self.arrivals_per_hour * self.mean_hours, target)
        sizes = range(1, math.ceil(self.standing_gpus + servers * self.job_gpus) + 1)
        return 1 + bisect_left(sizes, True, key=lambda gpus: self.on(gpus).wait_probability <= target)

    def without(self, gpus: float) -> "PoolDemand":
        """Returns the demand with some idle GPUs given back. Those are held for long, so standing ones go first."""
        standing = min(gpus, self.standing_gpus)
        left = max(0.0, 1 - (gpus - standing) / self.queued_gpus) if self.queued_gpus else 0.0
        return replace(
            self, standing_gpus=self.standing_gpus - standing, arrivals_per_hour=self.arrivals_per_hour * left
        )


def long_wait_probability(state: Steady, threshold_seconds: float) -> float:
    """Returns the chance of waiting longer than a threshold. The waits of those who wait at all are exponential."""
    if not state.mean_wait_hours:
        return state.wait_probability
    return state.wait_probability * math.exp(-threshold_seconds / HOUR * state.wait_probability / state.mean_wait_hours)
