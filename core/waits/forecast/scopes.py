"""Which earlier jobs bear on a request: those of the cluster, its hardware, its size, its queue, and its very like."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from core.model.fleet.waits import GpuJob
from core.waits.forecast.events import Flags, Integers

Group = tuple[object, ...]

# The code of a group that has no job.
EMPTY = -1


class WaitRequest(NamedTuple):
    gpus: float
    gpu_type: str | None = None
    pool: str | None = None
    queue: str | None = None


class Groups:
    """A history's groups, numbered. `codes` and `members` list every pair of a group and a job in it."""

    def __init__(self, jobs: Sequence[GpuJob]) -> None:
        self._code_of: dict[Group, int] = {}
        kinds: dict[WaitRequest, int] = {}
        kind_of = [kinds.setdefault(WaitRequest(j.gpus, j.gpu_type, j.pool, j.queue), len(kinds)) for j in jobs]
        codes = [[self._code_of.setdefault(group, len(self._code_of)) for group in _groups(kind)] for kind in kinds]
        self.codes: Integers = np.array([code for kind in kind_of for code in codes[kind]], dtype=int)
        self.members: Integers = np.repeat(np.arange(len(jobs)), np.array([len(codes[k]) for k in kind_of], dtype=int))
        self.scopes_of_jobs: Integers = np.array([self.scopes(kind) for kind in kinds], dtype=int)[kind_of]
        self._jobs = len(jobs)
        places = {self._code_of[place] for kind in kinds for place in _places(kind)}
        self._jobs_at = {code: self.members[self.codes == code] for code in places}

    def __len__(self) -> int:
        return len(self._code_of)

    def scopes(self, request: WaitRequest) -> list[int]:
        return [self._code_of.get(group, EMPTY) for group in _scopes(request)]

    def are_on_hardware_of(self, request: WaitRequest) -> Flags:
        """Which jobs were in the request's pool, or else on its type of GPU."""
        are_there = np.zeros(self._jobs, dtype=bool)
        are_there[self._jobs_at.get(self._code_of.get(_places(request)[-1], EMPTY), [])] = True
        return are_there


def _places(request: WaitRequest) -> list[Group]:
    """From the widest to the narrowest that the request names."""
    named = [("type", request.gpu_type and request.gpu_type.casefold()), ("pool", request.pool)]
    return [(), *(place for place in named if place[1])]


def _groups(request: WaitRequest) -> list[Group]:
    """A job counts wherever a later request may look, which may name less than the job did."""
    places, queues = _places(request), dict.fromkeys([None, request.queue or None])
    return [
        *places,
        *((*place, _size(request)) for place in places),
        *(("queue", queue) for queue in queues if queue),
        *((*place, request.gpus, queue) for place in places for queue in queues),
    ]


def _scopes(request: WaitRequest) -> tuple[Group, ...]:
    """The very same request in the same queue is often the same person's, and meets the same fate."""
    place = _places(request)[-1]
    queue = ("queue", request.queue) if request.queue else place
    return (), place, (*place, _size(request)), queue, (*place, request.gpus, request.queue or None)


def _size(request: WaitRequest) -> int:
    """By powers of two, so that a rare size has neighbours to learn from."""
    return math.ceil(math.log2(request.gpus))
