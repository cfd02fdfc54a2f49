"""How long a wait will be, from the waits of the jobs that met the most similar queue.

Short and long waits are estimated apart and weighed by the forecast probability, so the three figures always agree.
"""

import numpy as np

from core.waits.forecast.events import Flags, Floats, Integers
from core.waits.forecast.features import Rows
from core.waits.forecast.history import JobColumns

# The latest waits of a kind that are searched, and how many are used: enough to place a 90th percentile.
CANDIDATES, NEIGHBOURS = 1000, 60
# With fewer on the hardware that is asked for, those on other hardware are used too.
FEWEST = 10


class Durations:
    def __init__(self, history: JobColumns, rows: Rows, now: float) -> None:
        self._history, self._rows, self._now = history, rows, now
        known = history.labelled < now
        self._long, self._short = (np.flatnonzero(known & kind) for kind in (history.waited, ~history.waited))
        spread = rows[-CANDIDATES:].var(axis=0) if len(rows) else np.zeros(rows.shape[1])
        self._weights = (1 / np.where(spread > 1e-6, spread, np.inf)).astype(np.float32)

    def quantile(self, share: float, probability: float, row: Rows, are_alike: Flags) -> float | None:
        """The wait that `share` of such requests stay within, if `probability` of them exceed the threshold."""
        short = 1 - probability
        positions, within = (
            (self._short, share / short) if share <= short else (self._long, 1 - (1 - share) / probability)
        )
        if not len(positions):
            return None
        waits, are_over = self._history.waits_so_far(self._nearest(positions, row, are_alike), self._now)
        return censored_quantile(waits, are_over, within)

    def _nearest(self, positions: Integers, row: Rows, are_alike: Flags) -> Integers:
        alike = positions[are_alike[positions]]
        candidates = (alike if len(alike) >= FEWEST else positions)[-CANDIDATES:]
        distances = np.einsum("ij,j->i", (self._rows[candidates] - row) ** 2, self._weights)
        return candidates[np.argsort(distances, kind="stable")[:NEIGHBOURS]]


def censored_quantile(waits: Floats, are_over: Flags, share: float) -> float:
    """Kaplan and Meier's estimate, as a job still waiting, or withdrawn, would have waited longer.

    Where too many are of that kind to tell, it is the longest wait so far.
    """
    order = np.lexsort((~are_over, waits))
    still_waiting = np.cumprod(1 - are_over[order] / np.arange(len(waits), 0, -1))
    reached = np.flatnonzero(still_waiting <= 1 - share + 1e-9)
    return float(waits[order[reached[0] if len(reached) else -1]])
