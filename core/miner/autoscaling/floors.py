"""Finds the times of day at which a service's demand keeps rising faster than an autoscaler can follow."""

import numpy as np

from core.model.base import DAY, HOUR
from core.model.cluster.demand import DEMAND_STEP
from core.model.cluster.history import Mask, Values, runs
from core.model.waste.replay import TimedFloor

MINUTES_A_DAY = DAY // 60
# A shortage in the same hour on this share of the days is a habit, and will come again next week.
HABIT = 0.4
# More would be fitted to the past, and too many for a reviewer.
MOST_FLOORS = 3


class DailyHabits:
    """A service's demand, laid out by day and hour."""

    def __init__(self, times: Values, demand: Values, startup_seconds: int) -> None:
        days = (times // DAY - times[0] // DAY).astype(int)
        self._cells = days, (times % DAY // HOUR).astype(int)
        self._lead_minutes = startup_seconds // 60
        self._peaks = np.full((days[-1] + 1, 24), np.nan)
        np.fmax.at(self._peaks, self._cells, demand)
        self._days_seen = (~np.isnan(self._peaks)).sum(axis=0)

    def floors_against(self, is_short: Mask, maximum: int) -> tuple[TimedFloor, ...]:
        """Returns floors for the hours in which a policy is short day after day, at those hours' usual peak."""
        was_short = np.full(self._peaks.shape, False)
        was_short[self._cells[0][is_short], self._cells[1][is_short]] = True
        short_days = was_short.sum(axis=0)
        spans = runs((short_days > 1) & (short_days >= HABIT * self._days_seen))
        worst_first = sorted(spans, key=lambda hours: -short_days[hours].sum())

        floors = []
        for hours in sorted(worst_first[:MOST_FLOORS], key=lambda hours: hours.start):
            if len(hours) < 24:
                usual_peak = np.nanmedian(self._peaks[:, hours], axis=0).max()
                start = (hours.start * 60 - self._lead_minutes) % MINUTES_A_DAY
                replicas = min(maximum, int(np.ceil(usual_peak)))
                floors.append(TimedFloor(start=start, end=hours.stop * 60 % MINUTES_A_DAY, replicas=replicas))
        return tuple(floors)


def replicas_by_step_of_day(floors: tuple[TimedFloor, ...]) -> Values:
    """Returns what some floors ask for in each step of a day."""
    minutes = np.arange(0, MINUTES_A_DAY, DEMAND_STEP // 60)
    replicas = np.zeros(len(minutes))
    for floor in floors:
        is_inside = (minutes - floor.start) % MINUTES_A_DAY < (floor.end - floor.start) % MINUTES_A_DAY
        replicas[is_inside] = np.maximum(replicas[is_inside], floor.replicas)
    return replicas
