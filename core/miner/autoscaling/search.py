"""Tries candidate policies on a service's history, and chooses one for the week to come.

The best fit to the past is no good for that: it cuts every margin that last week happened not to need. So the
candidates all keep a margin, and a little shortage is weighed as much as a large saving.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from core.miner.autoscaling import hpa
from core.miner.autoscaling.floors import DailyHabits, replicas_by_step_of_day
from core.model.base import DAY, HOUR, WEEK, replace
from core.model.cluster.demand import DEMAND_STEP, REMEMBERED_HOURS, REMEMBERED_SHARE, Demand
from core.model.cluster.history import Mask, Values
from core.model.waste.replay import Boldness, Outcome, Policy, ReplayPoint


class Appetite(NamedTuple):
    """What one value of the `autoscaling` setting stands for."""

    weight: float
    """How many percent of the GPU-hours one percent of demand left short must save."""
    most_short: float
    """The share of demand that may be left short, whatever that saves."""


# These were tuned on two sets of real request rates, and checked on a third. docs/benchmarks.md has the figures.
APPETITES = {
    Boldness.CAUTIOUS: Appetite(weight=48, most_short=0.002),
    Boldness.BALANCED: Appetite(weight=12, most_short=0.01),
    Boldness.BOLD: Appetite(weight=4, most_short=0.02),
}
# The controller lets the load pass its target by a tenth, so a higher target would leave next to no margin.
TARGETS = (0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2)
# The API server accepts no longer window.
WINDOWS = (15, 60)
MOST_MINIMUMS = 8
# A floor is one more thing to review and to outgrow, so it must be worth this share of the GPU-hours.
COST_OF_FLOORS = 0.01
# Slack's charts take 20 points.
CHART_POINTS = 14


@dataclass(frozen=True)
class Trial:
    """One policy's run over the history."""

    policy: Policy
    paid: Values
    short: Values
    """The demand that it left waiting at each step, in replicas."""

    @cached_property
    def mean_paid(self) -> float:
        return float(self.paid.mean())

    @cached_property
    def total_short(self) -> float:
        return float(self.short.sum())


