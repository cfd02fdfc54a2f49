"""Holds jobs as columns of numbers in the order of their submission, and says what was known of their waits when."""

from collections.abc import Iterable

import numpy as np

from core.model.fleet.waits import GpuJob
from core.waits.forecast.events import Events, Flags, Floats, Integers


class JobColumns:
    """A history of jobs, with an array for each of their times. A time that has not come is infinite.

    A job's label is whether it waited longer than the threshold.
    """

    def __init__(self, jobs: Iterable[GpuJob], threshold: int) -> None:
        self.jobs = sorted({job.id: job for job in jobs}.values(), key=lambda job: (job.submitted, job.id))
        self.threshold = threshold
        self.gpus = np.array([job.gpus for job in self.jobs], dtype=float)
        self.submitted = _times(job.submitted for job in self.jobs)
        # The clocks of a cluster's machines differ, so a start may be stamped before its submission.
        self.started = np.maximum(_times(job.started for job in self.jobs), self.submitted)
        has_started = np.isfinite(self.started)
        self.ended = np.maximum(
            _times(job.ended for job in self.jobs), np.where(has_started, self.started, self.submitted)
        )
        self.dequeued = np.minimum(self.started, self.ended)
        deadline = self.submitted + threshold
        self.waited: Flags = self.dequeued > deadline
        # When it became known whether a job waited: never, if it was withdrawn within the threshold.
        self.labelled: Floats = np.where(self.waited, deadline, self.started)
        self._labels = Events(np.zeros(len(self), dtype=int), self.labelled, self.waited.astype(int))

    def __len__(self) -> int:
        return len(self.jobs)

    def count_before(self, time: float) -> int:
        """Returns how many jobs were submitted before a time."""
        return int(np.searchsorted(self.submitted, time))

    def labelled_among_latest(self, most: int, time: float) -> Integers:
        """Returns the positions of those of the latest `most` jobs whose label was known before a time."""
        stop = self.count_before(time)
        first = max(0, stop - most)
        return first + np.flatnonzero(self.labelled[first:stop] < time)

    def base_rates(self, most: int, times: Floats) -> Floats:
        """Returns the share that waited, of the latest `most` jobs with a label before each time, or NaN with none."""
        return self._labels.before(np.zeros(len(times), dtype=int), times).latest_mean(most)

    def waits_so_far(self, positions: Integers, time: float) -> tuple[Floats, Flags]:
        """Returns how long some jobs had waited by a time, and whether each had started by then."""
        return np.minimum(self.dequeued[positions], time) - self.submitted[positions], self.started[positions] < time


def _times(times: Iterable[float | None]) -> Floats:
    return np.array([np.inf if time is None else time for time in times], dtype=float)
