"""Reads the GPU jobs of a period, for the forecast of waits. A job is a Kueue workload, or a pod that is in none."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from core.model.base import replace
from core.model.cluster.kinds import KINDS
from core.model.cluster.scheduling import PlacementRules, PodRequest, Unmodelled
from core.model.cluster.selectors import requiring
from core.model.fleet.outlook import KUEUE
from core.model.fleet.waits import MOST_GPUS_A_JOB, GpuJob
from core.sources.billing.past_nodes import DescribedNode, PastNodes
from core.sources.inventory import InventoryBuilder
from core.sources.metrics.pod_lives import SAMPLING_SECONDS, PodLife, PodLives
from core.sources.objects.from_state_metrics import tags_of
from core.sources.objects.types import KueueWorkload, Meta, RawPod, Ref, Tags

Owner = tuple[str, str, str]
"""The namespace, kind and name of what a Kueue workload stands for."""

LONGEST_SCRAPE_SECONDS = 300


class _Times(NamedTuple):
    submitted: float
    started: float | None
    ended: float | None


@dataclass(frozen=True)
class _TimedPod:
    raw: RawPod
    started: float | None
    ended: float | None

    def overlaps(self, times: _Times) -> bool:
        """Whether it existed while a workload did. Names come back, so the name alone does not make it a member."""
        return self.raw.created <= (times.ended or math.inf) and (self.ended or math.inf) >= times.submitted


@dataclass(frozen=True)
class JobReader:
    """Joins Kueue's workloads from the API with the pods that kube-state-metrics remembers."""

    builder: InventoryBuilder
    lives: PodLives
    past_nodes: PastNodes

    def read(self, most: int, stored: Mapping[str, GpuJob]) -> list[GpuJob]:
        """Returns the jobs, going back until there are about `most`.

        `stored` tells of workloads that have since been deleted, whose pods must still not count a second time.
        """
        stored_id_by_uid = {job_id.rpartition("/")[2]: job_id for job_id in stored if job_id.startswith(KUEUE)}
        present = {}
        for workload in self.builder.objects.kueue_workloads:
            new_id = f"{KUEUE}{'/'.join(workload.owners[0])}/{workload.uid}"
            present[stored_id_by_uid.get(workload.uid, new_id)] = workload
        deleted = {job_id: stored[job_id] for job_id in stored_id_by_uid.values() if job_id not in present}
        members = _pods_by_workload(self._pods(most), present, deleted)

        jobs = [self._job_of_pod(pod) for pod in members[None]]
        for job_id, workload in present.items():
            jobs.append(self._job_of_workload(job_id, workload, members[job_id]))
        for job_id, job in deleted.items():
            if members[job_id] and not job.ended:
                jobs.append(self._finished_by_its_pods(job, members[job_id]))
        return [job for job in jobs if job]

    def _pods(self, most: int) -> Iterator[_TimedPod]:
        """Yields the pods that kube-state-metrics recorded, and then those that only the API has shown so far."""
        unrecorded = {(pod.namespace, pod.name): pod for pod in self.builder.objects.pods if not pod.queue}
        for life in self.lives.read(most):
            pod = self._timed(life)
            if not pod:
                continue
            name = (pod.raw.namespace, pod.raw.name)
            if not pod.ended and name in unrecorded:
                pod.raw.request = unrecorded.pop(name).request  # which has its affinity too
            yield pod
        if self.builder.objects.from_api:
            for raw in unrecorded.values():
                yield _TimedPod(raw, started=raw.since if raw.node else None, ended=None)

    def _timed(self, life: PodLife) -> _TimedPod | None:
        """Works out when a recorded pod started and ended. Returns None if it is of no use to the forecast."""
        node = life.labels.get("node")
        started = life.scheduled if node else None
        is_alive = life.last_seen == self.lives.end
        if life.created is None or (node and not started and not is_alive):
            return None  # its wait cannot be told

        ended = life.last_seen and life.last_seen + SAMPLING_SECONDS / 2
        # A container that crashed and was restarted leaves a completion time too, so only a late one counts.
        if life.completed is not None and life.completed >= (life.last_seen or 0) - LONGEST_SCRAPE_SECONDS:
            ended = life.completed
        if not ended and life.created < self.lives.start:
            return None  # it finished before the period

        raw = _recorded_pod(life, life.created)
        return _TimedPod(raw, started, None if is_alive else min(ended or started or raw.created, self.lives.end))

    def _job_of_pod(self, pod: _TimedPod) -> GpuJob | None:
        raw = pod.raw
        times = _Times(raw.created, pod.started, pod.ended)
        return self._job(f"{raw.namespace}/{raw.name}/{raw.uid}", [raw], raw.node, times)

    def _job_of_workload(self, job_id: str, workload: KueueWorkload, pods: list[_TimedPod]) -> GpuJob | None:
        node = next((pod.raw.node for pod in pods if pod.raw.node), None)
        job = self._job(job_id, workload.pods, node, _times_of(workload))
        first = workload.pods[0]
        return replace(job, queue=f"{first.namespace}/{first.queue}") if job else None

    def _finished_by_its_pods(self, job: GpuJob, pods: list[_TimedPod]) -> GpuJob:
        """Fills in what became of a workload that was deleted between two readings."""
        starts = [pod.started for pod in pods if pod.started]
        ends = [pod.ended for pod in pods if pod.ended]
        nodes = [pod.raw.node for pod in pods if pod.raw.node]
        return replace(
            job,
            started=min(starts, default=None),
            ended=max(ends) if len(ends) == len(pods) else None,
            ran_in=self._node(nodes[0]).node.pool if nodes else None,
        )

    def _job(self, job_id: str, pods: list[RawPod], node_name: str | None, times: _Times) -> GpuJob | None:
        """Makes a job of some pods. `node_name` is where any of them ran. Returns None if its size is not credible."""
        pending = [self.builder.pending_pods(pod) for pod in pods]
        models = {self.builder.inventory.nodes[name].model for name in pending[0].nodes}
        gpu_type = models.pop() if len(models) == 1 else None
        pool = pending[0].pool
        gpus = sum(one.gpus for one in pending)
        ran_in = None

        if node_name:
            node, hardware = self._node(node_name)
            ran_in = node.pool
            gpus = sum(pod.claimed or 0 for pod in pods)
            for pod in pods:
                gpus += sum(pod.count * amount * hardware.share(resource) for resource, amount in pod.requests.items())
            # Where what it asked for cannot be seen, or no longer exists, what it got has to stand for that.
            if Unmodelled.UNSEEN_AFFINITY in pods[0].request.unmodelled or not pending[0].nodes:
                pool = node.pool
                gpu_type = node.model

        if not 0 < round(gpus, 3) <= MOST_GPUS_A_JOB:
            return None
        return GpuJob(
            id=job_id,
            submitted=times.submitted,
            started=times.started,
            ended=times.ended,
            gpus=round(gpus, 4),
            gpu_type=gpu_type,
            pool=pool,
            ran_in=ran_in,
        )

    def _node(self, name: str) -> DescribedNode:
        """Describes a node, whether it is still there or has gone."""
        if name not in self._nodes:
            self._nodes[name] = self.past_nodes.describe(name, {})
        return self._nodes[name]

    @cached_property
    def _nodes(self) -> dict[str, DescribedNode]:
        nodes = self.builder.inventory.nodes
        return {name: DescribedNode(node, self.builder.hardware[name]) for name, node in nodes.items()}


