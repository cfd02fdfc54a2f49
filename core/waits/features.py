"""What was known of the queue just before a request, as a row of numbers.

Jobs submitted at the very same time do not see each other: their order is an accident of the record.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.model.base import DAY
from core.model.waits import Job
from core.waits.events import Events, Flags, Floats, Integers, level
from core.waits.history import History

Rows = NDArray[np.float32]
Group = tuple[object, ...]

# As many as `_scopes` gives.
SCOPES = 5
# Shares of a GPU, and logarithms, are summed in thousandths.
MILLI = 1000
# Pending jobs are counted by age, in thresholds: a job that has been stuck for long says little about a new one.
AGES = (0.1, 1, 10, 100)
# Below every real figure, so that a tree can set "none yet" apart.
NONE_YET = -1.0
# Working out a row takes ten times the memory that keeping it does.
ROWS_AT_ONCE = 5000


class Request(NamedTuple):
    gpus: float
    gpu_type: str | None = None
    pool: str | None = None
    queue: str | None = None


class Features:
    """Each figure is taken for the cluster, the request's hardware, its size there, its queue, and its very like."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._codes: dict[Group, int] = {}
        kinds: dict[Request, int] = {}
        self._kind_of = np.array([kinds.setdefault(_request(job), len(kinds)) for job in history.jobs], dtype=int)
        self._kinds = list(kinds)
        self._member_of, self._members = groups, job = self._memberships()
        submitted, started, ended = history.submitted[job], history.started[job], history.ended[job]
        dequeued, labelled, waited = history.dequeued[job], history.labelled[job], history.waited[job]
        size, one = _milli(history.gpus[job]), np.ones_like(job)
        waits = np.where(np.isfinite(started), started - submitted, 0)
        self._submissions = Events(groups, submitted)
        self._starts = Events(groups, started, _milli(np.log1p(waits)))
        self._ends = Events(groups, np.where(np.isfinite(started), ended, np.inf))
        self._labels = Events(groups, labelled, waited.astype(int))
        self._long_waits = Events(groups, np.where(waited, labelled, np.inf))
        self._short_waits = Events(groups, np.where(waited, np.inf, labelled))
        self._in_use = level(groups, started, ended, size)
        self._asked = level(groups, submitted, dequeued, size)
        self._pending = level(groups, submitted, dequeued, one)
        self._aged = [level(groups, submitted + age * history.threshold, dequeued, one) for age in AGES]

    @cached_property
    def of_jobs(self) -> Rows:
        """A row for each job of the history, as of its submission."""
        scopes, gpus, times = self._scopes(self._kinds)[self._kind_of], self._history.gpus, self._history.submitted
        parts = (slice(first, first + ROWS_AT_ONCE) for first in range(0, len(times) + 1, ROWS_AT_ONCE))
        return np.vstack([self._rows(scopes[part], gpus[part], times[part]) for part in parts])

    def of_request(self, request: Request, now: float) -> Rows:
        return self._rows(self._scopes([request]), np.array([request.gpus], dtype=float), np.array([now], dtype=float))

    def are_on_hardware_of(self, request: Request) -> Flags:
        """Which jobs of the history were in the request's pool, or else on its type of GPU."""
        are_there = np.zeros(len(self._history), dtype=bool)
        are_there[self._members[self._member_of == self._codes.get(_places(request)[-1], -1)]] = True
        return are_there

    def _memberships(self) -> tuple[Integers, Integers]:
        """Every pair of a group and a job in it."""
        codes = [[self._codes.setdefault(group, len(self._codes)) for group in _groups(kind)] for kind in self._kinds]
        groups = [code for kind in self._kind_of.tolist() for code in codes[kind]]
        lengths = np.array([len(some) for some in codes], dtype=int)[self._kind_of]
        return np.array(groups, dtype=int), np.repeat(np.arange(len(lengths)), lengths)

    def _scopes(self, requests: Sequence[Request]) -> Integers:
        codes = [self._codes.get(group, -1) for request in requests for group in _scopes(request)]
        return np.array(codes, dtype=int).reshape(-1, SCOPES)

    def _rows(self, scopes: Integers, gpus: Floats, times: Floats) -> Rows:
        at = times[:, None]
        figures = [*self._queue(scopes, at), *self._use(scopes, gpus[:, None], at), *self._recent(scopes, at)]
        columns = np.column_stack([np.log1p(gpus), times % DAY / DAY, *figures])
        return np.asarray(np.nan_to_num(columns, nan=NONE_YET), dtype=np.float32)

    def _queue(self, scopes: Integers, at: Floats) -> Iterator[Floats]:
        pending = self._pending.before(scopes, at).total
        older = [aged.before(scopes, at).total for aged in self._aged]
        yield np.log1p(pending)
        yield np.log1p(self._asked.before(scopes, at).total / MILLI)
        yield np.log1p(pending - older[1])
        for these, oldest in zip(older, [*older[1:], np.zeros_like(pending)], strict=True):
            yield np.log1p(these - oldest)

    def _use(self, scopes: Integers, gpus: Floats, at: Floats) -> Iterator[Floats]:
        """No capacity is recorded. The GPUs in use when a job last had to wait stand in for it."""
        in_use = self._in_use.before(scopes, at).total / MILLI
        yield np.log1p(in_use)
        last_wait = self._long_waits.before(scopes, at).latest_time()
        full = self._in_use.before(scopes, np.nan_to_num(last_wait, nan=0)).total / MILLI
        yield np.arcsinh(np.where(np.isnan(last_wait), np.nan, full - in_use - gpus))
        yield np.log1p(at - last_wait)

    def _recent(self, scopes: Integers, at: Floats) -> Iterator[Floats]:
        labels, starts, submissions = (e.before(scopes, at) for e in (self._labels, self._starts, self._submissions))
        yield from (labels.latest_mean(most) for most in (1, 5, 25, 200))
        yield from (starts.latest_mean(most) / MILLI for most in (1, 10))
        yield from (np.log1p(at - submissions.latest_time(back)) for back in (1, 10))
        yield np.log1p(at - starts.latest_time())
        yield np.log1p(at - self._short_waits.before(scopes, at).latest_time())
        yield np.log1p(at - self._ends.before(scopes, at).latest_time())


def _request(job: Job) -> Request:
    return Request(job.gpus, job.gpu_type, job.pool, job.queue)


def _places(request: Request) -> list[Group]:
    """From the widest to the narrowest that the request names."""
    named = [("type", request.gpu_type and request.gpu_type.casefold()), ("pool", request.pool)]
    return [(), *(place for place in named if place[1])]


def _groups(request: Request) -> list[Group]:
    """A job counts wherever a later request may look, which may name less than the job did."""
    places, queues = _places(request), dict.fromkeys([None, request.queue])
    return [
        *places,
        *((*place, _size(request)) for place in places),
        *(("queue", queue) for queue in queues if queue),
        *((*place, request.gpus, queue) for place in places for queue in queues),
    ]


def _scopes(request: Request) -> tuple[Group, ...]:
    """The very same request in the same queue is often the same person's, and meets the same fate."""
    place = _places(request)[-1]
    queue = ("queue", request.queue) if request.queue else place
    return (), place, (*place, _size(request)), queue, (*place, request.gpus, request.queue)


def _size(request: Request) -> int:
    """By powers of two, so that a rare size has neighbours to learn from."""
    return math.ceil(math.log2(request.gpus))


def _milli(amounts: Floats) -> Integers:
    return np.rint(amounts * MILLI).astype(np.int64)
