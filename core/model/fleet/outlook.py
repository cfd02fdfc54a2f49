"""The state of the pools as someone about to submit a job finds them, and the answer that they are given."""

import math
from enum import StrEnum

from core.model.base import Frozen
from core.model.fleet.hardware import GpuSort
from core.model.fleet.waits import Forecast, QueuePool
from core.model.words import count, wait

# The id of a job that is a Kueue workload starts with this.
KUEUE = "kueue/"
REASONS = {
    "too_little_history": "These are only figures for all jobs, since there is too little history for more.",
    "no_skill": "These are only figures for all jobs, since the model has done no better than that.",
}


class PoolState(QueuePool):
    """A pool's free GPUs and its queue right now. It counts as autoscaled only while it can still grow."""

    model: str
    largest_node: float
    """The number of GPUs on its largest node."""
    free: tuple[int, ...]
    """How many whole GPUs are free on each node that has some, the most first."""
    also_free: str
    """In words, what is free only with a toleration, or as parts of GPUs."""
    waiting: int
    held_by_kueue: int
    longest_wait_hours: float
    product: str = ""
    """The model's full name in its nodes' labels."""
    most_gpus: float | None = None
    """How many GPUs its autoscaler may bring it to, if that is known."""

    @property
    def sort(self) -> GpuSort:
        return GpuSort(self.name, self.model, self.product)

    @property
    def gpus_when_grown(self) -> float:
        return (self.most_gpus or math.inf) if self.is_autoscaled else self.gpus

    @property
    def most_free(self) -> int:
        return max(self.free, default=0)


class PoolStates(Frozen):
    """The state of every pool at one time."""

    at: float
    since: float
    """From when on the history of jobs is complete."""
    pools: tuple[PoolState, ...]
    editions: dict[str, tuple[str, ...]] = {}
    """The last few recordings of the history of jobs, oldest first: each one's id, and the jobs that it changed."""

    @property
    def sorts(self) -> list[GpuSort]:
        return [pool.sort for pool in self.pools]


class Room(StrEnum):
    """What the free GPUs and the queue say of a job that could run some day."""

    FREE = "free"
    """It fits now, with nobody ahead."""
    UNSURE = "unsure"
    """Kueue may hold it back, or a pool may grow, or GPUs are free only on terms."""
    FULL = "full"
    """It cannot start until something else ends."""


class WaitAnswer(Frozen):
    """The answer to "how long would I wait for these GPUs?"."""

    gpus: float
    gpu_type: str | None
    room: Room
    forecast: Forecast
    recommendation: str

    @property
    def headline(self) -> str:
        request = count(self.gpus, f"{self.gpu_type} GPU" if self.gpu_type else "GPU")
        if self.room is Room.FREE:
            return f"{request}: free now, so it would start at once"
        if self.room is Room.FULL:
            return f"{request}: no room now, so it would wait for others to end"
        chance = self.forecast.probability
        if chance is None:
            return f"{request}: no job has been seen yet to go by"
        odds = f"{chance:.0%}"
        if chance < 0.01:
            odds = "under 1%"
        elif chance > 0.99:
            odds = "over 99%"
        threshold = wait(self.forecast.threshold_seconds)
        if self.forecast.basis != "model":
            return f"{request}: no forecast, but {odds} of all jobs waited over {threshold}"
        return f"{request}: {odds} chance of waiting over {threshold}"

    @property
    def trust(self) -> list[str]:
        """Sentences on how far the forecast can be trusted."""
        if self.room is Room.FREE:
            return ["This goes by what was free at the last reading, and not by quotas."]
        sentences = []
        if self.forecast.basis in REASONS and self.forecast.probability is not None:
            sentences.append(REASONS[self.forecast.basis])
        calibration = self.forecast.calibration
        if calibration.ece is None:
            sentences.append("Too few forecasts have come due to say how well calibrated they are.")
        else:
            error = f"{100 * calibration.ece:.1f} points (ECE {calibration.ece:.3f})"
            sentences.append(f"Over the last {count(calibration.jobs, 'job')}, its chances were off by {error}.")
        return sentences
