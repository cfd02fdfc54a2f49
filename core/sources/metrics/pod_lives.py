"""When each GPU pod of a period was created, scheduled and last seen, as kube-state-metrics recorded it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from core.model.base import DAY
from core.sources.metrics.batching import batches
from core.sources.metrics.gpu_requests import ALLOCATABLE, GPUS, INIT_REQUESTS, REQUESTS, finished
from core.sources.metrics.prometheus import Labels, Prometheus
from core.sources.metrics.promql import one_of

POD = "namespace,pod,uid"
STEP = 60
# Of those for one time, the later is the better.
TIMES = {
    "kube_pod_created": "created",
    "kube_pod_start_time": "scheduled",
    "kube_pod_status_scheduled_time": "scheduled",
    "kube_pod_completion_time": "completed",
}


@dataclass
class Life:
    labels: Labels = field(default_factory=dict)
    """Its name, node, owner and node selector."""
    requests: dict[str, float] = field(default_factory=dict)
    times: dict[str, float] = field(default_factory=dict)
    last_seen: float | None = None
    """Unfinished, to the minute."""


@dataclass(frozen=True)
class PodLives:
    prometheus: Prometheus
    start: float
    end: float

    def read(self, most: int) -> list[Life]:
        """A day at a time, going back until there are enough."""
        lives: dict[tuple[str, ...], Life] = defaultdict(Life)
        for end in range(int(self.end), int(self.start), -DAY):
            start = max(self.start, end - DAY)
            selectors = [self.prometheus.select(metric, GPUS) for metric in (REQUESTS, INIT_REQUESTS)]
            for namespaces in batches(sorted(self.prometheus.label_values("namespace", selectors, start, end)), 500):
                for row, what, value in self._facts(one_of("namespace", namespaces), int(end - start), end):
                    _note(lives[row["namespace"], row["pod"], row.get("uid", "")], row, what, value)
            if len(lives) >= most:
                break
        return list(lives.values())

    def first_sample(self) -> float | None:
        query = f"group({self.prometheus.select(ALLOCATABLE, GPUS)})"
        step = 5 * STEP
        answer = self.prometheus.range(query, self.end - (self.end - self.start) // step * step, self.end, step)
        return min((float(points[0][0]) for _, points in answer), default=None)

    def _facts(self, where: str, seconds: int, at: float) -> Iterator[tuple[Labels, str, float]]:
        select = self.prometheus.select

        def over(metric: str, *matchers: str) -> str:
            return f"last_over_time({select(metric, where, *matchers)}[{seconds}s])"

        main, init = (f"max by ({POD},node,resource,container) ({over(m, GPUS)})" for m in (REQUESTS, INIT_REQUESTS))
        sizes = f"sum by ({POD},node,resource) ({main}) or max by ({POD},node,resource) ({init})"
        wanting = " or ".join(select(metric, where, GPUS) for metric in (REQUESTS, INIT_REQUESTS))
        alive = f"group by ({POD}) ({wanting}) unless on ({POD}) {finished(self.prometheus, where)}"
        queries = [("requests", sizes), ("last_seen", f"max_over_time((({alive}) * time())[{seconds}s:{STEP}s])")]
        queries.append(("last_seen", f"({alive}) * time()"))
        facts = [*TIMES.items(), ("kube_pod_info", "labels"), ("kube_pod_nodeselectors", "labels")]
        queries += [(what, f"{over(metric)} and on ({POD}) ({main} or {init})") for metric, what in facts]
        for what, query in queries:
            yield from ((row, what, value) for row, value in self.prometheus.instant(query, at))


def _note(life: Life, row: Labels, what: str, value: float) -> None:
    life.labels |= row
    if what == "requests":
        life.requests[row["resource"]] = value
    elif what == "last_seen":
        life.last_seen = max(value, life.last_seen or 0)
    elif what != "labels":
        life.times[what] = value
