"""Keeps running totals of events by group, and answers for any number of times at once.

Every question is about what happened strictly before a time, which is what keeps the future out of a forecast.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


class Events:
    """Events, each with a group, a time and an amount. One with an infinite time has not happened.

    Amounts are whole numbers, so that no later event can change an earlier total even by rounding.
    """

    def __init__(self, groups: Integers, times: Floats, amounts: Integers | None = None) -> None:
        happened = np.flatnonzero(np.isfinite(times))
        order = happened[np.lexsort((times[happened], groups[happened]))]
        self._groups = groups[order]
        # Complex numbers sort by their real part first, so one search finds a group and a time in it.
        self._keys = self._groups + 1j * times[order]
        self._times = np.append(times[order], np.nan)
        self._sums = np.append(0, np.cumsum(np.ones_like(order) if amounts is None else amounts[order]))

    def before(self, groups: Integers, times: Floats) -> "EarlierEvents":
        """Returns, for each pair of a group and a time, the events of that group before that time."""
        first = np.searchsorted(self._groups, groups)
        return EarlierEvents(self._times, self._sums, first, np.searchsorted(self._keys, groups + 1j * times))


class EarlierEvents:
    """For each of several questions, a run of events from position `first` up to `stop`."""

    def __init__(self, times: Floats, sums: Integers, first: Integers, stop: Integers) -> None:
        self._times = times
        self._sums = sums
        self._first = first
        self._stop = stop

    @property
    def total(self) -> Integers:
        """The sum of their amounts."""
        return self._sums[self._stop] - self._sums[self._first]

    def latest_mean(self, most: int) -> Floats:
        """Returns the mean amount of the latest `most` events, or NaN where there is none."""
        first = np.maximum(self._first, self._stop - most)
        counts: Floats = np.where(self._stop > first, self._stop - first, np.nan)
        return np.asarray((self._sums[self._stop] - self._sums[first]) / counts)

    def latest_time(self, back: int = 1) -> Floats:
        """Returns the time of the latest event, or of the one so many back. It is NaN where there are fewer."""
        return self._times[np.where(self._stop - back >= self._first, self._stop - back, -1)]


def level(groups: Integers, rises: Floats, falls: Floats, amounts: Integers) -> Events:
    """Returns events whose running total is what is held at the time, such as GPUs from each start to each end."""
    lasts = falls >= rises
    times = np.concatenate([np.where(lasts, falls, np.inf), np.where(lasts, rises, np.inf)])
    return Events(np.tile(groups, 2), times, np.concatenate([-amounts, amounts]))
