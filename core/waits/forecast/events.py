"""Running totals by group, for any number of times at once.

Every question is about what happened strictly before a time, which is what keeps the future out of a forecast.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


class Events:
    """Amounts are whole numbers, so that no later event can change a total even by rounding."""

    def __init__(self, groups: Integers, times: Floats, amounts: Integers | None = None) -> None:
        happened = np.flatnonzero(np.isfinite(times))
        order = happened[np.lexsort((times[happened], groups[happened]))]
        self._groups = groups[order]
        # Complex numbers sort by their real part first, so one search finds a group and a time in it.
        self._keys = self._groups + 1j * times[order]
        self._times = np.append(times[order], np.nan)
        self._sums = np.append(0, np.cumsum(np.ones_like(order) if amounts is None else amounts[order]))

    def before(self, groups: Integers, times: Floats) -> "Span":
        first = np.searchsorted(self._groups, groups)
        return Span(self._times, self._sums, first, np.searchsorted(self._keys, groups + 1j * times))


class Span:
    """The events that each asker knows of."""

    def __init__(self, times: Floats, sums: Integers, first: Integers, stop: Integers) -> None:
        self._times, self._sums, self._first, self._stop = times, sums, first, stop

    @property
    def total(self) -> Integers:
        return self._sums[self._stop] - self._sums[self._first]

    def latest_mean(self, most: int) -> Floats:
        """NaN where there is no event."""
        first = np.maximum(self._first, self._stop - most)
        counts: Floats = np.where(self._stop > first, self._stop - first, np.nan)
        return np.asarray((self._sums[self._stop] - self._sums[first]) / counts)

    def latest_time(self, back: int = 1) -> Floats:
        """NaN where there are fewer events than that."""
        return self._times[np.where(self._stop - back >= self._first, self._stop - back, -1)]


def level(groups: Integers, rises: Floats, falls: Floats, amounts: Integers) -> Events:
    """What is held from its rise until its fall, such as GPUs in use."""
    lasts = falls >= rises
    times = np.concatenate([np.where(lasts, falls, np.inf), np.where(lasts, rises, np.inf)])
    return Events(np.tile(groups, 2), times, np.concatenate([-amounts, amounts]))
