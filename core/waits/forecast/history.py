"""Jobs as columns, in the order of their submission, and what is known of their waits at a time."""

from collections.abc import Iterable

import numpy as np

from core.model.fleet.waits import GpuJob
from core.waits.forecast.events import Events, Flags, Floats, Integers


class JobColumns:
    """A time that has not come is infinite."""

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
        return int(np.searchsorted(self.submitted, time))

    def labelled_among_latest(self, most: int, time: float) -> Integers:
        """The positions of those among the latest jobs whose label was known before `time`."""
        stop = self.count_before(time)
        first = max(0, stop - most)
        return first + np.flatnonzero(self.labelled[first:stop] < time)

    def base_rates(self, most: int, times: Floats) -> Floats:
        """The share that waited, of the latest jobs with a label before each time. NaN where there are none."""
        return self._labels.before(np.zeros(len(times), dtype=int), times).latest_mean(most)

    def waits_so_far(self, positions: Integers, time: float) -> tuple[Floats, Flags]:
        """Each job's wait until `time`, and whether it had ended in a start."""
        return np.minimum(self.dequeued[positions], time) - self.submitted[positions], self.started[positions] < time


def _times(times: Iterable[float | None]) -> Floats:
    return np.array([np.inf if time is None else time for time in times], dtype=float)
