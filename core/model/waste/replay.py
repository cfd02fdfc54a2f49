"""An autoscaling policy, and what it would have done to a service's own traffic."""

from datetime import datetime
from enum import StrEnum

from core.model.base import Frozen
from core.model.cluster.demand import LoadSignal
from core.model.words import count, duration, listing, percent


class Route(StrEnum):
    """The way in which a service can be given a policy."""

    KEDA = "keda"
    """A ScaledObject, whether new or tuned, takes all of it."""
    KSERVE = "kserve"
    """KServe passes triggers on to KEDA, but no timed ones."""
    OWN = "own"
    """The service's operator has an autoscaler, which takes bounds, a target and a delay."""
    MINIMUM = "minimum"
    """Its autoscaler follows its load already, and only its minimum can be changed."""
    FIXED = "fixed"
    """There is no KEDA, but fewer replicas would always have done."""
    NEEDS_KEDA = "needs_keda"


class Boldness(StrEnum):
    """How much shortage a policy may risk for its saving."""

    CAUTIOUS = "cautious"
    BALANCED = "balanced"
    BOLD = "bold"


class TimedFloor(Frozen):
    """A higher minimum for part of each day. Its times are minutes after midnight UTC, and may wrap around it."""

    start: int
    end: int
    replicas: int

    def __str__(self) -> str:
        start, end = (f"{minute // 60:02}:{minute % 60:02}" for minute in (self.start, self.end))
        return f"{self.replicas} from {start} to {end} UTC"


class Policy(Frozen):
    minimum: int
    maximum: int
    target: float = 1
    """The share of a replica's capacity that the autoscaler aims at."""
    window_minutes: int = 0
    """How long demand must stay low before a replica is removed."""
    floors: tuple[TimedFloor, ...] = ()
    remembers_peaks: bool = False
    """Whether it keeps replicas for part of the last hours' peak."""

    @property
    def is_fixed(self) -> bool:
        return self.minimum == self.maximum

    def __str__(self) -> str:
        if self.is_fixed:
            return f"always {count(self.minimum, 'replica')}"
        floors = f", and at least {listing(self.floors)}" if self.floors else ""
        return (
            f"{self.minimum} to {self.maximum} replicas at {percent(self.target)} of capacity, "
            f"scaling down after {duration(self.window_minutes / 60)}{floors}"
        )


class Outcome(Frozen):
    """What a policy would have done in the last week."""

    policy: Policy
    saved_share: float
    """The share of the GPU-hours that it would have freed."""
    short_minutes: int
    """The minutes in which demand would have been above the ready replicas, and today's replicas had met it."""
    short_share: float
    """The share of all demand that it would have left waiting."""


class ReplayPoint(Frozen):
    """Part of the week, for a chart. Each figure is its mean, in replicas."""

    start: datetime
    demand: float
    today: float
    proposed: float


class Replay(Frozen):
    """The policy that was chosen for a service, with the evidence for it."""

    route: Route
    chosen: Outcome
    boldness: Boldness
    """The value of the `autoscaling` setting that it was chosen under."""
    alternatives: dict[Boldness, Outcome]
    """What each value of the `autoscaling` setting would choose."""
    server: str | None
    """The model server whose metrics gave the demand, or None if the GPUs' activity did."""
    signals: tuple[LoadSignal, ...]
    replicas_today: int
    """The count that it falls back to if its metrics go missing."""
    history_days: float
    policies_tried: int
    startup_seconds: int
    startup_was_measured: bool
    queued_share: float
    """The share of the week in which requests were waiting, with the replicas as they were."""
    chart: tuple[ReplayPoint, ...]
