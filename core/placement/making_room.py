"""Finds the least disruptive way to make a job fit: release what is idle, and only then move what can restart.

The search is greedy, and its result is only advice. Nothing acts on it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from core.model.base import HOUR, Frozen
from core.model.cluster.history import Values
from core.model.cluster.inventory import Inventory, Pod, Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.cluster.scheduling import PodRequest, Unmodelled
from core.placement.capacity import Capacity, Gang

# Of the nodes that come nearest to fitting, so many are looked at closely.
NODES_TRIED = 8
# A plan that moves more pods than this is not worth suggesting.
MOST_MOVES = 8
MOST_NODES_CLEARED = 64


class Move(Frozen):
    """A pod that would be restarted on another node."""

    workload: str
    pod: str
    from_node: str
    to_node: str
    lost_gpu_hours: float
    """All that a job has done, unless it checkpoints. A service loses only its start-up."""


class RoomPlan(Frozen):
    """The idle workloads to stop, and the pods to move, so that a waiting job fits."""

    release: tuple[str, ...]
    move: tuple[Move, ...]
    lost_gpu_hours: float


@dataclass(frozen=True, eq=False)
class _Step:
    """One thing that could be done: to release a whole idle workload, or to move one pod."""

    workload: Workload
    pods: Sequence[Pod]
    is_move: bool = False
    lost_gpu_hours: float = 0

    @cached_property
    def gpus(self) -> float:
        return sum(pod.gpus for pod in self.pods)

    def freed_on(self, node: str, resource: str) -> float:
        """Returns how much of a resource the step frees on one node."""
        return sum(dict(pod.request.amounts).get(resource, 0) for pod in self.pods if pod.node == node)


@dataclass(frozen=True)
class _ClearedNode:
    """The steps that make room for one more pod on one node, and the capacity after them."""

    capacity: Capacity
    steps: list[_Step]
    moves: list[Move]


@dataclass(frozen=True)
class RoomPlanner:
    """Plans how to make room for waiting jobs. Each plan starts from the cluster as it is."""

    inventory: Inventory
    capacity: Capacity
    idle: frozenset[str]
    """The keys of the workloads that may be released."""
    _freeable: dict[tuple[bool, str], Values] = field(default_factory=dict)

    def plan(self, gang: Gang) -> RoomPlan | None:
        """Clears one node after another until all of a job's pods fit. Returns None if no small plan would do."""
        capacity = self.capacity
        steps: list[_Step] = []
        moves: list[Move] = []
        for request, unplaced in gang:
            for _ in range(MOST_NODES_CLEARED):
                capacity, placed = capacity.placing(request, unplaced)
                unplaced -= len(placed)
                if not unplaced:
                    break
                cleared = self._cheapest_node_to_clear(request, capacity, steps)
                if not cleared:
                    return None
                capacity = cleared.capacity
                steps += cleared.steps
                moves += cleared.moves
            if unplaced or len(moves) > MOST_MOVES:
                return None
        return RoomPlan(
            release=tuple(step.workload.label for step in steps if not step.is_move),
            move=tuple(moves),
            lost_gpu_hours=round(sum(step.lost_gpu_hours for step in steps), 2),
        )

    def _cheapest_node_to_clear(
        self, request: PodRequest, capacity: Capacity, taken: list[_Step]
    ) -> _ClearedNode | None:
        """Makes room for one more pod. Moves are considered only if releases alone clear no node."""
        for may_move in (False, True):
            options = []
            for node in self._promising_nodes(request, capacity, may_move):
                steps = [step for step in self._steps_on(node, may_move) if step not in taken]
                if cleared := _clear(node, request, capacity, steps):
                    options.append(cleared)
                if len(options) == NODES_TRIED:
                    break
            if options:
                return min(options, key=lambda option: _disruption(option.steps))
        return None

    def _promising_nodes(self, request: PodRequest, capacity: Capacity, may_move: bool) -> list[str]:
        """Returns nodes that all their steps together would clear: those with least work to lose, then the emptiest."""
        at_best = capacity
        for resource, _ in request.amounts:
            at_best = at_best.with_free(resource, capacity.free(resource) + self._most_freed(resource, may_move))
        positions = np.flatnonzero(at_best.slots(request))
        free_gpus = capacity.free(next(iter(request.gpus)))[positions]
        lost_work = self._least_lost_work[positions] if may_move else np.zeros(len(positions))
        best_first = positions[np.lexsort((-free_gpus, lost_work))]
        return [capacity.nodes.all[position].name for position in best_first[: 4 * NODES_TRIED]]

    def _most_freed(self, resource: str, may_move: bool) -> Values:
        """Returns how much of a resource all steps together would free on each node."""
        if (may_move, resource) not in self._freeable:
            freed = []
            for node in self.capacity.nodes.all:
                freed.append(sum(step.freed_on(node.name, resource) for step in self._steps_on(node.name, may_move)))
            self._freeable[may_move, resource] = np.array(freed, dtype=np.float64)
        return self._freeable[may_move, resource]

    @cached_property
    def _least_lost_work(self) -> Values:
        """The GPU-hours that the cheapest move off each node would lose."""
        least = []
        for node in self.capacity.nodes.all:
            moves = [step for step in self._steps_on(node.name, may_move=True) if step.is_move]
            least.append(min((step.lost_gpu_hours for step in moves), default=0))
        return np.array(least)

    def _steps_on(self, node: str, may_move: bool) -> list[_Step]:
        return [step for step in self._steps_by_node.get(node, ()) if may_move or not step.is_move]

    @cached_property
    def _steps_by_node(self) -> dict[str, list[_Step]]:
        """The steps that free something on each node, the mildest first."""

        def harshness(step: _Step) -> tuple[bool, float, float]:
            return step.is_move, step.lost_gpu_hours / step.gpus, -step.gpus

        by_node = defaultdict(list)
        for step in sorted(self._possible_steps(), key=harshness):
            for node in {pod.node for pod in step.pods}:
                by_node[node].append(step)
        return by_node

    def _possible_steps(self) -> Iterator[_Step]:
        @cache
        def could_run_elsewhere(request: PodRequest) -> bool:
            is_modelled = set(request.unmodelled) <= {Unmodelled.UNSEEN_AFFINITY}
            return is_modelled and bool(request.gpus) and bool(self.capacity.slots(request).any())

        for workload in self.inventory.workloads.values():
            if not workload.gpus:
                continue
            if workload.key in self.idle and _can_release(workload):
                yield _Step(workload, workload.pods)
            elif _can_restart(workload):
                for pod in workload.pods:
                    if could_run_elsewhere(pod.request):
                        yield _Step(workload, [pod], is_move=True, lost_gpu_hours=self._work_so_far(workload, pod))

    def _work_so_far(self, workload: Workload, pod: Pod) -> float:
        """Returns the GPU-hours that a restart of a pod could lose."""
        if workload.category is not WorkloadClass.BATCH:
            return 0
        return pod.gpus * ((self.inventory.at - pod.started) / HOUR)


