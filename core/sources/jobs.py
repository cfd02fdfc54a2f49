"""The GPU jobs of a period. A job is a Kueue workload, or a pod that belongs to none."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from core.model.base import replace
from core.model.cluster.inventory import Node
from core.model.cluster.scheduling import UNSEEN, PlacementRules, PodRequest
from core.model.fleet.outlook import KUEUE
from core.model.fleet.waits import MOST_GPUS_A_JOB, GpuJob
from core.sources.hardware import Hardware
from core.sources.inventory import InventoryBuilder
from core.sources.metrics.pod_lives import STEP, Life, PodLives
from core.sources.objects.from_state_metrics import tags_of
from core.sources.objects.types import Meta, RawPod, RawWorkload, Ref, Tags
from core.sources.past_nodes import PastNodes

Owner = tuple[str, str, str]
"""A namespace, a kind and a name."""
# By a pod's controller: the kinds that make one, and how many parts they at least add to their own name.
NAMED_AFTER = {"Job": {"JobSet": 2, "TrainJob": 2}, "RayCluster": {"RayJob": 1}, "StatefulSet": {"LeaderWorkerSet": 0}}
LONGEST_SCRAPE = 300


@dataclass(frozen=True)
class _Pod:
    raw: RawPod
    started: float | None
    ended: float | None

    def overlaps(self, start: float, end: float | None) -> bool:
        """Names come back, so a pod is a workload's only if they were there at the same time."""
        return self.raw.created <= (end or math.inf) and (self.ended or math.inf) >= start


@dataclass(frozen=True)
class JobReader:
    census: InventoryBuilder
    lives: PodLives
    past: PastNodes

    def read(self, most: int, stored: Mapping[str, GpuJob]) -> list[GpuJob]:
        """`stored` tells of workloads that have been deleted, whose pods must still not count a second time."""
        ids = {id_.rpartition("/")[2]: id_ for id_ in stored if id_.startswith(KUEUE)}
        present = {
            ids.get(w.uid) or f"{KUEUE}{'/'.join(w.owners[0])}/{w.uid}": w for w in self.census.objects.workloads
        }
        deleted = {id_: stored[id_] for id_ in ids.values() if id_ not in present}
        spans: dict[tuple[str, ...], list[tuple[str, float, float | None]]] = defaultdict(list)
        for id_, job in deleted.items():
            spans[tuple(id_.split("/")[1:4])].append((id_, job.submitted, job.ended))
        for id_, workload in present.items():
            for owner in workload.owners:
                spans[owner].insert(0, (id_, workload.created, workload.finished))
        members: dict[str | None, list[_Pod]] = defaultdict(list)
        for pod in self._pods(most):
            candidates = (span for owner in _may_belong_to(pod.raw) for span in spans.get(owner, ()))
            members[next((id_ for id_, start, end in candidates if pod.overlaps(start, end)), None)].append(pod)
        jobs = [
            *map(self._of_pod, members[None]),
            *(self._of_workload(id_, workload, members[id_]) for id_, workload in present.items()),
            *(self._by_its_pods(job, members[id_]) for id_, job in deleted.items() if members[id_] and not job.ended),
        ]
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
        # A container that crashed and was restarted leaves a completion time too.
        is_complete = times.get("completed", -math.inf) >= (life.last_seen or 0) - LONGEST_SCRAPE
        ended = times["completed"] if is_complete else life.last_seen and life.last_seen + STEP / 2
        if "created" not in times or (node and not started and life.last_seen != self.lives.end):
            return None  # its wait cannot be told
        if not ended and times["created"] < self.lives.start:
            return None  # it finished before the period
        owner = Ref(labels["created_by_kind"], labels["created_by_name"]) if "created_by_name" in labels else None
        selector = Tags(tags_of(labels, "nodeselector_"))
        raw = RawPod(
            namespace=labels["namespace"],
            name=labels["pod"],
            uid=labels.get("uid", ""),
            meta=Meta(owner=owner),
            node=node,
            since=0,
            requests=life.requests,
            node_selector=selector,
            created=times["created"],
            request=PodRequest(rules=PlacementRules(selector=selector.terms), unmodelled=(UNSEEN,)),
        )
        is_alive = life.last_seen == self.lives.end
        return _Pod(raw, started, None if is_alive else min(ended or started or raw.created, self.lives.end))

    def _of_pod(self, pod: _Pod) -> GpuJob | None:
        raw, times = pod.raw, {"submitted": pod.raw.created, "started": pod.started, "ended": pod.ended}
        return self._job(f"{raw.namespace}/{raw.name}/{raw.uid}", [raw], raw, **times)

    def _of_workload(self, id_: str, workload: RawWorkload, pods: list[_Pod]) -> GpuJob | None:
        times = {"submitted": workload.created, "started": workload.admitted, "ended": workload.finished}
        job = self._job(id_, workload.pods, next((pod.raw for pod in pods if pod.raw.node), None), **times)
        return job and replace(job, queue=f"{workload.pods[0].namespace}/{workload.pods[0].queue}")

    def _by_its_pods(self, job: GpuJob, pods: list[_Pod]) -> GpuJob:
        """What became of a workload that was deleted between two readings."""
        ends, nodes = [pod.ended for pod in pods], [pod.raw.node for pod in pods if pod.raw.node]
        news = {
            "started": min(filter(None, (pod.started for pod in pods)), default=None),
            "ended": max(filter(None, ends)) if all(ends) else None,
            "ran_in": self._node(nodes[0])[0].pool if nodes else None,
        }
        return job.model_copy(update=news)

    def _job(self, id_: str, pods: list[RawPod], placed: RawPod | None, **times: float | None) -> GpuJob | None:
        pending_pods = [self.census.waiter(pod) for pod in pods]
        models = {self.census.inventory.nodes[name].model for name in pending_pods[0].nodes}
        gpus = sum(waiter.pods * waiter.gpus_each for waiter in pending_pods)
        where = {"pool": pending_pods[0].pool, "gpu_type": models.pop() if len(models) == 1 else None}
        if placed and placed.node:
            node, hardware = self._node(placed.node)
            gpus = sum(pod.count * n * hardware.share(r) for pod in pods for r, n in pod.requests.items())
            gpus, where["ran_in"] = gpus + sum(pod.claimed or 0 for pod in pods), node.pool
            # Where what it asked for cannot be seen, or is no more, what it got has to stand for that.
            if UNSEEN in pods[0].request.unmodelled or not pending_pods[0].nodes:
                where |= {"pool": node.pool, "gpu_type": node.model}
        if not 0 < round(gpus, 3) <= MOST_GPUS_A_JOB:
            return None
        return GpuJob.model_validate({"id": id_, "gpus": round(gpus, 4), **where, **times})

    def _node(self, name: str) -> tuple[Node, Hardware]:
        if name not in self._nodes:
            self._nodes[name] = self.past.describe(name, {})
        return self._nodes[name]

    @cached_property
    def _nodes(self) -> dict[str, tuple[Node, Hardware]]:
        return {name: (node, self.census.hardware[name]) for name, node in self.census.inventory.nodes.items()}


def _may_belong_to(pod: RawPod) -> Iterator[Owner]:
    """Itself, its controller, and what that controller may be named after."""
    yield pod.namespace, "Pod", pod.name
    if owner := pod.meta.owner:
        yield pod.namespace, owner.kind, owner.name
        parts = owner.name.split("-")
        for kind, least_added in NAMED_AFTER.get(owner.kind, {}).items():
            yield from ((pod.namespace, kind, "-".join(parts[:n])) for n in range(1, len(parts) - least_added + 1))