def _times_of(workload: KueueWorkload) -> _Times:
    return _Times(workload.created, workload.admitted, workload.finished)


def _recorded_pod(life: PodLife, created: float) -> RawPod:
    labels = life.labels
    owner = Ref(labels["created_by_kind"], labels["created_by_name"]) if "created_by_name" in labels else None
    selector = tags_of(labels, "nodeselector_")
    return RawPod(
        namespace=labels["namespace"],
        name=labels["pod"],
        uid=labels.get("uid", ""),
        meta=Meta(owner=owner),
        node=labels.get("node"),
        since=0,
        requests=life.requests,
        node_selector=Tags(selector),
        created=created,
        request=PodRequest(
            rules=PlacementRules(selector=requiring(selector)), unmodelled=(Unmodelled.UNSEEN_AFFINITY,)
        ),
    )


def _pods_by_workload(
    pods: Iterable[_TimedPod], present: Mapping[str, KueueWorkload], deleted: Mapping[str, GpuJob]
) -> dict[str | None, list[_TimedPod]]:
    """Groups pods by the id of the Kueue workload that they are in. Those in none come under None."""
    by_owner: dict[tuple[str, ...], list[tuple[str, _Times]]] = defaultdict(list)
    for job_id, job in deleted.items():
        by_owner[tuple(job_id.split("/")[1:4])].append((job_id, _Times(job.submitted, job.started, job.ended)))
    for job_id, workload in present.items():
        for owner in workload.owners:
            by_owner[owner].insert(0, (job_id, _times_of(workload)))

    members: dict[str | None, list[_TimedPod]] = defaultdict(list)
    for pod in pods:
        candidates = [candidate for owner in _possible_owners(pod.raw) for candidate in by_owner.get(owner, ())]
        members[next((job_id for job_id, times in candidates if pod.overlaps(times)), None)].append(pod)
    return members


def _possible_owners(pod: RawPod) -> Iterator[Owner]:
    """Yields the pod itself, its controller, and whatever that controller may be named after."""
    yield pod.namespace, "Pod", pod.name
    controller = pod.meta.owner
    if not controller:
        return
    yield pod.namespace, controller.kind, controller.name
    parts = controller.name.split("-")
    for kind in KINDS:
        if kind.child_kind == controller.kind:
            for length in range(1, len(parts) - kind.child_name_parts + 1):
                yield pod.namespace, kind.name, "-".join(parts[:length])