@dataclass(frozen=True)
class PolicySearch:
    demand: Demand
    minimums: range
    """The minimums that may be proposed."""
    maximum: int
    startup_seconds: int
    takes_floors: bool = True
    remembers_peaks: bool = True
    follows_every_signal: bool = True
    """Whether the autoscaler sees every signal, or only the first. Either way it is scored against the whole need."""
    kept_replicas: Values | None = None
    """The replicas that other triggers, which stay, have asked for in each bucket."""

    def best(self, boldness: Boldness) -> Trial:
        appetite = APPETITES[boldness]
        replicas_today = self._replicas.mean()
        total_needed = self._needed.sum()

        def cost(trial: Trial) -> tuple[bool, float]:
            short_share = _share(trial.total_short, total_needed)
            paid_share = trial.mean_paid / replicas_today + (COST_OF_FLOORS if trial.policy.floors else 0)
            return short_share > appetite.most_short, paid_share + appetite.weight * short_share

        return min(self.trials, key=cost)

    @cached_property
    def trials(self) -> list[Trial]:
        """Every candidate, and again with timed floors each one that is short at the same hours day after day."""
        minimums = np.unique(np.linspace(self.minimums[0], self.minimums[-1], MOST_MINIMUMS).round())
        widest = Policy(minimum=1, maximum=self.maximum, remembers_peaks=self.remembers_peaks)
        policies = [
            replace(widest, minimum=int(minimum), target=target, window_minutes=window)
            for minimum, target, window in product(minimums, TARGETS, WINDOWS)
        ]
        trials = self._run(policies)
        if not self.takes_floors:
            return trials

        habits = DailyHabits(self._times, self._needed, self._startup_steps * DEMAND_STEP)
        with_floors = []
        for trial in trials:
            if not trial.total_short:
                continue
            floors = habits.floors_against(trial.short > 0, self.maximum)
            if floors := tuple(floor for floor in floors if floor.replicas > trial.policy.minimum):
                with_floors.append(replace(trial.policy, floors=floors))
        return trials + self._run(with_floors)

    def fixed(self, replicas: int) -> Trial:
        """Returns the run of a count that never changes."""
        paid = np.full(len(self._needed), float(replicas))
        return Trial(Policy(minimum=replicas, maximum=replicas), paid, np.maximum(self._needed - paid, 0))

    def outcome(self, trial: Trial) -> Outcome:
        """Sums up a trial's last week."""
        week = self._is_last_week
        return Outcome(
            policy=trial.policy,
            saved_share=round(max(0, 1 - trial.paid[week].sum() / self._replicas[week].sum()), 4),
            short_minutes=int((trial.short[week] > 0).sum()) * DEMAND_STEP // 60,
            short_share=round(_share(trial.short[week].sum(), self._needed[week].sum()), 5),
        )

    def chart(self, trial: Trial) -> tuple[ReplayPoint, ...]:
        """Returns a trial's last week in half days."""
        length = WEEK // CHART_POINTS
        starts = self._times // length * length
        points = []
        for start in np.unique(starts)[-CHART_POINTS:]:
            steps = starts == start
            points.append(
                ReplayPoint(
                    start=datetime.fromtimestamp(start, UTC),
                    demand=round(self._needed[steps].mean(), 2),
                    today=round(self._replicas[steps].mean(), 2),
                    proposed=round(trial.paid[steps].mean(), 2),
                )
            )
        return tuple(points)

    def _run(self, policies: Sequence[Policy]) -> list[Trial]:
        if not policies:
            return []
        autoscalers = hpa.Autoscalers(
            minimum=np.array([policy.minimum for policy in policies], dtype=float),
            maximum=np.array([policy.maximum for policy in policies], dtype=float),
            target=np.array([policy.target for policy in policies]),
            # A bucket's peak may have been at its very start, so a window is sure to cover one bucket fewer.
            window_steps=np.array([policy.window_minutes * 60 // DEMAND_STEP - 1 for policy in policies]),
            floors=np.array([replicas_by_step_of_day(policy.floors) for policy in policies]).T,
        )
        seen = self.demand.replicas_needed if self.follows_every_signal else self.demand.needed_by_first_signal
        traffic = hpa.Traffic(
            demand=seen[self._is_observed],
            step_of_day=self._times % DAY // DEMAND_STEP,
            also_asked=self._remembered_peaks(),
            first_replicas=int(self._replicas[0]),
            startup_steps=self._startup_steps,
            most_shown=math.inf if self.demand.server else 1,
        )
        paid, ready = hpa.run(autoscalers, traffic)
        if self.kept_replicas is not None:
            kept = self.kept_replicas[self._is_observed, None]
            paid = np.maximum(paid, kept)
            ready = np.maximum(ready, kept)
        short = np.maximum(self._needed[:, None] - ready, 0)
        # Copies, since a sum over a column of a wide array is slow.
        return list(map(Trial, policies, paid.T.copy(), short.T.copy()))

    def _remembered_peaks(self) -> Values:
        """Returns the replicas that are kept at each step for the peak of the hours before it."""
        if not self.remembers_peaks:
            return np.zeros(len(self._needed))
        steps = REMEMBERED_HOURS * HOUR // DEMAND_STEP
        padded = np.pad(self.demand.needed_by_first_signal[self._is_observed], (steps, 0))
        return np.asarray(sliding_window_view(padded, steps + 1).max(axis=1) * REMEMBERED_SHARE)

    @property
    def _startup_steps(self) -> int:
        return max(1, math.ceil(self.startup_seconds / DEMAND_STEP))

    @cached_property
    def _is_observed(self) -> Mask:
        """Which buckets are replayed. A gap in the metrics is skipped, and never taken for low demand."""
        return ~np.isnan(self.demand.replicas_needed + self.demand.replicas)

    @cached_property
    def _times(self) -> Values:
        return self.demand.buckets.starts[self._is_observed]

    @cached_property
    def _replicas(self) -> Values:
        return self.demand.replicas[self._is_observed]

    @cached_property
    def _needed(self) -> Values:
        """The demand that the replicas of the time could meet. No policy is blamed for the rest."""
        return np.minimum(self.demand.replicas_needed[self._is_observed], self._replicas)

    @cached_property
    def _is_last_week(self) -> Mask:
        return np.asarray(self._times >= self.demand.buckets.ends[-1] - WEEK)


def _share(part: float, whole: float) -> float:
    return float(part / whole) if part else 0
