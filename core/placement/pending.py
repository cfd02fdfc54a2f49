"""Why each waiting job waits, the least that would make room for it, and which job a change would start."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from core.model.base import HOUR, Frozen
from core.model.cluster.inventory import Inventory, Workload
from core.model.cluster.scheduling import CPU, UNSEEN, VOLUMES, PodRequest, UnblockedJob
from core.model.words import count, listing
from core.placement.capacity import TOO_FEW_GPUS, Amounts, Capacity, Gang, gang_of
from core.placement.making_room import RoomPlan, RoomPlanner


class PendingJob(Frozen):
    namespace: str
    name: str
    team: str
    pods: int
    gpus: float
    waited_hours: float
    blocked_by: str
    ruled_out: dict[str, int]
    """How many nodes each constraint rules out."""
    plan: RoomPlan | None
    not_modelled: tuple[str, ...]

    @property
    def label(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def way_out(self) -> str:
        if not (plan := self.plan):
            return "No release or move would do, leaving stalled jobs aside." if self.ruled_out else ""
        steps = [f"release the idle {listing(plan.release)}"] * bool(plan.release)
        if plan.move:
            lost = f"{count(plan.lost_gpu_hours, 'GPU-hour')} of work at most" if plan.lost_gpu_hours else "no work"
            steps.append(f"move {listing([f'{move.pod} to {move.to_node}' for move in plan.move])}, losing {lost}")
        sentence = "; ".join(steps)
        return f"{sentence[0].upper()}{sentence[1:]}."


@dataclass(frozen=True)
class _Job:
    workload: Workload
    gang: Gang
    since: float

    @classmethod
    def of(cls, workload: Workload) -> "_Job":
        return cls(workload, gang_of(workload.pending_pods), min(waiter.since for waiter in workload.pending_pods))

    @property
    def held_by(self) -> str | None:
        return next((request.held_by for request, _ in self.gang if request.held_by), None)

    @property
    def unmodelled(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(what for request, _ in self.gang for what in request.unmodelled))

    @property
    def asks_for_gpus(self) -> bool:
        """A claim through DRA is no request."""
        return all(request.gpus for request, _ in self.gang)


@dataclass(frozen=True)
class PendingQueue:
    inventory: Inventory

    @cached_property
    def room(self) -> Capacity:
        return Capacity.on(self.inventory.nodes.values())

    @cached_property
    def _jobs(self) -> list[_Job]:
        """In the scheduler's order."""
        jobs = (_Job.of(workload) for workload in self.inventory.workloads.values() if workload.pending_pods)
        return sorted(jobs, key=lambda job: (-job.gang[0][0].priority, job.since))

    @cached_property
    def _short_of_room(self) -> list[_Job]:
        """The first of each shape, since a later one can do no better. What fits already waits for something else."""
        firsts = {job.gang: job for job in reversed(self._jobs) if job.asks_for_gpus and not job.held_by}
        return [job for job in self._jobs if firsts.get(job.gang) is job and self.room.placing_gang(job.gang)[1]]

    def started_by(self, freed: Sequence[tuple[str, Amounts]], changed: Iterable[str]) -> UnblockedJob | None:
        """The first job to get all of its pods placed, once those ahead of it have taken what they can."""
        if not (
            freed and self._short_of_room and all(CPU in self.inventory.nodes[n].host.allocatable for n, _ in freed)
        ):
            return None
        room, changed = self.room.freeing(freed), set(changed)
        for job in (job for job in self._short_of_room if job.workload.key not in changed):
            room, unplaced = room.placing_gang(job.gang)
            if not unplaced:
                start = UnblockedJob(job=job.workload.label, waited_hours=self._waited(job), unless=job.unmodelled)
                return start if set(job.unmodelled) <= {VOLUMES, UNSEEN} else None
        return None

    def explain(self, idle: Iterable[str]) -> Iterator[PendingJob]:
        """`idle` are the keys of the workloads that may be released. Each plan is for its job alone."""
        planner = RoomPlanner(self.inventory, self.room, frozenset(idle))
        verdicts: dict[Gang, tuple[str, dict[str, int], RoomPlan | None]] = {}
        for job in sorted(self._jobs, key=lambda job: job.since):
            if job.gang not in verdicts:
                verdicts[job.gang] = self._judge(job, planner)
            blocked_by, ruled_out, plan = verdicts[job.gang]
            yield PendingJob(
                namespace=job.workload.namespace,
                name=job.workload.name,
                team=job.workload.team,
                pods=sum(waiter.pods for waiter in job.workload.pending_pods),
                gpus=round(sum(waiter.pods * waiter.gpus_each for waiter in job.workload.pending_pods), 4),
                waited_hours=self._waited(job),
                blocked_by=blocked_by,
                ruled_out=ruled_out,
                plan=plan,
                not_modelled=job.unmodelled,
            )

    def _waited(self, job: _Job) -> float:
        return round(max(0, self.inventory.at - job.since) / HOUR, 2)

    def _judge(self, job: _Job, planner: RoomPlanner) -> tuple[str, dict[str, int], RoomPlan | None]:
        if not job.asks_for_gpus:
            return "its resource claims, which are not modelled", {}, None
        room, unplaced = self.room.placing_gang(job.gang)
        held = job.held_by and f"{job.held_by}, which has not let it through"
        if not unplaced:
            others = f"; perhaps {listing(job.unmodelled)}" if job.unmodelled else ""
            return held or f"nothing that is modelled, since it fits now{others}", {}, None
        ruled_out = room.obstacles(unplaced)
        why = self._last_obstacle(job, unplaced, ruled_out)
        return f"{held}, and then {why}" if held else why, ruled_out, planner.plan(job.gang)

    def _last_obstacle(self, job: _Job, request: PodRequest, ruled_out: dict[str, int]) -> str:
        """What stops it on the nodes that come nearest."""
        if not ruled_out:
            return "there being no GPU node"
        why, nodes = list(ruled_out.items())[-1]
        if fitting := int(self.room.slots(request).sum()):
            return f"room for only {fitting} of its {count(sum(pods for _, pods in job.gang), 'pod')} ({why})"
        resource, wanted = next(iter(request.gpus.items()))
        free = self.room.free(resource).clip(0)[self.room.nodes.admitted(request.rules)]
        if why == TOO_FEW_GPUS and free.sum() >= wanted:
            return (
                f"fragmentation: {free.sum():,.0f} GPUs are free where it can run, at most {free.max():.0f} on a node"
            )
        return f"{why} ({count(nodes, 'node')})"
