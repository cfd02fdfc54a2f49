"""The least disruptive way to make a job fit: release what is idle, and only then move what can restart.

It is advice, found greedily. Nothing acts on it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from core.model.base import HOUR, Frozen
from core.model.cluster.history import Values
from core.model.cluster.inventory import Inventory, Workload, WorkloadClass
from core.model.cluster.scheduling import UNSEEN, PodRequest
from core.placement.capacity import Capacity, Gang

# Of the nodes that come nearest to fitting, so many are looked at closely.
NODES_TRIED = 8
# More pods than this are no longer a few.
MOST_MOVES = 8
MOST_NODES_CLEARED = 64


class Move(Frozen):
    workload: str
    pod: str
    from_node: str
    to_node: str
    lost_gpu_hours: float
    """All that a job has done, unless it checkpoints. A service loses only its start-up."""


class RoomPlan(Frozen):
    release: tuple[str, ...]
    move: tuple[Move, ...]
    lost_gpu_hours: float


@dataclass(frozen=True, eq=False)
class _Step:
    """Releasing a workload, or moving one pod of it."""

    workload: Workload
    frees: list[tuple[str, tuple[tuple[str, float], ...]]]
    gpus: float
    moved: tuple[str, PodRequest] | None = None
    lost: float = 0


@dataclass(frozen=True)
class _Cleared:
    room: Capacity
    steps: list[_Step]
    moves: list[Move]


@dataclass(frozen=True)
class RoomPlanner:
    inventory: Inventory
    room: Capacity
    idle: frozenset[str]
    _freeable: dict[tuple[bool, str], Values] = field(default_factory=dict)

    def plan(self, gang: Gang) -> RoomPlan | None:
        room, steps, moves = self.room, list[_Step](), list[Move]()
        for request, pods in gang:
            for _ in range(MOST_NODES_CLEARED):
                room, placed = room.placing(request, pods)
                if not (pods := pods - len(placed)):
                    break
                if not (cleared := self._cheapest(request, room, steps)):
                    return None
                room, steps, moves = cleared.room, steps + cleared.steps, moves + cleared.moves
            if pods or len(moves) > MOST_MOVES:
                return None
        return RoomPlan(
            release=tuple(step.workload.label for step in steps if not step.moved),
            move=tuple(moves),
            lost_gpu_hours=round(sum(step.lost for step in steps), 2),
        )

    def _cheapest(self, request: PodRequest, room: Capacity, taken: list[_Step]) -> _Cleared | None:
        for may_move in (False, True):
            options: list[_Cleared] = []
            for node in self._nearest(request, room, may_move):
                steps = [step for step in self._steps[node] if step not in taken and (may_move or not step.moved)]
                options += filter(None, [_clear(node, request, room, steps)])
                if len(options) == NODES_TRIED:
                    break
            if options:
                return min(options, key=lambda option: _weight(option.steps))
        return None

    def _nearest(self, request: PodRequest, room: Capacity, may_move: bool) -> list[str]:
        """Nodes that all of their steps together would clear: those with no work to lose first, then the emptiest."""
        best = Capacity(room.nodes, {r: room.free(r) + self._most_freed(may_move, r) for r, _ in request.amounts})
        hopeful, free = np.flatnonzero(best.slots(request)), room.free(next(iter(request.gpus)))
        order = np.lexsort((-free[hopeful], self._least_lost[hopeful] * may_move))
        return [room.nodes.all[n].name for n in hopeful[order][: 4 * NODES_TRIED]]

    def _most_freed(self, may_move: bool, resource: str) -> Values:
        if (key := (may_move, resource)) not in self._freeable:
            self._freeable[key] = freed = np.zeros(len(self.room.nodes.all))
            for node, steps in self._steps.items():
                there = (amounts for s in steps if may_move or not s.moved for at, amounts in s.frees if at == node)
                freed[self.room.nodes.index[node]] = sum(n for amounts in there for r, n in amounts if r == resource)
        return self._freeable[key]

    @cached_property
    def _least_lost(self) -> Values:
        moves = ([step.lost for step in self._steps.get(node.name, ()) if step.moved] for node in self.room.nodes.all)
        return np.array([min(lost, default=0) for lost in moves])

    @cached_property
    def _steps(self) -> dict[str, list[_Step]]:
        """By node, the mildest first."""
        steps = defaultdict(list)
        for step in sorted(self._every_step(), key=lambda s: (bool(s.moved), s.lost / s.gpus, -s.gpus)):
            for node in {node for node, _ in step.frees}:
                steps[node].append(step)
        return steps

    def _every_step(self) -> Iterator[_Step]:
        fits_somewhere: dict[PodRequest, bool] = {}
        for workload in (workload for workload in self.inventory.workloads.values() if workload.gpus):
            if workload.key in self.idle and _can_release(workload):
                yield _Step(workload, [(pod.node, pod.request.amounts) for pod in workload.pods], workload.gpus)
            elif _can_restart(workload):
                for pod in (pod for pod in workload.pods if set(pod.request.unmodelled) <= {UNSEEN}):
                    if pod.request not in fits_somewhere:
                        fits_somewhere[pod.request] = bool(pod.request.gpus and self.room.slots(pod.request).any())
                    if fits_somewhere[pod.request]:
                        hours = (self.inventory.at - pod.started) / HOUR * (workload.category is WorkloadClass.BATCH)
                        frees = [(pod.node, pod.request.amounts)]
                        yield _Step(workload, frees, pod.gpus, (pod.name, pod.request), pod.gpus * hours)


def _can_release(workload: Workload) -> bool:
    """One that waits for more GPUs itself would only be told to release itself."""
    return not workload.pending_pods and (workload.category is WorkloadClass.NOTEBOOK or not workload.scale_blocker)


def _can_restart(workload: Workload) -> bool:
    """Whether something would bring a pod back by itself. Moving one pod of a gang would restart them all."""
    is_lone_job = (
        workload.category is WorkloadClass.BATCH and workload.kind in ("Job", "CronJob") and not workload.pods[1:]
    )
    is_protected = workload.kept_by or workload.keep_unknown or workload.pinned or workload.scale_blocker
    return (workload.category is WorkloadClass.SERVICE or is_lone_job) and not is_protected


def _clear(node: str, request: PodRequest, room: Capacity, steps: list[_Step]) -> _Cleared | None:
    """The mildest single step that will do, or the mildest in turn less those that prove needless."""
    n = room.nodes.index[node]
    lacking = {resource: amount - room.free(resource)[n] for resource, amount in request.amounts}

    def suffice(chosen: Sequence[_Step]) -> bool:
        freed = [pair for step in chosen for at, amounts in step.frees if at == node for pair in amounts]
        return all(sum(n for r, n in freed if r == resource) >= lack for resource, lack in lacking.items() if lack > 0)

    chosen = next((steps[:end] for end in range(1, len(steps) + 1) if suffice(steps[:end])), [])
    for step in reversed(chosen):
        if suffice(fewer := [other for other in chosen if other is not step]):
            chosen = fewer
    single = min(([step] for step in steps if suffice([step])), key=_weight, default=[])
    options = (_carried_out(one, node, room) for one in sorted(filter(None, [chosen, single]), key=_weight))
    return next(filter(None, options), None)


def _weight(steps: list[_Step]) -> tuple[float, int, int, float]:
    """Lost work counts most, then pods moved, then how much is touched at all."""
    return sum(s.lost for s in steps), sum(bool(s.moved) for s in steps), len(steps), sum(s.gpus for s in steps)


def _carried_out(steps: list[_Step], node: str, room: Capacity) -> _Cleared | None:
    """None if a pod that is to move has nowhere to go."""
    room, moves = room.freeing(freed for step in steps for freed in step.frees), []
    for step in sorted(steps, key=lambda step: -step.gpus):
        if step.moved:
            pod, request = step.moved
            closed = room.freeing([(node, [(next(iter(request.gpus)), -np.inf)])])
            if not (placed := closed.placing(request)[1]):
                return None
            room, lost = room.freeing([(placed[0], request.amounts)], -1), round(step.lost, 2)
            moves.append(
                Move(workload=step.workload.label, pod=pod, from_node=node, to_node=placed[0], lost_gpu_hours=lost)
            )
    return _Cleared(room, steps, moves)
