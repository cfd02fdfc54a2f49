"""The pools as someone about to submit a job finds them, and what they are told."""

from core.model.base import Frozen
from core.model.fleet.waits import Forecast, QueuePool
from core.model.words import count, wait

KUEUE = "kueue/"
"""What the id of a job that is a Kueue workload starts with."""
REASONS = {
    "too_little_history": "This is only the share of all jobs that waited, since there is too little history for more.",
    "no_skill": "This is only the share of all jobs that waited, since the model has done no better than that.",
}


class PoolState(QueuePool):
    """It counts as autoscaled only while it can still grow."""

    model: str
    largest_node: float
    free: tuple[int, ...]
    """The whole cards that are free on each node that has some, the most first."""
    also_free: str
    """What is free only with a toleration, or as parts of cards."""
    waiting: int
    held_by_kueue: int
    longest_wait_hours: float

    @property
    def most_free(self) -> int:
        return max(self.free, default=0)


class PoolStates(Frozen):
    at: float
    since: float
    """From when on the history of jobs is complete."""
    pools: tuple[PoolState, ...]


class WaitAnswer(Frozen):
    gpus: float
    gpu_type: str | None
    forecast: Forecast
    recommendation: str

    @property
    def headline(self) -> str:
        request = count(self.gpus, f"{self.gpu_type} GPU" if self.gpu_type else "GPU")
        if (chance := self.forecast.probability) is None:
            return f"{request}: no job has been seen yet to go by"
        odds = "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else f"{chance:.0%}"
        return f"{request}: {odds} chance of waiting over {wait(self.forecast.threshold_seconds)}"

    @property
    def trust(self) -> list[str]:
        forecast, lately = self.forecast, self.forecast.calibration
        basis = [REASONS[forecast.basis]] if forecast.basis in REASONS and forecast.probability is not None else []
        if lately.ece is None:
            return [*basis, "Too few forecasts have come due to say how well calibrated they are."]
        error = f"{100 * lately.ece:.1f} points (ECE {lately.ece:.3f})"
        return [*basis, f"Over the last {count(lately.jobs, 'job')}, its chances were off by {error}."]
