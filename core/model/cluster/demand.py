"""What was asked of a service over time, and what decides how many replicas it may have."""

from core.model.base import Frozen
from core.model.cluster.history import Buckets, Values
from core.model.reasons import Reason, Wording

# Bursts are kept by taking the peak of each bucket of this many seconds.
DEMAND_STEP = 300
# When traffic stops for a while, as in an outage upstream, it comes back all at once. So a policy keeps enough
# replicas for this share of the peak of the last few hours.
REMEMBERED_HOURS = 3
REMEMBERED_SHARE = 2 / 3


class NoDemand(Wording):
    """Why the metrics cannot tell how many replicas a service needs."""

    SOME_SILENT = "only some of its pods report requests, so they may be the ranks of one server"
    PODS_DIFFER = "its pods are not all named alike, so they may not be copies of one another"
    MODELS_DIFFER = "its pods serve different models, so one cannot stand in for another"
    NAMESAKE = "no query on pod names can tell its pods from those of {other}"
    NOT_ONE_SERIES = "the query for its load does not give exactly one series"
    NO_REQUESTS = "no replica has been seen to carry any load"
    NOT_ITS_OWN = "it has no model server's metrics, and its GPUs' activity is not its own alone"
    SATURATED = (
        "it has no model server's metrics, and its GPUs' activity reaches {activity:percent}, "
        "where it no longer tells demand"
    )


class Autoscaler(Frozen):
    """An autoscaler that a service has already."""

    minimum: int
    maximum: int
    is_keda: bool
    follows_load: bool
    """Whether it goes by anything but CPU and memory, which say little of a GPU's load."""


class Scaling(Frozen):
    """What the cluster says about changing the number of a service's replicas."""

    autoscaler: Autoscaler | None = None
    fewest_replicas: int = 1
    """The fewest with which its disruption budgets still let a node be drained."""
    blocker: Reason | None = None
    """Why no autoscaler may remove any of its pods."""
    may_not_share_requests: Reason | None = None
    """Why it is not sure that its pods share requests. The same model server on every pod outweighs that."""
    is_rolling_out: bool = False
    """Whether it has old and new pods at once, and so perhaps more than it is meant to have."""
    startup_seconds: float | None = None
    """How long its pods took to become ready, if that can be seen."""


class LoadSignal(Frozen):
    """One measure of a service's load that an autoscaler can follow."""

    name: str
    """What it measures, such as "requests running and waiting"."""
    query: str
    """PromQL for its sum over all replicas. It has been tried, and gave exactly one series."""
    capacity: float
    """How much of it one replica can carry."""

    @property
    def recent_peak(self) -> str:
        """PromQL for its peak in the last few hours."""
        return f"max_over_time(({self.query})[{REMEMBERED_HOURS}h:1m])"

    def or_else(self, value: float) -> str:
        """Returns PromQL for it that answers with some value when there is no data, or only NaN."""
        return f"({self.query}) >= 0 or vector({value:g})"


class Demand(Frozen):
    """One service's load. NaN stands for a bucket that was not observed."""

    server: str | None
    """The model server that reported it, or None if it is the GPUs' activity."""
    signals: tuple[LoadSignal, ...]
    buckets: Buckets
    replicas_needed: Values
    """The peak of each bucket, by the signal that needs the most replicas."""
    needed_by_first_signal: Values
    replicas: Values
    """The replicas that there were."""
    queued: Values
    """1 where at least one request was waiting for each replica, and otherwise 0."""
    replicas_now: int
    """The replicas that report now."""
