"""What was known of the queue just before a request, as a row of numbers: the same figures for each of its scopes.

Jobs submitted at the very same time do not see each other: their order is an accident of the record.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from core.model.base import DAY
from core.waits.forecast.events import Events, Floats, Integers, level
from core.waits.forecast.history import JobColumns
from core.waits.forecast.scopes import EMPTY, Groups, WaitRequest

Rows = NDArray[np.float32]

# Shares of a GPU, and logarithms, are summed in thousandths.
MILLI = 1000
# Pending jobs are counted by age, in thresholds: a job that has been stuck for long says little about a new one.
AGES = (0.1, 1, 10, 100)
# No count, share or age is negative, so a tree can set "none yet" apart.
NONE_YET = -1.0
# Working out a row takes ten times the memory that keeping it does.
ROWS_AT_ONCE = 5000


@dataclass(frozen=True)
class Present:
    """Every group's figures at one time, so that an answer only looks them up. The last are an empty group's."""

    groups: Groups
    figures: Floats

    def row(self, request: WaitRequest, now: float) -> Rows:
        figures = self.figures[self.groups.scopes(request)][np.newaxis]
        return _rows(figures, np.array([request.gpus], dtype=float), np.array([now], dtype=float))


class Features:
    def __init__(self, history: JobColumns) -> None:
        self._history, self._groups = history, Groups(history.jobs)
        groups, job = self._groups.codes, self._groups.members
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
        scopes, gpus, times = self._groups.scopes_of_jobs, self._history.gpus, self._history.submitted
        parts = [slice(first, first + ROWS_AT_ONCE) for first in range(0, len(times), ROWS_AT_ONCE)]
        rows = [_rows(self._figures(scopes[part], times[part, None]), gpus[part], times[part]) for part in parts]
        return np.vstack(rows) if rows else np.empty((0, 0), dtype=np.float32)

    def at(self, now: float) -> Present:
        return Present(self._groups, self._figures(np.append(np.arange(len(self._groups)), EMPTY), np.array([now])))

    def _figures(self, groups: Integers, at: Floats) -> Floats:
        """The figures of each group, along a new last axis."""
        return np.stack([*self._use(groups, at), *self._queue(groups, at), *self._recent(groups, at)], axis=-1)

    def _use(self, groups: Integers, at: Floats) -> Iterator[Floats]:
        """First the room that is left. No capacity is recorded, so the use when a job last waited stands in for it."""
        in_use = self._in_use.before(groups, at).total / MILLI
        last_wait = self._long_waits.before(groups, at).latest_time()
        full = self._in_use.before(groups, np.nan_to_num(last_wait, nan=0)).total / MILLI
        yield np.where(np.isnan(last_wait), np.nan, full - in_use)
        yield np.log1p(in_use)
        yield np.log1p(at - last_wait)

    def _queue(self, groups: Integers, at: Floats) -> Iterator[Floats]:
        pending = self._pending.before(groups, at).total
        older = [aged.before(groups, at).total for aged in self._aged]
        yield np.log1p(pending)
        yield np.log1p(self._asked.before(groups, at).total / MILLI)
        yield np.log1p(pending - older[1])
        for these, oldest in zip(older, [*older[1:], np.zeros_like(pending)], strict=True):
            yield np.log1p(these - oldest)

    def _recent(self, groups: Integers, at: Floats) -> Iterator[Floats]:
        labels, starts, submissions = (e.before(groups, at) for e in (self._labels, self._starts, self._submissions))
        yield from (labels.latest_mean(most) for most in (1, 5, 25, 200))
        yield from (starts.latest_mean(most) / MILLI for most in (1, 10))
        yield from (np.log1p(at - submissions.latest_time(back)) for back in (1, 10))
        yield np.log1p(at - starts.latest_time())
        yield np.log1p(at - self._short_waits.before(groups, at).latest_time())
        yield np.log1p(at - self._ends.before(groups, at).latest_time())


def _rows(figures: Floats, gpus: Floats, times: Floats) -> Rows:
    """`figures` is by request, scope and figure."""
    room_after = np.arcsinh(figures[:, :, 0] - gpus[:, None])
    columns = np.column_stack([np.log1p(gpus), times % DAY / DAY, room_after, figures[:, :, 1:].reshape(len(gpus), -1)])
    return np.ascontiguousarray(np.where(np.isnan(columns), NONE_YET, columns), dtype=np.float32)


def _milli(amounts: Floats) -> Integers:
    return np.rint(amounts * MILLI).astype(np.int64)
