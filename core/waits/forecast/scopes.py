"""Says which earlier jobs bear on a request, as five groups that are called its scopes.

They are the whole cluster's jobs, those on its hardware, those of its size there, those in its queue, and those that
asked for exactly the same.
"""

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
        # Most jobs repeat a few requests, so groups are worked out once for each distinct request.
        number_of_request: dict[WaitRequest, int] = {}
        request_of_job = []
        for job in jobs:
            request = WaitRequest(job.gpus, job.gpu_type, job.pool, job.queue)
            request_of_job.append(number_of_request.setdefault(request, len(number_of_request)))
        requests = list(number_of_request)

        self._code_of: dict[Group, int] = {}
        codes_of_request = []
        for request in requests:
            codes_of_request.append([self._code_of.setdefault(group, len(self._code_of)) for group in _groups(request)])

        codes_of_job = [codes_of_request[number] for number in request_of_job]
        self.codes: Integers = np.array([code for codes in codes_of_job for code in codes], dtype=int)
        self.members: Integers = np.repeat(np.arange(len(jobs)), np.array(list(map(len, codes_of_job)), dtype=int))
        self.scopes_of_jobs: Integers = np.array([self.scopes(request) for request in requests], dtype=int)[
            request_of_job
        ]
        self._jobs = len(jobs)
        places = {self._code_of[place] for request in requests for place in _places(request)}
        self._jobs_at = {code: self.members[self.codes == code] for code in places}

    def __len__(self) -> int:
        return len(self._code_of)

    def scopes(self, request: WaitRequest) -> list[int]:
        """Returns the codes of a request's five scopes."""
        return [self._code_of.get(group, EMPTY) for group in _scopes(request)]

    def are_on_hardware_of(self, request: WaitRequest) -> Flags:
        """Returns which jobs were in a request's pool, or if it names none, on its type of GPU."""
        are_there = np.zeros(self._jobs, dtype=bool)
        are_there[self._jobs_at.get(self._code_of.get(_places(request)[-1], EMPTY), [])] = True
        return are_there


def _places(request: WaitRequest) -> list[Group]:
    """Returns the hardware that a request names, from the whole cluster down to the narrowest."""
    places: list[Group] = [()]
    if request.gpu_type:
        places.append(("type", request.gpu_type.casefold()))
    if request.pool:
        places.append(("pool", request.pool))
    return places


def _groups(request: WaitRequest) -> list[Group]:
    """Returns every group that a job counts in. That is wherever a later request may look, which may name less."""
    places = _places(request)
    queues = [None, request.queue] if request.queue else [None]
    return [
        *places,
        *((*place, _size(request)) for place in places),
        *(("queue", queue) for queue in queues if queue),
        *((*place, request.gpus, queue) for place in places for queue in queues),
    ]


def _scopes(request: WaitRequest) -> tuple[Group, ...]:
    """Returns a request's five scopes. The very same request in the same queue is often the same person's."""
    place = _places(request)[-1]
    queue = ("queue", request.queue) if request.queue else place
    return (), place, (*place, _size(request)), queue, (*place, request.gpus, request.queue or None)


def _size(request: WaitRequest) -> int:
    """Returns a request's size class. It goes by powers of two, so that a rare size has neighbours to learn from."""
    return math.ceil(math.log2(request.gpus))
