"""The GPU jobs of a period. A job is a Kueue workload, or a pod that belongs to none."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from core.model.cluster import Node
from core.model.outlook import KUEUE
from core.model.placement import UNSEEN, Request, Rules
from core.model.waits import MOST_GPUS_A_JOB, Job
from core.sources.hardware import Hardware
from core.sources.inventory import Census
from core.sources.metrics.pod_lives import STEP, Life, PodLives
from core.sources.objects.from_state_metrics import tags_of
from core.sources.objects.state_scheduling import terms_of
from core.sources.objects.types import Meta, RawPod, RawWorkload, Ref, Tags
from core.sources.past_nodes import PastNodes

Owner = tuple[str, str, str]
"""A namespace, a kind and a name."""


@dataclass(frozen=True)
class _Pod:
    raw: RawPod
    started: float | None
    ended: float | None


@dataclass(frozen=True)
class JobReader:
    census: Census
    lives: PodLives
    past: PastNodes

    def read(self, most: int, known_ids: Collection[str]) -> list[Job]:
        """`known_ids` tell of workloads that have been deleted, whose pods must still not count a second time."""
        workloads = self.census.objects.workloads
        owners = {tuple(id_.split("/")[1:4]) for id_ in known_ids if id_.startswith(KUEUE)}
        owners |= {workload.owner for workload in workloads}
        jobs, places = list[Job | None](), dict[Owner, RawPod]()
        for pod in self._pods(most):
            if owner := next((owner for owner in _may_belong_to(pod.raw) if owner in owners), None):
                places |= {owner: pod.raw} if pod.raw.node else {}
            else:
                id_, raw = f"{pod.raw.namespace}/{pod.raw.name}/{pod.raw.uid}", pod.raw
                jobs.append(self._job(id_, [raw], raw, submitted=raw.created, started=pod.started, ended=pod.ended))
        jobs += [self._of_workload(workload, places.get(workload.owner)) for workload in workloads]
        return list(filter(None, jobs))

    def _pods(self, most: int) -> Iterator[_Pod]:
        """The API adds what kube-state-metrics has not scraped yet, or never exports."""
        present = {(pod.namespace, pod.name): pod for pod in self.census.objects.pods if not pod.queue}
        for life in self.lives.read(most):
            if pod := self._of_life(life):
                if not pod.ended and (raw := present.pop((pod.raw.namespace, pod.raw.name), None)):
                    pod.raw.request = raw.request  # with its affinity
                yield pod
        for raw in present.values() if self.census.objects.from_api else ():
            yield _Pod(raw, raw.since if raw.node else None, None)

    def _of_life(self, life: Life) -> _Pod | None:
        labels, times, node = life.labels, life.times, life.labels.get("node")
        started = times.get("scheduled") if node else None
        ended = times.get("completed") or (life.last_seen and life.last_seen + STEP / 2)
        if "created" not in times or (node and not started and life.last_seen != self.lives.end):
            return None  # its wait cannot be told
        if not ended and times["created"] < self.lives.start:
            return None  # it finished before the period
        owner = Ref(labels["created_by_kind"], labels["created_by_name"]) if "created_by_name" in labels else None
        selector = Tags(tags_of(labels, "nodeselector_"))
        raw = RawPod(
            labels["namespace"], labels["pod"], labels.get("uid", ""), Meta(owner=owner), node, 0, life.requests
        )
        raw.created, raw.node_selector, raw.request = (
            times["created"],
            selector,
            Request(rules=Rules(selector=terms_of(selector)), unmodelled=(UNSEEN,)),
        )
        return _Pod(
            raw,
            started,
            None if life.last_seen == self.lives.end else min(ended or started or raw.created, self.lives.end),
        )

    def _of_workload(self, workload: RawWorkload, placed: RawPod | None) -> Job | None:
        times = {"submitted": workload.created, "started": workload.admitted, "ended": workload.finished}
        job = self._job(f"{KUEUE}{'/'.join(workload.owner)}/{workload.uid}", workload.pods, placed, **times)
        return job and job.model_copy(update={"queue": f"{workload.owner[0]}/{workload.pods[0].queue}"})

    def _job(self, id_: str, pods: list[RawPod], placed: RawPod | None, **times: float | None) -> Job | None:
        waiters = [self.census.waiter(pod) for pod in pods]
        models = {self.census.inventory.nodes[name].model for name in waiters[0].nodes}
        gpus = sum(waiter.pods * waiter.gpus_each for waiter in waiters)
        where = {"pool": waiters[0].pool, "gpu_type": models.pop() if len(models) == 1 else None}
        if placed and placed.node:
            node, hardware = self._node(placed.node)
            gpus = sum(pod.count * n * hardware.share(r) for pod in pods for r, n in pod.requests.items())
            gpus, where["ran_in"] = gpus + sum(pod.claimed or 0 for pod in pods), node.pool
            # Where what it asked for cannot be seen, or is no more, what it got has to stand for that.
            if UNSEEN in pods[0].request.unmodelled or not waiters[0].nodes:
                where |= {"pool": node.pool, "gpu_type": node.model}
        if not 0 < round(gpus, 3) <= MOST_GPUS_A_JOB:
            return None
        return Job.model_validate({"id": id_, "gpus": round(gpus, 4), **where, **times})

    def _node(self, name: str) -> tuple[Node, Hardware]:
        if name not in self._nodes:
            self._nodes[name] = self.past.describe(name, {})
        return self._nodes[name]

    @cached_property
    def _nodes(self) -> dict[str, tuple[Node, Hardware]]:
        return {name: (node, self.census.hardware[name]) for name, node in self.census.inventory.nodes.items()}


def _may_belong_to(pod: RawPod) -> Iterator[Owner]:
    """Itself, its controller, and the controllers whose children are named after them."""
    yield pod.namespace, "Pod", pod.name
    if owner := pod.meta.owner:
        yield pod.namespace, owner.kind, owner.name
        parts = owner.name.split("-")
        for kind in ("JobSet", "TrainJob", "RayJob", "AppWrapper", "LeaderWorkerSet"):
            yield from ((pod.namespace, kind, "-".join(parts[:length])) for length in range(1, len(parts) + 1))
