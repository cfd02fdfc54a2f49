"""Reads when each GPU pod of a period was created, scheduled and last seen, as kube-state-metrics recorded it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from core.model.base import DAY
from core.sources.metrics.gpu_requests import ALLOCATABLE, INIT_REQUESTS, REQUESTS, finished, of_gpus, requested_by_pod
from core.sources.store.batching import batches
from core.sources.store.prometheus import Labels, Prometheus
from core.sources.store.promql import one_of

BY_POD = "namespace,pod,uid"
SAMPLING_SECONDS = 60


@dataclass
class PodLife:
    """One pod's record. A time that was not recorded is None."""

    labels: Labels = field(default_factory=dict)
    """The labels of its series, which have its name, node, owner and node selector."""
    requests: dict[str, float] = field(default_factory=dict)
    created: float | None = None
    scheduled: float | None = None
    completed: float | None = None
    last_seen: float | None = None
    """The last minute at which it had not finished."""


@dataclass(frozen=True)
class PodLives:
    """Reads the GPU pods that there were between two times."""

    prometheus: Prometheus
    start: float
    end: float

    def read(self, most: int) -> list[PodLife]:
        """Reads a day at a time, going back until there are `most` pods or the period is over."""
        lives: dict[tuple[str, str, str], PodLife] = defaultdict(PodLife)
        selectors = [self.prometheus.select(metric, of_gpus()) for metric in (REQUESTS, INIT_REQUESTS)]
        for day_end in range(int(self.end), int(self.start), -DAY):
            day_start = max(self.start, day_end - DAY)
            namespaces = sorted(self.prometheus.label_values("namespace", selectors, day_start, day_end))
            for batch in batches(namespaces, 500):
                self._read_into(lives, one_of("namespace", batch), int(day_end - day_start), day_end)
            if len(lives) >= most:
                break
        return list(lives.values())

    def first_sample(self) -> float | None:
        """Returns the earliest time in the period at which kube-state-metrics showed any GPU node."""
        query = f"group({self.prometheus.select(ALLOCATABLE, of_gpus())})"
        step = 5 * SAMPLING_SECONDS
        first_step = self.end - (self.end - self.start) // step * step
        answer = self.prometheus.range(query, first_step, self.end, step)
        return min((float(points[0][0]) for _, points in answer), default=None)

    def _read_into(self, lives: dict[tuple[str, str, str], PodLife], matchers: str, seconds: int, at: float) -> None:
        """Adds to `lives` what the `seconds` before `at` show of some namespaces' GPU pods."""
        select = self.prometheus.select

        def ask(query: str) -> Iterator[tuple[PodLife, Labels, float]]:
            for labels, value in self.prometheus.instant(query, at):
                life = lives[labels["namespace"], labels["pod"], labels.get("uid", "")]
                life.labels |= labels
                yield life, labels, value

        def latest(series: str) -> str:
            return f"last_over_time({series}[{seconds}s])"

        requested = requested_by_pod(self.prometheus, matchers, f"{BY_POD},node,resource", of_series=latest)
        for life, labels, units in ask(requested):
            life.requests[labels["resource"]] = units

        wanting = " or ".join(select(metric, matchers, of_gpus()) for metric in (REQUESTS, INIT_REQUESTS))
        unfinished = f"group by ({BY_POD}) ({wanting}) unless on ({BY_POD}) {finished(self.prometheus, matchers)}"
        seen_at = f"({unfinished}) * time()"
        for query in (f"max_over_time(({seen_at})[{seconds}s:{SAMPLING_SECONDS}s])", seen_at):
            for life, _, time in ask(query):
                life.last_seen = max(time, life.last_seen or 0)

        def recorded(metric: str) -> list[tuple[PodLife, float]]:
            query = f"{latest(select(metric, matchers))} and on ({BY_POD}) ({requested})"
            return [(life, value) for life, _, value in ask(query)]

        for life, time in recorded("kube_pod_created"):
            life.created = time
        # The second is the better, but only newer versions have it.
        for life, time in recorded("kube_pod_start_time") + recorded("kube_pod_status_scheduled_time"):
            life.scheduled = time
        for life, time in recorded("kube_pod_completion_time"):
            life.completed = time
        # These two only add labels.
        recorded("kube_pod_info")
        recorded("kube_pod_nodeselectors")
