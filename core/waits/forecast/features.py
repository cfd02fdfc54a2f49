"""Describes the queue just before a request as a row of numbers, with the same figures for each of the request's
scopes.

Jobs submitted at the very same time do not see each other, since their order is an accident of the record.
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
        """Returns the one row of features for a request."""
        figures = self.figures[self.groups.scopes(request)][np.newaxis]
        return _rows(figures, np.array([request.gpus], dtype=float), np.array([now], dtype=float))


class Features:
    """The events of a history by group, from which the features at any time can be worked out."""

    def __init__(self, history: JobColumns) -> None:
        self._history = history
        self._groups = Groups(history.jobs)
        # Each job stands here once for each group that it is in.
        groups = self._groups.codes
        jobs = self._groups.members
        submitted = history.submitted[jobs]
        started = history.started[jobs]
        ended = history.ended[jobs]
        dequeued = history.dequeued[jobs]
        labelled = history.labelled[jobs]
        waited = history.waited[jobs]
        sizes = _milli(history.gpus[jobs])
        ones = np.ones_like(jobs)
        waits = np.where(np.isfinite(started), started - submitted, 0)

        self._submissions = Events(groups, submitted)
        self._starts = Events(groups, started, _milli(np.log1p(waits)))
        self._ends = Events(groups, np.where(np.isfinite(started), ended, np.inf))
        self._labels = Events(groups, labelled, waited.astype(int))
        self._long_waits = Events(groups, np.where(waited, labelled, np.inf))
        self._short_waits = Events(groups, np.where(waited, np.inf, labelled))
        self._in_use = level(groups, started, ended, sizes)
        self._asked = level(groups, submitted, dequeued, sizes)
        self._pending = level(groups, submitted, dequeued, ones)
        self._aged = [level(groups, submitted + age * history.threshold, dequeued, ones) for age in AGES]

    @cached_property
    def of_jobs(self) -> Rows:
        """A row for each job of the history, as of its submission."""
        rows = []
        for first in range(0, len(self._history), ROWS_AT_ONCE):
            part = slice(first, first + ROWS_AT_ONCE)
            times = self._history.submitted[part]
            figures = self._figures(self._groups.scopes_of_jobs[part], times[:, None])
            rows.append(_rows(figures, self._history.gpus[part], times))
        return np.vstack(rows) if rows else np.empty((0, 0), dtype=np.float32)

    def at(self, now: float) -> Present:
        """Returns every group's figures at a time."""
        return Present(self._groups, self._figures(np.append(np.arange(len(self._groups)), EMPTY), np.array([now])))

    def _figures(self, groups: Integers, at: Floats) -> Floats:
        """Returns the figures of some groups at some times, along a new last axis."""
        return np.stack([*self._use(groups, at), *self._queue(groups, at), *self._recent(groups, at)], axis=-1)

    def _use(self, groups: Integers, at: Floats) -> Iterator[Floats]:
        """Yields the GPUs left, the GPUs in use, and the time since a job last waited.

        No capacity is recorded, so what was in use when a job last waited stands in for it.
        """
        in_use = self._in_use.before(groups, at).total / MILLI
        last_wait = self._long_waits.before(groups, at).latest_time()
        full = self._in_use.before(groups, np.nan_to_num(last_wait, nan=0)).total / MILLI
        yield np.where(np.isnan(last_wait), np.nan, full - in_use)
        yield np.log1p(in_use)
        yield np.log1p(at - last_wait)

    def _queue(self, groups: Integers, at: Floats) -> Iterator[Floats]:
        """Yields how many jobs wait and how many GPUs they ask for, and then the jobs by how long they have waited."""
        pending = self._pending.before(groups, at).total
        older = [aged.before(groups, at).total for aged in self._aged]
        yield np.log1p(pending)
        yield np.log1p(self._asked.before(groups, at).total / MILLI)
        yield np.log1p(pending - older[1])
        for these, oldest in zip(older, [*older[1:], np.zeros_like(pending)], strict=True):
            yield np.log1p(these - oldest)

    def _recent(self, groups: Integers, at: Floats) -> Iterator[Floats]:
        """Yields how the latest jobs fared, and how long ago the latest of each kind of event was."""
        labels = self._labels.before(groups, at)
        starts = self._starts.before(groups, at)
        submissions = self._submissions.before(groups, at)
        yield from (labels.latest_mean(most) for most in (1, 5, 25, 200))
        yield from (starts.latest_mean(most) / MILLI for most in (1, 10))
        yield from (np.log1p(at - submissions.latest_time(back)) for back in (1, 10))
        yield np.log1p(at - starts.latest_time())
        yield np.log1p(at - self._short_waits.before(groups, at).latest_time())
        yield np.log1p(at - self._ends.before(groups, at).latest_time())


def _rows(figures: Floats, gpus: Floats, times: Floats) -> Rows:
    """Lays figures, which are by request, scope and figure, out as one row for each request."""
    room_after = np.arcsinh(figures[:, :, 0] - gpus[:, None])
    columns = np.column_stack([np.log1p(gpus), times % DAY / DAY, room_after, figures[:, :, 1:].reshape(len(gpus), -1)])
    return np.ascontiguousarray(np.where(np.isnan(columns), NONE_YET, columns), dtype=np.float32)


def _milli(amounts: Floats) -> Integers:
    return np.rint(amounts * MILLI).astype(np.int64)
