"""Says why each waiting job waits, what would make room for it, and which job a change would start."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from core.model.base import HOUR, Frozen
from core.model.cluster.inventory import Inventory, Workload
from core.model.cluster.scheduling import CPU, PodRequest, UnblockedJob, Unmodelled
from core.model.reasons import Reason, Wording
from core.model.words import count, listing, upper_first
from core.placement.capacity import Amounts, Capacity, Gang, Obstacle, gang_of
from core.placement.making_room import RoomPlan, RoomPlanner

# These constraints seldom stop a pod, so a job that has no others is still expected to start.
SELDOM_IN_THE_WAY = {Unmodelled.VOLUMES, Unmodelled.UNSEEN_AFFINITY}


class Blocker(Wording):
    """What a waiting job is blocked by."""

    CLAIMS = "its resource claims, which are not modelled"
    HELD = "{holder}, which has not let it through"
    HELD_AND_THEN = "{held}, and then {blocker}"
    NOTHING = "nothing that is modelled, since it fits now"
    PERHAPS_UNMODELLED = "nothing that is modelled, since it fits now; perhaps {constraints:listing}"
    NO_NODES = "there being no GPU node"
    ONLY_SOME_PODS_FIT = "room for only {fitting} of its {pods:count pod} ({obstacle})"
    FRAGMENTATION = "fragmentation: {free:,.0f} GPUs are free where it can run, at most {most:.0f} on a node"
    OBSTACLE = "{obstacle} ({nodes:count node})"


class PendingJob(Frozen):
    """A job that waits for GPUs, as `gpuwaste fit` reports it."""

    namespace: str
    name: str
    team: str
    pods: int
    gpus: float
    waited_hours: float
    blocked_by: Reason
    ruled_out: dict[Reason, int]
    """How many nodes each obstacle rules out."""
    plan: RoomPlan | None
    not_modelled: tuple[Reason, ...]

    @property
    def label(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def way_out(self) -> str:
        """The plan as a sentence. It is empty for a job that does not wait for room."""
        if not self.plan:
            return "No release or move would do, leaving stalled jobs aside." if self.ruled_out else ""
        steps = []
        if self.plan.release:
            steps.append(f"release the idle {listing(self.plan.release)}")
        if self.plan.move:
            moves = listing([f"{move.pod} to {move.to_node}" for move in self.plan.move])
            lost = "no work"
            if self.plan.lost_gpu_hours:
                lost = f"{count(self.plan.lost_gpu_hours, 'GPU-hour')} of work at most"
            steps.append(f"move {moves}, losing {lost}")
        return f"{upper_first('; '.join(steps))}."


@dataclass(frozen=True)
class _Job:
    """A workload with waiting pods."""

    workload: Workload
    gang: Gang
    since: float

    @classmethod
    def of(cls, workload: Workload) -> "_Job":
        since = min(pending.since for pending in workload.pending_pods)
        return cls(workload, gang_of(workload.pending_pods), since)

    @property
    def requests(self) -> list[PodRequest]:
        return [request for request, _ in self.gang]

    @property
    def pods(self) -> int:
        return sum(pods for _, pods in self.gang)

    @property
    def held_by(self) -> str | None:
        return next((request.held_by for request in self.requests if request.held_by), None)

    @property
    def unmodelled(self) -> list[Unmodelled]:
        return list(dict.fromkeys(constraint for request in self.requests for constraint in request.unmodelled))

    @property
    def asks_for_gpus(self) -> bool:
        """Whether its GPUs are plain resource requests. Claims through DRA cannot be placed here."""
        return all(request.gpus for request in self.requests)


class _Diagnosis(NamedTuple):
    blocked_by: Reason
    ruled_out: dict[Reason, int] = {}
    plan: RoomPlan | None = None


@dataclass(frozen=True)
class PendingQueue:
    """All jobs that wait for GPUs in a cluster."""

    inventory: Inventory

    @cached_property
    def capacity(self) -> Capacity:
        return Capacity.on(self.inventory.nodes.values())

    @cached_property
    def _jobs(self) -> list[_Job]:
        """The waiting jobs in the scheduler's order: by priority, and then by age."""
        jobs = [_Job.of(workload) for workload in self.inventory.workloads.values() if workload.pending_pods]
        return sorted(jobs, key=lambda job: (-job.requests[0].priority, job.since))

    @cached_property
    def _short_of_room(self) -> list[_Job]:
        """The jobs that more room could start. Of each shape only the first counts, as a later one can do no better."""
        first_of_shape: dict[Gang, _Job] = {}
        for job in self._jobs:
            if job.asks_for_gpus and not job.held_by:
                first_of_shape.setdefault(job.gang, job)
        # A job that fits already waits for something else.
        return [job for job in first_of_shape.values() if not self.capacity.fits(job.gang)]

    def started_by(self, freed: Sequence[tuple[str, Amounts]], changed: Collection[str]) -> UnblockedJob | None:
        """Returns the first job that would get all its pods placed, once those ahead of it have taken what they can.

        `freed` is what a change gives back on each node, and `changed` has the keys of the workloads that it touches.
        """
        cpu_is_known = all(CPU in self.inventory.nodes[node].resources.allocatable for node, _ in freed)
        if not freed or not cpu_is_known or not self._short_of_room:
            return None
        capacity = self.capacity.freeing(freed)
        for job in self._short_of_room:
            if job.workload.key in changed:
                continue
            capacity, unplaced = capacity.placing_gang(job.gang)
            if unplaced:
                continue
            if not SELDOM_IN_THE_WAY.issuperset(job.unmodelled):
                return None
            unless = tuple(map(Reason, job.unmodelled))
            return UnblockedJob(job=job.workload.label, waited_hours=self._waited_hours(job), unless=unless)
        return None

    def enough_to_start(self, job: UnblockedJob, freed: Mapping[str, Sequence[tuple[str, Amounts]]]) -> int:
        """Returns how few of some workloads were found to start the job that all of them together would.

        `freed` has what each gives back, by its key. It tries those of each node alone, and then node after node.
        """

        def starts_it(keys: Sequence[str]) -> bool:
            return self.started_by([pod for key in keys for pod in freed[key]], changed=freed) == job

        def fewest_of(keys: list[str]) -> int:
            needed = keys[: bisect_left(range(len(keys)), True, key=lambda number: starts_it(keys[:number]))]
            for key in needed[:-1]:
                others = [other for other in needed if other != key]
                if starts_it(others):
                    needed = others
            return len(needed)

        by_node = defaultdict(list)
        for key in sorted(freed, key=lambda key: -self.inventory.workloads[key].gpus):
            if freed[key]:
                node, _ = freed[key][0]
                by_node[node].append(key)
        fullest_first = sorted(by_node.values(), key=len, reverse=True)
        choices = [keys for keys in fullest_first if starts_it(keys)]
        return min(map(fewest_of, choices or [[key for keys in fullest_first for key in keys]]))

    def explain(self, idle: Iterable[str]) -> Iterator[PendingJob]:
        """Yields each waiting job, the oldest first, with what blocks it and a plan for it alone.

        `idle` has the keys of the workloads that may be released.
        """
        planner = RoomPlanner(self.inventory, self.capacity, frozenset(idle))
        by_shape: dict[Gang, _Diagnosis] = {}
        for job in sorted(self._jobs, key=lambda job: job.since):
            if job.gang not in by_shape:
                by_shape[job.gang] = self._diagnose(job, planner)
            diagnosis = by_shape[job.gang]
            yield PendingJob(
                namespace=job.workload.namespace,
                name=job.workload.name,
                team=job.workload.team,
                pods=job.pods,
                gpus=round(job.workload.pending_gpus, 4),
                waited_hours=self._waited_hours(job),
                blocked_by=diagnosis.blocked_by,
                ruled_out=diagnosis.ruled_out,
                plan=diagnosis.plan,
                not_modelled=tuple(map(Reason, job.unmodelled)),
            )

    def _waited_hours(self, job: _Job) -> float:
        return round(max(0, self.inventory.at - job.since) / HOUR, 2)

    def _diagnose(self, job: _Job, planner: RoomPlanner) -> _Diagnosis:
        """Works out what blocks a job, and if that is a lack of room, how to make some."""
        if not job.asks_for_gpus:
            return _Diagnosis(Reason(Blocker.CLAIMS))
        held = Reason(Blocker.HELD, holder=job.held_by) if job.held_by else None
        capacity_left, unplaced = self.capacity.placing_gang(job.gang)
        if unplaced:
            ruled_out = capacity_left.obstacles(unplaced)
            blocker = self._nearest_miss(job, unplaced, ruled_out)
            if held:
                blocker = Reason(Blocker.HELD_AND_THEN, held=held, blocker=blocker)
            return _Diagnosis(blocker, ruled_out, planner.plan(job.gang))
        if held:
            return _Diagnosis(held)
        if job.unmodelled:
            return _Diagnosis(Reason(Blocker.PERHAPS_UNMODELLED, constraints=job.unmodelled))
        return _Diagnosis(Reason(Blocker.NOTHING))

    def _nearest_miss(self, job: _Job, request: PodRequest, ruled_out: dict[Reason, int]) -> Reason:
        """Says what stops a job's pod on the nodes that come nearest to taking it."""
        if not ruled_out:
            return Reason(Blocker.NO_NODES)
        obstacle = list(ruled_out)[-1]
        fitting = int(self.capacity.slots(request).sum())
        if fitting:
            return Reason(Blocker.ONLY_SOME_PODS_FIT, fitting=fitting, pods=job.pods, obstacle=obstacle)

        resource, wanted = next(iter(request.gpus.items()))
        free = self.capacity.free(resource).clip(0)[self.capacity.nodes.admitted(request.rules)]
        if obstacle.kind is Obstacle.TOO_FEW_GPUS_FREE and free.sum() >= wanted:
            return Reason(Blocker.FRAGMENTATION, free=free.sum(), most=free.max())
        return Reason(Blocker.OBSTACLE, obstacle=obstacle, nodes=ruled_out[obstacle])