def _can_release(workload: Workload) -> bool:
    """Whether an idle workload may be stopped. One that waits for more GPUs would only be told to release itself."""
    if workload.pending_pods:
        return False
    return workload.category is WorkloadClass.NOTEBOOK or not workload.scale_blocker


def _can_restart(workload: Workload) -> bool:
    """Whether a workload's pod may be evicted and would come back. Moving one pod of a gang would restart them all."""
    if workload.kept_by or workload.keep_unknown or workload.pinned or workload.scale_blocker:
        return False
    is_lone_job = workload.kind_traits.retries_its_pod and len(workload.pods) == 1
    return workload.category is WorkloadClass.SERVICE or is_lone_job


def _clear(node: str, request: PodRequest, capacity: Capacity, steps: list[_Step]) -> _ClearedNode | None:
    """Makes room for one pod on a node, with the mildest single step or with several mild ones, whichever is better."""
    position = capacity.nodes.index[node]
    lacking = {resource: amount - capacity.free(resource)[position] for resource, amount in request.amounts}

    def are_enough(chosen: Sequence[_Step]) -> bool:
        for resource, lack in lacking.items():
            if lack > 0 and sum(step.freed_on(node, resource) for step in chosen) < lack:
                return False
        return True

    several = _mildest_that_suffice(steps, are_enough)
    single = min(([step] for step in steps if are_enough([step])), key=_disruption, default=[])
    for chosen in sorted([several, single], key=_disruption):
        if chosen and (cleared := _carry_out(chosen, node, capacity)):
            return cleared
    return None


def _mildest_that_suffice(steps: list[_Step], are_enough: Callable[[Sequence[_Step]], bool]) -> list[_Step]:
    """Takes steps in order until they are enough, and then drops those that prove needless."""
    chosen: list[_Step] = []
    for step in steps:
        chosen.append(step)
        if are_enough(chosen):
            break
    else:
        return []
    for step in reversed(chosen):
        fewer = [other for other in chosen if other is not step]
        if are_enough(fewer):
            chosen = fewer
    return chosen


def _disruption(steps: list[_Step]) -> tuple[float, int, int, float]:
    """Ranks a set of steps. Lost work counts most, then pods moved, then how much is touched at all."""
    lost_gpu_hours = sum(step.lost_gpu_hours for step in steps)
    moves = len([step for step in steps if step.is_move])
    return lost_gpu_hours, moves, len(steps), sum(step.gpus for step in steps)


def _carry_out(steps: list[_Step], node: str, capacity: Capacity) -> _ClearedNode | None:
    """Applies steps to the capacity, and finds each moved pod a new node. Returns None if one has nowhere to go."""
    capacity = capacity.freeing((pod.node, pod.request.amounts) for step in steps for pod in step.pods)
    moves = []
    for step in sorted(steps, key=lambda step: -step.gpus):
        if not step.is_move:
            continue
        pod = step.pods[0]
        # The node that is being cleared must not get the pod back.
        elsewhere = capacity.freeing([(node, [(next(iter(pod.request.gpus)), -np.inf)])])
        _, new_nodes = elsewhere.placing(pod.request)
        if not new_nodes:
            return None
        capacity = capacity.taking(pod.request, new_nodes)
        moves.append(
            Move(
                workload=step.workload.label,
                pod=pod.name,
                from_node=node,
                to_node=new_nodes[0],
                lost_gpu_hours=round(step.lost_gpu_hours, 2),
            )
        )
    return _ClearedNode(capacity, steps, moves)
