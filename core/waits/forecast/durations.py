"""Estimates how long a wait will be, from the waits of the jobs that met the most similar queue.

Short and long waits are estimated apart and weighed by the forecast probability, so the three figures always agree.
"""

import numpy as np

from core.waits.forecast.events import Flags, Floats, Integers
from core.waits.forecast.features import Rows
from core.waits.forecast.history import JobColumns

# So many of the latest waits of a kind are searched, and so many of them used: enough to place a 90th percentile.
CANDIDATES = 1000
NEIGHBOURS = 60
# With fewer on the hardware that is asked for, those on other hardware are used too.
FEWEST = 10


class Durations:
    """The waits that were known at one time, with the features of each job for finding the most similar."""

    def __init__(self, history: JobColumns, rows: Rows, now: float) -> None:
        self._history = history
        self._rows = rows
        self._now = now
        is_known = history.labelled < now
        self._long = np.flatnonzero(is_known & history.waited)
        self._short = np.flatnonzero(is_known & ~history.waited)
        # Each feature counts in a distance by how little it varies. A constant one does not count.
        variance = rows[-CANDIDATES:].var(axis=0) if len(rows) else np.zeros(rows.shape[1])
        self._weights = (1 / np.where(variance > 1e-6, variance, np.inf)).astype(np.float32)

    def quantile(self, share: float, probability: float, row: Rows, on_same_hardware: Flags) -> float | None:
        """Returns the wait that `share` of such requests stay within, if `probability` of them exceed the threshold."""
        if share <= 1 - probability:
            positions = self._short
            share_of_those = share / (1 - probability)
        else:
            positions = self._long
            share_of_those = 1 - (1 - share) / probability
        if not len(positions):
            return None
        waits, have_started = self._history.waits_so_far(self._nearest(positions, row, on_same_hardware), self._now)
        return censored_quantile(waits, have_started, share_of_those)

    def _nearest(self, positions: Integers, row: Rows, on_same_hardware: Flags) -> Integers:
        """Returns those of some jobs whose features were most like a row's."""
        alike = positions[on_same_hardware[positions]]
        candidates = (alike if len(alike) >= FEWEST else positions)[-CANDIDATES:]
        distances = np.einsum("ij,j->i", (self._rows[candidates] - row) ** 2, self._weights)
        return candidates[np.argsort(distances, kind="stable")[:NEIGHBOURS]]


def censored_quantile(waits: Floats, have_started: Flags, share: float) -> float:
    """Returns a quantile of some waits by Kaplan and Meier, since a job that has not started would have waited longer.

    Where too many have not started to tell, it is the longest wait so far.
    """
    order = np.lexsort((~have_started, waits))
    still_waiting = np.cumprod(1 - have_started[order] / np.arange(len(waits), 0, -1))
    reached = np.flatnonzero(still_waiting <= 1 - share + 1e-9)
    return float(waits[order[reached[0] if len(reached) else -1]])
